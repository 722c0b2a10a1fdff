"""Orders the rows of each query by their scores, and measures that order.

Rows with equal scores count as the mean over all their orders, so a metric never depends on the rows' own.
"""

import math
from functools import cached_property

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.data.roles import Targets
from sparkgb.core.exact import as_doubles, exp, log

TOP_GRADE = 31

_LOG_TWO = 0.6931471805599453
_RUN = 128  # rows, which are sorted by counting: that compares all pairs, but in vectors


def check_grades(least: float, greatest: float, column: str) -> None:
    if least < 0 or greatest > TOP_GRADE:
        raise InputError(
            f"label column {column!r} has the value {least if least < 0 else greatest:g}, "
            f"but a grade of relevance must be from 0 to {TOP_GRADE}"
        )


class Ranking:
    """Some whole queries. Its arrays have each query's rows from the best score down."""

    def __init__(self, targets: Targets, scores: np.ndarray) -> None:
        assert targets.query_starts is not None
        self.starts = targets.query_starts
        self.order, spare = np.empty(len(scores), np.int64), np.empty(len(scores) + 2 * _RUN, np.int64)
        _sort_queries(as_doubles(scores), self.starts, self.order, spare, np.empty(_RUN))
        self._rising_gains = exp(targets.label * _LOG_TWO) - 1
        self.scores, self.gains = scores[self.order], self._rising_gains[self.order]

    @cached_property
    def discounts(self) -> np.ndarray:
        """By rank, for the longest query."""
        return _LOG_TWO / log(np.arange(np.diff(self.starts).max()) + 2.0)

    def best_dcg(self, cutoff: int) -> np.ndarray:
        """By query, as are the next two."""
        best = np.empty(len(self.starts) - 1)
        _best_dcg(self._rising_gains, self.starts, self.discounts[:cutoff], best)
        return best

    def ndcg(self, cutoff: int, best_dcg: np.ndarray | None = None) -> np.ndarray:
        """No order is wrong for a query without a relevant row, so that scores 1."""
        best = self.best_dcg(cutoff) if best_dcg is None else best_dcg
        found = np.empty(len(best))
        _dcg(self.gains, self.scores, self.starts, self.discounts[:cutoff], found)
        return np.divide(found, best, out=np.ones(len(best)), where=best > 0)

    def average_precision(self, cutoff: int) -> np.ndarray:
        found = np.empty(len(self.starts) - 1)
        _average_precision(self.gains > 0, self.scores, self.starts, cutoff, found)
        return found

    def at_first_rows(self, by_query: np.ndarray) -> np.ndarray:
        """By row, such that a weighted sum over rows is one over queries."""
        by_row = np.zeros(len(self.order))
        by_row[self.starts[:-1]] = by_query
        return by_row


@inline
def _interleave(start: int, order: np.ndarray) -> None:
    """A query's rows in golden strides. Ties that kept their order by label would teach the trees less."""
    stride = max(int(0.618 * len(order)), 1)
    while math.gcd(stride, len(order)) > 1:
        stride += 1
    row = 0
    for place in range(len(order)):
        row = row + stride - len(order) * (row + stride >= len(order))
        order[place] = start + row


@inline
def _sort_run(values: np.ndarray, order: np.ndarray, spare: np.ndarray, run: np.ndarray) -> None:
    for place in range(len(order)):
        spare[place], run[place], spare[_RUN + place] = order[place], values[order[place]], 0
    for place in range(len(order)):
        own, ahead = run[place], 0
        for other in range(len(order)):
            ahead += run[other] > own
        order[ahead + spare[_RUN + ahead]] = spare[place]
        spare[_RUN + ahead] += 1  # the tied rows so far


@inline
def _merge(values: np.ndarray, order: np.ndarray, middle: int, spare: np.ndarray) -> None:
    left, right = 0, middle
    for place in range(len(order)):
        if left == middle or (right < len(order) and values[order[right]] > values[order[left]]):
            spare[place], right = order[right], right + 1
        else:
            spare[place], left = order[left], left + 1
    for place in range(len(order)):
        order[place] = spare[place]


@kernel
def _sort_queries(
    values: np.ndarray, starts: np.ndarray, order: np.ndarray, spare: np.ndarray, run: np.ndarray
) -> None:
    """A merge sort of each. `spare` and `run` are scratch."""
    for query in range(len(starts) - 1):
        own, size = order[starts[query] : starts[query + 1]], _RUN
        _interleave(starts[query], own)
        for first in range(0, len(own), _RUN):
            _sort_run(values, own[first : first + _RUN], spare, run)
        while size < len(own):
            for first in range(0, len(own) - size, 2 * size):
                _merge(values, own[first : first + 2 * size], size, spare)
            size *= 2


@inline
def _end_of_tie(scores: np.ndarray, first: int, stop: int) -> int:
    end = first + 1
    while end < stop and scores[end] == scores[first]:
        end += 1
    return end


@kernel
def _best_dcg(rising_gains: np.ndarray, starts: np.ndarray, discounts: np.ndarray, found: np.ndarray) -> None:
    for query in range(len(found)):
        own, total = rising_gains[starts[query] : starts[query + 1]], 0.0
        for rank in range(min(len(own), len(discounts))):
            total += own[len(own) - 1 - rank] * discounts[rank]
        found[query] = total


@kernel
def _dcg(
    gains: np.ndarray, scores: np.ndarray, starts: np.ndarray, discounts: np.ndarray, found: np.ndarray
) -> None:
    for query in range(len(found)):
        start, stop = starts[query], starts[query + 1]
        first, last, found[query] = start, min(stop, start + len(discounts)), 0.0
        while first < last:
            end, gain, discount = _end_of_tie(scores, first, stop), 0.0, 0.0
            for row in range(first, end):
                gain += gains[row]
            for row in range(first, min(end, last)):
                discount += discounts[row - start]
            found[query] += gain / (end - first) * discount
            first = end


@kernel
def _average_precision(
    is_relevant: np.ndarray, scores: np.ndarray, starts: np.ndarray, cutoff: int, found: np.ndarray
) -> None:
    for query in range(len(found)):
        start, stop = starts[query], starts[query + 1]
        first, total, above = start, 0.0, 0
        while first < stop:
            end, relevant = _end_of_tie(scores, first, stop), 0
            for row in range(first, end):
                relevant += is_relevant[row]
            others = (relevant - 1) / max(end - first - 1, 1)  # the chance that a second row is relevant too
            for row in range(first, min(end, start + cutoff)):
                total += relevant / (end - first) * (above + 1 + (row - first) * others) / (row - start + 1)
            first, above = end, above + relevant
        found[query] = total / min(above, cutoff) if above else 1.0
