"""The nodes of a round's trees while they grow, as arrays, so that a whole level is handled at once."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.binned.round_trees import Splits
from sparkgb.core.grow.rules import Rules
from sparkgb.core.grow.split_search import STATISTIC_HANDICAP, Best, Limits, leaf_values
from sparkgb.core.grow.stats import HESSIAN
from sparkgb.core.model.trees import MAX_DEPTH

_TURNS = (2 << MAX_DEPTH) - 1  # the bits of a node's path below its tree
_FIRST_ROOM = 512  # nodes
_NODE = np.dtype(
    [
        ("path", np.int64),  # its tree in the high bits, then a 1, then the turns from the root
        ("depth", np.int64),
        ("bounds", np.float64, (2,)),  # on the values of its leaves
        ("slot", np.int64),  # of its histogram in the pool, or -1
        ("child", np.int64),  # the left one, or 0 if it is not split
        ("gain", np.float64),  # of its best split; 0 if it has none
        ("feature", np.int32),
        ("is_taken", np.bool_),  # whether it is split, if the nodes not yet searched are worth nothing
    ],
    align=True,
)


class GrowingTrees:
    """The roots come first. Then come the two children of each split in the log, in its order.

    Until `finish`, the arrays have room for more nodes.
    """

    def __init__(self, roots: int, width: int, bound: float, rules: Rules, slots: int) -> None:
        self.roots, self._size, self._rules = roots, roots, rules
        room, mask_bytes = _FIRST_ROOM + roots, (rules.layout.widest + 7) // 8
        self.nodes, self.sums = np.zeros(room, _NODE), np.zeros((room, width), np.int64)
        # By node, its best split's left sums and mask.
        self._best: tuple[np.ndarray, ...] = (
            np.zeros((room, width), np.int64),
            np.zeros((room, mask_bytes), np.uint8),
        )
        self._log: tuple[np.ndarray, ...] = (  # the arrays of Splits
            np.zeros(room, np.int32),
            np.zeros(room, np.int32),
            np.zeros(room, np.int64),
            np.zeros(room * mask_bytes, np.uint8),
        )
        self._is_slot_used = np.zeros(slots, bool)
        for root in range(roots):
            slot = root if root < slots and rules.max_depth > 1 else -1
            self.nodes[root] = (root << (MAX_DEPTH + 1) | 1, 0, (-bound, bound), slot, 0, 0.0, 0, False)
        # By node, the features above it, if interactions are constrained.
        self.used: list[frozenset[int]] = [frozenset()] * roots

    def record(self, pairs: np.ndarray, best: Best, built_sums: np.ndarray) -> None:
        """Note what the search of these nodes has found."""
        rules = (self._rules.max_depth, self._rules.first_statistic, self._rules.layout.numeric)
        _record(pairs, *best, built_sums, rules, self.nodes, self.sums, *self._best)

    def split(self, limits: Limits) -> np.ndarray:
        """Carry out the splits that are newly taken. It returns the nodes to search next: see Asked."""
        rules, before = self._rules, self._size
        while len(self.nodes) < 2 * before + self.roots:
            self.nodes, self.sums = _doubled(self.nodes), _doubled(self.sums)
            self._best, self._log = tuple(map(_doubled, self._best)), tuple(map(_doubled, self._log))
        nodes, scratch = self.nodes, np.empty(2 * (before + self.roots), np.int32)
        _take(nodes, before, self.roots, (rules.max_leaves or before + 1) - 1, scratch)
        self._size = _split(
            nodes, before, self.roots, self.sums, *self._best, rules.layout.offsets, *self._log
        )
        if rules.is_monotone or rules.groups is not None:
            self._constrain(np.arange(before, self._size).reshape(-1, 2), limits)
        least = (limits.min_hessian, limits.min_rows, limits.count_at, rules.max_depth)
        return scratch[: _plan(nodes, before, self._size, self.sums, least, self._is_slot_used, scratch)]

    def log(self) -> Splits:
        (nodes, features, starts, masks), size = self._log, (self._size - self.roots) // 2
        return Splits(self.roots, nodes[:size], features[:size], starts[:size], masks[: starts[size]])

    def finish(self) -> tuple[Splits, np.ndarray, np.ndarray]:
        """The whole log, the nodes that are split for good, and the leaves."""
        self.nodes, self.sums = self.nodes[: self._size], self.sums[: self._size]
        splits = Splits(self.roots, *[part.copy() for part in self.log()[1:]])
        is_taken, is_reached = self.nodes["is_taken"], np.empty(self._size, bool)
        is_reached[: self.roots], is_reached[self.roots :] = True, is_taken.take(splits.node).repeat(2)
        return splits, is_taken.nonzero()[0], (is_reached > is_taken).nonzero()[0].astype(np.int32)

    def levels(self, taken: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """From the roots down: those of these nodes that are at each depth, and their children."""
        depths, children = self.nodes["depth"][taken], self.nodes["child"][taken, None] + np.arange(2)
        order = np.argsort(depths, kind="stable")
        taken, children = taken[order], children[order]
        for start, stop in pairwise([0, *np.bincount(depths).cumsum().tolist()]):
            yield taken[start:stop], children[start:stop]

    def refit(self, taken: np.ndarray, leaves: np.ndarray, sums: np.ndarray, limits: Limits) -> None:
        """Give the leaves these sums, and work out those of the nodes above them and all bounds again."""
        levels = list(self.levels(taken))
        self.sums[leaves] = sums
        for parents, children in reversed(levels):
            self.sums[parents] = self.sums[children].sum(axis=1)
        for parents, children in levels:
            self.nodes["bounds"][children] = self._bounds_below(
                self.nodes[parents], self.sums[children], limits
            )

    def _constrain(self, children: np.ndarray, limits: Limits) -> None:
        parents = self._log[0][(children[:, 0] - self.roots) // 2]
        above = self.nodes.take(parents)
        self.nodes["bounds"][children] = self._bounds_below(above, self.sums[children], limits)
        if self._rules.groups is not None:
            for parent, feature in zip(parents.tolist(), above["feature"].tolist(), strict=True):
                self.used += [self.used[parent] | {feature}] * 2

    def _bounds_below(self, above: np.ndarray, sums: np.ndarray, limits: Limits) -> np.ndarray:
        """A split on a monotone feature keeps its sides apart, at the middle of their values."""
        bounds, directions = np.repeat(above["bounds"][:, None], 2, axis=1), self._rules.directions
        if self._rules.is_monotone:
            left, right = (leaf_values(sums[:, side], above["bounds"], limits)[:, 0] for side in range(2))
            direction = np.append(directions, 0)[np.minimum(above["feature"], len(directions))]
            held = np.flatnonzero(direction)
            lower_side = (direction[held] < 0).astype(np.intp)
            bounds[held, lower_side, 1] = bounds[held, 1 - lower_side, 0] = (left / 2 + right / 2)[held]
        return bounds


def _doubled(array: np.ndarray) -> np.ndarray:
    longer = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
    whole = f"V{array.itemsize}"  # which NumPy copies far sooner than fields
    longer.view(whole)[: len(array)] = array.view(whole)
    return longer


@kernel
def _record(
    pairs: np.ndarray,
    gains: np.ndarray,
    features: np.ndarray,
    found_lefts: np.ndarray,
    found_masks: np.ndarray,
    built_sums: np.ndarray,
    rules: tuple[int, int, int],
    nodes: np.ndarray,
    sums: np.ndarray,
    lefts: np.ndarray,
    masks: np.ndarray,
) -> None:
    max_depth, first_statistic, numeric = rules
    for place in range(len(pairs)):
        number = pairs[place]
        if number < 0:
            continue
        node = nodes[number]
        handicap = STATISTIC_HANDICAP if first_statistic <= features[place] < numeric else 1.0
        node["gain"] = gains[place] / handicap if node["depth"] < max_depth else 0.0
        node["feature"] = features[place]
        for stat in range(sums.shape[1]):
            lefts[number, stat] = found_lefts[place, stat]
            if place % 2 == 0:
                sums[number, stat] = built_sums[place // 2, stat]
        for at in range(masks.shape[1]):
            masks[number, at] = found_masks[place, at]


@inline
def _comes_first(node: Any, other: Any) -> bool:
    return (node["gain"] > other["gain"]) | ((node["gain"] == other["gain"]) & (node["path"] < other["path"]))


@kernel
def _take(nodes: np.ndarray, size: int, roots: int, most: int, heap: np.ndarray) -> None:
    """Mark each tree's `most` splits. `heap` is scratch for a binary heap of the nodes that may come next."""
    candidates = 0
    for number in range(size):
        candidates += nodes[number]["gain"] > 0
    for number in range(size):
        nodes[number]["is_taken"] = candidates <= most and nodes[number]["gain"] > 0
    for root in range(roots if candidates > most else 0):
        heap[0], waiting = root, 1 if nodes[root]["gain"] else 0
        for _ in range(most):
            if not waiting:
                break
            best, waiting, at = nodes[heap[0]], waiting - 1, 0
            best["is_taken"] = True
            while 2 * at + 1 < waiting:  # the last node sinks from the top
                below = 2 * at + 1
                below += (below + 1 < waiting) & _comes_first(nodes[heap[below + 1]], nodes[heap[below]])
                if _comes_first(nodes[heap[waiting]], nodes[heap[below]]):
                    break
                heap[at], at = heap[below], below
            heap[at] = heap[waiting]
            for child in range(best["child"], best["child"] + 2 * (best["child"] > 0)):
                if nodes[child]["gain"]:
                    at, waiting = waiting, waiting + 1
                    while at and _comes_first(nodes[child], nodes[heap[(at - 1) // 2]]):
                        heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
                    heap[at] = child


@kernel
def _split(
    nodes: np.ndarray,
    size: int,
    roots: int,
    sums: np.ndarray,
    lefts: np.ndarray,
    masks: np.ndarray,
    offsets: np.ndarray,
    log_nodes: np.ndarray,
    log_features: np.ndarray,
    log_starts: np.ndarray,
    log_masks: np.ndarray,
) -> int:
    """Give children to the taken nodes that have none, and log that. It returns the new number of nodes."""
    for number in range(size):
        node, split = nodes[number], (size - roots) // 2
        if node["child"] or not node["is_taken"]:
            continue
        feature, start = node["feature"], log_starts[split]
        mask_bytes = (np.int64(offsets[feature + 1] - offsets[feature]) + 7) // 8
        log_nodes[split], log_features[split], log_starts[split + 1] = number, feature, start + mask_bytes
        for at in range(mask_bytes):
            log_masks[start + at] = masks[number, at]
        for stat in range(sums.shape[1]):
            sums[size, stat], sums[size + 1, stat] = (
                lefts[number, stat],
                sums[number, stat] - lefts[number, stat],
            )
        for side in range(2):
            nodes[size + side] = node
            child = nodes[size + side]
            child["path"] += (node["path"] & _TURNS) + side
            child["depth"], child["gain"], child["is_taken"] = node["depth"] + 1, 0.0, False
        node["child"], node["slot"], size = size, -1, size + 2
    return size


@inline
def _may_split(sums: np.ndarray, least: tuple) -> bool:
    min_hessian, min_rows, count_at, _ = least
    return sums[HESSIAN] >= 2 * min_hessian and (min_rows == 0 or sums[count_at] >= 2 * min_rows)


@kernel
def _plan(
    nodes: np.ndarray,
    first: int,
    size: int,
    sums: np.ndarray,
    least: tuple,
    is_used: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """List the new nodes that are worth a search in `pairs`, and give them slots. It returns the list's size.

    They come with their parents' slots. Where there is one, the larger child is found there by subtraction.
    """
    max_depth, count = least[3], 0
    for left in range(first, size, 2):
        is_swapped = sums[left, HESSIAN] > sums[left + 1, HESSIAN]
        smaller, larger = left + is_swapped, left + 1 - is_swapped
        slot, nodes[left]["slot"], nodes[left + 1]["slot"] = nodes[left]["slot"], -1, -1
        if nodes[left]["depth"] >= max_depth:
            continue
        if slot >= 0 and _may_split(sums[larger], least):
            pairs[count], pairs[count + 1], nodes[larger]["slot"], count = smaller, larger, slot, count + 2
            continue
        for child in range(left, left + 2):
            if _may_split(sums[child], least):
                pairs[count], pairs[count + 1], count = child, -1, count + 2
    for slot in range(len(is_used)):
        is_used[slot] = False
    for number in range(size):
        if nodes[number]["slot"] >= 0 and (number >= first or nodes[number]["gain"] > 0):
            is_used[nodes[number]["slot"]] = True
    free = 0
    for place in range(0, count, 2):
        while free < len(is_used) and is_used[free]:
            free += 1
        if free < len(is_used) and nodes[pairs[place]]["depth"] + 1 < max_depth:
            nodes[pairs[place]]["slot"], free = free, free + 1
    return count
