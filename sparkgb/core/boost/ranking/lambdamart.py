"""LambdaMART: a logistic loss on pairs of rows, each weighted by what swapping the two does to the NDCG."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.boost.losses.base_score import TrainingRows
from sparkgb.core.boost.losses.objective import Objective, loss_param
from sparkgb.core.boost.ranking.queries import Ranking, check_grades
from sparkgb.core.boost.settings import NEWTON
from sparkgb.core.data.roles import Targets
from sparkgb.core.exact import exp_of, log_of
from sparkgb.core.grow.gradients import Terms
from sparkgb.core.model.booster import LAMBDARANK
from sparkgb.core.prepare.counting import DataInfo

MOST_TRUNCATION = 1000
NEAR = 0.01  # a pair's weight is divided by this plus the distance between its scores

_UNIT = 2.0**-34  # such that the pairs of a row of the longest query add up within an int64
_ROUNDER = 1.5 * 2.0**52 * _UNIT


@dataclass(frozen=True)
class LambdaRank(Objective):
    name = LAMBDARANK
    may_have_outliers: ClassVar[bool] = False
    truncation: int = loss_param(
        "truncationLevel",
        "a pair of rows counts if one of them is among its query's first so many",
        (0, MOST_TRUNCATION + 1),
        30,
    )

    def evaluate(self, targets: Targets, scores: np.ndarray) -> Terms:
        """The value is 1 - NDCG, which the gradients stand in for."""
        ranking, rows = Ranking(targets, scores[0]), scores.shape[1]
        best, ranked = ranking.best_dcg(self.truncation), np.zeros((2, rows))
        given = ranking.scores, ranking.gains, ranking.discounts
        _add_pairs(*given, ranking.starts, best, self.truncation, np.empty(len(ranking.discounts)), *ranked)
        gradient, hessian = np.empty(rows), np.empty(rows)
        gradient[ranking.order], hessian[ranking.order] = ranked
        return ranking.at_first_rows(1 - ranking.ndcg(self.truncation, best)), gradient[None], hessian[None]

    def check_labels(self, info: DataInfo, column: str) -> None:
        check_grades(info.least_label, info.greatest_label, column)

    def base_score(self, rows: TrainingRows) -> np.ndarray:
        return np.zeros(1)

    def largest_step(self) -> float:
        return 5.0

    def step_rule(self, asked: str, rows: TrainingRows) -> str:
        if asked != NEWTON:
            raise InputError(f"stepRule {asked!r} needs a smooth loss, which NDCG is not")
        return asked


@inline
def _whole(value: float) -> np.int64:
    """In units of _UNIT. Adding a large constant rounds it, and leaves it in the low bits."""
    return np.float64(value + _ROUNDER).view(np.int64) - np.float64(_ROUNDER).view(np.int64)


@inline
def _add_pairs_of_first(
    scores: np.ndarray,
    gains: np.ndarray,
    discounts: np.ndarray,
    odds: np.ndarray,
    scale: float,
    gradient: np.ndarray,
    hessian: np.ndarray,
) -> float:
    """Pairs the first row with each row below it. It returns the sum of the sizes of their gradients."""
    score, gain, discount, own_odds = scores[0], gains[0], discounts[0], odds[0]
    pushes, curves, sizes = 0, 0, 0  # integers, since a sum of floats does not vectorise
    for row in range(len(scores)):
        distance = NEAR + (score - scores[row])
        inverse = 1 / (distance * (own_odds + odds[row]))  # one division for two
        upset = odds[row] * (inverse * distance)
        worth = (
            abs(gain - gains[row]) * (discount - discounts[row]) * scale * (inverse * (own_odds + odds[row]))
        )
        push, curve = worth * (upset if gain > gains[row] else upset - 1), worth * upset * (1 - upset)
        gradient[row] += push
        hessian[row] += curve
        pushes, curves, sizes = pushes + _whole(push), curves + _whole(curve), sizes + _whole(abs(push))
    gradient[0] -= pushes * _UNIT
    hessian[0] += curves * _UNIT
    return sizes * _UNIT


@kernel
def _add_pairs(
    scores: np.ndarray,
    gains: np.ndarray,
    discounts: np.ndarray,
    starts: np.ndarray,
    best_dcg: np.ndarray,
    truncation: int,
    all_odds: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
) -> None:
    for query in range(len(best_dcg)):
        start, stop, size = starts[query], starts[query + 1], 0.0
        if best_dcg[query] == 0:
            continue
        for first in range(start, min(start + truncation, stop - 1)):
            own, odds = scores[first:stop], all_odds[first - start :]
            if first == start or odds[0] < 1e-100:  # one exponential serves all of a row's pairs
                for row in range(len(own)):
                    odds[row] = exp_of(own[row] - own[0])
            given = own, gains[first:], discounts[first - start :], odds
            size += 2 * _add_pairs_of_first(*given, 1 / best_dcg[query], gradient[first:], hessian[first:])
        # A query with many pairs counts for more, but only by the logarithm.
        factor = (log_of(1 + size) / size if size > 0 else 1.0) / log_of(2.0)
        for row in range(start, stop):
            gradient[row] *= factor
            hessian[row] *= factor
