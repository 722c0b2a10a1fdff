"""Sums of the rows' stats by bin. Most of a fit's time is spent here.

A node's rows are taken a run at a time. Their stats and a panel of their columns are first copied together,
so that each row is fetched from memory once. Then a tile of the panel at a time is added to its histograms,
which fit the CPU's first-level cache.
"""

import threading
from functools import lru_cache
from typing import Any

import numpy as np

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.base.machine import COPY_BYTES, add_pair, copy_bytes, prefetch
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.layout import BUNDLE_VALUES
from sparkgb.core.binned.partitioner import RowPartitioner

_TILE = 4  # columns
_RUN = 4096  # rows
_AHEAD = 64  # rows that pass while one is fetched from memory


def add_histograms(
    block: Block, partitioner: RowPartitioner, nodes: np.ndarray, histograms: np.ndarray, sums: np.ndarray
) -> None:
    """Add the rows that the partitioner lists to nodes x bins x stats, and to nodes x stats.

    Sparse rows leave the zero bins out.
    """
    (dense, ends, entries), layout = block.bins, block.layout
    columns, width = layout.columns(len(ends) > 0), histograms.shape[2]
    # Bundles have two histograms each. One more takes what a last tile has to spare.
    joint = np.zeros(
        (2 * columns.bundles * BUNDLE_VALUES + max(layout.widest, BUNDLE_VALUES), width), np.int64
    )
    places = (
        columns.bundles,
        columns.sizes,
        layout.offsets,
        columns.members,
        columns.starts,
        columns.strides,
    )
    listed = (partitioner.order, partitioner.ranges, nodes, ends, entries)
    scratch = _scratch(threading.get_ident(), dense.itemsize)
    _add_nodes(dense, block.stats, listed, places, *scratch, joint, histograms, sums)


@lru_cache(maxsize=16)
def _scratch(thread: int, bin_bytes: int) -> tuple[np.ndarray, ...]:
    """Room for a run. Each thread has its own."""
    tiles = np.zeros((_RUN, COPY_BYTES // _TILE // bin_bytes), f"<u{_TILE * bin_bytes}")
    return np.empty(_RUN, np.uint32), np.empty((_RUN, 2), np.int64), tiles.view(f"<u{bin_bytes}"), tiles


@inline
def _copy_panel(dense: np.ndarray, row: int, first: int, ahead: int, panel: np.ndarray, at: Any) -> None:
    """A row's columns from `first` on, while a row `ahead` is fetched. Past its end come the next one's."""
    width, wanted = np.uint64(dense.shape[1]), np.uint64(panel.shape[1])
    start, used = row * width + np.uint64(first), min(wanted, width - np.uint64(first))
    prefetch(dense, ahead * width + np.uint64(first))
    prefetch(dense, ahead * width + np.uint64(first) + used - np.uint64(1))
    if start + wanted <= np.uint64(dense.size):
        copy_bytes(dense, start, panel, at * wanted)
    else:
        # Whole tiles, since what another table has left in the panel may be beyond this one's bins.
        for column in range((np.int64(used) + _TILE - 1) // _TILE * _TILE):
            panel[at, column] = dense[row, min(first + column, dense.shape[1] - 1)]


@inline
def _gather(
    dense: np.ndarray,
    stats: np.ndarray,
    stat: Any,
    listed: np.ndarray,
    size: int,
    run: tuple,
    sums: np.ndarray,
) -> int:
    """Two stats and the first panel of `size` listed rows. It returns how many of those have any to add."""
    rows, pairs, panel = run
    kept, first_sum, second_sum, width = np.uint64(0), 0, 0, np.uint64(stats.shape[1])
    for at in range(size):
        row, ahead = listed[at], listed[np.uint64(min(at + _AHEAD, len(listed) - 1))]
        prefetch(stats, ahead * width + stat)
        _copy_panel(dense, row, 0, ahead, panel, kept)
        first, second = stats[row, stat], stats[row, stat + np.uint64(1)]
        rows[kept], pairs[kept, 0], pairs[kept, 1] = row, first, second
        if not stat or first | second:  # a forest's row has a residual for one class only
            kept += np.uint64(1)
        first_sum += first
        second_sum += second
    add_pair(sums, stat, first_sum, second_sum)
    return np.int64(kept)  # type: ignore[return-value]


@inline
def _add_tile(
    tiles: np.ndarray, tile: int, pairs: np.ndarray, targets: tuple, bundles: int, width: Any, stat: Any
) -> None:
    """One load gives a row's values for all of the tile's columns, of which the first few are `bundles`.

    Those often hold one value for most rows, and each addition to a bin waits for the last. So rows take
    turns between their two histograms.
    """
    bits = np.iinfo(tiles.dtype).bits // _TILE
    for at in range(len(pairs)):
        word, first, second = np.uint64(tiles[at, np.uint64(tile)]), pairs[at, 0], pairs[at, 1]
        for place in range(_TILE):
            value = (word >> np.uint64(place * bits)) & np.uint64((1 << bits) - 1)
            value += np.uint64(at * BUNDLE_VALUES & BUNDLE_VALUES * (place < bundles))
            add_pair(targets[place], value * width + stat, first, second)


@inline
def _add_sparse(
    ends: np.ndarray, entries: np.ndarray, rows: np.ndarray, pairs: np.ndarray, own: np.ndarray, stat: Any
) -> None:
    width = np.uint64(own.shape[1])
    for at in range(len(rows)):
        first, second = pairs[at, 0], pairs[at, 1]
        for entry in range(ends[rows[at]], ends[rows[at] + 1]):
            add_pair(own, entries[np.uint64(entry)] * width + stat, first, second)


@inline
def _start(places: tuple, column: int) -> int:
    """Of a column's histogram: in the node's own, or else in the joint one."""
    bundles, sizes, offsets, members, starts, _ = places
    if bundles <= column < len(sizes):
        return np.int64(offsets[members[starts[column]]])  # type: ignore[return-value]
    return 2 * BUNDLE_VALUES * min(column, bundles)


@inline
def _unbundle(places: tuple, joint: np.ndarray, own: np.ndarray) -> None:
    """Move the bundles' histograms to those of their features."""
    bundles, sizes, offsets, members, starts, strides = places
    for column in range(bundles):
        both = joint[2 * BUNDLE_VALUES * column :]
        for value in range(sizes[column]):
            if not both[value, 0] | both[BUNDLE_VALUES + value, 0]:  # no hessian, and so no row
                continue
            for stat in range(own.shape[1]):
                total, rest = both[value, stat] + both[BUNDLE_VALUES + value, stat], np.uint32(value)
                both[value, stat] = both[BUNDLE_VALUES + value, stat] = 0
                for member in range(starts[column + 1] - 1, starts[column] - 1, -1):
                    place, rest = divmod(rest, np.uint32(strides[members[member]]))
                    own[offsets[members[member]] + place, stat] += total


@kernel
def _add_nodes(
    dense: np.ndarray,
    stats: np.ndarray,
    listed: tuple,
    places: tuple,
    rows: np.ndarray,
    pairs: np.ndarray,
    panel: np.ndarray,
    tiles: np.ndarray,
    joint: np.ndarray,
    histograms: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`stats` is trees x rows x width. `rows` to `joint` are scratch, and `tiles` is a view of `panel`."""
    order, ranges, nodes, ends, entries = listed
    width, bundles = np.uint64(histograms.shape[2]), places[0]
    for node in range(len(nodes)):
        own, first, stop = histograms[node], ranges[nodes[node], 0], ranges[nodes[node], 1]
        for start in range(first, stop, _RUN):
            for pair in range(histograms.shape[2] // 2):
                stat, own_stats = np.uint64(2 * pair), stats[start // len(dense)]
                run = (rows, pairs, panel)
                size = _gather(
                    dense, own_stats, stat, order[start:], min(_RUN, stop - start), run, sums[node]
                )
                for column in range(0, dense.shape[1], _TILE):
                    if column and column % panel.shape[1] == 0:
                        for at in range(size):
                            ahead = rows[np.uint64(min(at + _AHEAD, size - 1))]
                            _copy_panel(dense, rows[at], column, ahead, panel, np.uint64(at))
                    tile, last = column % panel.shape[1] // _TILE, dense.shape[1]
                    targets = (
                        (own if bundles <= column < last else joint)[_start(places, column) :],
                        (own if bundles <= column + 1 < last else joint)[_start(places, column + 1) :],
                        (own if bundles <= column + 2 < last else joint)[_start(places, column + 2) :],
                        (own if bundles <= column + 3 < last else joint)[_start(places, column + 3) :],
                    )
                    # With constants, the usual case gets a faster loop of its own.
                    if width == 2 and column >= bundles:
                        _add_tile(tiles, tile, pairs[:size], targets, np.int64(0), np.uint64(2), np.uint64(0))
                    else:
                        _add_tile(tiles, tile, pairs[:size], targets, bundles - column, width, stat)
                if len(entries):
                    _add_sparse(ends, entries, rows[:size], pairs, own, stat)
        if first < stop:
            _unbundle(places, joint, own)
