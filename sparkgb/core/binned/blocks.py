"""Binned rows with their scores: what the boosting loop's requests read."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from sparkgb.core import exact
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.arena import Arena
from sparkgb.core.binned.binning import BinnedRows, Layout
from sparkgb.core.binned.partitioner import RowPartitioner
from sparkgb.core.binned.round_trees import Ensemble, Splits
from sparkgb.core.data.roles import Targets

BLOCK_BYTES = 16 * 2**20

_SCORES_AT_A_TIME = 2**15
_BY_ROW = ("tiles", "entries", "label", "weight", "keys", "scores")  # along their last axis


class Block:
    """Some training rows, or some validation rows.

    `stored` holds "tiles", "ends" and "entries" (see BinnedRows), "label" (doubles, or classes as narrow
    integers), and where they are used "weight", "keys" and "scores". Its "facts" are the fingerprint of the
    rows, whether they are for validation, and the number of rounds in the scores (-1 before F_0). All else in
    a block is a cache.
    """

    def __init__(self, stored: Arrays, layout: Layout, arena: Arena | None = None) -> None:
        self.layout, self._arena = layout, arena
        self.bins = BinnedRows(stored["tiles"], stored["ends"], stored["entries"])
        self.label = stored["label"]
        self.weight, self.keys, self._scores = stored.get("weight"), stored.get("keys"), stored.get("scores")
        self.fingerprint = stored["facts"][:2]
        self.is_validation, self.rounds = bool(stored["facts"][2]), int(stored["facts"][3])
        self.rows = len(self.label)
        self.stats = np.zeros((0, 0, 0), np.int64)  # trees x rows x gradient statistics
        self.stats_key: object = None
        self._partitioner: RowPartitioner | None = None
        self._partitioner_round = -1

    @property
    def scores(self) -> np.ndarray:
        """F, as scores x rows."""
        assert self._scores is not None
        return self._scores

    def to_arrays(self) -> Arrays:
        facts = np.array([*self.fingerprint, self.is_validation, self.rounds])
        optional = {"weight": self.weight, "keys": self.keys, "scores": self._scores}
        present = {name: array for name, array in optional.items() if array is not None}
        return {**self.bins._asdict(), "label": self.label, "facts": facts, **present}

    def targets(self, rows: slice | np.ndarray) -> Targets:
        return Targets(exact.as_doubles(self.label[rows]))

    def row_ranges(self) -> Iterator[slice]:
        """Few enough rows at a time that a loss's temporary arrays stay in the CPU's cache."""
        size = max(_SCORES_AT_A_TIME // len(self.scores), 256)
        return (slice(start, start + size) for start in range(0, self.rows, size))

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return np.empty(shape, dtype) if self._arena is None else self._arena.empty(shape, dtype)

    def catch_up(self, model: Ensemble) -> None:
        """Bring the scores to F_m, adding tree by tree as the predictor does."""
        if self.rounds < 0:
            if self._scores is None:
                self._scores = self.empty((len(model.start), self.rows), np.float64)
                self._scores[:] = 0.0
            self._scores += model.start[:, None]
            self.rounds = 0
        for trees in model.since(self.rounds).rounds:
            self.partitioner(trees.splits).add_leaves(trees.leaves, trees.weight * trees.values, self.scores)
            self.rounds += 1

    def partitioner(self, splits: Splits, in_sample: "InSample | None" = None) -> RowPartitioner:
        """The rows by node, for the trees of the round after the scores."""
        if self._partitioner is None:
            order = self.empty((splits.roots * self.rows,), np.uint32)
            self._partitioner = RowPartitioner(self.bins, self.layout, order)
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
    stored: Iterable[Arrays],
    layout: Layout,
    scores: int,
    arena: Arena | None = None,
    limit: int = BLOCK_BYTES,
) -> Iterator[Block]:
    """Blocks of about `limit` bytes from smaller ones, since each block costs calls and cache misses."""
    waiting: dict[tuple, tuple[list[Arrays], int]] = {}
    for arrays in stored:
        kind = (*arrays["facts"][2:].tolist(), len(arrays["ends"]) > 0)
        parts, size = waiting.pop(kind, ([], 0))
        parts.append(arrays)
        size += (
            arrays["tiles"].nbytes + arrays["entries"].nbytes + working_bytes(scores) * len(arrays["label"])
        )
        if size >= limit:
            yield Block(_join(parts, arena), layout, arena)
        else:
            waiting[kind] = parts, size
    for parts, _ in waiting.values():
        yield Block(_join(parts, arena), layout, arena)


def _join(parts: Sequence[Arrays], arena: Arena | None) -> Arrays:
    def concatenate(arrays: list[np.ndarray]) -> np.ndarray:
        shape = (*arrays[0].shape[:-1], sum(array.shape[-1] for array in arrays))
        out = None if arena is None else arena.empty(shape, arrays[0].dtype)
        return np.concatenate(arrays, -1, out=out)

    first = parts[0]
    if len(parts) == 1 and arena is None:
        return first
    whole = {name: concatenate([part[name] for part in parts]) for name in _BY_ROW if name in first}
    before = np.cumsum([0, *(len(part["entries"]) for part in parts[:-1])])
    ends = [part["ends"][1:] + entries for part, entries in zip(parts, before, strict=True)]
    whole["ends"] = concatenate([first["ends"][:1], *ends])
    whole["facts"] = np.concatenate(
        [np.sum([part["facts"][:2] for part in parts], axis=0), first["facts"][2:]]
    )
    return whole
