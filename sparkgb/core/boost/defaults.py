"""The settings that are chosen from the data when a user leaves them unset. See docs/quality.md.

They count rows and never weight, whose unit is arbitrary. Only the step size looks at the number of rounds,
so that adding rounds to a model gives the trees that one longer fit would.
"""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

from sparkgb.core import exact
from sparkgb.core.boost.settings import LINE_SEARCH, NEWTON, Settings
from sparkgb.core.model.trees import MAX_DEPTH

REG_LAMBDA = 1.0
MIN_CHILD_WEIGHT = 2.0
SPLIT_SHRINKAGE = 30.0
PATIENCE = 20
AUTO = "auto"  # as a feature subset, it is left to `drawn_features`

_SMALL_TABLE = 10_000  # rows, below which trees gain from being less alike
_FEWEST_FEATURES = 4  # for a node to choose from
_MOST_FEATURES = 1000  # beyond which drawing them costs more than searching all

Value = TypeVar("Value")


@dataclass(frozen=True)
class Chosen:
    """The values in force. A checkpoint records them, so that a fit ends as it began under any release."""

    step_rule: str
    step_size: float
    max_depth: int
    max_leaves: int | None
    split_shrinkage: float
    reg_lambda: float
    min_child_weight: float
    feature_subset: str
    patience: int
    has_fading_shrinkage: bool = False


def for_boosting(settings: Settings, step_rule: str, rows: int, stops_early: bool) -> Chosen:
    # Shrinking splits is for Newton leaves, and a user who sets regLambda gets the textbook's.
    is_shrunk = step_rule == NEWTON and settings.reg_lambda is None
    shrinkage = _unless_set(settings.split_shrinkage, _shrinkage_for(rows) * is_shrunk)
    step_size, depth, leaves, subset, min_child_weight = 0.1, 6, None, "all", MIN_CHILD_WEIGHT
    if shrinkage:
        step_size = min(max(0.15 + 0.02 * float(exact.log(rows / 3000)), 0.15), 0.25)
        depth, leaves = 10, leaves_for(rows)
        min_child_weight = MIN_CHILD_WEIGHT / 4
        subset = AUTO if rows < _SMALL_TABLE else subset
    if not stops_early:
        step_size = step_for(settings.rounds, step_size)
    step_size = settings.initial.step_size if settings.initial else rounded_step(step_size)
    is_penalised = step_rule != LINE_SEARCH
    return replace(
        for_plain_trees(settings, step_size, depth if settings.max_leaves is None else MAX_DEPTH, subset),
        step_rule=step_rule,
        max_leaves=_unless_set(settings.max_leaves, leaves if settings.max_depth is None else None),
        split_shrinkage=shrinkage,
        has_fading_shrinkage=_unless_set(
            settings.has_fading_shrinkage, is_shrunk and settings.split_shrinkage is None
        ),
        reg_lambda=_unless_set(settings.reg_lambda, REG_LAMBDA * is_penalised),
        min_child_weight=_unless_set(settings.min_child_weight, min_child_weight * is_penalised),
    )


def for_plain_trees(settings: Settings, step_size: float, depth: int, feature_subset: str) -> Chosen:
    """No penalties, and these values where the settings have none."""
    has_no_depth_limit = settings.max_depth == 0 and settings.max_leaves is not None
    strategy = settings.feature_subset.lower()
    return Chosen(
        step_rule=NEWTON,
        step_size=_unless_set(settings.step_size, step_size),
        max_depth=MAX_DEPTH if has_no_depth_limit else _unless_set(settings.max_depth, depth),
        max_leaves=settings.max_leaves,
        split_shrinkage=_unless_set(settings.split_shrinkage, 0.0),
        reg_lambda=_unless_set(settings.reg_lambda, 0.0),
        min_child_weight=_unless_set(settings.min_child_weight, 0.0),
        feature_subset=feature_subset if strategy == AUTO else strategy,
        patience=patience(settings.patience, settings.tolerance),
    )


def step_for(rounds: int, for_a_hundred: float) -> float:
    return for_a_hundred * math.sqrt(100 / max(rounds, 1))


def rounded_step(step_size: float) -> float:
    return float(f"{min(step_size, 1.0):.2g}")


def leaves_for(rows: int) -> int:
    return min(max(round(math.sqrt(rows) * 0.6), 64), 256)


def _shrinkage_for(rows: int) -> float:
    """A larger table has more to learn than 100 rounds can fit, and so gains less from damping."""
    return float(round(SPLIT_SHRINKAGE / min(max(math.sqrt(math.sqrt(rows / _SMALL_TABLE)), 1), 2)))


def drawn_features(features: int) -> int:
    """How many a node of a small table may choose from."""
    return features if features > _MOST_FEATURES else max(math.ceil(0.6 * features), _FEWEST_FEATURES)


def patience(rounds: int | None, tolerance: float | None) -> int:
    """With a tolerance, MLlib stops at the first round that misses it."""
    return rounds or (1 if tolerance else PATIENCE)


def _unless_set(asked: Value | None, usual: Value) -> Value:
    return usual if asked is None else asked
