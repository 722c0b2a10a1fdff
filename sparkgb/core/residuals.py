"""Pseudo-residuals and curvatures as integers, so that their sums are exact.

A row has these lanes for each tree: its curvature, a residual for each of the tree's outputs, then, if a rule
needs them, its count and its weight, and a spare lane if that makes their number even.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparkgb.core import exact, hashing
from sparkgb.core.blocks import Block
from sparkgb.core.jit import inline, kernel
from sparkgb.core.losses import Loss, Terms, newton_terms

_PIECE = 2**15  # scores at a time, so that a loss's temporary arrays stay in the cache
_MOST_REPEATS = 1024


@dataclass(frozen=True)
class Residuals:
    """How one round turns rows into lanes."""

    loss: Loss
    trees: int
    outputs: int  # of each tree
    is_least_squares: bool  # every row's curvature is then 1
    counts_rows: bool
    weight_scale: float
    sample_rate: float
    bootstrap: bool
    seed: int
    round: int = 0
    averaged_rounds: int = 0  # of a forest
    residual_scale: float = 1.0
    hessian_scale: float = 1.0

    @property
    def lanes(self) -> int:
        used = 1 + self.outputs + 2 * self.counts_rows
        return used + used % 2

    @property
    def is_sampled(self) -> bool:
        return self.bootstrap or self.sample_rate < 1

    @property
    def most_draws(self) -> int:
        return hashing.MAX_DRAWS if self.bootstrap else 1

    def scaled_for(self, residual_total: float, hessian_total: float) -> "Residuals":
        scales = (exact.integer_scale(total) / self.most_draws for total in (residual_total, hessian_total))
        return replace(self, residual_scale=next(scales), hessian_scale=next(scales))

    def write_lanes(self, block: Block) -> None:
        """Make `block.lanes` hold this round's, as trees x rows x lanes."""
        if block.lanes_key != self.key:
            for _ in self.fill(block):
                pass

    def fill(self, block: Block) -> Iterator[tuple[slice, Terms]]:
        """Compute r = -dL/dF at the block's scores and write its lanes, yielding the terms on the way."""
        if not block.lanes.size:
            block.lanes = block.empty((self.trees, block.rows, self.lanes), np.int64)
        weight = np.zeros(0) if block.weight is None else block.weight
        draws = np.zeros(0, np.uint8)
        if self.is_sampled:
            assert block.keys is not None
            round_key = hashing.seed_key(self.seed, self.round)
            draws = hashing.draw_counts(block.keys, round_key, self.sample_rate, self.bootstrap)
        scales = (self.hessian_scale, self.residual_scale, self.weight_scale / self.most_draws)
        for rows in pieces(block):
            value, gradient, hessian = newton_terms(self.loss, block.label[rows], self._so_far(block, rows))
            if hessian is None or self.is_least_squares:
                hessian = np.ones((self.trees, len(value)))
            _quantise(
                gradient,
                hessian,
                weight[rows],
                draws[rows],
                scales,
                self.counts_rows,
                rows.start,
                block.lanes,
            )
            yield rows, (value, gradient, hessian)
        block.lanes_key = self.key

    def _so_far(self, block: Block, rows: slice) -> np.ndarray:
        """F. An unfinished forest's holds only a share of each tree, so it is stretched to their mean."""
        scores = block.scores[:, rows]
        if not 0 < self.round < self.averaged_rounds:
            return scores
        centre = getattr(self.loss, "centre", 0.0)
        return centre + (scores - centre) * (self.averaged_rounds / self.round)

    @property
    def key(self) -> tuple[int, float, float]:
        return self.round, self.residual_scale, self.hessian_scale


def pieces(block: Block) -> Iterator[slice]:
    size = max(_PIECE // len(block.scores), 256)
    return (slice(start, start + size) for start in range(0, block.rows, size))


@inline
def _whole(value: float) -> int:
    """Clipped, because lanes are also filled on a guess at their scale, which may be far too large."""
    return np.int64(np.rint(min(2.0**62, max(-(2.0**62), value))))  # type: ignore[return-value]


@kernel
def _quantise(
    gradient: np.ndarray,
    hessian: np.ndarray,
    weight: np.ndarray,
    draws: np.ndarray,
    scales: tuple[float, float, float],
    counts_rows: bool,
    first_row: int,
    lanes: np.ndarray,
) -> None:
    """A row in the sample has a curvature of at least 1, so a sum of zero means that there is no row."""
    hessian_scale, residual_scale, weight_scale = scales
    outputs = len(gradient) // len(hessian)
    for tree in range(len(hessian)):
        out = lanes[tree, first_row:]
        is_usual = out.shape[1] == 2 and not len(weight) and not len(draws)
        if is_usual:  # in a loop that vectorises
            pairs = out.reshape(-1)
            for row in range(hessian.shape[1]):
                pairs[2 * row] = max(_whole(hessian[tree, row] * hessian_scale), 1)
                pairs[2 * row + 1] = _whole(gradient[tree, row] * -residual_scale)
            continue
        for row in range(hessian.shape[1]):
            drawn = np.int64(draws[row]) if len(draws) else np.int64(1)
            factor = weight[row] if len(weight) else 1.0
            times = drawn
            if factor <= _MOST_REPEATS and factor == np.rint(factor):  # exactly what repeating the row gives
                times, factor = drawn * np.int64(factor), 1.0
            out[row, -1] = 0
            out[row, 0] = times * max(_whole(hessian[tree, row] * factor * hessian_scale), 1)
            for output in range(outputs):
                out[row, 1 + output] = times * _whole(gradient[tree + output, row] * factor * -residual_scale)
            if counts_rows:
                out[row, 1 + outputs] = drawn
                out[row, 2 + outputs] = times * _whole(factor * weight_scale)
