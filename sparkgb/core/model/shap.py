"""Exact Shapley values of a model's scores, with absent features averaged out over the training rows.

A leaf's share of the expected score is its value times a factor for each feature on its path: 1 or 0 if the
feature is present (as the row agrees with the path or not), and the path's share of the weight if absent.
The Shapley value of such a product is

    value x (agrees_j - share_j) x the integral over t from 0 to 1 of the product, for k other than j, of
    share_k x (1 - t) + agrees_k x t.

The integrand is a polynomial, so a few Gauss-Legendre points give it exactly.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from sparkgb.core.base.jit import kernel
from sparkgb.core.data.features import Features
from sparkgb.core.model.predictor import COLUMN, LEFT, Predictor
from sparkgb.core.model.trees import Tree

_RESULT_BYTES = 8 * 2**20


class Explainer:
    def __init__(self, trees: Sequence[Tree], predictor: Predictor) -> None:
        self._predictor = predictor
        self.used = np.array(sorted({column for own in predictor.sources for column in own}), np.int64)
        self._covers = [tree.node_weights for tree in trees]
        self._bias = predictor.start.copy()
        outputs = predictor.values.shape[1]
        for number, (tree, cover) in enumerate(zip(trees, self._covers, strict=True)):
            first = number * outputs % len(self._bias)
            shares = cover / cover[0] if cover[0] else np.ones(1)
            self._bias[first : first + outputs] += tree.weight * (shares[:, None] * tree.value).sum(axis=0)

    def batches(self, features: Features, offset: np.ndarray | None) -> Iterator[np.ndarray]:
        """Some rows at a time, as rows x scores x (the input's `used` features, then the bias)."""
        predictor = self._predictor
        shape = (len(self._bias), len(predictor.used) + 1)
        size = min(max(_RESULT_BYTES // (8 * shape[0] * shape[1]), 1), 1024)
        for first_row, matrix in predictor.matrices(features):
            for start in range(0, matrix.shape[1], size):
                rows = np.ascontiguousarray(matrix[:, start : start + size])
                result = np.zeros((*shape, rows.shape[1]))
                result[:, -1] = self._bias[:, None]
                if offset is not None:
                    result[:, -1] += offset[first_row + start :][: rows.shape[1]]
                for tree in np.flatnonzero(predictor.depths).tolist():
                    self._add_tree(rows, tree, _rule(int(predictor.depths[tree])), result)
                yield self._by_input(result).transpose(2, 0, 1)

    def _by_input(self, result: np.ndarray) -> np.ndarray:
        """A derived feature's value goes to its column, or in equal shares to the two of a pair."""
        if np.array_equal(self.used, self._predictor.used):
            return result
        shared = np.zeros((len(result), len(self.used) + 1, result.shape[2]))
        shared[:, -1] = result[:, -1]
        for place, columns in enumerate(self._predictor.sources):
            shared[:, np.searchsorted(self.used, columns)] += result[:, place, None] / len(columns)
        return shared

    def _add_tree(
        self, rows: np.ndarray, tree: int, rule: tuple[np.ndarray, np.ndarray], result: np.ndarray
    ) -> None:
        predictor = self._predictor
        nodes, depth = slice(*predictor.roots[tree : tree + 2]), predictor.depths[tree]
        splits = np.flatnonzero(predictor.nodes[nodes, LEFT] != np.arange(nodes.stop - nodes.start))
        values = predictor.values[nodes]
        first = tree * values.shape[1] % len(result)
        path = (np.empty(depth, np.int64), np.empty(depth), np.empty((depth, rows.shape[1]), np.uint8))
        arrays = (splits, predictor.nodes[nodes, COLUMN].copy(), self._covers[tree], values)
        _add_leaves(arrays, predictor.turns(rows, tree), rule, path, np.empty(rows.shape[1]), result[first:])


@cache
def _rule(depth: int) -> tuple[np.ndarray, np.ndarray]:
    """The points between 0 and 1, and their weights."""
    points, weights = np.polynomial.legendre.leggauss((depth + 1) // 2)
    return points / 2 + 0.5, weights / 2


@kernel
def _add_leaves(
    tree: tuple, turns: np.ndarray, rule: tuple, path: tuple, product: np.ndarray, result: np.ndarray
) -> None:
    """Add one tree's share to `result`, which is outputs x features x rows.

    `turns` is nodes x rows. For each leaf, `path` collects its distinct features, their shares of the cover
    and whether each row agrees with them. Rows are the innermost loop throughout, so that it vectorises.
    """
    splits, columns, covers, values = tree
    features, shares, agrees = path
    rows, next_split = len(product), 0
    for leaf in range(len(covers)):
        if next_split < len(splits) and splits[next_split] == leaf:
            next_split += 1
            continue
        node, size = leaf, 0
        while node:
            parent, turn = splits[(node - 1) // 2], (node - 1) % 2
            place = 0
            while place < size and features[place] != columns[parent]:
                place += 1
            if place == size:
                features[place], shares[place], size = columns[parent], 1.0, size + 1
                for row in range(rows):
                    agrees[place, row] = 1
            shares[place] *= covers[node] / covers[parent]
            for row in range(rows):
                agrees[place, row] &= turns[parent, row] == turn
            node = parent
        for point in range(len(rule[0])):
            t = rule[0][point]
            for row in range(rows):
                product[row] = rule[1][point]
            for place in range(size):
                absent = shares[place] * (1 - t)
                for row in range(rows):
                    product[row] *= absent + t * agrees[place, row]
            for place in range(size):
                if_agrees, if_not = (1 - shares[place]) / (shares[place] * (1 - t) + t), -1 / (1 - t)
                for output in range(values.shape[1]):
                    own, value = result[output, features[place]], values[leaf, output]
                    for row in range(rows):
                        own[row] += value * product[row] * (if_agrees if agrees[place, row] else if_not)
