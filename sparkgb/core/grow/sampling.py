"""Which rows a round's trees are grown on."""

import itertools

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base import hashing
from sparkgb.core.binned.layout import FOLDS

MAX_DRAWS = 16  # times that a bootstrap sample can hold one row

_STRIDE = 13  # folds by which the sample moves on each round; a new one each time lost more accuracy


def draw_counts(keys: np.ndarray, round_key: np.ndarray, rate: float, bootstrap: bool) -> np.ndarray:
    """How often each row is in a round's sample: 0 or 1, or Poisson(rate) times in a bootstrap."""
    if bootstrap:
        chances = itertools.accumulate(range(1, MAX_DRAWS), lambda p, k: p * rate / k, initial=1.0)
        limits = np.cumsum(np.array(list(chances)) * exact.exp(-rate))
    else:
        limits = np.array([1.0 - rate])
    counts = np.empty(len(keys), np.uint8)
    hashing.count_limits_passed(keys, round_key[0], limits, counts)
    return counts


def fold_runs(seed: int, round: int, folds: int) -> np.ndarray:
    """The folds that a round searches, as (start, stop) pairs. They go on from 0 after the last."""
    start = (int(hashing.seed_key(seed)[0]) + _STRIDE * round) % FOLDS
    return np.array([[0, max(start + folds - FOLDS, 0)], [start, min(start + folds, FOLDS)]])
