"""The noise of a survival model: log(time) = F + scale x noise, where the noise has the median 0."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from sparkgb.core.base.jit import kernel
from sparkgb.core.exact import as_doubles, exp, log

LOGNORMAL, LOGLOGISTIC, WEIBULL = "lognormal", "loglogistic", "weibull"

_LOG_ROOT_TWO_PI = 0.9189385332046728
_LOG_LOG_TWO = -0.36651292058166435
_STEEPEST = 30.0  # beyond which the Weibull's exponential goes on as a parabola, and so never overflows
_KNOTS_FROM, _KNOTS_IN_ONE, _TAYLOR_TERMS = 16, 8, 11


class Surprise(NamedTuple):
    """The negative log of a density or of a chance, with its first two derivatives."""

    value: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray


class Distribution(NamedTuple):
    at: Callable[[np.ndarray], Surprise]  # of noise of this size, as for an event
    beyond: Callable[[np.ndarray], Surprise]  # of any greater noise, as for a censored time
    mode: float = 0.0

    def surprise(self, z: np.ndarray, is_event: np.ndarray) -> Surprise:
        terms = np.empty((3, len(z)))
        for rows, of_rows in ((np.flatnonzero(is_event), self.at), (np.flatnonzero(~is_event), self.beyond)):
            for own, found in zip(terms, of_rows(z[rows]), strict=True):
                own[rows] = found
        return Surprise(*terms)

    def survival(self, z: np.ndarray) -> np.ndarray:
        return exp(-self.beyond(np.clip(z, -1e100, 1e100).reshape(-1)).value).reshape(z.shape)


@lru_cache
def quantiles_of(name: str, probabilities: tuple[float, ...]) -> np.ndarray:
    """By bisection, which needs no inverse function."""
    wanted = -log(1 - np.array(probabilities))
    found, step = np.zeros(len(wanted)), 32.0
    for _ in range(60):
        found += np.where(DISTRIBUTIONS[name].beyond(found).value < wanted, step, -step)
        step /= 2
    return np.where(np.array(probabilities) == 0.5, 0.0, found)


def _normal_at(z: np.ndarray) -> Surprise:
    return Surprise(0.5 * z * z + _LOG_ROOT_TWO_PI, z, np.ones(len(z)))


def _normal_beyond(z: np.ndarray) -> Surprise:
    """From Mills' ratio of the nearer tail to the density, which neither underflows nor cancels."""
    ratio, at = np.empty(len(z)), _normal_at(z).value
    _mills_ratios(as_doubles(np.abs(z)), _mills_table(), ratio)
    density = exp(-at)
    is_upper, rest = z > 0, 1 - density * ratio
    hazard = np.where(is_upper, 1 / ratio, density / rest)
    value = is_upper * at - log(np.where(is_upper, ratio, rest))
    return Surprise(value, hazard, np.where(z > 1e4, 1.0, hazard * (hazard - z)))


@cache
def _mills_table() -> np.ndarray:
    """The ratio M's Taylor series at each knot. They follow from M' = z M - 1, which is stable downwards."""
    table, ratio = np.zeros((_KNOTS_FROM * _KNOTS_IN_ONE + 1, _TAYLOR_TERMS)), np.empty(1)
    _mills_ratios(np.array([float(_KNOTS_FROM)]), table, ratio)
    value = float(ratio[0])
    for knot in reversed(range(len(table))):
        z = knot / _KNOTS_IN_ONE
        series = [value, z * value - 1]
        for power in range(2, 2 * _TAYLOR_TERMS):
            series.append((z * series[-1] + series[-2]) / power)
        table[knot] = series[:_TAYLOR_TERMS]
        value = math.fsum(term / (-_KNOTS_IN_ONE) ** power for power, term in enumerate(series))
    return table


@kernel
def _mills_ratios(sizes: np.ndarray, table: np.ndarray, ratios: np.ndarray) -> None:
    for row, z in enumerate(sizes):
        total = 0.0
        if z < _KNOTS_FROM:
            knot = int(z * _KNOTS_IN_ONE + 0.5)
            for power in range(_TAYLOR_TERMS - 1, -1, -1):
                total = total * (z - knot / _KNOTS_IN_ONE) + table[knot, power]
        else:  # Laplace's continued fraction
            for depth in range(12, -1, -1):
                total = max(depth, 1) / (z + total)
        ratios[row] = total


def _logistic_at(z: np.ndarray) -> Surprise:
    beyond = _logistic_beyond(z)
    return Surprise(2 * beyond.value - z, 2 * beyond.slope - 1, 2 * beyond.curvature)


def _logistic_beyond(z: np.ndarray) -> Surprise:
    odds = exp(-np.abs(z))
    likelier = 1 / (1 + odds)
    slope = np.where(z > 0, likelier, odds * likelier)
    return Surprise(np.maximum(z, 0) + log(1 + odds), slope, odds * likelier * likelier)


def _extreme_at(z: np.ndarray) -> Surprise:
    beyond = _extreme_beyond(z)
    return Surprise(beyond.value - (z + _LOG_LOG_TWO), beyond.slope - 1, beyond.curvature)


def _extreme_beyond(z: np.ndarray) -> Surprise:
    height, excess = exp(np.minimum(z, _STEEPEST) + _LOG_LOG_TWO), np.maximum(z - _STEEPEST, 0)
    return Surprise(height * (1 + excess + 0.5 * excess * excess), height * (1 + excess), height)


# By the distribution of the time itself.
DISTRIBUTIONS = {
    LOGNORMAL: Distribution(_normal_at, _normal_beyond),
    LOGLOGISTIC: Distribution(_logistic_at, _logistic_beyond),
    WEIBULL: Distribution(_extreme_at, _extreme_beyond, mode=-_LOG_LOG_TWO),
}
