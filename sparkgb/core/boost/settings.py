"""What a user asks of a fit. None means "choose for me": see `defaults`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sparkgb.core.boost.losses.loss import Loss
from sparkgb.core.data.classes import Label
from sparkgb.core.grow.rules import TreeSettings
from sparkgb.core.model.booster import Booster

BOOSTING, ADABOOST, FOREST = "boosting", "adaboost", "forest"
# How far a round goes. Users choose between the first two; the last is for losses that Newton's step fails.
NEWTON, LINE_SEARCH, LEAF_SEARCH = "newton", "lineSearch", "leafSearch"

PAIRS, COLUMNS, NONE = STATISTICS = ("pairs", "columns", "none")  # what gets label statistics

Callback = Callable[[int, dict[str, float]], object]  # of the rounds so far and their metrics


@dataclass(frozen=True, kw_only=True)
class Settings(TreeSettings):
    """A checkpoint knows its fit by these names and by the values that differ from these defaults."""

    method: str = BOOSTING
    rounds: int = 100
    loss: str | Loss = "squared"
    loss_params: Mapping[str, Any] = field(default_factory=dict)  # by the name of the Param
    step_rule: str = NEWTON
    step_size: float | None = None
    max_step: float = 0.0  # of a leaf, before the step size; 0 for no limit
    max_bins: int = 255
    sample_rate: float = 1.0
    bootstrap: bool = False
    samples_search: bool = False
    feature_subset: str = "auto"
    tree_feature_subset: str = "all"
    seed: int = 0
    monotone: Mapping[str, int] = field(default_factory=dict)
    interactions: Sequence[Sequence[str]] = ()
    metric: str = "loss"  # which decides when to stop
    other_metrics: tuple[str, ...] = ()
    patience: int | None = None
    tolerance: float | None = None
    has_fading_shrinkage: bool | None = None
    statistics: str = PAIRS
    class_weight: str | Mapping[Label, float] | None = None
    tuned: tuple[str, ...] = ()  # the settings that autoTune may choose
    initial: Booster | None = None
    callbacks: Sequence[Callback] = ()
    most_seconds: float | None = None

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.metric, *self.other_metrics

    @property
    def is_sampled(self) -> bool:
        return self.bootstrap or self.sample_rate < 1
