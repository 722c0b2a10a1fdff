"""The map from raw values to bins, and its application to rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparkgb.core.base import hashing
from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.binned.layout import BinnedRows, Layout
from sparkgb.core.data.features import Features, Sparse
from sparkgb.core.data.ranks import Ranker


@dataclass(frozen=True)
class Binning:
    layout: Layout
    origins: np.ndarray  # each binned feature's position in the input
    edges: np.ndarray  # for each histogram bin of a numeric feature, the greatest value in it
    categories: dict[int, list[str]]  # by position in the input; a category's place is its bin

    def apply(self, features: Features) -> tuple[BinnedRows, np.ndarray]:
        """The rows, and a 32-bit hash of each one's bins, which is the same for its sparse or dense twin."""
        layout, numbers = self.layout, features.numbers
        is_sparse = isinstance(numbers, Sparse) and layout.numeric > 0
        columns, factors = layout.columns(is_sparse), self._hash_factors
        dense = np.zeros((features.rows, len(columns.sizes)), np.uint8 if layout.widest <= 256 else np.uint16)
        ends, entries, sums = (
            np.zeros(0, np.int64),
            np.zeros(0, np.uint32),
            np.zeros(features.rows, np.uint32),
        )
        if not isinstance(numbers, Sparse):
            bins = self._ranker.ranks(numbers, self.origins[: layout.numeric], np.uint16)
            _add_to_columns(bins, columns.of_feature, columns.strides, factors, dense, sums)
            zeros = (layout.zero_bins - layout.offsets[: layout.numeric]) * factors[: layout.numeric]
            sums -= zeros.sum(dtype=np.uint32)
        elif is_sparse:
            places = np.full(features.width, -1, np.int32)
            places[self.origins[: layout.numeric]] = np.arange(layout.numeric)
            ends, entries = np.zeros(features.rows + 1, np.int64), np.empty(len(numbers.values), np.uint32)
            known = (places, layout.offsets, layout.zero_bins, self.edges, factors)
            _bin_sparse(numbers, known, ends, entries, sums)
            entries = entries[: ends[-1]]
        for feature, (origin, words) in enumerate(self._words.items(), layout.numeric):
            bins = features.text[origin].recode(words).astype(np.uint16)[None]
            own = (part[feature:] for part in (columns.of_feature, columns.strides, factors))
            _add_to_columns(bins, *own, dense, sums)
        hashes = hashing.derive(sums.astype(np.uint64), 0) >> np.uint64(32)
        return BinnedRows(dense, ends, entries), hashes.astype(np.uint32)

    @cached_property
    def _hash_factors(self) -> np.ndarray:
        keys = hashing.derive(hashing.seed_key(0), np.arange(self.layout.features))
        return keys.astype(np.uint32) | np.uint32(1)

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(self.edges, self.layout.offsets[: self.layout.numeric + 1])

    @cached_property
    def _words(self) -> dict[int, pa.Array]:
        return {origin: pa.array(words, pa.large_string()) for origin, words in self.categories.items()}


@kernel
def _add_to_columns(
    bins: np.ndarray,
    columns: np.ndarray,
    strides: np.ndarray,
    factors: np.ndarray,
    dense: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`bins` is features x rows. It goes by runs of rows, which stay in the cache."""
    for start in range(0, len(dense), 256):
        for feature in range(len(bins)):
            own, out = bins[feature, start : start + 256], dense[start:, columns[feature]]
            stride, factor, own_sums = strides[feature], factors[feature], sums[start:]
            for row in range(len(own)):
                out[row] += own[row] * stride
            for row in range(len(own)):
                own_sums[row] += own[row] * factor


@inline
def _find_bin(value: float, edges: np.ndarray, start: int, stop: int) -> int:
    """A binary search without a branch that depends on the value."""
    at, size = np.uint64(start), np.uint64(stop - start - 1)
    while size > 1:
        half = size >> np.uint64(1)
        at += half * np.uint64(edges[at + half - np.uint64(1)] < value)
        size -= half
    return np.int64(stop - 1) if value != value else np.int64(at)  # type: ignore[return-value]


@kernel
def _bin_sparse(
    sparse: Sparse, known: tuple, ends: np.ndarray, entries: np.ndarray, sums: np.ndarray
) -> None:
    places, offsets, zero_bins, edges, factors = known
    used = 0
    for row in range(len(ends) - 1):
        for entry in range(sparse.ends[row], sparse.ends[row + 1]):
            feature = places[sparse.indices[entry]]
            if feature >= 0:
                found = _find_bin(sparse.values[entry], edges, offsets[feature], offsets[feature + 1])
                if found != zero_bins[feature]:
                    entries[used] = found
                    used += 1
                    sums[row] += np.uint32(found - zero_bins[feature]) * factors[feature]
        ends[row + 1] = used
