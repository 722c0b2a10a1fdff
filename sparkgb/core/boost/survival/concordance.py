"""Harrell's concordance: how often the row whose event came first was also predicted to be sooner."""

import numpy as np

from sparkgb.core.base.jit import inline, kernel


def concordance(time: np.ndarray, is_event: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
    """A row that is censored at an event's time outlived it, and a tie in the predictions counts half.

    It is NaN if no two rows can be compared.
    """
    ranks = np.unique(predicted, return_inverse=True)[1]
    order = np.lexsort((weight, ranks, is_event, -time))
    given = (np.ascontiguousarray(column[order]) for column in (time, is_event, ranks, weight))
    right, pairs = _count_pairs(*given, np.zeros(len(time) + 1))
    return right / pairs if pairs else np.nan


@inline
def _weight_below(tree: np.ndarray, rank: int) -> float:
    total = 0.0
    while rank:
        total, rank = total + tree[rank], rank & (rank - 1)
    return total


@kernel
def _count_pairs(
    time: np.ndarray, is_event: np.ndarray, ranks: np.ndarray, weight: np.ndarray, tree: np.ndarray
) -> tuple[float, float]:
    """The rows come longest first. `tree` is a Fenwick tree of the longer-lived rows' weight by rank."""
    right, pairs, outlived, added = 0.0, 0.0, 0.0, 0
    for row in range(len(time)):
        if not is_event[row]:
            continue
        while time[added] > time[row] or not is_event[added]:
            place = ranks[added] + 1
            while place < len(tree):
                tree[place] += weight[added]
                place += place & -place
            outlived, added = outlived + weight[added], added + 1
        wrong = (_weight_below(tree, ranks[row]) + _weight_below(tree, ranks[row] + 1)) / 2
        right, pairs = right + weight[row] * (outlived - wrong), pairs + weight[row] * outlived
    return right, pairs
