"""The request for the leaves' sums over all rows, after their splits were found on a sample."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sparkgb.core.base.jit import kernel
from sparkgb.core.base.machine import add_pair
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.binned.requests import Request
from sparkgb.core.binned.round_trees import Trees
from sparkgb.core.grow.gradients import Gradients


@dataclass
class SumLeaves(Request[tuple[np.ndarray, np.ndarray]]):
    """The result is leaves x stats, and the number of rows in each fold."""

    gradients: Gradients
    trees: Trees
    description = "leaf sums"

    def __post_init__(self) -> None:
        self.answer_bytes = 4096 + 8 * len(self.trees.leaves) * self.gradients.layout.width

    def compute(self, blocks: Iterable[Block]) -> Arrays:
        sums = np.zeros((len(self.trees.leaves), self.gradients.layout.width), np.int64)
        fold_rows = np.zeros(FOLDS, np.int64)
        for block in blocks:
            if not block.is_validation:
                self.gradients.ensure_stats(block)
                _add_by_leaf(block.leaves(self.trees), block.stats, sums)
                fold_rows += np.diff(block.fold_starts)
        return {"sums": sums, "fold_rows": fold_rows}

    def finish(self, answer: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return answer["sums"], answer["fold_rows"]


@kernel
def _add_by_leaf(leaves: np.ndarray, stats: np.ndarray, sums: np.ndarray) -> None:
    width = np.uint64(sums.shape[1])
    for tree in range(len(leaves)):
        for stat in range(0, sums.shape[1], 2):
            own, pairs = leaves[tree], stats[tree, :, stat:]
            for row in range(len(own)):
                add_pair(sums, own[row] * width + np.uint64(stat), pairs[row, 0], pairs[row, 1])
