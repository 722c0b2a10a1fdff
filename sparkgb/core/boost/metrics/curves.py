"""The areas under a classifier's curves."""

import math
from fractions import Fraction

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.metrics.metric import Metric
from sparkgb.core.data.roles import Targets
from sparkgb.core.model.booster import CLASSIFICATION

_BUCKETS = 2**14


class _Area(Metric):
    """From each class's weight in buckets of the score, which are finest around the base score."""

    tasks, higher_is_better = (CLASSIFICATION,), True

    @classmethod
    def check_classes(cls, weights: list[int], column: str) -> None:
        if len(weights) > 2:
            raise InputError(f"evalMetric {cls.name!r} needs two classes, and there are {len(weights)}")
        if not all(weights):
            raise InputError(
                f"evalMetric {cls.name!r} needs both classes among the rows of validation column {column!r}"
            )

    def new_sums(self) -> np.ndarray:
        return np.zeros((2, _BUCKETS), np.int64)

    def add(self, sums: np.ndarray, targets: Targets, scores: np.ndarray, weight: np.ndarray | None) -> None:
        distance = scores[-1] - self.validation.base_score
        squashed = distance / (1 + np.abs(distance))  # between -1 and 1
        buckets = ((squashed + 1) * ((_BUCKETS - 1) / 2)).astype(np.intp)
        weight = np.ones(len(buckets)) if weight is None else weight
        weights = exact.integer_weights(weight, len(weight), self.validation.weight_scale) * (weight > 0)
        np.add.at(sums.reshape(-1), targets.label.astype(np.intp) * _BUCKETS + buckets, weights)


class AreaUnderCurve(_Area):
    name = "auc"

    def result(self, sums: np.ndarray, weight: Fraction) -> float:
        negatives, positives = sums
        twice_beaten = (2 * np.cumsum(negatives) - negatives) * 1.0  # a tie counts half
        pairs = int(negatives.sum()) * int(positives.sum())
        return math.fsum(twice_beaten * positives) / (2 * pairs) if pairs else math.nan


class AveragePrecision(_Area):
    """The precision at each positive row's score. A trapezoid rule would flatter a model with many ties."""

    name = "aucpr"

    def result(self, sums: np.ndarray, weight: Fraction) -> float:
        negatives, positives = sums[:, ::-1]
        precision = np.cumsum(positives) / np.maximum(np.cumsum(negatives + positives), 1)
        return exact.total(precision * positives) / (int(positives.sum()) or math.nan)
