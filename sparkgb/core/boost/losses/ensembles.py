"""AdaBoost and forests, which are the same loop with another loss and another step."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sparkgb.core.boost import defaults
from sparkgb.core.boost.defaults import Chosen
from sparkgb.core.boost.losses.base_score import TrainingRows
from sparkgb.core.boost.losses.classification import of_label, one_hot
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.steps.step_rules import Step, VoteStep
from sparkgb.core.exact import exp, sum_of_rows
from sparkgb.core.grow.gradients import Terms
from sparkgb.core.model.booster import BAGGED_MEAN, BAGGED_SHARES, VOTES

ADABOOST_DEPTH, FOREST_DEPTH = 1, 5


class Votes(Objective):
    """SAMME's loss. Its value is the row's AdaBoost weight, so a Newton tree is a weighted Gini tree."""

    name, link, has_score_per_class, has_tree_per_score = VOTES, "softmax", True, False

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        weight = exp(-of_label(f, y))
        return weight, -weight * one_hot(y, len(f)), weight

    def base_score(self, rows: TrainingRows) -> np.ndarray:
        return np.zeros(len(rows.class_weights))

    def choose(self, settings: Settings, rows: TrainingRows, stops_early: bool) -> Chosen:
        return defaults.for_plain_trees(settings, step_size=1.0, depth=ADABOOST_DEPTH, feature_subset="all")

    def largest_leaf(self, chosen: Chosen) -> float:
        return math.inf

    def step(self, chosen: Chosen, rows: TrainingRows, directions: np.ndarray) -> Step:
        return VoteStep(chosen.step_size)


@dataclass(frozen=True)
class _Bagged(Objective):
    """A forest's trees do not build on each other: each fits the residuals at `centre`, the base score."""

    has_tree_per_score = False
    trees: int = 1
    centre: float = 0.0

    def choose(self, settings: Settings, rows: TrainingRows, stops_early: bool) -> Chosen:
        subset = "sqrt" if rows.class_weights else "onethird"
        return defaults.for_plain_trees(
            settings, 1 / self.trees, FOREST_DEPTH, subset if self.trees > 1 else "all"
        )

    def base_score(self, rows: TrainingRows) -> np.ndarray:
        return np.full(len(rows.class_weights) or 1, self.centre)

    def rounds(self, asked: int, rows: TrainingRows) -> int:
        return asked

    def scores_after(self, rounds: int, scores: np.ndarray) -> np.ndarray:
        """Until the last round the scores hold too small a share of each tree to be the trees' mean."""
        if not 0 < rounds < self.trees:
            return scores
        return self.centre + (scores - self.centre) * (self.trees / rounds)


class BaggedMean(_Bagged):
    name = BAGGED_MEAN

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        return 0.5 * (f - y) * (f - y), self.centre - y, np.ones(len(y))

    def settled(self, rows: TrainingRows) -> Self:
        return replace(self, centre=rows.info.label_mean)

    def numbers(self) -> dict[str, float]:
        return {"centre": self.centre}


class BaggedShares(_Bagged):
    """Leaves hold the classes' shares, so that splitting by variance is splitting by Gini."""

    name, link, has_score_per_class = BAGGED_SHARES, "shares", True

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        target = one_hot(y, len(f))
        return 0.5 * sum_of_rows((f - target) * (f - target)), -target, np.ones(len(y))
