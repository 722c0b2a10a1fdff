"""On a large table, splits are searched on some folds of the rows, and leaves are fitted to all.

Comparing the two shows how much of a tree was the sample's noise, and that sets the next sample's size. It
never shrinks, since what is left to learn only gets fainter.
"""

import math

import numpy as np

from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.grow.rules import Rules
from sparkgb.core.grow.stats import HESSIAN, RESIDUAL

LEAST_ROWS = 2**19  # a smaller table gains too little
NOISE = 0.015  # the share of a tree's gain that the sample may get wrong
MOST_NOISE = 0.075  # beyond which the tree is grown again

_LEAST_SAMPLE = 2**18
_ROWS_FOR_A_LEAF = 2**10
_ROOM_IN_A_LEAF = 50  # times its least size, which holds in the sample too and must seldom matter there
_USUAL_HESSIAN = 0.1
_MOST_CATEGORIES = 16
_MOST_FOLDS = FOLDS * 3 // 4  # more save nothing
_MOST_COPIES = 16  # rows with the same bins as a row, on average; they all fall into one fold


def fewest_folds(rules: Rules, rows: float) -> int:
    """For the first round, in which that many rows are drawn."""
    asked, layout = rules.asked, rules.layout
    # A split on categories picks a side for each, and the leaves' sums hide how many a sample gets wrong.
    categories = int(np.diff(layout.offsets[layout.numeric :]).max(initial=0)) - 1
    if categories > _MOST_CATEGORIES or asked.min_gain or asked.uses_entropy:
        return FOLDS
    least_rows = max(asked.min_rows, (asked.min_child_weight or 0.0) / (rules.row_weight * _USUAL_HESSIAN))
    least_rows = max(least_rows, asked.min_weight_fraction * rows)
    leaves = min(2**rules.max_depth, rules.max_leaves or math.inf)
    return _folds_for(max(_LEAST_SAMPLE, leaves * max(_ROWS_FOR_A_LEAF, _ROOM_IN_A_LEAF * least_rows)) / rows)


def noise(fold_rows: np.ndarray, sampled: np.ndarray, whole: np.ndarray, outputs: int, gain: float) -> float:
    """What the sample got wrong, as a share of the splits' `gain` on all rows.

    `sampled` and `whole` are the leaves' sums. Folds of very uneven sizes are no fair sample at all.
    """
    mean_rows = int(fold_rows.sum()) / FOLDS
    excess = fold_rows - mean_rows
    if gain <= 0 or math.fsum(excess * excess) / FOLDS > _MOST_COPIES * mean_rows:
        return math.inf
    guessed, found = (
        sums[:, RESIDUAL : RESIDUAL + outputs] / np.maximum(sums[:, HESSIAN, None], 1)
        for sums in (sampled, whole)
    )
    return math.fsum((whole[:, HESSIAN, None] * (guessed - found) * (guessed - found)).reshape(-1)) / gain


def next_folds(folds: int, noise: float) -> int:
    """The noise of a share s of the rows goes with (1 - s) / s."""
    if noise <= NOISE:
        return folds
    return _folds_for(1 / (1 + (FOLDS - folds) / folds * NOISE / noise))


def _folds_for(share: float) -> int:
    return math.ceil(share * FOLDS) if share * FOLDS <= _MOST_FOLDS else FOLDS
