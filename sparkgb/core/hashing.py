"""Row keys, and the random draws that follow from them.

A key depends on a row's values and never on its position, so neither does a sample.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from sparkgb.core import exact
from sparkgb.core.features import Features, Sparse, Text
from sparkgb.core.jit import inline, kernel
from sparkgb.core.packing import from_words

MAX_DRAWS = 16  # times that a bootstrap sample can hold one row

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(z: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, on uint64."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def derive(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """New keys that are independent of the old ones and of those for another salt."""
    salts = np.array([salt % 2**64], np.uint64) if isinstance(salt, int) else salt.astype(np.uint64)
    return mix(keys + mix(salts + _GOLDEN))


def seed_key(*numbers: int) -> np.ndarray:
    key = np.zeros(1, np.uint64)
    for number in numbers:
        key = derive(key, number)
    return key


class RowKeys:
    """Hashes each row. All NaNs count as one, -0 as 0, and a sparse row as its dense twin."""

    def __init__(self, features: Features, label: np.ndarray | Text) -> None:
        self._sums = np.zeros(features.rows, np.uint64)
        if isinstance(features.numbers, Sparse):
            _add_sparse(*features.numbers, self._sums)
        else:
            _add_dense(features.numbers, 0, self._sums)
        _add_columns([*features.text.values(), label], features.width, self._sums)
        self._next_place = features.width + len(features.text) + 1

    def including(self, others: Sequence[np.ndarray]) -> np.ndarray:
        sums = self._sums.copy()
        _add_columns(others, self._next_place, sums)
        return mix(sums)


def with_weights(keys: np.ndarray, relative_weights: np.ndarray) -> np.ndarray:
    """Keys that tell weights apart. Rounding hides what a change of unit does to their last bits."""
    bits = relative_weights.astype(np.float32).view(np.uint32) ^ np.float32(1).view(np.uint32)
    return keys + mix(bits.astype(np.uint64))  # unchanged for a row of mean weight


def _add_columns(columns: Sequence[np.ndarray | Text], first_place: int, sums: np.ndarray) -> None:
    for place, column in enumerate(columns, first_place):
        if isinstance(column, Text):
            hashes = np.zeros(len(column.words) + 1, np.uint64)
            words = from_words(column.words)
            _hash_words(words["ends"], words["letters"], hashes)
            sums += derive(hashes, place)[column.codes]
        else:
            _add_dense(np.array([column], np.float64), place, sums)


def draw_counts(keys: np.ndarray, round_key: np.ndarray, rate: float, bootstrap: bool) -> np.ndarray:
    """How often each row is in a round's sample: 0 or 1, or Poisson(rate) times in a bootstrap."""
    if bootstrap:
        chances = itertools.accumulate(range(1, MAX_DRAWS), lambda p, k: p * rate / k, initial=1.0)
        limits = np.cumsum(np.array(list(chances)) * exact.exp(-rate))
    else:
        limits = np.array([1.0 - rate])
    counts = np.empty(len(keys), np.uint8)
    _draw(keys, round_key[0], limits, counts)
    return counts


_mix = inline(mix)


@inline
def _hash_number(value: float, place: int) -> np.uint64:
    bits = np.float64(np.nan if value != value else value).view(np.uint64)
    hashed = _mix(_mix(bits) + np.uint64(place + 1) * _GOLDEN)
    return np.uint64(0) if value == 0.0 else hashed


@kernel
def _add_dense(numbers: np.ndarray, first_place: int, keys: np.ndarray) -> None:
    for feature in range(numbers.shape[0]):
        for row in range(numbers.shape[1]):
            keys[row] += _hash_number(numbers[feature, row], first_place + feature)


@kernel
def _add_sparse(ends: np.ndarray, indices: np.ndarray, values: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        for entry in range(ends[row], ends[row + 1]):
            keys[row] += _hash_number(values[entry], np.int64(indices[entry]))


@kernel
def _hash_words(ends: np.ndarray, letters: np.ndarray, hashes: np.ndarray) -> None:
    for word in range(len(ends) - 1):
        hashes[word] = _GOLDEN
        for letter in range(ends[word], ends[word + 1]):
            hashes[word] = _mix(hashes[word] + letters[letter])


@kernel
def _draw(keys: np.ndarray, round_key: np.uint64, limits: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(keys)):
        uniform = np.int64(_mix(keys[row] ^ round_key) >> np.uint64(11)) * 2.0**-53
        count = 0
        for limit in limits:
            count += uniform >= limit
        counts[row] = count
