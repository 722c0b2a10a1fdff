"""A model's trees as flat arrays, and the walk down them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.data.features import Features, Sparse
from sparkgb.core.model.trees import Tree

_MATRIX_BYTES = 4 * 2**20
_PLAIN, _MISSING, _SETS = range(3)  # what a walk has to look out for
_GROUP = 256  # rows that go down a tree together, so that the CPU overlaps their steps


class Predictor:
    """It reads only the features that the trees split on, so a wide vector is never made dense."""

    def __init__(self, trees: Sequence[Tree], start: Sequence[float]) -> None:
        def flat(arrays: list[np.ndarray], dtype: type, shape: tuple[int, ...] = (0,)) -> np.ndarray:
            return np.concatenate(arrays or [np.zeros(shape)]).astype(dtype)

        self.start = np.array(start, np.float64)
        self.roots = np.cumsum([0, *(len(tree.feature) for tree in trees)])
        self.depths = np.array([tree.depth for tree in trees], np.int64)
        feature = flat([tree.feature for tree in trees], np.int64)
        is_split = feature >= 0
        self.used = np.unique(feature[is_split])
        self.column = np.searchsorted(self.used, feature).astype(np.uint32)
        self.left = flat([tree.left + root for tree, root in zip(trees, self.roots, strict=False)], np.uint32)
        self.threshold = np.where(is_split, flat([tree.threshold for tree in trees], np.float64), np.inf)
        self.missing_right = (is_split & ~flat([tree.missing_left for tree in trees], bool)).astype(np.uint8)
        self.values = flat([tree.weight * tree.value for tree in trees], np.float64, (0, 1))
        self._add_categories(trees)
        self.has_sets = np.array([bool(tree.categories) for tree in trees], bool)

    def _add_categories(self, trees: Sequence[Tree]) -> None:
        """A categorical node gets a bit for each known category and one for the rest: 1 goes right."""
        codes: dict[int, dict[str, int]] = {}
        sets = []
        for tree, root in zip(trees, self.roots, strict=False):
            for node, words in tree.categories.items():
                known = codes.setdefault(int(tree.feature[node]), {})
                sets.append((root + node, known, [known.setdefault(word, len(known)) for word in words]))
        self.words = {feature: pa.array(list(known), pa.large_string()) for feature, known in codes.items()}
        self.set_start = np.zeros(len(self.left), np.int64)  # in bits; 0 for any other node
        bits = bytearray(1)
        for node, known, members in sets:
            goes_right = np.full(len(known) + 1, self.missing_right[node])
            goes_right[members] ^= 1
            self.set_start[node] = 8 * len(bits)
            bits += np.packbits(goes_right, bitorder="little").data
        self.sets = np.frombuffer(bits, np.uint8)

    def scores(
        self, features: Features, offset: np.ndarray | None = None, trees: range | None = None
    ) -> np.ndarray:
        """F as scores x rows: F_0, plus the offset, plus each tree in turn."""
        scores = np.repeat(self.start[:, None], features.rows, axis=1)
        if offset is not None:
            scores += offset
        for first_row, matrix in self.matrices(features):
            self.add_trees(matrix, first_row, range(len(self.depths)) if trees is None else trees, scores)
        return scores

    def add_trees(self, matrix: np.ndarray, first_row: int, trees: range, scores: np.ndarray) -> None:
        self._walk(matrix, first_row, trees, scores, np.zeros((0, 0), np.uint32))

    def leaves(self, features: Features) -> np.ndarray:
        """The node that each row ends in, as trees x rows, counted over all trees."""
        nodes = np.empty((len(self.depths), features.rows), np.uint32)
        for first_row, matrix in self.matrices(features):
            self._walk(matrix, first_row, range(len(nodes)), np.zeros((0, 0)), nodes)
        return nodes

    def matrices(self, features: Features) -> Iterator[tuple[int, np.ndarray]]:
        """The used features of some rows at a time, with categories as their codes."""
        size = max(_MATRIX_BYTES // (8 * len(self.used) + 8), 64)
        codes = {feature: features.text[feature].recode(words) for feature, words in self.words.items()}
        for start in range(0, features.rows, size):
            stop = min(start + size, features.rows)
            if isinstance(features.numbers, Sparse):
                matrix = features.take(np.arange(start, stop)).columns(self.used)
            else:
                matrix = np.ascontiguousarray(features.numbers[self.used, start:stop])
            for feature, column in codes.items():
                matrix[np.searchsorted(self.used, feature)] = column[start:stop]
            yield start, matrix

    def turns(self, matrix: np.ndarray, tree: int) -> np.ndarray:
        """For every node of a tree, whether each row would go right there."""
        turns = np.zeros((self.roots[tree + 1] - self.roots[tree], matrix.shape[1]), np.uint8)
        if self.depths[tree]:
            _all_turns(matrix, self._nodes, self.roots[tree], turns)
        return turns

    @property
    def _nodes(self) -> tuple[np.ndarray, ...]:
        return self.column, self.threshold, self.missing_right, self.set_start, self.sets

    def _walk(
        self, matrix: np.ndarray, first_row: int, trees: range, scores: np.ndarray, ends: np.ndarray
    ) -> None:
        forest = (self.roots, self.depths, self.has_sets, self.left, self.values)
        places = (first_row, trees.start, trees.stop, int(np.isnan(matrix).any()))
        _walk(matrix, self._nodes, forest, places, np.empty(_GROUP, np.uint32), scores, ends)


@inline
def _turn(matrix: np.ndarray, nodes: tuple, node: int, row: int, care: int) -> int:
    """1 to go right. At a leaf it is 0, so a row stays there."""
    column, threshold, missing_right, set_start, sets = nodes
    value = matrix[column[node], row]
    turn = np.uint8(value > threshold[node])
    if care >= _MISSING:
        turn |= np.uint8(value != value) & missing_right[node]
    if care >= _SETS:
        is_set = set_start[node] > 0
        bit = np.uint64(set_start[node] + np.int64(value if is_set else 0.0))
        member = (sets[bit >> np.uint64(3)] >> (bit & np.uint64(7))) & np.uint64(1)
        return np.uint32(member) if is_set else np.uint32(turn)  # type: ignore[return-value]
    return np.uint32(turn)  # type: ignore[return-value]


@inline
def _step_down(
    matrix: np.ndarray, nodes: tuple, left: np.ndarray, at: np.ndarray, start: int, care: int
) -> None:
    for row in range(len(at)):
        at[row] = left[at[row]] + _turn(matrix, nodes, at[row], np.uint64(start + row), care)


@kernel
def _walk(
    matrix: np.ndarray,
    nodes: tuple,
    forest: tuple,
    places: tuple[int, int, int, int],
    at: np.ndarray,
    scores: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Add the leaves' values to `scores` (scores x rows), or else write the leaves to `ends` (trees x rows).

    `matrix` is used features x rows; the arrays in `nodes` and `forest` run over all trees' nodes. A group of
    rows takes one step down together, and a leaf leads to itself. So no step branches on the data, and the
    CPU overlaps the rows' cache misses.
    """
    roots, depths, has_sets, left, values = forest
    first_row, first_tree, stop_tree, has_missing = places
    for start in range(0, matrix.shape[1], _GROUP):
        size = min(_GROUP, matrix.shape[1] - start)
        for tree in range(first_tree, stop_tree):
            for row in range(size):
                at[row] = roots[tree]
            for _ in range(depths[tree]):
                if has_sets[tree]:
                    _step_down(matrix, nodes, left, at[:size], start, _SETS)
                elif has_missing:
                    _step_down(matrix, nodes, left, at[:size], start, _MISSING)
                else:
                    _step_down(matrix, nodes, left, at[:size], start, _PLAIN)
            if len(ends):
                for row in range(size):
                    ends[tree, first_row + start + row] = at[row]
                continue
            for output in range(values.shape[1]):
                own = scores[(tree * values.shape[1] + output) % len(scores), first_row + start :]
                for row in range(size):
                    own[row] += values[at[row], output]


@kernel
def _all_turns(matrix: np.ndarray, nodes: tuple, root: int, turns: np.ndarray) -> None:
    for node in range(len(turns)):
        for row in range(matrix.shape[1]):
            turns[node, row] = _turn(matrix, nodes, root + node, row, _SETS)
