"""The settings that are chosen from the data when a user leaves them unset. See docs/quality.md.

They count rows and never weight, whose unit is arbitrary. Only the step size looks at the number of rounds,
so that adding rounds to a model gives the trees that one longer fit would.
"""

import math
from dataclasses import dataclass

from sparkgb.core import exact
from sparkgb.core.rules import MAX_DEPTH
from sparkgb.core.settings import ADABOOST, BOOSTING, FOREST, LINE_SEARCH, NEWTON, Settings

REG_LAMBDA = 1.0
MIN_CHILD_WEIGHT = 2.0
SPLIT_SHRINKAGE = 15.0
PATIENCE = 20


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


def choose(settings: Settings, step_rule: str, rows: int, has_classes: bool, stops_early: bool) -> Chosen:
    is_boosting = settings.method == BOOSTING
    shrinkage = settings.split_shrinkage
    if shrinkage is None:  # it is for Newton leaves, and a user who sets regLambda gets the textbook's
        shrinkage = SPLIT_SHRINKAGE * (is_boosting and step_rule == NEWTON and settings.reg_lambda is None)
    is_penalised = is_boosting and step_rule != LINE_SEARCH
    reg_lambda, min_child_weight = settings.reg_lambda, settings.min_child_weight
    return Chosen(
        step_rule=step_rule,
        step_size=_step_size(settings, rows, shrinkage, stops_early),
        max_depth=_max_depth(settings, shrinkage),
        max_leaves=_max_leaves(settings, rows, shrinkage),
        split_shrinkage=shrinkage,
        reg_lambda=REG_LAMBDA * is_penalised if reg_lambda is None else reg_lambda,
        min_child_weight=MIN_CHILD_WEIGHT * is_penalised if min_child_weight is None else min_child_weight,
        feature_subset=_feature_subset(settings, has_classes),
        patience=patience(settings.patience, settings.tolerance),
    )


def patience(rounds: int | None, tolerance: float | None) -> int:
    """With a tolerance, MLlib stops at the first round that misses it."""
    return rounds or (1 if tolerance else PATIENCE)


def _max_depth(settings: Settings, shrinkage: float) -> int:
    if settings.max_depth is not None:
        return MAX_DEPTH if settings.max_depth == 0 and settings.max_leaves else settings.max_depth
    if settings.method != BOOSTING:
        return 1 if settings.method == ADABOOST else 5
    if settings.max_leaves is not None:
        return MAX_DEPTH
    return 10 if shrinkage else 6


def _max_leaves(settings: Settings, rows: int, shrinkage: float) -> int | None:
    if settings.max_leaves is None and settings.max_depth is None and shrinkage:
        return min(max(round(math.sqrt(rows) * 0.6), 32), 256)
    return settings.max_leaves


def _step_size(settings: Settings, rows: int, shrinkage: float, stops_early: bool) -> float:
    if settings.method == FOREST:
        return 1 / settings.rounds
    if settings.step_size is not None:
        return settings.step_size
    if settings.initial is not None:
        return settings.initial.step_size
    if settings.method == ADABOOST:
        return 1.0
    step = 0.1
    if shrinkage:
        step = min(max(0.15 + 0.02 * float(exact.log(rows / 3000)), 0.15), 0.25)
    if not stops_early:
        step *= math.sqrt(100 / max(settings.rounds, 1))
    return float(f"{min(step, 1.0):.2g}")


def _feature_subset(settings: Settings, has_classes: bool) -> str:
    strategy = settings.feature_subset.lower()
    if strategy != "auto":
        return strategy
    if settings.method == FOREST and settings.rounds > 1:
        return "sqrt" if has_classes else "onethird"
    return "all"
