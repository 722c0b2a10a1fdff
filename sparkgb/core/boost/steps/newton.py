"""Newton's method for a convex function of a few numbers, of which the first is above 0."""

from collections.abc import Callable

import numpy as np

from sparkgb.core import exact

Expansion = tuple[float, np.ndarray, np.ndarray]  # the value, the gradient and the hessian

_MOST_TRIES = 200


def minimum(expand: Callable[[np.ndarray], Expansion], start: np.ndarray, tolerance: float) -> np.ndarray:
    """It ends when a step would gain less than `tolerance`."""
    point, (value, gradient, hessian), share = start, expand(start), 1.0
    step = -_solved(hessian, gradient)
    for _ in range(_MOST_TRIES):
        trial = point + share * step
        if trial[0] > 0 and not -share * exact.total(gradient * step) > tolerance:
            return trial if share == 1 and np.isfinite(trial).all() else point
        if trial[0] > 0 and (found := expand(trial))[0] < value:
            point, (value, gradient, hessian), share = trial, found, 1.0
            step = -_solved(hessian, gradient)
        else:
            share /= 4
    return point


def _solved(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Gauss-Jordan elimination, for a positive definite matrix. LAPACK's results differ between CPUs."""
    rows = np.column_stack([matrix, values])
    with np.errstate(all="ignore"):
        for place in range(len(rows)):
            pivot = rows[place] / rows[place, place]
            rows -= rows[:, place, None] * pivot
            rows[place] = pivot
    return rows[:, -1]
