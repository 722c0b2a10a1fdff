"""A key for each row. It depends on the row's values and never on its position, so neither does a sample."""

from collections.abc import Iterable

import numpy as np

from sparkgb.core.base import hashing
from sparkgb.core.base.packing import from_words
from sparkgb.core.data.features import Features, Sparse, Text


class RowKeys:
    """Hashes each row. All NaNs count as one, -0 as 0, and a sparse row as its dense twin."""

    def __init__(self, features: Features, label: np.ndarray | Text) -> None:
        self._sums = np.zeros(features.rows, np.uint64)
        if isinstance(features.numbers, Sparse):
            hashing.add_sparse(*features.numbers, self._sums)
        else:
            hashing.add_dense(features.numbers, 0, self._sums)
        _add_columns([*features.text.values(), label], features.width, self._sums)
        self._next_place = features.width + len(features.text) + 1

    def including(self, others: Iterable[np.ndarray]) -> np.ndarray:
        sums = self._sums.copy()
        _add_columns(others, self._next_place, sums)
        return hashing.mix(sums)


def with_weights(keys: np.ndarray, relative_weights: np.ndarray) -> np.ndarray:
    """Keys that tell weights apart. Rounding hides what a change of unit does to their last bits."""
    bits = relative_weights.astype(np.float32).view(np.uint32) ^ np.float32(1).view(np.uint32)
    return keys + hashing.mix(bits.astype(np.uint64))  # unchanged for a row of mean weight


def _add_columns(columns: Iterable[np.ndarray | Text], first_place: int, sums: np.ndarray) -> None:
    for place, column in enumerate(columns, first_place):
        if isinstance(column, Text):
            hashes = np.zeros(len(column.words) + 1, np.uint64)
            words = from_words(column.words)
            hashing.hash_words(words["ends"], words["letters"], hashes)
            sums += hashing.derive(hashes, place)[column.codes]
        else:
            hashing.add_dense(np.array([column], np.float64), place, sums)
