"""Trees as a model holds them: over raw values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

MAX_DEPTH = 30  # of the trees that we grow; an imported one may be deeper

Range = tuple[float, float]  # both ends belong to it


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays by node, breadth first: the children of the i-th split are the nodes 2i + 1 and 2i + 2."""

    weight: float  # F gains weight x the leaf's value
    feature: np.ndarray  # -1 at a leaf
    threshold: np.ndarray  # numbers up to this go left
    missing_left: np.ndarray
    categories: dict[int, tuple[str, ...]]  # by node: those that go the other way than missing values
    gain: np.ndarray
    cover: np.ndarray  # the training rows' sum of weight x hessian
    value: np.ndarray  # nodes x outputs; zero except at the leaves
    leaf_weight: np.ndarray | None = None  # the training rows' weight; zero except at the leaves
    next_share: float = 1.0  # of the rows, on which the next round searches for its splits
    # Only imported trees have the next two.
    missing_range: Range | None = None  # numbers that go the way of missing values at every split
    with_missing: tuple[
        int, ...
    ] = ()  # the nodes whose `categories` go with missing values, and no others do

    @property
    def left(self) -> np.ndarray:
        """Each node's left child, or the node itself for a leaf. The right child follows the left."""
        is_split = self.feature >= 0
        return np.where(is_split, 2 * np.cumsum(is_split) - 1, np.arange(len(is_split)))

    @property
    def depth(self) -> int:
        splits = np.flatnonzero(self.feature >= 0)
        node, depth = len(self.feature) - 1, 0
        while node:
            node, depth = int(splits[(node - 1) // 2]), depth + 1
        return depth

    @property
    def node_weights(self) -> np.ndarray:
        """By node, its training rows' weight, or its cover if the tree has no record of that."""
        if self.leaf_weight is None or not self.leaf_weight.any():
            return self.cover
        # A leaf whose weight was rounded away must not make a share of 0 / 0.
        weights = np.maximum(self.leaf_weight, self.leaf_weight.max() * 2.0**-70).tolist()
        for place, node in reversed(list(enumerate(np.flatnonzero(self.feature >= 0).tolist()))):
            weights[node] = weights[2 * place + 1] + weights[2 * place + 2]
        return np.array(weights)

    @property
    def torn_nodes(self) -> np.ndarray:
        """The splits whose threshold alone would send some of the missing range the wrong way."""
        if self.missing_range is None:
            return np.zeros(0, np.intp)
        low, high = self.missing_range
        is_torn = np.where(self.missing_left, self.threshold < high, self.threshold >= low)
        is_torn[list(self.categories)] = False
        return np.flatnonzero(is_torn & (self.feature >= 0))

    def with_rules(self, missing_range: Range | None, with_missing: Sequence[int]) -> "Tree":
        """A range that changes no row's way is left out."""
        tree = replace(self, missing_range=missing_range, with_missing=tuple(with_missing))
        return replace(tree, missing_range=None) if missing_range and not len(tree.torn_nodes) else tree

    def over_categories(self, words: Mapping[int, Sequence[str]]) -> "Tree":
        """With sets in place of its thresholds on the codes 0, 1, ... of these features' categories."""
        if not words:
            return self
        categories, threshold = dict(self.categories), self.threshold.copy()
        for node, feature in enumerate(self.feature.tolist()):
            if feature in words and node not in categories:
                codes = np.arange(len(words[feature]))
                is_apart = (codes <= threshold[node]) != self.missing_left[node]
                if self.missing_range:
                    is_apart &= (codes < self.missing_range[0]) | (codes > self.missing_range[1])
                categories[node], threshold[node] = (
                    tuple(words[feature][code] for code in codes[is_apart]),
                    0.0,
                )
        tree = replace(self, categories=categories, threshold=threshold)
        return tree.with_rules(self.missing_range, self.with_missing)

    def leaf_numbers(self) -> np.ndarray:
        """By node: the leaves counted from left to right, as MLlib counts them."""
        numbers, left, waiting, count = np.full(len(self.feature), -1), self.left.tolist(), [0], 0
        while waiting:
            node = waiting.pop()
            if left[node] == node:
                numbers[node], count = count, count + 1
            else:
                waiting += [left[node] + 1, left[node]]
        return numbers
