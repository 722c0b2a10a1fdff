"""Grows one round's trees, a level of all of them at a time.

Best-first growth must not cost a request for each leaf. So it splits, at once, every leaf that would be split
if no better one turned up, and then replays the best-first order with what it has learnt. The result is the
tree that splitting one leaf at a time gives.
"""

import heapq
from dataclasses import dataclass, field

import numpy as np

from sparkgb.core.base import hashing
from sparkgb.core.binned.requests import Reducer
from sparkgb.core.binned.round_trees import Splits, Trees
from sparkgb.core.grow.gradients import Gradients
from sparkgb.core.grow.rules import Rules
from sparkgb.core.grow.split_requests import FindSplits, Pool, Search, SumHistograms
from sparkgb.core.grow.split_search import Limits, Nodes, leaf_values
from sparkgb.core.grow.stats import HESSIAN
from sparkgb.core.model.trees import MAX_DEPTH

_TURNS = (2 << MAX_DEPTH) - 1  # the bits of a node's path below its tree


@dataclass(slots=True)
class _Node:
    number: int
    path: int  # its tree in the high bits, then a 1, then the turns from the root
    depth: int
    sums: list[int]
    bounds: tuple[float, float]
    used: frozenset[int] = frozenset()  # features above it, if interactions are constrained
    slot: int = -1
    gain: float = 0.0
    split: tuple[int, list[int], np.ndarray] | None = None  # the feature, the left child's sums and the mask
    children: list["_Node"] = field(default_factory=list)


def new_pool(rules: Rules, gradients: Gradients) -> Pool:
    most_parents = min(2 ** max(rules.max_depth - 2, 0), 4 * (rules.max_leaves or 2**MAX_DEPTH))
    affordable = rules.memory_bytes // 2 // histogram_bytes(rules, gradients)
    return Pool(min(gradients.trees * most_parents, affordable))


def histogram_bytes(rules: Rules, gradients: Gradients) -> int:
    return 8 * max(rules.layout.bins, 64) * gradients.layout.width


class Grower:
    def __init__(self, rows: Reducer, gradients: Gradients, rules: Rules, limits: Limits, pool: Pool) -> None:
        self._rows, self._gradients, self._rules = rows, gradients, rules
        self._limits, self._pool = limits, pool
        self._value_scale = gradients.residual_scale / gradients.hessian_scale
        self._round_key = hashing.seed_key(gradients.seed, gradients.round, 1)
        self._nodes: list[_Node] = []
        self._parents: list[_Node] = []
        self._features: list[int] = []
        self._masks = bytearray()
        self._mask_starts: list[int] = []
        pool.clear()

    def grow(self) -> Trees:
        bound = self._rules.largest_leaf * self._value_scale
        roots = [
            _Node(tree, tree << (MAX_DEPTH + 1) | 1, 0, [0] * self._gradients.layout.width, (-bound, bound))
            for tree in range(self._gradients.trees)
        ]
        self._nodes += roots
        self._search([], roots)
        while True:
            taken = [node for root in roots for node in self._splits_to_take(root)]
            fresh = [node for node in taken if not node.children]
            if not fresh:
                return self._finish(roots, taken)
            self._split_all(fresh)

    def _splits_to_take(self, root: _Node) -> list[_Node]:
        """The splits of the tree, if nodes that are not searched yet turn out to be worth nothing."""
        if self._rules.max_leaves is None:
            taken = [root] if root.split else []
            for node in taken:
                taken += [child for child in node.children if child.split]
            return taken
        taken, heap = [], [(0.0, root.path, root)] if root.split else []
        while heap and len(taken) < self._rules.max_leaves - 1:
            taken.append(heapq.heappop(heap)[2])
            for child in taken[-1].children:
                if child.split:
                    heapq.heappush(heap, (-child.gain, child.path, child))
        return taken

    def _split_all(self, parents: list[_Node]) -> None:
        pairs: list[tuple[_Node, _Node]] = []
        singles: list[_Node] = []
        for parent in parents:
            smaller, larger = sorted(self._split(parent), key=lambda child: child.sums[HESSIAN])
            if parent.slot >= 0 and self._may_split(larger):
                larger.slot, parent.slot = parent.slot, -1
                pairs.append((smaller, larger))
            else:
                self._release(parent)
                singles += filter(self._may_split, (smaller, larger))
        self._search(pairs, singles)

    def _split(self, parent: _Node) -> list[_Node]:
        assert parent.split is not None
        feature, left, mask = parent.split
        right = [whole - part for whole, part in zip(parent.sums, left, strict=True)]
        rules, bounds = self._rules, [parent.bounds, parent.bounds]
        if feature < len(rules.directions) and (direction := int(rules.directions[feature])):
            values = leaf_values(np.array([left, right]), np.array(bounds), self._limits)
            middle = float(values[0, 0] / 2 + values[1, 0] / 2)
            bounds = [(parent.bounds[0], middle), (middle, parent.bounds[1])][::direction]
        used = parent.used if rules.groups is None else parent.used | {feature}
        for turn, sums in enumerate((left, right)):
            path = parent.path + (parent.path & _TURNS) + turn  # doubles the turns, and leaves the tree
            parent.children.append(_Node(len(self._nodes), path, parent.depth + 1, sums, bounds[turn], used))
            self._nodes.append(parent.children[-1])
        self._parents.append(parent)
        self._features.append(feature)
        self._mask_starts.append(len(self._masks))
        bins = rules.layout.offsets[feature + 1] - rules.layout.offsets[feature]
        self._masks += mask[: (bins + 7) // 8].data
        return parent.children

    def _may_split(self, node: _Node) -> bool:
        return node.depth < self._rules.max_depth and node.sums[HESSIAN] >= 2 * self._limits.min_hessian

    def _search(self, pairs: list[tuple[_Node, _Node]], singles: list[_Node]) -> None:
        """Find the best splits. The second node of a pair is not built from rows, but by subtraction."""
        rules = self._rules
        built, siblings = [pair[0] for pair in pairs] + singles, [pair[1] for pair in pairs]
        size = max(rules.memory_bytes // 8 // histogram_bytes(rules, self._gradients), 1)
        so_far = self._log() if built else None
        for start in range(0, len(built), size):
            assert so_far is not None
            self._search_batch(so_far, built[start : start + size], siblings[start : start + size])

    def _search_batch(self, so_far: Splits, built: list[_Node], siblings: list[_Node]) -> None:
        rules, batch = self._rules, built + siblings
        for node in built:
            if node.depth + 1 < rules.max_depth and self._pool.free:
                node.slot = self._pool.free.pop()
        nodes = Nodes(
            np.array([node.slot for node in batch]),
            np.array([node.sums for node in batch]),
            np.array([node.bounds for node in batch]),
            rules.allowed(self._round_key, [node.path for node in batch], [node.used for node in batch]),
        )
        search = Search(nodes, self._pool, rules.layout, rules.directions, self._limits, rules.has_sparse)
        numbers = np.array([node.number for node in built], np.int32)
        best, sums = self._rows.reduce(
            FindSplits(SumHistograms(self._gradients, so_far, numbers, rules.layout.bins), search)
        )
        found = zip(best.feature.tolist(), best.left.tolist(), best.mask, strict=True)
        for node, total, gain, split in zip(batch, sums.tolist(), best.gain.tolist(), found, strict=True):
            node.sums = total
            if gain > 0 and node.depth < rules.max_depth:
                node.gain, node.split = gain, split
            else:
                self._release(node)

    def _release(self, node: _Node) -> None:
        if node.slot >= 0:
            self._pool.free.append(node.slot)
            node.slot = -1

    def _log(self) -> Splits:
        return Splits(
            self._gradients.trees,
            np.array([parent.number for parent in self._parents], np.int32),
            np.array(self._features, np.int32),
            np.array(self._mask_starts, np.int64),
            np.frombuffer(self._masks.copy(), np.uint8),
        )

    def _finish(self, roots: list[_Node], taken: list[_Node]) -> Trees:
        inner = {node.number for node in taken}
        reached = roots + [child for node in taken for child in node.children]
        leaves = [node for node in reached if node.number not in inner]
        sums = np.array([node.sums for node in self._nodes])
        bounds = np.array([node.bounds for node in self._nodes])
        values = leaf_values(sums, bounds, self._limits)
        if self._limits.half_trust_gain:
            values = np.clip(self._shrunk(values[:, 0].tolist(), taken), bounds[:, :1], bounds[:, 1:])
        numbers = np.array([leaf.number for leaf in leaves], np.int32)
        gains = np.array([parent.gain * (parent.number in inner) for parent in self._parents])
        return Trees(
            self._log(),
            gains / self._value_scale / self._gradients.residual_scale,
            sums[:, HESSIAN] / self._gradients.hessian_scale,
            numbers,
            values[numbers] / self._value_scale,
        )

    def _shrunk(self, values: list[float], taken: list[_Node]) -> np.ndarray:
        """Keep of each split's change in value the share that chance is unlikely to have made."""
        shrunk = values.copy()
        for parent in taken:
            trust = parent.gain / (parent.gain + self._limits.half_trust_gain)
            for child in parent.children:
                change = values[child.number] - values[parent.number]
                shrunk[child.number] = shrunk[parent.number] + trust * change
        return np.array(shrunk)[:, None]
