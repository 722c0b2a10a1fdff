"""The map from raw values to bins, and its application to rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkgb.core.cells import Cells, to_values
from sparkgb.core.features import Features, Sparse
from sparkgb.core.jit import inline, kernel

MAX_BINS = 65535
TILE = 4  # features whose histograms fit the CPU's fastest cache together

_TIE = 1 + 2.0**-42  # weights this close are equal, so that rounding in their unit breaks no tie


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
    def cells(self) -> np.ndarray:
        """The tiles as tiles x rows x TILE bins."""
        return self.tiles.view(f"<u{self.tiles.itemsize // TILE}").reshape(*self.tiles.shape, TILE)


@dataclass(frozen=True)
class Binning:
    layout: Layout
    origins: np.ndarray  # each binned feature's position in the input
    edges: np.ndarray  # for each histogram bin of a numeric feature, the greatest value in it
    categories: dict[int, list[str]]  # by position in the input; a category's place is its bin

    @staticmethod
    def of(
        cells: Cells, has_missing: np.ndarray, categories: dict[int, list[str]], max_bins: int
    ) -> "Binning":
        """From a summary of the numeric features, grouped by their position, and the kept categories."""
        ends_bin = np.zeros(len(cells.group), bool)
        starts = np.flatnonzero(np.diff(cells.group, prepend=-1, append=-1))
        _choose_cuts(cells.weight, starts, max_bins, ends_bin)
        is_last = np.diff(cells.group, append=-1) != 0
        edges = np.where(is_last, np.inf, _between(to_values(cells.high), np.roll(to_values(cells.low), -1)))
        value_bins = np.bincount(cells.group[ends_bin], minlength=len(has_missing))
        can_split = value_bins + has_missing > 1
        numeric = np.flatnonzero(can_split)
        edges = edges[ends_bin & can_split[cells.group]]
        edges = np.insert(edges, np.cumsum(value_bins[numeric]), np.nan)  # the bins for missing values
        sizes = [*(value_bins[numeric] + 1), *(len(words) + 1 for words in categories.values())]
        offsets = np.cumsum([0, *sizes]).astype(np.uint32)
        below_zero = np.cumsum(np.concatenate([[0], edges < 0]))[offsets[: len(numeric) + 1]]
        zero_bins = (offsets[: len(numeric)] + np.diff(below_zero)).astype(np.uint32)
        origins = np.array([*numeric.tolist(), *categories], np.int64)
        return Binning(Layout(offsets, zero_bins), origins, edges, categories)

    def apply(self, features: Features) -> BinnedRows:
        layout, numbers = self.layout, features.numbers
        first_dense = layout.numeric if isinstance(numbers, Sparse) else 0
        shape = (-((first_dense - layout.features) // TILE), features.rows)
        tiles = np.zeros(shape, np.uint32 if layout.widest <= 256 else np.uint64)
        binned = BinnedRows(tiles, np.zeros(0, np.int64), np.zeros(0, np.uint32))
        if not isinstance(numbers, Sparse):
            origins, scratch = self.origins[: layout.numeric], np.empty(512, np.uint64)
            _bin_dense(numbers, origins, layout.offsets, self.edges, scratch, binned.cells)
        elif layout.numeric:
            places = np.full(features.width, -1, np.int32)
            places[self.origins[: layout.numeric]] = np.arange(layout.numeric)
            ends, entries = np.zeros(features.rows + 1, np.int64), np.empty(len(numbers.values), np.uint32)
            _bin_sparse(numbers, places, layout, self.edges, ends, entries)
            binned = BinnedRows(tiles, ends, entries[: ends[-1]])
        for place, (origin, words) in enumerate(self._words.items(), layout.numeric - first_dense):
            binned.cells[place // TILE, :, place % TILE] = features.text[origin].recode(words)
        return binned

    @cached_property
    def _words(self) -> dict[int, pa.Array]:
        return {origin: pa.array(words, pa.large_string()) for origin, words in self.categories.items()}


def _between(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """A finite edge with below <= edge < above: the midpoint, unless that cannot be had."""
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    largest = np.finfo(np.float64).max
    return np.clip(np.where((below <= middle) & (middle < above), middle, below), -largest, largest)


@kernel
def _choose_cuts(weight: np.ndarray, starts: np.ndarray, max_bins: int, ends_bin: np.ndarray) -> None:
    """Give each cell that would fill a bin a bin of its own, and share the other bins by weight."""
    for group in range(len(starts) - 1):
        start, stop = starts[group], starts[group + 1]
        heavy_from, light, bins = (0.0 if stop - start <= max_bins else np.inf), 0, 0
        while True:
            light, bins = 0, max_bins
            for cell in range(start, stop):
                if weight[cell] > heavy_from:
                    bins -= 1
                else:
                    light += weight[cell]
            if light == 0 or bins <= 1 or light / bins * _TIE >= heavy_from:
                break
            heavy_from = light / bins * _TIE
        filled = 0
        for cell in range(start, stop):
            if weight[cell] > heavy_from or cell == stop - 1:
                ends_bin[cell] = True
                continue
            filled += weight[cell]
            is_full = weight[cell + 1] > heavy_from or filled + weight[cell + 1] / 2 > light / bins * _TIE
            if is_full and (bins > 1 or filled == light):
                ends_bin[cell] = True
                light, bins, filled = light - filled, bins - 1, 0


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
    cells: np.ndarray,
) -> None:
    """`_find_bin` for many rows, each step for all of them, so that the CPU need not wait for one search."""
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
            out = cells[feature // TILE, start:, feature % TILE]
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
