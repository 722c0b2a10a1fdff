"""The losses of GBTRegressor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.defaults import Chosen
from sparkgb.core.boost.losses.base_score import TrainingRows
from sparkgb.core.boost.losses.objective import Objective, loss_param
from sparkgb.core.boost.settings import LEAF_SEARCH, NEWTON
from sparkgb.core.boost.steps.step_rules import QuantileStep, Step
from sparkgb.core.data.classes import Classes
from sparkgb.core.data.roles import Targets
from sparkgb.core.exact import exp, log, sum_of_rows
from sparkgb.core.grow.gradients import Terms
from sparkgb.core.model.readout import QUANTILE, QUANTILES
from sparkgb.core.prepare.counting import DataInfo

_NARROW_HUBER = 100  # times below its default, delta leaves little but the absolute loss


class Squared(Objective):
    name, starts_at_the_mean = "squared", True

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        error = f - y
        return 0.5 * error * error, error, np.ones(len(y))


class _PiecewiseLinear(Objective):
    """It has no hessian, and over any set of rows its minimum is a quantile."""

    quantile: float

    @property
    def levels(self) -> tuple[float, ...]:
        return (self.quantile,)

    def score_count(self, classes: Classes | None) -> int:
        return len(self.levels)

    def base_score(self, rows: TrainingRows) -> np.ndarray:
        return rows.quantiles(self.levels)

    def step_rule(self, asked: str, rows: TrainingRows) -> str:
        return LEAF_SEARCH if asked == NEWTON else asked

    def step(self, chosen: Chosen, rows: TrainingRows, directions: np.ndarray) -> Step:
        if chosen.step_rule == LEAF_SEARCH:
            return QuantileStep(chosen.step_size, self.levels, rows.info.weight_scale, directions)
        return super().step(chosen, rows, directions)


class Absolute(_PiecewiseLinear):
    name, quantile = "absolute", 0.5

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        error = f - y
        return np.abs(error), np.sign(error), None


@dataclass(frozen=True)
class Quantile(_PiecewiseLinear):
    name = QUANTILE
    quantile: float = loss_param("quantile", "the quantile that the quantile loss predicts", (0, 1), 0.5)

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        return _pinball(self.quantile, y, f)


@dataclass(frozen=True)
class Quantiles(_PiecewiseLinear):
    """A score and a tree for each quantile. The loss is the mean of theirs."""

    name = QUANTILES
    probabilities: Sequence[float] = loss_param(
        "quantileProbabilities", "the quantiles to predict, such as [0.1, 0.5, 0.9]", (0, 1)
    )

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(self.probabilities)

    def evaluate(self, targets: Targets, scores: np.ndarray) -> Terms:
        value, slope, _ = _pinball(np.array(self.levels)[:, None], targets.label, scores)
        return sum_of_rows(value) / len(value), slope / len(value), None


def _pinball(level: float | np.ndarray, y: np.ndarray, f: np.ndarray) -> Terms:
    slope = (f > y) * (1 - level) - (f < y) * level
    return slope * (f - y), slope, None


@dataclass(frozen=True)
class Huber(Objective):
    name = "huber"
    delta: float = loss_param(
        "huberDelta", "where the huber loss turns linear; from the labels' spread if unset", (0, math.inf)
    )

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        error = f - y
        slope = np.clip(error, -self.delta, self.delta)
        return slope * (error - 0.5 * slope), slope, (slope == error) * 1.0

    def newton_hessian(self, y: np.ndarray, f: np.ndarray, hessian: np.ndarray | None) -> np.ndarray:
        """Of the parabola that touches the loss from above; the true one is zero for every outlier."""
        return self.delta / np.maximum(np.abs(f - y), self.delta)

    def settled(self, rows: TrainingRows) -> Self:
        return self if self.delta else replace(self, delta=self._usual_delta(rows))

    def step_rule(self, asked: str, rows: TrainingRows) -> str:
        """Newton's steps crawl when nearly all rows are outliers."""
        is_narrow = asked == NEWTON and self.delta < self._usual_delta(rows) / _NARROW_HUBER
        return LEAF_SEARCH if is_narrow else asked

    @staticmethod
    def _usual_delta(rows: TrainingRows) -> float:
        """1.345 standard deviations, which is Huber's own choice."""
        return (
            1.345 * 1.4826 * rows.median_deviation or rows.info.greatest_label - rows.info.least_label or 1.0
        )


class _Deviance(Objective):
    """Half the deviance of the mean exp(F), so that a perfect fit has a loss of zero."""

    link, starts_at_the_mean = "log", True
    allows_zero: ClassVar[bool] = True

    def check_labels(self, info: DataInfo, column: str) -> None:
        if info.least_label < 0 or (info.least_label == 0 and not self.allows_zero):
            raise InputError(
                f"label column {column!r} has the value {info.least_label:g}; "
                f"the {self.name} loss needs labels {'of at least 0' if self.allows_zero else 'above 0'}"
            )


class Poisson(_Deviance):
    name = "poisson"

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        mean = exp(f)
        return mean - y + y * (log(y + (y == 0)) - f), mean - y, mean


class Gamma(_Deviance):
    name, allows_zero = "gamma", False

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        ratio = y * exp(-f)
        return ratio - 1 + f - log(y), 1 - ratio, ratio


@dataclass(frozen=True)
class Tweedie(_Deviance):
    name = "tweedie"
    power: float = loss_param(
        "variancePower", "of the tweedie loss: 1 is like poisson, 2 like gamma", (1, 2), 1.5
    )

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        one, two = 1 - self.power, 2 - self.power
        observed, expected = y * exp(one * f), exp(two * f)
        value = exp(two * log(y)) / (one * two) - observed / one + expected / two
        return value, expected - observed, two * expected - one * observed


# What `lossType` can name, with the default first.
REGRESSION_LOSSES = (Squared, Absolute, Huber, Quantile, Poisson, Gamma, Tweedie)
