"""From the sums by category and fold to out-of-fold statistics, and the test of whether those help."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparkgb.core import exact
from sparkgb.core.model.statistics import STATISTIC_FOLDS
from sparkgb.core.prepare.ids.label_sums import LabelSums
from sparkgb.core.prepare.ids.tally import Cells, sums_by

_SMOOTHINGS = (0.25, 1.0, 4.0, 16.0, 64.0)  # rows at the overall mean that are added to each category
_LEVELS = 128  # of a mean
_LEAST_Z = 3.0  # standard deviations by which a statistic must beat chance
_LEAST_SHARE = 0.002  # of the error left by known predictions; a fainter feature only distracts the trees
_COUNT_EDGES = np.concatenate([[0.5, 1.5], 2.5 * np.cumprod([1.0, *[1.5] * 56])])
_AT_A_TIME = 2**15  # categories


class Fitted(NamedTuple):
    """How sums become levels."""

    smoothing: float
    edges: list[np.ndarray]  # for each mean


class Tested(NamedTuple):
    sample: "OutOfFold"
    smoothing: float  # the best
    saving: float  # of squared error, out of fold; 0 if chance could explain it


class OutOfFold:
    """A cell is a category's rows in one fold. Its out-of-fold mean is that of the category's other cells."""

    def __init__(self, cells: Cells, labels: LabelSums) -> None:
        self.cells, self._labels = cells, labels
        is_first = np.diff(cells.groups, prepend=-1) != 0
        self.groups, self.category = cells.groups[is_first], np.cumsum(is_first) - 1
        self._totals = np.add.reduceat(cells.sums, np.flatnonzero(is_first))
        self._weight, self._sums = labels.centred(cells.sums)
        self._others = labels.centred(self._totals[self.category] - cells.sums)

    @property
    def is_blind(self) -> bool:
        """Whether most rows are in categories that have all their rows in one fold."""
        return exact.total(self._weight * (self._others[0] > 0)) < exact.total(self._weight) / 2

    def means(self, groups: np.ndarray, folds: np.ndarray, smoothing: float) -> np.ndarray:
        """The out-of-fold means of these cells, which must have rows."""
        keys = self.cells.groups * STATISTIC_FOLDS + self.cells.parts
        return _smoothed(*self._others, smoothing)[np.searchsorted(keys, groups * STATISTIC_FOLDS + folds)]

    def test(self, known: Sequence[np.ndarray] = ()) -> Tested:
        """Only what the `known` predictions of the cells leave unexplained counts."""
        basis: list[np.ndarray] = []
        for values in known:
            basis.append(self._beyond(values, basis))
        errors = self._weight * self._beyond(self._sums / self._weight, basis)
        best = 0.0, 0.0, _SMOOTHINGS[0]
        for smoothing in _SMOOTHINGS:
            means = self._beyond(_smoothed(*self._others, smoothing), basis)
            terms = exact.sum_of_rows((means * errors).T)
            if (match := exact.total(terms)) > 1e-100:
                # Each two cells of a category meet twice, which doubles the variance.
                z = match / math.sqrt(2 * exact.total(terms * terms))
                best = max(best, (match * match / exact.total(self._weight * means * means), z, smoothing))
        saving, z, smoothing = best
        least = _LEAST_SHARE * exact.total(errors * errors / self._weight) if known else 0.0
        return Tested(self, smoothing, saving if z > _LEAST_Z and saving > least else 0.0)

    def fitted(self, smoothing: float) -> Fitted:
        means = _smoothed(*self._others, smoothing)
        return Fitted(smoothing, [_edges(own, self.cells.sums[:, 0]) for own in means.T])

    def levels(self, fitted: Fitted) -> np.ndarray:
        """As a Table has them."""
        width, parts = self._totals.shape[1], []
        for start in range(0, len(self._totals), _AT_A_TIME):
            sums = self._totals[start : start + _AT_A_TIME, None].repeat(STATISTIC_FOLDS + 1, axis=1)
            own = slice(*np.searchsorted(self.category, [start, start + _AT_A_TIME]))
            sums[self.category[own] - start, self.cells.parts[own]] -= self.cells.sums[own]
            parts.append(self._levels_of(sums, fitted))
        unseen = np.zeros((1, STATISTIC_FOLDS + 1, width), np.int64)
        return np.concatenate([*parts, self._levels_of(unseen, fitted)])

    def _levels_of(self, sums: np.ndarray, fitted: Fitted) -> np.ndarray:
        weight, labels = self._labels.centred(sums)
        means = _smoothed(weight, labels, fitted.smoothing)
        weight[:, -1] *= 1 - 1 / STATISTIC_FOLDS  # as a training row would count it
        levels = [np.searchsorted(edges, means[..., place]) for place, edges in enumerate(fitted.edges)]
        return np.stack([*levels, np.searchsorted(_COUNT_EDGES, weight[..., 0])], axis=2).astype(np.uint8)

    def _beyond(self, values: np.ndarray, basis: list[np.ndarray]) -> np.ndarray:
        """What weighted least squares on the orthogonal `basis` leaves."""
        for other in basis:
            if size := exact.total(self._weight * other * other):
                values = values - other * (exact.total(self._weight * other * values) / size)
        return values


def _smoothed(weight: np.ndarray, sums: np.ndarray, smoothing: float) -> np.ndarray:
    return sums / (weight + smoothing)


def _edges(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Midway between the values on either side of each quantile."""
    distinct, totals = sums_by(values, weights)
    # By the middle of its weight, so that a frequent value has a level to itself.
    levels = ((np.cumsum(totals) - totals / 2) * (_LEVELS / (int(totals.sum()) + 1))).astype(np.int64)
    last = np.flatnonzero(np.diff(np.minimum(levels, _LEVELS - 1)))
    return distinct[last] / 2 + distinct[last + 1] / 2
