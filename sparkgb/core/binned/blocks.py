"""Binned rows with their scores: what the boosting loop's requests read."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.jit import kernel
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned import stored_blocks
from sparkgb.core.binned.layout import BinnedRows, Layout
from sparkgb.core.binned.partitioner import RowPartitioner
from sparkgb.core.binned.round_trees import Ensemble, Splits, Trees
from sparkgb.core.data.roles import Targets

BLOCK_BYTES = 16 * 2**20

_SCORES_AT_A_TIME = 2**15
_OF_LEAVES = -1  # in place of the number of folds that a block's order lists


class RowShape(NamedTuple):
    """What a row has while it is trained on. Before the first round, it has only scores."""

    scores: int
    trees: int = 0
    stats: int = 0  # for each tree


class Block:
    """Some training rows, or some validation rows.

    `stored` holds the arrays that `stored_blocks` describes. All else in a block is a cache: the rows'
    "stats", their "order" by node, and what `state` says of those.
    """

    def __init__(self, stored: Arrays, layout: Layout) -> None:
        self.layout = layout
        self.bins = BinnedRows(stored["dense"], stored["ends"], stored["entries"])
        self.label, self.weight, self.keys = stored["label"], stored.get("weight"), stored.get("keys")
        self.censor, self.query_starts = stored.get("censor"), stored.get("query_starts")
        self.scores = stored["scores"]  # F, as scores x rows
        self.fingerprint, self.fold_starts = stored["facts"][:2], stored["fold_starts"]
        self.is_validation, self.rounds = bool(stored["facts"][2]), int(stored["facts"][3])
        self.rows = len(self.label)
        self.stats = stored["stats"]  # trees x rows x gradient statistics
        self.stats_key = tuple(stored["stats_key"].tolist()) if "stats_key" in stored else ()
        ranges = stored.get("ranges", np.zeros((0, 2), np.int64))
        self._partitioner = RowPartitioner(self.bins, layout, stored["order"], ranges)
        self._order_key = tuple(stored["order_key"].tolist()) if "order_key" in stored else ()

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.to_arrays().values())

    def to_arrays(self) -> Arrays:
        """The arrays that grow with the rows."""
        optional = {name: getattr(self, name) for name in ("weight", "keys", "censor", "query_starts")}
        present = {name: array for name, array in optional.items() if array is not None}
        working = {"scores": self.scores, "stats": self.stats, "order": self._partitioner.order}
        return {**self.bins._asdict(), "label": self.label, **present, **working}

    def state(self) -> Arrays:
        """The few numbers that make a block of those arrays again."""
        return {
            "facts": np.array([*self.fingerprint, self.is_validation, self.rounds]),
            "stats_key": np.array(self.stats_key, np.float64),
            "fold_starts": self.fold_starts,
            "order_key": np.array(self._order_key, np.int64),
            "ranges": self._partitioner.ranges,
        }

    def targets(self, rows: slice | np.ndarray) -> Targets:
        """Rows of queries must be one of the `row_ranges`."""
        starts = self.query_starts
        if starts is not None:
            assert isinstance(rows, slice)
            starts = starts[slice(*np.searchsorted(starts, [rows.start, rows.stop + 1]))] - rows.start
        return Targets(
            exact.as_doubles(self.label[rows]), None if self.censor is None else self.censor[rows], starts
        )

    def row_ranges(self) -> Iterator[slice]:
        """Few enough rows at a time that a loss's temporary arrays stay in the CPU's cache."""
        size = max(_SCORES_AT_A_TIME // len(self.scores), 256)
        cuts = [*range(0, self.rows, size), self.rows]
        if self.query_starts is not None:
            cuts = np.unique(self.query_starts[np.searchsorted(self.query_starts, cuts)]).tolist()
        return starmap(slice, pairwise(cuts))

    def catch_up(self, model: Ensemble) -> None:
        """Bring the scores to F_m, adding tree by tree as the predictor does."""
        if self.rounds > len(model):  # as a task whose result was lost can leave a cached block
            raise RuntimeError(
                f"a block has the scores of round {self.rounds}, which the fit has not reached"
            )
        if self.rounds < 0:
            self.scores += model.start[:, None]
            self.rounds = 0
        for trees in model.since(self.rounds).rounds:
            add_leaves(self.leaves(trees), trees.weight * trees.values, self.scores)
            self.rounds += 1

    def partitioner(self, splits: Splits, folds: int, searched: "Searched") -> RowPartitioner:
        """The searched rows by node, for the trees of the round after the scores."""
        if self._order_key != (self.rounds, folds):
            self._partitioner.reset(searched(self))
            self._order_key = self.rounds, folds
        self._partitioner.follow(splits)
        return self._partitioner

    def forget_order(self) -> None:
        self._order_key = ()

    def leaves(self, trees: Trees, are_in_scores: bool = False) -> np.ndarray:
        """Each row's place in `trees.leaves`, as trees x rows, for the next round's trees or the last's."""
        key = self.rounds - are_in_scores, _OF_LEAVES
        if self._order_key != key:
            self._partitioner.find_leaves(trees, is_current=self._order_key[:1] == key[:1])
            self._order_key = key
        return self._partitioner.order.reshape(-1, self.rows)


Searched = Callable[[Block], np.ndarray | None]  # the rows, or None for all


@kernel
def add_leaves(leaves: np.ndarray, values: np.ndarray, scores: np.ndarray) -> None:
    """`leaves` is trees x rows, `values` is leaves x outputs, and `scores` is (trees x outputs) x rows."""
    for tree in range(len(leaves)):
        for output in range(values.shape[1]):
            own, own_leaves, own_values = scores[tree + output], leaves[tree], values[:, output]
            for row in range(len(own)):
                own[row] += own_values[own_leaves[row]]


def working_bytes(scores: int) -> int:
    """What a row takes beside its bins while it is trained on."""
    return 8 + 28 * scores


def joined(
    stored: Iterable[Arrays], layout: Layout, shape: RowShape, limit: int = BLOCK_BYTES
) -> Iterator[Block]:
    """Blocks of about `limit` bytes from smaller ones, since each block costs calls and cache misses."""
    for whole in stored_blocks.joined(stored, limit, working_bytes(shape.scores)):
        yield Block(_with_room(stored_blocks.by_fold(whole), shape), layout)


def _with_room(stored: Arrays, shape: RowShape) -> Arrays:
    rows, is_validation = len(stored["label"]), stored["facts"][2]
    if "group" in stored:
        stored["query_starts"] = np.concatenate(
            [[0], np.flatnonzero(np.diff(stored.pop("group"))) + 1, [rows]]
        )
    return {
        "scores": np.zeros((shape.scores, rows)),
        "stats": np.zeros((0 if is_validation else shape.trees, rows, shape.stats), np.int64),
        "order": np.zeros(shape.trees * rows, np.uint32),
        **stored,
    }
