"""What a user asks of a fit. None means "choose for me": see `defaults`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sparkgb.core.booster import Booster
from sparkgb.core.losses import Loss

BOOSTING, ADABOOST, FOREST = "boosting", "adaboost", "forest"
# How far a round goes. Users choose between the first two; the last is for losses that Newton's step fails.
NEWTON, LINE_SEARCH, LEAF_SEARCH = "newton", "lineSearch", "leafSearch"


@dataclass(frozen=True)
class Settings:
    method: str = BOOSTING
    rounds: int = 100
    loss: str | Loss = "squared"
    quantile: float = 0.5
    variance_power: float = 1.5
    huber_delta: float | None = None
    step_rule: str = NEWTON
    step_size: float | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    max_bins: int = 255
    reg_lambda: float | None = None
    split_shrinkage: float | None = None
    reg_alpha: float = 0.0
    min_child_weight: float | None = None
    min_rows: int = 1
    min_weight_fraction: float = 0.0
    min_gain: float = 0.0
    uses_entropy: bool = False
    sample_rate: float = 1.0
    bootstrap: bool = False
    feature_subset: str = "auto"
    seed: int = 0
    monotone: Mapping[str, int] = field(default_factory=dict)
    interactions: Sequence[Sequence[str]] = ()
    metric: str = "loss"
    patience: int | None = None
    tolerance: float | None = None
    memory_mb: int = 256
    initial: Booster | None = None

    @property
    def is_sampled(self) -> bool:
        return self.bootstrap or self.sample_rate < 1
