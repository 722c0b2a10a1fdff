"""Sums of the rows' stats by bin. Most of a fit's time is spent here."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.binned.binning import TILE
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.partitioner import RowPartitioner

_AHEAD = 24  # rows


def add_histograms(
    block: Block, partitioner: RowPartitioner, nodes: np.ndarray, histograms: np.ndarray, sums: np.ndarray
) -> None:
    """Add the block's sampled rows to nodes x bins x stats, and to nodes x stats.

    Sparse rows leave the zero bins out.
    """
    tiles, ends, entries = block.bins
    offsets = block.layout.offsets[block.bins.first_dense(block.layout) :]
    ranges = partitioner.ranges[nodes, 0]
    size = int((ranges[:, 1] - ranges[:, 0]).sum())
    are_whole_roots = size == len(nodes) * block.rows and nodes.max() < len(block.stats)
    if are_whole_roots and histograms.shape[2] == 2 and len(tiles) and not len(ends):
        _add_roots(block, nodes, histograms, sums)
        return
    size += _AHEAD
    rows, pairs = np.empty(size, np.uint32), np.empty((size, 2), np.int64)
    stops = np.empty(len(nodes), np.int64)
    for stat in range(0, histograms.shape[2], 2):
        _gather(block.stats, stat, partitioner.order, ranges, rows, pairs, stops, sums)
        if len(tiles):
            _add_tiles(tiles, offsets, rows, pairs, stops, stat, histograms, np.zeros_like(sums[:1]))
        if len(entries):
            _add_sparse(ends, entries, rows, pairs, stops, stat, histograms)


def _add_roots(block: Block, trees: np.ndarray, histograms: np.ndarray, sums: np.ndarray) -> None:
    """All rows of a dense block, which need no list. Any one feature's bins then add up to the sums."""
    offsets, no_list = block.layout.offsets, np.zeros(0, np.uint32)
    stops, spare = np.array([block.rows]), np.zeros_like(sums[:1])
    sums -= histograms[:, : offsets[1]].sum(axis=1)
    for place, tree in enumerate(trees):
        _add_tiles(block.bins.tiles, offsets, no_list, block.stats[tree], stops, 0, histograms[place:], spare)
    sums += histograms[:, : offsets[1]].sum(axis=1)


def _add_pair(array: np.ndarray, at: Any, first: int, second: int) -> None:
    """Compiled, this is one 128-bit addition."""
    array.reshape(-1)[int(at) : int(at) + 2] += (first, second)


def _prefetch(flat: np.ndarray, at: Any) -> None:
    """Compiled, this asks the CPU to fetch flat[at] into its cache."""


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]]
    )


@intrinsic
def _vector_add(_: Any, flat: Any, at: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.IntType(64), 2)
        pair = ir.Constant(vector, ir.Undefined)
        for stat in range(2):
            pair = builder.insert_element(pair, arguments[2 + stat], ir.IntType(32)(stat))
        target = builder.bitcast(_address(context, builder, signature, arguments), vector.as_pointer())
        builder.store(builder.add(builder.load(target, align=8), pair), target, align=8)

    return numba.void(flat, numba.uint64, numba.int64, numba.int64), generate


@intrinsic
def _cache_hint(_: Any, flat: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
        target = builder.bitcast(_address(context, builder, signature, arguments), pointer)
        builder.call(prefetch, [target, word(0), word(3), word(1)])  # to read, into every cache, as data

    return numba.void(flat, numba.uint64), generate


overload(_add_pair, strict=False, inline="always")(lambda *_: lambda f, at, a, b: _vector_add(f, at, a, b))
overload(_prefetch, strict=False, inline="always")(lambda *_: lambda flat, at: _cache_hint(flat, at))


@kernel
def _gather(
    stats: np.ndarray,
    stat: int,
    order: np.ndarray,
    ranges: np.ndarray,
    rows: np.ndarray,
    pairs: np.ndarray,
    stops: np.ndarray,
    sums: np.ndarray,
) -> None:
    """List the nodes' rows with two of their stats, so that each tile reads them in order.

    `stats` is trees x rows x width, and `ranges` has each node's start and stop in `order`. The results are
    `rows`, `pairs` (listed rows x 2), where each node `stops` in those, and the nodes' `sums`. Gathering once
    spares every tile a cache miss for each row's stats.
    """
    size, at = np.uint64(0), np.uint64(stat)
    for node in range(len(ranges)):
        start, stop = ranges[node, 0], ranges[node, 1]
        own = stats[min(start // stats.shape[1], len(stats) - 1)]
        first_sum = second_sum = 0
        for position in range(start, stop):
            _prefetch(own, order[np.uint64(min(position + _AHEAD, stop - 1))] * np.uint64(own.shape[1]) + at)
            row = order[np.uint64(position)]
            first, second = own[row, at], own[row, at + np.uint64(1)]
            rows[size], pairs[size, 0], pairs[size, 1] = row, first, second
            # A forest's row has a residual for one class only. The first pair has the hessian.
            size += np.uint64((first | second) != 0) if stat else np.uint64(1)
            first_sum += first
            second_sum += second
        stops[node] = size
        sums[node, stat] += first_sum
        sums[node, stat + 1] += second_sum
    for spare in range(_AHEAD):
        rows[size + np.uint64(spare)] = 0


@inline
def _add_tile(common: tuple, width: Any, stat: Any, is_listed: Any) -> None:
    tile, rows, pairs, start, stop, targets = common
    bits = np.iinfo(tile.dtype).bits // TILE
    for position in range(start, stop):
        at = np.uint64(position)
        if is_listed:
            _prefetch(tile, np.uint64(rows[at + np.uint64(_AHEAD)]))
        word = np.uint64(tile[np.uint64(rows[at]) if is_listed else at])
        first, second = pairs[at, 0], pairs[at, 1]
        for place in range(TILE):
            found = (word >> np.uint64(place * bits)) & np.uint64((1 << bits) - 1)
            _add_pair(targets[place], found * np.uint64(width) + np.uint64(stat), first, second)


@kernel
def _add_tiles(
    tiles: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    pairs: np.ndarray,
    stops: np.ndarray,
    stat: int,
    histograms: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Add the listed rows' `pairs` to `histograms`, which is nodes x bins x width. No `rows` means all rows.

    `tiles` is tiles x rows. One tile is done at a time, since its features' histograms then stay in the
    first-level cache, and one load gives a row's bins for all of them. `spare` takes the sums of the unused
    places in the last tile.
    """
    features, width = len(offsets) - 1, histograms.shape[2]
    for tile in range(len(tiles)):
        first, start = TILE * tile, np.int64(0)
        for node in range(len(stops)):
            own = histograms[node]
            targets = (
                own[offsets[first] :],
                own[offsets[first + 1] :] if first + 1 < features else spare,
                own[offsets[first + 2] :] if first + 2 < features else spare,
                own[offsets[first + 3] :] if first + 3 < features else spare,
            )
            common = (tiles[tile], rows, pairs, start, stops[node], targets)
            # Constants make a loop of their own for each case. As plain literals they would compile twice.
            two, zero = np.int64(2), np.int64(0)
            if not len(rows):
                _add_tile(common, two, zero, np.bool_(False))
            elif width == 2:
                _add_tile(common, two, zero, np.bool_(True))
            else:
                _add_tile(common, width, stat, np.bool_(True))
            start = stops[node]


@kernel
def _add_sparse(
    ends: np.ndarray,
    entries: np.ndarray,
    rows: np.ndarray,
    pairs: np.ndarray,
    stops: np.ndarray,
    stat: int,
    histograms: np.ndarray,
) -> None:
    """As `_add_tiles`, for rows whose `entries` are the histogram bins of their values other than zero."""
    width, start = np.uint64(histograms.shape[2]), 0
    for node in range(len(stops)):
        own = histograms[node]
        for position in range(start, stops[node]):
            row, first, second = rows[position], pairs[position, 0], pairs[position, 1]
            for entry in range(ends[row], ends[row + 1]):
                _add_pair(own, entries[np.uint64(entry)] * width + np.uint64(stat), first, second)
        start = stops[node]
