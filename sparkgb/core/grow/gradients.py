"""Each row's pseudo-residual and hessian in one round, as integers so that their sums are exact."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base import hashing
from sparkgb.core.binned.blocks import Block, RowShape
from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.data.roles import Targets
from sparkgb.core.grow import sampling
from sparkgb.core.grow.stats import HESSIAN, Scales, StatsLayout, quantise

Terms = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # the loss, its gradient and its hessian


class Differentiable(Protocol):
    """All that growing and stepping need of a loss. `scores` is scores x rows, and so are the gradients."""

    @property
    def title(self) -> str:
        """For messages."""

    def evaluate(self, targets: Targets, scores: np.ndarray) -> Terms:
        """The hessian is what a Newton step divides by, as trees x rows."""

    def value_and_gradient(self, targets: Targets, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def scores_after(self, rounds: int, scores: np.ndarray) -> np.ndarray:
        """The scores of the model of that many rounds, from the sum of its trees."""


class GradientTotals(NamedTuple):
    """Over the training rows, with w their weight, r their residual and h their hessian."""

    residual: float  # of w |r|
    hessian: float  # of w h
    square: float  # of (w r)^2, over the mean weight


@dataclass(frozen=True)
class Gradients:
    """How one round turns rows into stats."""

    loss: Differentiable
    trees: int
    layout: StatsLayout
    is_least_squares: bool  # every row's hessian is then 1
    total_weight_scale: float
    sample_rate: float
    bootstrap: bool
    seed: int
    round: int = 0
    residual_scale: float = 1.0
    hessian_scale: float = 1.0
    folds: int = FOLDS  # how many are searched for splits

    @property
    def is_sampled(self) -> bool:
        return self.bootstrap or self.sample_rate < 1

    @property
    def row_shape(self) -> RowShape:
        return RowShape(self.trees * self.layout.outputs, self.trees, self.layout.width)

    @property
    def weight_scale(self) -> float:
        return self.total_weight_scale / self._most_draws

    @property
    def key(self) -> tuple[int, float, float]:
        """Equal keys give equal stats."""
        return self.round, self.residual_scale, self.hessian_scale

    def scaled_for(self, totals: GradientTotals) -> "Gradients":
        """With the finest scales at which no sum can overflow."""
        return replace(
            self,
            residual_scale=exact.integer_scale(totals.residual) / self._most_draws,
            hessian_scale=exact.integer_scale(totals.hessian) / self._most_draws,
        )

    def ensure_stats(self, block: Block) -> None:
        """Make `block.stats` hold this round's."""
        if block.stats_key != self.key:
            for _ in self.compute(block):
                pass
            if self.is_sampled:  # the drawn rows were listed from stats that may have overflowed
                block.forget_order()

    def compute(self, block: Block) -> Iterator[tuple[slice, Terms]]:
        """Compute r = -dL/dF at the block's scores and write its stats, yielding the terms on the way."""
        weight = np.zeros(0) if block.weight is None else block.weight
        draws = np.zeros(0, np.uint8)
        if self.is_sampled:
            assert block.keys is not None
            round_key = hashing.seed_key(self.seed, self.round)
            draws = sampling.draw_counts(block.keys, round_key, self.sample_rate, self.bootstrap)
        scales = Scales(self.hessian_scale, self.residual_scale, self.weight_scale)
        for rows in block.row_ranges():
            scores = self.loss.scores_after(self.round, block.scores[:, rows])
            value, gradient, hessian = self.loss.evaluate(block.targets(rows), scores)
            if hessian is None or self.is_least_squares:
                hessian = np.ones((self.trees, len(value)))
            quantise(
                gradient, hessian, weight[rows], draws[rows], scales, self.layout, rows.start, block.stats
            )
            yield rows, (value, gradient, hessian)
        block.stats_key = self.key

    def searched(self, block: Block) -> np.ndarray | None:
        """The rows that splits are searched on, from this round's stats; None if all are."""
        if self.folds == FOLDS:
            return self._drawn(block, 0, block.rows) if self.is_sampled else None
        runs = block.fold_starts[sampling.fold_runs(self.seed, self.round, self.folds)]
        return np.concatenate([self._drawn(block, start, stop) for start, stop in runs.tolist()])

    def _drawn(self, block: Block, start: int, stop: int) -> np.ndarray:
        if not self.is_sampled:
            return np.arange(start, stop, dtype=np.uint32)
        return start + np.flatnonzero(block.stats[0, start:stop, HESSIAN] > 0)

    @property
    def _most_draws(self) -> int:
        return sampling.MAX_DRAWS if self.bootstrap else 1
