"""Binned rows with their scores: what the boosting loop's requests read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.binning import BinnedRows, Layout
from sparkgb.core.binned.partitioner import RowPartitioner
from sparkgb.core.binned.round_trees import Ensemble, Splits
from sparkgb.core.data.roles import Targets

BLOCK_BYTES = 16 * 2**20

_SCORES_AT_A_TIME = 2**15
_BY_ROW = ("tiles", "entries", "label", "weight", "keys", "scores")  # along their last axis


class RowShape(NamedTuple):
    """What a row has while it is trained on. Before the first round, it has only scores."""

    scores: int
    trees: int = 0
    stats: int = 0  # for each tree


class Block:
    """Some training rows, or some validation rows.

    `stored` holds "tiles", "ends" and "entries" (see BinnedRows), "label" (doubles, or classes as narrow
    integers), and where they are used "weight", "keys" and "scores". Its "facts" are the fingerprint of the
    rows, whether they are for validation, and the number of rounds in the scores (-1 before F_0). All else in
    a block is a cache: the rows' "stats", their "order" by node, and what `state` says of those.
    """

    def __init__(self, stored: Arrays, layout: Layout) -> None:
        self.layout = layout
        self.bins = BinnedRows(stored["tiles"], stored["ends"], stored["entries"])
        self.label, self.weight, self.keys = stored["label"], stored.get("weight"), stored.get("keys")
        self.scores = stored["scores"]  # F, as scores x rows
        self.fingerprint = stored["facts"][:2]
        self.is_validation, self.rounds = bool(stored["facts"][2]), int(stored["facts"][3])
        self.rows = len(self.label)
        self.stats = stored["stats"]  # trees x rows x gradient statistics
        self.stats_key = tuple(stored["stats_key"].tolist()) if "stats_key" in stored else ()
        self._partitioner = RowPartitioner(self.bins, layout, stored["order"], stored.get("ranges"))
        self._partitioner_round = int(stored.get("order_round", -1))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.to_arrays().values())

    def to_arrays(self) -> Arrays:
        """The arrays that have a place for each row."""
        optional = {"weight": self.weight, "keys": self.keys}
        present = {name: array for name, array in optional.items() if array is not None}
        working = {"scores": self.scores, "stats": self.stats, "order": self._partitioner.order}
        return {**self.bins._asdict(), "label": self.label, **present, **working}

    def state(self) -> Arrays:
        """The few numbers that make a block of those arrays again."""
        return {
            "facts": np.array([*self.fingerprint, self.is_validation, self.rounds]),
            "stats_key": np.array(self.stats_key, np.float64),
            "order_round": np.array(self._partitioner_round),
            "ranges": self._partitioner.ranges,
        }

    def targets(self, rows: slice | np.ndarray) -> Targets:
        return Targets(exact.as_doubles(self.label[rows]))

    def row_ranges(self) -> Iterator[slice]:
        """Few enough rows at a time that a loss's temporary arrays stay in the CPU's cache."""
        size = max(_SCORES_AT_A_TIME // len(self.scores), 256)
        return (slice(start, start + size) for start in range(0, self.rows, size))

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
            self.partitioner(trees.splits).add_leaves(trees.leaves, trees.weight * trees.values, self.scores)
            self.rounds += 1

    def partitioner(self, splits: Splits, in_sample: "InSample | None" = None) -> RowPartitioner:
        """The rows by node, for the trees of the round after the scores."""
        if self._partitioner_round != self.rounds:
            self._partitioner.reset(in_sample(self) if in_sample else None)
            self._partitioner_round = self.rounds
        self._partitioner.follow(splits)
        return self._partitioner


InSample = Callable[[Block], np.ndarray | None]  # by row, or None for all


def working_bytes(scores: int) -> int:
    """What a row takes beside its bins while it is trained on."""
    return 8 + 28 * scores


def joined(
    stored: Iterable[Arrays], layout: Layout, shape: RowShape, limit: int = BLOCK_BYTES
) -> Iterator[Block]:
    """Blocks of about `limit` bytes from smaller ones, since each block costs calls and cache misses."""
    waiting: dict[tuple, tuple[list[Arrays], int]] = {}
    for arrays in stored:
        kind = (*arrays["facts"][2:].tolist(), len(arrays["ends"]) > 0)
        parts, size = waiting.pop(kind, ([], 0))
        parts.append(arrays)
        size += arrays["tiles"].nbytes + arrays["entries"].nbytes
        size += working_bytes(shape.scores) * len(arrays["label"])
        if size >= limit:
            yield Block(_with_room(_join(parts), shape), layout)
        else:
            waiting[kind] = parts, size
    for parts, _ in waiting.values():
        yield Block(_with_room(_join(parts), shape), layout)


def _with_room(stored: Arrays, shape: RowShape) -> Arrays:
    rows, is_validation = len(stored["label"]), stored["facts"][2]
    return {
        "scores": np.zeros((shape.scores, rows)),
        "stats": np.zeros((0 if is_validation else shape.trees, rows, shape.stats), np.int64),
        "order": np.zeros(shape.trees * rows, np.uint32),
        **stored,
    }


def _join(parts: Sequence[Arrays]) -> Arrays:
    first = parts[0]
    whole = {name: np.concatenate([part[name] for part in parts], -1) for name in _BY_ROW if name in first}
    before = np.cumsum([0, *(len(part["entries"]) for part in parts[:-1])])
    ends = [part["ends"][1:] + entries for part, entries in zip(parts, before, strict=True)]
    whole["ends"] = np.concatenate([first["ends"][:1], *ends])
    whole["facts"] = np.concatenate(
        [np.sum([part["facts"][:2] for part in parts], axis=0), first["facts"][2:]]
    )
    return whole
