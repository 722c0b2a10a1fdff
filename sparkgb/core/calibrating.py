"""Fits a model's calibration to labelled rows. Their raw blocks hold the model's scores as the features."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import InputError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.requests import Reducer, Request
from sparkgb.core.boost.steps.newton import Expansion, minimum
from sparkgb.core.boost.steps.quantiles import Weighted, for_each_level, quantiles
from sparkgb.core.boost.survival.aft import check_times
from sparkgb.core.boost.survival.residuals import SumResiduals
from sparkgb.core.data.classes import Classes
from sparkgb.core.data.raw_blocks import RawBlock, Source
from sparkgb.core.data.roles import LABEL
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.calibration import ClassCalibration, QuantileCalibration
from sparkgb.core.model.distributions import DISTRIBUTIONS
from sparkgb.core.model.readout import Readout
from sparkgb.core.prepare.counting import DataInfo

_PRIOR_ROWS = 0.25  # the weight of "no change", which keeps the fit finite for separable or absent classes
_HAIR = 1e-9  # by which a quantile moves outwards, so that rounding leaves out no label that is tied with it


def check_calibratable(booster: Booster) -> None:
    if not (booster.classes or booster.readout.levels or booster.readout.is_survival):
        raise InputError(
            "this model has no probabilities or quantiles to calibrate; set quantileProbabilities"
        )


def calibrated(booster: Booster, rows: Reducer, info: DataInfo, source: Source) -> Booster:
    """Any earlier calibration is replaced."""
    readout = Readout(booster.link, booster.loss)
    if booster.class_labels:
        return replace(booster, calibration=_of_classes(readout, booster.class_labels, rows, info, source))
    if readout.levels:
        unit = booster.start[-1] - booster.start[0] or max(map(abs, booster.start)) or 1.0
        return replace(booster, calibration=_of_quantiles(readout.levels, unit, rows, info, source))
    check_times(info, source.names[LABEL])
    residuals = rows.reduce(SumResiduals(_scores, info))
    residuals.check_events(source)
    shift, scale = residuals.fitted(DISTRIBUTIONS[booster.loss["name"]])
    return replace(booster, start=(booster.start[0] + shift,), loss=booster.loss | {"scale": scale})


def _scores(raw: RawBlock) -> np.ndarray:
    return np.asarray(raw.features.numbers)


def _of_quantiles(
    levels: tuple[float, ...], unit: float, rows: Reducer, info: DataInfo, source: Source
) -> QuantileCalibration:
    """Split conformal prediction, on each label's position among its row's quantiles."""
    needed = math.ceil(1 / min(levels[0], 1 - levels[-1]) - 1 - 1e-9)
    if info.rows < needed:
        raise InputError(
            f"label column {source.names[LABEL]!r} has {info.rows} rows, but these quantiles need {needed}"
        )
    # A new row is one more beside these.
    wider = [level + (level if level > 0.5 else level - 1) * (level != 0.5) / info.rows for level in levels]
    values = partial(for_each_level, partial(_positions, unit, info.weight_scale), len(levels))
    found = quantiles(rows, values, np.clip(wider, 0, 1).tolist())
    found += np.sign(np.array(levels) - 0.5) * _HAIR * (found % 1 != 0)
    places = np.clip(found, 0, len(levels) - 1)
    return QuantileCalibration(tuple(places.tolist()), tuple(((found - places) * unit).tolist()))


def _positions(unit: float, weight_scale: float, raw: RawBlock) -> Weighted:
    """1.25 is a quarter of the way from the second quantile to the third. Beyond them, 1 is `unit`."""
    own, rows = np.sort(_scores(raw), axis=0), np.arange(raw.features.rows)
    passed = (own < raw.label).sum(axis=0)
    below, above = np.maximum(passed - 1, 0), np.minimum(passed, len(own) - 1)
    low = own[below, rows]
    positions = below + (raw.label - low) / np.where(below == above, unit, own[above, rows] - low)
    return (
        np.zeros(len(rows), np.int32),
        positions,
        exact.integer_weights(raw.weight, len(rows), weight_scale),
    )


def _of_classes(
    readout: Readout, classes: Classes, rows: Reducer, info: DataInfo, source: Source
) -> ClassCalibration:
    prior = _PRIOR_ROWS / info.rows

    def expand(point: np.ndarray) -> Expansion:
        slope, shifts = float(point[0]), point[1:]
        tried = replace(readout, calibration=ClassCalibration(slope, tuple(shifts.tolist())))
        value, gradient, hessian = rows.reduce(_SumLogLoss(tried, classes, info, source.names[LABEL]))
        value += prior * (slope - float(exact.log(slope)) + exact.total(shifts * shifts) / 2)
        gradient += prior * np.array([1 - 1 / slope, *shifts])
        return value, gradient, hessian + prior * np.diag([1 / (slope * slope), *np.ones(len(shifts))])

    slope, *shifts = minimum(expand, np.array([1.0, *np.zeros(len(classes.present))]), prior / 10).tolist()
    return ClassCalibration(slope, tuple(shifts))


@dataclass
class _SumLogLoss(Request[Expansion]):
    """The mean log loss, with its derivatives by the slope and the shifts."""

    readout: Readout
    classes: Classes
    info: DataInfo
    column: str
    description = "calibrating"

    def __post_init__(self) -> None:
        self._count, self._scale = len(self.classes.present), exact.integer_scale(float(self.info.weight)) / 4
        self.answer_bytes = 4096 + 8 * self._count**2 + (2 * self._count + 3) * exact.new_sum().nbytes

    def compute(self, blocks: Iterable[RawBlock]) -> Arrays:
        sums = np.tile(exact.new_sum(), (2 * self._count + 3, 1))
        pairs, seen = np.zeros((self._count, self._count), np.int64), np.zeros(self._count, np.int64)
        for raw in blocks:
            label = self.classes.of_rows(raw.label, self.column).astype(np.intp)
            weight, own = 1.0 if raw.weight is None else raw.weight, (label, np.arange(len(label)))
            logits, margins = self.readout.logits(_scores(raw)), self.readout.margins(_scores(raw))
            margins = margins - margins.max(axis=0)
            total = exact.sum_of_rows(exact.exp(margins))
            shares = exact.exp(margins) / total
            centred = logits - exact.sum_of_rows(shares * logits)
            errors = shares - (np.arange(self._count)[:, None] == label)
            terms = exact.log(total) - margins[own], -centred[own], *errors
            curves = exact.sum_of_rows(shares * centred * centred), *(shares * centred)
            for limbs, values in zip(sums, (*terms, *curves), strict=True):
                exact.add_to_sum(limbs, values * weight)
            rounded = np.rint(shares * np.sqrt(weight * self._scale)).astype(np.int64)
            pairs += rounded @ rounded.T
            seen += np.bincount(label, minlength=self._count)
        return {"sums": sums, "pairs": pairs, "by_class": seen}

    def finish(self, answer: Arrays) -> Expansion:
        if np.count_nonzero(answer["by_class"]) < min(self._count, 2):
            raise InputError(f"label column {self.column!r} has only one class, and calibrating needs two")
        value, *rest = (exact.as_float(limbs, self.info.weight) for limbs in answer["sums"])
        pairs, hessian = answer["pairs"], np.empty((self._count + 1, self._count + 1))
        hessian[1:, 1:] = (np.diag(pairs.sum(axis=1)) - pairs) / (self._scale * float(self.info.weight))
        hessian[0] = hessian[:, 0] = rest[self._count + 1 :]
        return value, np.array(rest[: self._count + 1]), hessian
