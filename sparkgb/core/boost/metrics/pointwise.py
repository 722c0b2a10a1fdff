"""The metrics that are a weighted mean over rows."""

import math
from fractions import Fraction

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.metrics.metric import Metric
from sparkgb.core.data.roles import Targets
from sparkgb.core.model.booster import CLASSIFICATION, RANKING, REGRESSION, SURVIVAL


class MeanLoss(Metric):
    name, tasks = "loss", (REGRESSION, CLASSIFICATION, RANKING, SURVIVAL)

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        return self.validation.loss.evaluate(targets, scores)[0]


class MeanAbsoluteError(Metric):
    name, tasks = "mae", (REGRESSION,)

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        return np.abs(self.validation.readout.values(scores) - targets.label)


class MeanPercentageError(MeanAbsoluteError):
    name = "mape"

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        if not targets.label.all():
            raise InputError(
                f"evalMetric 'mape' divides by the label, but label column {self.validation.label!r} is 0 "
                "in a validation row"
            )
        return super().errors(targets, scores) / np.abs(targets.label)


class RootMeanSquaredError(MeanAbsoluteError):
    name = "rmse"

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        error = super().errors(targets, scores)
        return error * error

    def result(self, sums: np.ndarray, weight: Fraction) -> float:
        return math.sqrt(super().result(sums, weight))


class ErrorRate(Metric):
    name, tasks = "error", (CLASSIFICATION,)

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        return (self.validation.readout.margins(scores).argmax(axis=0) != targets.label) * 1.0

    def result(self, sums: np.ndarray, weight: Fraction) -> float:
        """Rows of an unknown class are always wrong. Other metrics leave them out: their loss is infinite."""
        rate = super().result(sums, weight)
        return rate + (1 - rate) * self.validation.unknown_share
