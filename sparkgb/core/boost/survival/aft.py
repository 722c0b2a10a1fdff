"""The accelerated failure time loss. The raw score is the log of the median time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.losses.base_score import TrainingRows
from sparkgb.core.boost.losses.objective import Objective, loss_param
from sparkgb.core.boost.survival.residuals import SumResiduals
from sparkgb.core.data.raw_blocks import RawBlock
from sparkgb.core.data.roles import Targets
from sparkgb.core.grow.gradients import Terms
from sparkgb.core.model.distributions import DISTRIBUTIONS, LOGLOGISTIC, LOGNORMAL, WEIBULL
from sparkgb.core.prepare.counting import DataInfo
from sparkgb.core.prepare.preparation import Prepared


@dataclass(frozen=True)
class FailureTime(Objective):
    """The negative log likelihood of the log time, which has no unit."""

    link = "log"
    counts_events: ClassVar[bool] = False
    scale: float = loss_param(
        "distributionScale",
        "the spread of the log time around its prediction; estimated if unset",
        (1e-6, 1e6),
    )

    def evaluate(self, targets: Targets, scores: np.ndarray) -> Terms:
        assert targets.censor is not None
        noise, z = DISTRIBUTIONS[self.name], (exact.log(targets.label) - scores[0]) / self.scale
        value, slope, curvature = noise.surprise(z, targets.censor)
        # Where a tail is straight, the hessian vanishes and Newton's step overshoots. The parabola through
        # the loss's slope and its mode does not.
        distance = z - noise.mode
        distance = np.where(targets.censor, distance, np.maximum(distance, 2.0))
        chord = np.divide(slope, distance, out=np.zeros(len(z)), where=np.abs(distance) > 1e-3)
        hessian = np.maximum(curvature, chord) / (self.scale * self.scale)
        return value + targets.censor * exact.log(self.scale), (slope / -self.scale)[None], hessian[None]

    def check_labels(self, info: DataInfo, column: str) -> None:
        check_times(info, column)

    def settled(self, rows: TrainingRows) -> Self:
        return self if self.scale else replace(self, scale=self.without_features(rows.prepared)[1])

    def base_score(self, rows: TrainingRows) -> np.ndarray:
        return np.array([self.without_features(rows.prepared)[0]])

    def largest_step(self) -> float:
        return 3 * self.scale + 0.5

    def without_features(self, prepared: Prepared) -> tuple[float, float]:
        """The best constant score, and the scale."""
        centre = float(exact.log(prepared.info.label_mean))
        residuals = prepared.rows.reduce(SumResiduals(partial(_constant, centre), prepared.info))
        residuals.check_events(prepared.source)
        shift, scale = residuals.fitted(DISTRIBUTIONS[self.name], self.scale)
        return centre + shift, scale


class LogNormal(FailureTime):
    name = LOGNORMAL


class LogLogistic(FailureTime):
    name = LOGLOGISTIC


class Weibull(FailureTime):
    name = WEIBULL


# What `lossType` can name, with the default first.
SURVIVAL_LOSSES = (LogLogistic, LogNormal, Weibull)


def check_times(info: DataInfo, column: str) -> None:
    if info.least_label <= 0:
        raise InputError(
            f"label column {column!r} has the value {info.least_label:g}, but a time must be above 0"
        )


def _constant(score: float, raw: RawBlock) -> np.ndarray:
    return np.full((1, raw.features.rows), score) + (0.0 if raw.offset is None else raw.offset)
