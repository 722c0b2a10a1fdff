"""Which of a block's rows are in which node."""

import numpy as np

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.base.machine import prefetch
from sparkgb.core.binned.layout import BUNDLE_VALUES, BinnedRows, Layout
from sparkgb.core.binned.round_trees import Splits, Trees

_AHEAD = 96  # rows that pass while one is fetched from memory
_GROUP = 256  # rows that go down a tree together, so that the CPU overlaps their steps
_TURNS_FOR_A_ROW = 8  # beyond this, a table of all nodes' turns costs more than routing saves


class RowPartitioner:
    """`order` has a place for each tree and row, and is in one of two forms.

    While the trees grow, it lists the rows that splits are searched on, so that every node's lie together
    in its range. A split only rearranges its node's range, so those above it stay valid. When the trees are
    done, there are no `ranges`, and it holds every row's place among their leaves.
    """

    def __init__(self, bins: BinnedRows, layout: Layout, order: np.ndarray, ranges: np.ndarray) -> None:
        self._bins, self._layout, self._columns = bins, layout, layout.columns(len(bins.ends) > 0)
        self._rows = len(bins.dense)
        self.order, self.ranges = order, ranges  # ranges: nodes x (start, stop)

    def reset(self, rows: np.ndarray | None) -> None:
        """Put these rows into the roots, or all."""
        rows = np.arange(self._rows, dtype=np.uint32) if rows is None else rows
        trees = self.order.reshape(-1, self._rows)
        trees[:, : len(rows)] = rows
        self.ranges = np.array(
            [(start, start + len(rows)) for start in range(0, len(self.order), self._rows)]
        )

    def follow(self, splits: Splits) -> None:
        """Carry out the splits that are new since the last call."""
        followed = (len(self.ranges) - splits.roots) // 2
        if followed >= len(splits.node):
            return
        ranges = np.empty((splits.roots + 2 * len(splits.node), 2), np.int64)
        ranges[: len(self.ranges)] = self.ranges
        spare, turns = (
            np.empty(self._rows + 1, np.uint32),
            np.empty(max(self._layout.widest, BUNDLE_VALUES), np.uint8),
        )
        sparse = (self._bins.ends, self._bins.entries, self._layout.zero_bins)
        _split(followed, self._rules(splits), self._bins.dense, sparse, self.order, ranges, spare, turns)
        self.ranges = ranges

    def find_leaves(self, trees: Trees, is_current: bool) -> None:
        """Bring `order` into its second form. It `is_current` if it was these trees that it followed."""
        leaves = self.order.reshape(-1, self._rows)
        if is_current and self.ranges[0, 1] == self._rows:
            self._number_listed(trees, leaves)
        elif not self._try_routing(trees, leaves):
            self.reset(None)
            self._number_listed(trees, leaves)
        self.ranges = self.ranges[:0]

    def _number_listed(self, trees: Trees, leaves: np.ndarray) -> None:
        self.follow(trees.splits)
        _number_rows(self.order.copy(), self.ranges.take(trees.leaves, 0), leaves)

    def _try_routing(self, trees: Trees, leaves: np.ndarray) -> bool:
        """Send all rows down the trees, which is faster than listing them. It needs dense rows."""
        splits, columns = trees.splits, self._columns
        if len(self._bins.ends):
            return False
        taken = np.flatnonzero(trees.gains)
        sizes = columns.sizes[columns.of_feature[splits.feature[taken]]]
        if sizes.sum() > _TURNS_FOR_A_ROW * self._rows:
            return False
        # For each node: its column, where its turns start, its left child, and its place among the leaves.
        # A leaf has turns that are all 0, and is its own left child.
        nodes, inner = np.zeros((len(trees.covers), 4), np.uint32), splits.node[taken]
        nodes[:, 2], nodes[trees.leaves, 3] = 4 * np.arange(len(nodes)), np.arange(len(trees.leaves))
        starts = np.cumsum([columns.sizes.max(initial=1), *sizes])
        nodes[inner, 0], nodes[inner, 1] = columns.of_feature[splits.feature[taken]], starts[:-1]
        nodes[inner, 2] = 4 * (splits.roots + 2 * taken)
        turns = np.zeros(starts[-1], np.uint8)
        _tabulate(taken, starts, self._rules(splits), turns)
        _route(self._bins.dense, nodes.reshape(-1), turns, trees.depth, leaves)
        return True

    def _rules(self, splits: Splits) -> tuple:
        columns = self._columns
        return (*splits, self._layout.offsets, columns.of_feature, columns.strides, columns.sizes)


@inline
def _write_turns(rules: tuple, split: int, turns: np.ndarray) -> None:
    """For each value of the split's column, or each bin of a sparse feature: 1 to go right."""
    _, _, features, mask_starts, masks, offsets, columns, strides, sizes = rules
    feature, mask = features[split], masks[mask_starts[split] :]
    bins, stride = np.int64(offsets[feature + 1] - offsets[feature]), strides[feature]
    if columns[feature] < 0 or sizes[columns[feature]] == bins:  # it has the column to itself
        for at in range(bins >> 3):
            byte = ~np.int64(mask[at])
            for bit in range(8):
                turns[8 * at + bit] = (byte >> bit) & 1
        for value in range(bins & ~7, bins):
            turns[value] = 1 - ((mask[value >> 3] >> (value & 7)) & 1)
        return
    place = passed = 0
    for value in range(sizes[columns[feature]]):
        turns[value] = 1 - ((mask[place >> 3] >> (place & 7)) & 1)
        passed += 1
        if passed == stride:
            place, passed = (place + 1 if place + 1 < bins else 0), 0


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
    followed: int,
    rules: tuple,
    dense: np.ndarray,
    sparse: tuple,
    order: np.ndarray,
    ranges: np.ndarray,
    spare: np.ndarray,
    turns: np.ndarray,
) -> None:
    """Carry out the new splits: a stable partition of each node's rows in `order`, which fills in `ranges`.

    `spare` is scratch with a place for each row, and `turns` with one for each value of a column.
    """
    roots, nodes, features, _, _, offsets, columns, _, _ = rules
    ends, entries, zero_bins = sparse
    width, last_place = np.uint64(dense.shape[1]), np.uint64(len(order) - 1)
    for split in range(followed, len(nodes)):
        feature, start, stop = features[split], ranges[nodes[split], 0], ranges[nodes[split], 1]
        if start < stop:
            _write_turns(rules, split, turns)
        column, first, last = columns[feature], np.int64(offsets[feature]), np.int64(offsets[feature + 1]) - 1
        left, right = np.uint64(start), np.uint64(0)
        for at in range(start, stop):
            row = order[np.uint64(at)]
            if column >= 0:
                prefetch(dense, order[min(np.uint64(at + _AHEAD), last_place)] * width + np.uint64(column))
                turn = np.uint64(turns[dense[row, np.uint64(column)]])
            else:
                own = entries[ends[row] : ends[row + 1]]
                turn = np.uint64(turns[_sparse_bin(own, first, last, zero_bins[feature]) - first])
            # Written to both sides and counted on one, since a branch here would be a coin toss.
            order[left] = spare[right] = row
            left += np.uint64(1) - turn
            right += turn
        rest = order[left:]
        for at in range(np.int64(right)):
            rest[at] = spare[at]
        child = roots + 2 * split
        ranges[child, 0], ranges[child, 1] = start, left
        ranges[child + 1, 0], ranges[child + 1, 1] = left, stop


@kernel
def _number_rows(order: np.ndarray, ranges: np.ndarray, leaves: np.ndarray) -> None:
    for leaf in range(len(ranges)):
        start, stop = ranges[leaf, 0], ranges[leaf, 1]
        own = leaves[min(start // leaves.shape[1], len(leaves) - 1)]
        for at in range(start, stop):
            own[order[np.uint64(at)]] = leaf


@kernel
def _tabulate(splits: np.ndarray, starts: np.ndarray, rules: tuple, turns: np.ndarray) -> None:
    for place in range(len(splits)):
        _write_turns(rules, splits[place], turns[starts[place] :])


@kernel
def _route(dense: np.ndarray, nodes: np.ndarray, turns: np.ndarray, depth: int, leaves: np.ndarray) -> None:
    """A node is known by where its four numbers start."""
    one, two, three, width = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(dense.shape[1])
    for start in range(0, len(dense), _GROUP):
        rows = dense[start : start + _GROUP]
        for tree in range(len(leaves)):
            at = leaves[tree, start : start + _GROUP]
            for row in range(len(at)):
                at[row] = 4 * tree
            for level in range(depth):
                for row in range(len(at)):
                    node = np.uint64(at[row])
                    turn = turns[nodes[node + one] + rows[row, nodes[node]]]
                    at[row] = nodes[node + two] + (np.uint64(turn) << two)
                for row in range(_GROUP * level // depth, _GROUP * (level + 1) // depth):
                    prefetch(rows, np.uint64(_GROUP + row) * width)
            for row in range(len(at)):
                at[row] = nodes[at[row] + three]
