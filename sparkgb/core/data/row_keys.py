"""A key for each row. It depends on the row's values and never on its position, so neither does a sample."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkgb.core.base import hashing
from sparkgb.core.base.packing import from_words
from sparkgb.core.data.features import Features, Sparse, Text


class RowKeys:
    """Hashes each row. All NaNs count as one, -0 as 0, and a sparse row as its dense twin."""

    def __init__(self, features: Features, label: np.ndarray | Text | None) -> None:
        self._sums = np.zeros(features.rows, np.uint64)
        if isinstance(features.numbers, Sparse):
            hashing.add_sparse(*features.numbers, self._sums)
        else:
            hashing.add_dense(features.numbers, 0, self._sums)
        labels = [] if label is None else [label]
        _add_columns([*features.text.values(), *labels], features.width, self._sums)
        self._next_place = features.width + len(features.text) + 1

    def including(self, others: Iterable[np.ndarray | Text]) -> np.ndarray:
        sums = self._sums.copy()
        _add_columns(others, self._next_place, sums)
        return hashing.mix(sums)


class Dealer(NamedTuple):
    """Deals rows into folds by their values, so that copies of a row stay together.

    Where labels often tie, the label is left out. Otherwise rows with the same features would be sorted into
    folds by their label, and what is outside a row's fold would give that label away.
    """

    uses_label: bool = False
    places: tuple[int, ...] | None = None  # of the features that count, unless those are all, in their order

    def keys(self, features: Features, label: np.ndarray | Text) -> np.ndarray:
        own = features if self.places is None else features.selected(self.places)
        return RowKeys(own, label if self.uses_label else None).including(())


def word_hashes(words: pa.LargeStringArray) -> np.ndarray:
    """With a 0 at the end, for the code of a missing value."""
    hashes, packed = np.zeros(len(words) + 1, np.uint64), from_words(words)
    hashing.hash_words(packed["ends"], packed["letters"], hashes)
    return hashes


def with_weights(keys: np.ndarray, relative_weights: np.ndarray) -> np.ndarray:
    """Keys that tell weights apart. Rounding hides what a change of unit does to their last bits."""
    bits = relative_weights.astype(np.float32).view(np.uint32) ^ np.float32(1).view(np.uint32)
    return keys + hashing.mix(bits.astype(np.uint64))  # unchanged for a row of mean weight


def _add_columns(columns: Iterable[np.ndarray | Text], first_place: int, sums: np.ndarray) -> None:
    for place, column in enumerate(columns, first_place):
        if isinstance(column, Text):
            sums += hashing.derive(word_hashes(column.words), place)[column.codes]
        else:
            hashing.add_dense(np.array([column], np.float64), place, sums)
