"""The nodes of a round's trees while they grow, as arrays, so that a whole level is handled at once."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.binned.round_trees import Splits
from sparkgb.core.grow.rules import Rules
from sparkgb.core.grow.split_search import Limits, leaf_values
from sparkgb.core.model.trees import MAX_DEPTH

_TURNS = (2 << MAX_DEPTH) - 1  # the bits of a node's path below its tree


class GrowingTrees:
    """The roots come first. Then come the two children of each node in `parents`, in its order."""

    def __init__(self, roots: int, width: int, bound: float, rules: Rules) -> None:
        self.roots, self.parents, self._rules = roots, np.zeros(0, np.int64), rules
        fields = [
            ("path", np.int64),  # its tree in the high bits, then a 1, then the turns from the root
            ("depth", np.int64),
            ("sums", np.int64, (width,)),
            ("bounds", np.float64, (2,)),
            ("slot", np.int64),  # of its histogram in the pool, or -1
            ("child", np.int64),  # the left one, or 0 if it is not split
            ("gain", np.float64),  # this and the rest describe its best split; 0 if it has none
            ("feature", np.int32),
            ("left", np.int64, (width,)),
            ("mask", np.uint8, ((rules.layout.widest + 7) // 8,)),
        ]
        self.nodes = np.zeros(roots, np.dtype(fields, align=True))
        self.nodes["path"] = np.arange(roots) << (MAX_DEPTH + 1) | 1
        self.nodes["bounds"], self.nodes["slot"] = (-bound, bound), -1
        # By node, the features above it, if interactions are constrained.
        self.used: list[frozenset[int]] = [frozenset()] * roots

    def split(self, parents: np.ndarray, limits: Limits) -> np.ndarray:
        """Carry out these nodes' best splits. It returns their children, as parents x 2."""
        numbers = len(self.nodes) + np.arange(2 * len(parents)).reshape(-1, 2)
        self.nodes["child"][parents] = numbers[:, 0]
        above, children = self.nodes.take(parents), np.zeros(numbers.shape, self.nodes.dtype)
        children["path"] = (above["path"] + (above["path"] & _TURNS))[:, None] + np.arange(2)
        children["depth"], children["slot"] = above["depth"][:, None] + 1, -1
        children["sums"][:, 0], children["sums"][:, 1] = above["left"], above["sums"] - above["left"]
        children["bounds"] = self._bounds_below(above, children["sums"], limits)
        whole = f"V{self.nodes.itemsize}"  # which NumPy joins far sooner than fields
        self.nodes = np.concatenate([self.nodes.view(whole), children.reshape(-1).view(whole)]).view(
            self.nodes.dtype
        )
        self.parents = np.concatenate([self.parents, parents])
        if self._rules.groups is not None:
            for parent, feature in zip(parents.tolist(), above["feature"].tolist(), strict=True):
                self.used += [self.used[parent] | {feature}] * 2
        return numbers

    def splits_to_take(self) -> np.ndarray:
        """The nodes that are split, if those that are not searched yet turn out to be worth nothing."""
        candidates, most = np.flatnonzero(self.nodes["gain"]), (self._rules.max_leaves or np.inf) - 1
        if len(candidates) <= most:
            return candidates
        heap, is_taken = np.empty(len(self.nodes), np.int64), np.zeros(len(self.nodes), bool)
        fields = (np.ascontiguousarray(self.nodes[name]) for name in ("gain", "path", "child"))
        _take_best_first(*fields, self.roots, int(most), heap, is_taken)
        return np.flatnonzero(is_taken)

    def levels(self, taken: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """From the roots down: those of these nodes that are at each depth, and their children."""
        depths, children = self.nodes["depth"][taken], self.nodes["child"][taken, None] + np.arange(2)
        order = np.argsort(depths, kind="stable")
        taken, children = taken[order], children[order]
        for start, stop in pairwise([0, *np.bincount(depths).cumsum().tolist()]):
            yield taken[start:stop], children[start:stop]

    def refit(self, taken: np.ndarray, leaves: np.ndarray, sums: np.ndarray, limits: Limits) -> None:
        """Give the leaves these sums, and work out those of the nodes above them and all bounds again."""
        nodes, levels = self.nodes, list(self.levels(taken))
        nodes["sums"][leaves] = sums
        for parents, children in reversed(levels):
            nodes["sums"][parents] = nodes["sums"][children].sum(axis=1)
        for parents, children in levels:
            nodes["bounds"][children] = self._bounds_below(nodes[parents], nodes["sums"][children], limits)

    def log(self) -> Splits:
        features, offsets = self.nodes["feature"][self.parents], self._rules.layout.offsets
        masks, sizes = self.nodes["mask"][self.parents], (offsets[features + 1] - offsets[features] + 7) // 8
        used = masks[np.arange(masks.shape[1]) < sizes[:, None]]
        return Splits(
            self.roots, self.parents.astype(np.int32), features, sizes.cumsum(dtype=np.int64) - sizes, used
        )

    def _bounds_below(self, above: np.ndarray, sums: np.ndarray, limits: Limits) -> np.ndarray:
        """A split on a monotone feature keeps its sides apart, at the middle of their values."""
        bounds, directions = np.repeat(above["bounds"][:, None], 2, axis=1), self._rules.directions
        if directions.any():
            left, right = (leaf_values(sums[:, side], above["bounds"], limits)[:, 0] for side in range(2))
            direction = np.append(directions, 0)[np.minimum(above["feature"], len(directions))]
            held = np.flatnonzero(direction)
            lower_side = (direction[held] < 0).astype(np.intp)
            bounds[held, lower_side, 1] = bounds[held, 1 - lower_side, 0] = (left / 2 + right / 2)[held]
        return bounds


@inline
def _comes_first(gains: np.ndarray, paths: np.ndarray, node: int, other: int) -> bool:
    return gains[node] > gains[other] or (gains[node] == gains[other] and paths[node] < paths[other])


@kernel
def _take_best_first(
    gains: np.ndarray,
    paths: np.ndarray,
    lefts: np.ndarray,
    roots: int,
    most: int,
    heap: np.ndarray,
    is_taken: np.ndarray,
) -> None:
    """Mark each tree's `most` splits. `heap` is scratch for a binary heap of the nodes that may come next."""
    for root in range(roots):
        heap[0], size = root, 1 if gains[root] else 0
        for _ in range(most):
            if not size:
                break
            best, size, at = heap[0], size - 1, 0
            is_taken[best] = True
            while 2 * at + 1 < size:  # the last node sinks from the top
                below = 2 * at + 1
                if below + 1 < size and _comes_first(gains, paths, heap[below + 1], heap[below]):
                    below += 1
                if _comes_first(gains, paths, heap[size], heap[below]):
                    break
                heap[at], at = heap[below], below
            heap[at] = heap[size]
            for child in range(lefts[best], lefts[best] + 2 * (lefts[best] > 0)):
                if gains[child]:
                    at, size = size, size + 1
                    while at and _comes_first(gains, paths, child, heap[(at - 1) // 2]):
                        heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
                    heap[at] = child
