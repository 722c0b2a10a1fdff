"""Trees as training sees them: over bins, and one round at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.layout import FOLDS


class Splits(NamedTuple):
    """A log that only grows. Split i sends the rows of `node[i]` to nodes roots + 2i and roots + 2i + 1."""

    roots: int
    node: np.ndarray  # int32
    feature: np.ndarray  # int32
    mask_starts: np.ndarray  # int64
    masks: np.ndarray  # uint8; a bit for each of the feature's bins, set if it goes left

    @staticmethod
    def none(roots: int) -> "Splits":
        return Splits(roots, *(np.zeros(0, dtype) for dtype in (np.int32, np.int32, np.int64, np.uint8)))


class Trees(NamedTuple):
    """One round's trees: one for each score, or a single tree whose leaves hold all scores."""

    splits: Splits  # best-first growth leaves splits here that it looked at and did not take
    gains: np.ndarray  # by split
    covers: np.ndarray  # by node: the sum of weight x hessian
    leaves: np.ndarray  # int32 nodes
    values: np.ndarray  # leaves x outputs
    depth: int
    weight: float = 1.0  # stepSize x rho
    next_folds: int = FOLDS  # how many the next round searches for its splits
    leaf_weights: np.ndarray = np.zeros(0)  # of the training rows; known once those have moved on

    def to_arrays(self) -> Arrays:
        fields = self._asdict()
        return {name: np.asarray(part) for name, part in (fields.pop("splits")._asdict() | fields).items()}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Trees":
        splits = Splits(int(arrays["roots"]), *(arrays[name] for name in Splits._fields[1:]))
        parts: Iterator[Any] = (arrays[name] for name in Trees._fields[1:])
        return Trees(splits, *(part if part.ndim else part.item() for part in parts))


@dataclass(frozen=True)
class Ensemble:
    """F_m, as what a fit adds to the scores that its blocks came with."""

    start: np.ndarray  # by score: F_0, or zeros where an earlier model is carried on
    rounds: tuple[Trees, ...] = ()
    skipped: int = 0  # rounds left out at the front, for workers whose scores hold them already

    def __len__(self) -> int:
        return self.skipped + len(self.rounds)

    def plus(self, trees: Trees) -> "Ensemble":
        return Ensemble(self.start, (*self.rounds, trees), self.skipped)

    def since(self, rounds: int) -> "Ensemble":
        assert rounds >= self.skipped
        return Ensemble(self.start, self.rounds[rounds - self.skipped :], rounds)
