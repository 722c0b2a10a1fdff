"""The layout of a row's gradient statistics, and so of a histogram bin's sums. They are 64-bit integers.

    hessian | a residual for each of the tree's outputs | count, weight (if a rule needs them) | padding

A residual is the negative gradient. Padding makes the width even, since histograms add two at a time.
Kernels in other files have these places compiled in: after changing one, delete the __pycache__ folders.
"""

from typing import NamedTuple

import numpy as np

from sparkgb.core.base.jit import inline, kernel

HESSIAN = 0
RESIDUAL = 1  # of the first output; the others follow

_MOST_REPEATS = 1024


class StatsLayout(NamedTuple):
    outputs: int
    counts_rows: bool

    @property
    def count_at(self) -> int:
        """This is also where the residuals end."""
        return RESIDUAL + self.outputs

    @property
    def weight_at(self) -> int:
        return self.count_at + 1

    @property
    def width(self) -> int:
        used = RESIDUAL + self.outputs + 2 * self.counts_rows
        return used + used % 2


class Scales(NamedTuple):
    """The powers of two that turn floats into these integers."""

    hessian: float
    residual: float
    weight: float


def quantise(
    gradient: np.ndarray,
    hessian: np.ndarray,
    weight: np.ndarray,
    draws: np.ndarray,
    scales: Scales,
    layout: StatsLayout,
    first_row: int,
    stats: np.ndarray,
) -> None:
    """Write some rows' stats, weighted and repeated as often as they were drawn.

    gradient: (trees x outputs) x rows. hessian: trees x rows. weight, draws: by row, or empty for all ones.
    stats: trees x all of the block's rows x width.
    """
    places = (layout.count_at, layout.weight_at) if layout.counts_rows else (0, 0)
    _quantise(gradient, hessian, weight, draws, tuple(scales), places, first_row, stats)


@inline
def _whole(value: float) -> int:
    """Clipped, because stats are also written on a guess at their scale, which may be far too large."""
    return np.int64(np.rint(min(2.0**62, max(-(2.0**62), value))))  # type: ignore[return-value]


@kernel
def _quantise(
    gradient: np.ndarray,
    hessian: np.ndarray,
    weight: np.ndarray,
    draws: np.ndarray,
    scales: tuple[float, float, float],
    places: tuple[int, int],
    first_row: int,
    stats: np.ndarray,
) -> None:
    """A row in the sample has a hessian of at least 1, so a sum of zero means that there is no row."""
    hessian_scale, residual_scale, weight_scale = scales
    count_at, weight_at = places
    outputs = len(gradient) // len(hessian)
    for tree in range(len(hessian)):
        out = stats[tree, first_row:]
        is_usual = out.shape[1] == 2 and not len(weight) and not len(draws)
        if is_usual:  # in a loop that vectorises
            pairs = out.reshape(-1)
            for row in range(hessian.shape[1]):
                pairs[2 * row + HESSIAN] = max(_whole(hessian[tree, row] * hessian_scale), 1)
                pairs[2 * row + RESIDUAL] = _whole(gradient[tree, row] * -residual_scale)
            continue
        for row in range(hessian.shape[1]):
            drawn = np.int64(draws[row]) if len(draws) else np.int64(1)
            factor = weight[row] if len(weight) else 1.0
            times = drawn
            if factor <= _MOST_REPEATS and factor == np.rint(factor):  # exactly what repeating the row gives
                times, factor = drawn * np.int64(factor), 1.0
            out[row, -1] = 0
            out[row, HESSIAN] = times * max(_whole(hessian[tree, row] * factor * hessian_scale), 1)
            for output in range(outputs):
                residual = _whole(gradient[tree + output, row] * factor * -residual_scale)
                out[row, RESIDUAL + output] = times * residual
            if count_at:
                out[row, count_at] = drawn
                out[row, weight_at] = times * _whole(factor * weight_scale)
