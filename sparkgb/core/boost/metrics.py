"""The metrics of validation rows, which `evalMetric` names."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import InputError, LossError
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.data.roles import Targets
from sparkgb.core.model import links

_AUC_BUCKETS = 2**14


@dataclass(frozen=True)
class Validation:
    """What a metric knows of a fit."""

    loss: Objective
    base_score: float
    weight: Fraction  # of the validation rows whose class the model knows
    unknown_share: float  # of the validation weight, in classes that no training row has
    weight_scale: float  # turns any row's weight into an integer


@dataclass(frozen=True)
class Metric:
    """The weighted mean of `errors`. Any other kind overrides `new_sums`, `add` and `result`.

    The sums are integers, since those add up to the same in any order.
    """

    name: ClassVar[str]
    for_regression: ClassVar[bool] = True
    for_classes: ClassVar[bool] = True
    higher_is_better: ClassVar[bool] = False
    validation: Validation

    @classmethod
    def check_classes(cls, weights: list[int], column: str) -> None:
        """Raise InputError if it makes no sense for these weights of the classes in validation `column`."""

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        """By row. `scores` is scores x rows."""
        raise NotImplementedError

    def new_sums(self) -> np.ndarray:
        return exact.new_sum()

    def add(self, sums: np.ndarray, targets: Targets, scores: np.ndarray, weight: np.ndarray | None) -> None:
        errors = self.errors(targets, scores)
        exact.add_to_sum(sums, errors if weight is None else errors * weight)

    def result(self, sums: np.ndarray) -> float:
        mean = exact.as_float(sums, self.validation.weight)
        if math.isnan(mean):
            raise LossError(f"evalMetric {self.name!r} is not finite on the validation rows")
        return mean


class MeanLoss(Metric):
    name = "loss"

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        return self.validation.loss.evaluate(targets, scores)[0]


class MeanAbsoluteError(Metric):
    name, for_classes = "mae", False

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        return np.abs(links.values(self.validation.loss.link, scores) - targets.label)


class RootMeanSquaredError(Metric):
    name, for_classes = "rmse", False

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        error = links.values(self.validation.loss.link, scores) - targets.label
        return error * error

    def result(self, sums: np.ndarray) -> float:
        return math.sqrt(super().result(sums))


class ErrorRate(Metric):
    name, for_regression = "error", False

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        return (links.margins(self.validation.loss.link, scores).argmax(axis=0) != targets.label) * 1.0

    def result(self, sums: np.ndarray) -> float:
        """Rows of an unknown class are always wrong. Other metrics leave them out: their loss is infinite."""
        rate = super().result(sums)
        return rate + (1 - rate) * self.validation.unknown_share


class AreaUnderCurve(Metric):
    """From each class's weight in buckets of the score, which are finest around the base score."""

    name, for_regression, higher_is_better = "auc", False, True

    @classmethod
    def check_classes(cls, weights: list[int], column: str) -> None:
        if len(weights) > 2:
            raise InputError(f"evalMetric 'auc' needs two classes, and there are {len(weights)}")
        if not all(weights):
            raise InputError(
                f"evalMetric 'auc' needs both classes among the rows of validation column {column!r}"
            )

    def new_sums(self) -> np.ndarray:
        return np.zeros((2, _AUC_BUCKETS), np.int64)

    def add(self, sums: np.ndarray, targets: Targets, scores: np.ndarray, weight: np.ndarray | None) -> None:
        distance = scores[-1] - self.validation.base_score
        squashed = distance / (1 + np.abs(distance))  # between -1 and 1
        buckets = ((squashed + 1) * ((_AUC_BUCKETS - 1) / 2)).astype(np.intp)
        weight = np.ones(len(buckets)) if weight is None else weight
        weights = exact.integer_weights(weight, len(weight), self.validation.weight_scale) * (weight > 0)
        np.add.at(sums.reshape(-1), targets.label.astype(np.intp) * _AUC_BUCKETS + buckets, weights)

    def result(self, sums: np.ndarray) -> float:
        negatives, positives = sums
        twice_beaten = (2 * np.cumsum(negatives) - negatives) * 1.0  # a tie counts half
        pairs = int(negatives.sum()) * int(positives.sum())
        return math.fsum(twice_beaten * positives) / (2 * pairs)


METRICS: dict[str, type[Metric]] = {
    kind.name: kind for kind in (MeanLoss, RootMeanSquaredError, MeanAbsoluteError, ErrorRate, AreaUnderCurve)
}
