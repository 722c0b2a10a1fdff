"""A model's trees as flat arrays, and the ways down them.

Values first become small integer codes: a number's rank among its feature's thresholds, or a category's
place among those that the trees name.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.base.machine import aligned_empty
from sparkgb.core.data.features import Features, Sparse
from sparkgb.core.data.ranks import Ranker
from sparkgb.core.model.statistics import Statistics
from sparkgb.core.model.trees import Range, Tree

_MATRIX_VALUES = 2**19
_LINE = 32  # codes in a cache line; with a multiple of so many rows, every feature starts on one
_GROUP = 1024  # rows that go down a tree together
_SWEPT_FROM = 64  # rows
_SWEPT_SPLITS = 32  # for each level of a tree, up to which a sweep is faster than a walk
_SWEPT_NODES = 2**16  # a sweep numbers them as narrowly as the codes
# A node's fields. A row goes right if its code is one of the SPAN from LOW on. At a leaf, the SPAN is 0 and
# the LEFT child is the node itself. A split on categories has a bit for each code instead, from byte SET on.
# A node reads the codes in row _READS of a matrix, which is its COLUMN unless it has a missing range.
COLUMN, LEFT, _READS, _LOW, _SPAN, _SET = range(6)


class Predictor:
    """It reads only the features that the trees split on, so a wide vector is never made dense."""

    def __init__(
        self,
        trees: Sequence[Tree],
        start: Sequence[float],
        statistics: Statistics | None = None,
        width: int = 0,
    ) -> None:
        """With `statistics`, it derives the features from `width` on."""

        def flat(arrays: list[np.ndarray], dtype: type, shape: tuple[int, ...] = (0,)) -> np.ndarray:
            return np.concatenate(arrays or [np.zeros(shape)]).astype(dtype)

        self.start = np.array(start, np.float64)
        self.roots = np.cumsum([0, *(len(tree.feature) for tree in trees)])
        self.depths = np.array([tree.depth for tree in trees], np.int64)
        self.values = flat([tree.weight * tree.value for tree in trees], np.float64, (0, 1))
        self._has_sets = np.array([bool(tree.categories) for tree in trees], bool)
        feature = flat([tree.feature for tree in trees], np.int64)
        missing_left = flat([tree.missing_left for tree in trees], bool)
        self.used = np.unique(feature[feature >= 0])
        self._given = self.used[self.used < width] if statistics else self.used
        derived = self.used[len(self._given) :] - width
        self._statistics = statistics.for_scoring(derived) if statistics and len(derived) else None
        # The input's features behind each of the used ones.
        self.sources: list[tuple[int, ...]] = [(feature,) for feature in self._given.tolist()]
        self.sources += self._statistics.sources if self._statistics else []
        self.nodes = np.zeros((len(feature), 6), np.uint32)  # tree by tree; a child is counted in its own
        self.nodes[:, COLUMN] = self.nodes[:, _READS] = np.searchsorted(self.used, feature)
        self.nodes[:, LEFT] = flat([tree.left for tree in trees], np.uint32)
        self._add_missing_ranges(trees)
        most_codes = self._add_categories(trees, missing_left)
        numeric = np.flatnonzero((feature >= 0) & (self.nodes[:, _SET] == 0))
        thresholds = flat([tree.threshold for tree in trees], np.float64)
        most_codes = max(
            most_codes, self._add_thresholds(numeric, thresholds[numeric], missing_left[numeric])
        )
        self._code_type = np.uint16 if most_codes < 2**16 else np.uint32

    def _add_missing_ranges(self, trees: Sequence[Tree]) -> None:
        """A split that needs it reads a further copy of its feature, in which the range is NaN."""
        self._masked: dict[tuple[int, Range], int] = {}
        for tree, root in zip(trees, self.roots, strict=False):
            if missing := tree.missing_range:
                for node in root + tree.torn_nodes:
                    copy = int(self.nodes[node, COLUMN]), missing
                    self.nodes[node, _READS] = self._masked.setdefault(
                        copy, len(self.used) + len(self._masked)
                    )

    def _add_thresholds(self, nodes: np.ndarray, thresholds: np.ndarray, missing_left: np.ndarray) -> int:
        """It returns the most codes that a feature has. The last code of each is for missing values."""
        columns, count = self.nodes[nodes, _READS], len(self.used) + len(self._masked)
        # Every column gets an infinite edge. Complex numbers sort by column and then by threshold.
        pairs = np.zeros(len(nodes) + count, complex)
        pairs.real, pairs.imag = np.append(columns, np.arange(count)), np.append(thresholds, [np.inf] * count)
        edges, places = np.unique(pairs, return_inverse=True)
        starts = np.searchsorted(edges.real, np.arange(count + 1))
        self._ranker = Ranker(np.insert(edges.imag, starts[1:], np.nan), starts + np.arange(count + 1))
        low, missing_code = places[: len(nodes)] - starts[columns] + 1, np.diff(starts)
        self.nodes[nodes, _LOW], self.nodes[nodes, _SPAN] = low, missing_code[columns] - low + ~missing_left
        return int(missing_code.max(initial=0)) + 1

    def _add_categories(self, trees: Sequence[Tree], missing_left: np.ndarray) -> int:
        """The same for categories, where all that no tree names share the code before the last."""
        codes: dict[int, dict[str, int]] = {}
        sets, with_missing = [], set[int]()
        for tree, root in zip(trees, self.roots, strict=False):
            with_missing.update(root + node for node in tree.with_missing)
            for node, words in tree.categories.items():
                known = codes.setdefault(int(tree.feature[node]), {})
                sets.append((root + node, known, [known.setdefault(word, len(known)) for word in words]))
        self.words = {feature: pa.array(list(known), pa.large_string()) for feature, known in codes.items()}
        self._parts_missing = bool(with_missing)  # from the categories that no tree names
        bits = bytearray(1)
        for node, known, members in sets:
            members_right = missing_left[node] != (node in with_missing)
            goes_right = np.full(len(known) + 2, not members_right)
            goes_right[members], goes_right[-1] = members_right, not missing_left[node]
            self.nodes[node, _SET] = len(bits)
            bits += np.packbits(goes_right, bitorder="little").data
        self._sets = np.frombuffer(bits, np.uint8)
        return max(map(len, codes.values()), default=0) + 2

    def scores(
        self, features: Features, offset: np.ndarray | None = None, trees: range | None = None
    ) -> np.ndarray:
        """F as scores x rows: F_0, plus the offset, plus each tree in turn."""
        scores = self.start[:, None].repeat(features.rows, axis=1)
        if offset is not None:
            scores += offset
        for first_row, matrix in self.matrices(features):
            self.add_trees(matrix, first_row, range(len(self.depths)) if trees is None else trees, scores)
        return scores

    def add_trees(self, matrix: np.ndarray, first_row: int, trees: range, scores: np.ndarray) -> None:
        self._descend(matrix, first_row, trees, scores, np.zeros((0, 0), np.uint32))

    def leaves(self, features: Features) -> np.ndarray:
        """The node that each row ends in, as trees x rows, counted over all trees."""
        nodes = np.empty((len(self.depths), features.rows), np.uint32)
        for first_row, matrix in self.matrices(features):
            self._descend(matrix, first_row, range(len(nodes)), np.zeros((0, 0)), nodes)
        return nodes

    def matrices(self, features: Features) -> Iterator[tuple[int, np.ndarray]]:
        """The codes of the used features, for some rows at a time."""
        size = max(_MATRIX_VALUES // (len(self.used) + len(self._masked) + 1) // _LINE * _LINE, 2 * _LINE)
        starts = sorted({*range(0, features.rows, size), features.rows // _LINE * _LINE, features.rows})
        codes = {feature: features.text[feature].recode(words) for feature, words in self.words.items()}
        for feature, column in codes.items() if self._parts_missing else ():
            column += features.text[feature].codes < 0
        levels = self._statistics.levels(features) if self._statistics else None
        for start, stop in pairwise(starts):
            if isinstance(features.numbers, Sparse):
                numbers = features.take(np.arange(start, stop)).columns(self._given)
                places = np.arange(len(self._given))
            else:
                numbers, places = features.numbers[:, start:stop], self._given
            if levels is not None:
                numbers = np.concatenate([numbers[places], levels[:, start:stop]])
                places = np.arange(len(self.used))
            if self._masked:
                numbers = self._with_masked(numbers, places)
                places = np.arange(len(numbers))
            matrix = self._ranker.ranks(numbers, places, self._code_type)
            for feature, column in codes.items():
                matrix[np.searchsorted(self.used, feature)] = column[start:stop]
            yield start, matrix

    def _with_masked(self, numbers: np.ndarray, places: np.ndarray) -> np.ndarray:
        copied = places[[column for column, _ in self._masked]]
        numbers = numbers[np.append(places, copied)].astype(np.float64, copy=False)
        for (_, (low, high)), row in self._masked.items():
            numbers[row] = np.where((numbers[row] >= low) & (numbers[row] <= high), np.nan, numbers[row])
        return numbers

    def turns(self, matrix: np.ndarray, tree: int) -> np.ndarray:
        """For every node of a tree, whether each row would go right there."""
        turns = np.zeros((self.roots[tree + 1] - self.roots[tree], matrix.shape[1]), np.uint8)
        if self.depths[tree]:
            _all_turns(matrix, self.nodes[self.roots[tree] :], self._sets, turns)
        return turns

    def _descend(
        self, matrix: np.ndarray, first_row: int, trees: range, scores: np.ndarray, ends: np.ndarray
    ) -> None:
        forest = (self.roots, self.depths, self._has_sets, self.nodes, self._sets, self.values)
        scratch = np.empty(_GROUP, np.uint32), aligned_empty((_GROUP,), matrix.dtype)
        _descend(matrix, forest, first_row, trees.start, trees.stop, *scratch, scores, ends)


@inline
def _turn(code: int, nodes: np.ndarray, node: int, sets: np.ndarray, may_be_set: bool) -> int:
    """1 to go right."""
    turn = np.uint32(np.uint32(np.int64(code) - np.int64(nodes[node, _LOW])) < nodes[node, _SPAN])
    if may_be_set:  # without a branch: at any other node, this reads the first byte, which is 0
        bit = np.uint32(code if nodes[node, _SET] else 0)
        turn |= np.uint32(
            sets[nodes[node, _SET] + (bit >> np.uint32(3))] >> (bit & np.uint32(7)) & np.uint32(1)
        )
    return turn  # type: ignore[return-value]


@inline
def _walk(
    matrix: np.ndarray, nodes: np.ndarray, depth: int, sets: np.ndarray, may_be_set: bool, at: np.ndarray
) -> None:
    """All rows take one step together. So no step branches on the data, and the CPU overlaps them."""
    for row in range(len(at)):
        at[row] = 0
    for _ in range(depth):
        for row in range(len(at)):
            node = at[row]
            at[row] = nodes[node, LEFT] + _turn(
                matrix[nodes[node, _READS], row], nodes, node, sets, may_be_set
            )


@inline
def _sweep(matrix: np.ndarray, start: int, nodes: np.ndarray, narrow: np.ndarray, at: np.ndarray) -> None:
    """Each split in turn looks at all rows and moves its own. That is more work, but it is in vectors."""
    as_code = narrow.dtype.type
    for row in range(len(at)):
        narrow[row] = 0
    for node in range(len(nodes)):
        here, left = as_code(node), as_code(nodes[node, LEFT])
        if left != here:
            codes, low, span = (
                matrix[nodes[node, _READS], start:],
                as_code(nodes[node, _LOW]),
                as_code(nodes[node, _SPAN]),
            )
            for row in range(len(at)):
                child = as_code(left + as_code(as_code(np.int64(codes[row]) - np.int64(low)) < span))
                narrow[row] = child if narrow[row] == here else narrow[row]
    for row in range(len(at)):
        at[row] = narrow[row]


@kernel
def _descend(
    matrix: np.ndarray,
    forest: tuple,
    first_row: int,
    first_tree: int,
    stop_tree: int,
    spare: np.ndarray,
    narrow: np.ndarray,
    scores: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Add the leaves' values to `scores` (scores x rows), or else write the leaves to `ends` (trees x rows).

    `matrix` is used features x rows. `spare` and `narrow` are scratch for a group's nodes.
    """
    roots, depths, has_sets, all_nodes, sets, values = forest
    for start in range(0, matrix.shape[1], _GROUP):
        at = spare[: matrix.shape[1] - start]
        for tree in range(first_tree, stop_tree):
            nodes, depth = all_nodes[roots[tree] : roots[tree + 1]], depths[tree]
            if has_sets[tree]:
                _walk(matrix[:, start:], nodes, depth, sets, np.bool_(True), at)
            elif len(at) < _SWEPT_FROM or len(nodes) > min(2 * _SWEPT_SPLITS * depth, _SWEPT_NODES):
                _walk(matrix[:, start:], nodes, depth, sets, np.bool_(False), at)
            else:
                _sweep(matrix, start, nodes, narrow, at)
            if len(ends):
                for row in range(len(at)):
                    ends[tree, first_row + start + row] = roots[tree] + at[row]
                continue
            for output in range(values.shape[1]):
                own = scores[(tree * values.shape[1] + output) % len(scores), first_row + start :]
                own_values = values[roots[tree] :, output]
                for row in range(len(at)):
                    own[row] += own_values[at[row]]


@kernel
def _all_turns(matrix: np.ndarray, nodes: np.ndarray, sets: np.ndarray, turns: np.ndarray) -> None:
    for node in range(len(turns)):
        codes = matrix[nodes[node, _READS]]
        for row in range(len(codes)):
            turns[node, row] = _turn(codes[row], nodes, node, sets, np.bool_(True))
