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
SPLIT_SHRINKAGE = 15.0
PATIENCE = 20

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


def for_boosting(settings: Settings, step_rule: str, rows: int, stops_early: bool) -> Chosen:
    # Shrinking splits is for Newton leaves, and a user who sets regLambda gets the textbook's.
    is_shrunk = step_rule == NEWTON and settings.reg_lambda is None
    shrinkage = _unless_set(settings.split_shrinkage, SPLIT_SHRINKAGE * is_shrunk)
    step_size, depth, leaves = 0.1, 6, None
    if shrinkage:
        step_size = min(max(0.15 + 0.02 * float(exact.log(rows / 3000)), 0.15), 0.25)
        depth, leaves = 10, min(max(round(math.sqrt(rows) * 0.6), 32), 256)
    if not stops_early:
        step_size *= math.sqrt(100 / max(settings.rounds, 1))
    step_size = settings.initial.step_size if settings.initial else float(f"{min(step_size, 1.0):.2g}")
    is_penalised = step_rule != LINE_SEARCH
    return replace(
        for_plain_trees(settings, step_size, depth if settings.max_leaves is None else MAX_DEPTH, "all"),
        step_rule=step_rule,
        max_leaves=_unless_set(settings.max_leaves, leaves if settings.max_depth is None else None),
        split_shrinkage=shrinkage,
        reg_lambda=_unless_set(settings.reg_lambda, REG_LAMBDA * is_penalised),
        min_child_weight=_unless_set(settings.min_child_weight, MIN_CHILD_WEIGHT * is_penalised),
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
        feature_subset=feature_subset if strategy == "auto" else strategy,
        patience=patience(settings.patience, settings.tolerance),
    )


def patience(rounds: int | None, tolerance: float | None) -> int:
    """With a tolerance, MLlib stops at the first round that misses it."""
    return rounds or (1 if tolerance else PATIENCE)


def _unless_set(asked: Value | None, usual: Value) -> Value:
    return usual if asked is None else asked
