"""Which of a block's rows are in which node."""

import numpy as np

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.binned.binning import TILE, BinnedRows, Layout
from sparkgb.core.binned.round_trees import Splits


class RowPartitioner:
    """`order` lists the rows once for each tree, so that every node's rows lie together.

    A node has two ranges in it: the rows of the round's sample, and the rest. A split only rearranges its
    node's ranges, so they stay valid for every node above it.
    """

    def __init__(
        self, bins: BinnedRows, layout: Layout, order: np.ndarray, ranges: np.ndarray | None = None
    ) -> None:
        # The tiles' type varies, and Numba 0.57 confuses long tuples that differ only in their first item.
        self._tiles, self._bins = bins.tiles, (bins.ends, bins.entries, *layout)
        self._first_dense, self._rows = bins.first_dense(layout), bins.tiles.shape[1]
        self.order = order
        # node x (sample, rest) x (start, stop)
        self.ranges = np.zeros((0, 2, 2), np.int64) if ranges is None else ranges

    def reset(self, in_sample: np.ndarray | None = None) -> None:
        """Put every row into the roots."""
        rows = size = self._rows
        trees = self.order.reshape(-1, rows)
        if in_sample is None:
            _count_up(trees)
        else:
            size = int(np.count_nonzero(in_sample))
            trees[:, :size], trees[:, size:] = np.flatnonzero(in_sample), np.flatnonzero(~in_sample)
        self.ranges = np.arange(len(trees))[:, None, None] * rows + np.array([[0, size], [size, rows]])

    def follow(self, splits: Splits) -> None:
        """Carry out the splits that are new since the last call."""
        followed = (len(self.ranges) - splits.roots) // 2
        if followed == len(splits.node):
            return
        ranges = np.empty((splits.roots + 2 * len(splits.node), 2, 2), np.int64)
        ranges[: len(self.ranges)] = self.ranges
        scratch = (
            np.empty(self._rows + 1, np.uint32),
            np.empty(self._rows, np.uint8),
            np.empty(2**16, np.uint8),
        )
        sizes = (followed, splits.roots, self._first_dense)
        _split(sizes, tuple(splits[1:]), self._tiles, self._bins, self.order, ranges, *scratch)
        self.ranges = ranges

    def add_leaves(self, leaves: np.ndarray, values: np.ndarray, scores: np.ndarray) -> None:
        """Add each leaf's values to its rows' scores."""
        _add_leaves(self.order, self.ranges, leaves, values, scores)


@kernel
def _count_up(trees: np.ndarray) -> None:
    for tree in range(trees.shape[0]):
        for row in range(trees.shape[1]):
            trees[tree, row] = row


@inline
def _sparse_bin(entries: np.ndarray, first: int, last: int, zero_bin: int) -> int:
    """The bin between `first` and `last` that a row has in its entries, or else the zero bin."""
    start, stop = 0, len(entries)
    while start < stop:
        middle = (start + stop) >> 1
        if entries[middle] < first:
            start = middle + 1
        else:
            stop = middle
    return entries[start] if start < len(entries) and entries[start] <= last else zero_bin


@kernel
def _split(
    sizes: tuple,
    splits: tuple,
    tiles: np.ndarray,
    bins: tuple,
    order: np.ndarray,
    ranges: np.ndarray,
    spare: np.ndarray,
    turns: np.ndarray,
    goes_left: np.ndarray,
) -> None:
    """Carry out the new splits: a stable partition of each node's rows in `order`, which fills in `ranges`.

    `spare` and `turns` are scratch with a place for each row, and `goes_left` with one for each bin.
    """
    followed, roots, first_dense = sizes
    nodes, features, mask_starts, masks = splits
    ends, entries, offsets, zero_bins = bins
    bits = np.iinfo(tiles.dtype).bits // TILE
    for split in range(followed, len(nodes)):
        feature = features[split]
        first, last = np.int64(offsets[feature]), np.int64(offsets[feature + 1]) - 1
        for bit in range(last - first + 1):
            goes_left[bit] = (masks[mask_starts[split] + (bit >> 3)] >> (bit & 7)) & 1
        place = feature - first_dense
        shift, mask = np.uint64(place % TILE * bits), np.uint64((1 << bits) - 1)
        for part in range(2):
            start, stop = ranges[nodes[split], part, 0], ranges[nodes[split], part, 1]
            rows = order[start:stop]
            # Looking the rows up in a loop of their own lets the CPU wait for many cache misses at once.
            if place >= 0:
                tile = tiles[place // TILE]
                for at in range(len(rows)):
                    turns[at] = goes_left[(tile[rows[at]] >> shift) & mask]
            else:
                for at in range(len(rows)):
                    own = entries[ends[rows[at]] : ends[rows[at] + 1]]
                    turns[at] = goes_left[_sparse_bin(own, first, last, zero_bins[feature]) - first]
            left, right = np.uint64(start), np.uint64(0)
            for at in range(len(rows)):
                # Written to both sides and counted on one, since a branch here would be a coin toss.
                row, is_left = rows[at], np.uint64(turns[at])
                order[left] = spare[right] = row
                left += is_left
                right += np.uint64(1) - is_left
            rest = order[left:]
            for at in range(np.int64(right)):
                rest[at] = spare[at]
            child = roots + 2 * split
            ranges[child, part, 0], ranges[child, part, 1] = start, left
            ranges[child + 1, part, 0], ranges[child + 1, part, 1] = left, stop


@kernel
def _add_leaves(
    order: np.ndarray, ranges: np.ndarray, leaves: np.ndarray, values: np.ndarray, scores: np.ndarray
) -> None:
    for leaf in range(len(leaves)):
        for part in range(2):
            start, stop = ranges[leaves[leaf], part, 0], ranges[leaves[leaf], part, 1]
            for output in range(values.shape[1]):
                score, value = np.uint64(start // scores.shape[1] + output), values[leaf, output]
                for position in range(start, stop):
                    scores[score, order[np.uint64(position)]] += value
