"""The map from raw values to bins, and its application to rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.data.features import Features, Sparse

MAX_BINS = 65535
TILE = 4  # features whose histograms fit the CPU's fastest cache together


class Layout(NamedTuple):
    """Where each feature's bins lie in a flat histogram.

    Only features that can split are here, the numeric ones first. A feature's last bin is for missing values.
    """

    offsets: np.ndarray  # uint32, one more than there are features
    zero_bins: np.ndarray  # uint32; for each numeric feature, the histogram bin of 0.0

    @property
    def features(self) -> int:
        return len(self.offsets) - 1

    @property
    def numeric(self) -> int:
        return len(self.zero_bins)

    @property
    def bins(self) -> int:
        return int(self.offsets[-1])

    @property
    def widest(self) -> int:
        return int(np.diff(self.offsets).max(initial=1))


class BinnedRows(NamedTuple):
    """Dense features lie in tiles: a word for each row holds the bins of TILE features, the first lowest.

    If `ends` is not empty, the numeric features are sparse and only the categorical ones are in tiles.
    """

    tiles: np.ndarray  # tiles x rows; uint32, or uint64 if a feature has more than 256 bins
    ends: np.ndarray  # int64; one more than there are rows, or empty
    entries: np.ndarray  # uint32 histogram bins, rising within a row, without the zero bins

    def first_dense(self, layout: Layout) -> int:
        return layout.numeric if len(self.ends) else 0

    @property
    def untiled(self) -> np.ndarray:
        """The tiles as tiles x rows x TILE bins."""
        return self.tiles.view(f"<u{self.tiles.itemsize // TILE}").reshape(*self.tiles.shape, TILE)


@dataclass(frozen=True)
class Binning:
    layout: Layout
    origins: np.ndarray  # each binned feature's position in the input
    edges: np.ndarray  # for each histogram bin of a numeric feature, the greatest value in it
    categories: dict[int, list[str]]  # by position in the input; a category's place is its bin

    def apply(self, features: Features) -> BinnedRows:
        layout, numbers = self.layout, features.numbers
        first_dense = layout.numeric if isinstance(numbers, Sparse) else 0
        shape = (math.ceil((layout.features - first_dense) / TILE), features.rows)
        tiles = np.zeros(shape, np.uint32 if layout.widest <= 256 else np.uint64)
        binned = BinnedRows(tiles, np.zeros(0, np.int64), np.zeros(0, np.uint32))
        if not isinstance(numbers, Sparse):
            origins, scratch = self.origins[: layout.numeric], np.empty(512, np.uint64)
            _bin_dense(numbers, origins, layout.offsets, self.edges, scratch, binned.untiled)
        elif layout.numeric:
            places = np.full(features.width, -1, np.int32)
            places[self.origins[: layout.numeric]] = np.arange(layout.numeric)
            ends, entries = np.zeros(features.rows + 1, np.int64), np.empty(len(numbers.values), np.uint32)
            _bin_sparse(numbers, places, layout, self.edges, ends, entries)
            binned = BinnedRows(tiles, ends, entries[: ends[-1]])
        for place, (origin, words) in enumerate(self._words.items(), layout.numeric - first_dense):
            binned.untiled[place // TILE, :, place % TILE] = features.text[origin].recode(words)
        return binned

    @cached_property
    def _words(self) -> dict[int, pa.Array]:
        return {origin: pa.array(words, pa.large_string()) for origin, words in self.categories.items()}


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
def _bin_dense(
    numbers: np.ndarray,
    origins: np.ndarray,
    offsets: np.ndarray,
    edges: np.ndarray,
    at: np.ndarray,
    bins: np.ndarray,
) -> None:
    """`_find_bin` for many rows, each step for all of them, so that the CPU need not wait for one search.

    `numbers` is features x rows, `bins` is tiles x rows x TILE, and `at` is scratch for a run of rows.
    """
    for feature in range(len(origins)):
        own = edges[offsets[feature] : offsets[feature + 1]]
        for start in range(0, numbers.shape[1], len(at)):
            values = numbers[origins[feature], start : start + len(at)]
            for row in range(len(values)):
                at[row] = 0
            size = len(own) - 1
            while size > 1:
                half = size >> 1
                ahead = own[half - 1 :]
                for row in range(len(values)):
                    at[row] += np.uint64(half * (ahead[at[row]] < values[row]))
                size -= half
            out = bins[feature // TILE, start:, feature % TILE]
            for row in range(len(values)):
                out[row] = np.uint64(len(own) - 1) if values[row] != values[row] else at[row]


@kernel
def _bin_sparse(
    sparse: Sparse,
    places: np.ndarray,
    layout: Layout,
    edges: np.ndarray,
    ends: np.ndarray,
    entries: np.ndarray,
) -> None:
    used = 0
    for row in range(len(ends) - 1):
        for entry in range(sparse.ends[row], sparse.ends[row + 1]):
            feature = places[sparse.indices[entry]]
            if feature >= 0:
                found = _find_bin(
                    sparse.values[entry], edges, layout.offsets[feature], layout.offsets[feature + 1]
                )
                if found != layout.zero_bins[feature]:
                    entries[used] = found
                    used += 1
        ends[row + 1] = used
