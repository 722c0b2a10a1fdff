"""F_0, the constant that minimises the total loss, and the Huber loss's default threshold."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from sparkgb.core import exact, losses
from sparkgb.core.blocks import Block
from sparkgb.core.census import Census
from sparkgb.core.errors import LossError
from sparkgb.core.line_search import line_search
from sparkgb.core.losses import Loss
from sparkgb.core.quantiles import quantiles
from sparkgb.core.requests import Reducer

RowsAt = Callable[[float], Reducer]  # the binned rows, with F = that constant + their offset

MOST_CHANGE = {"log": 700.0, "logit": 36.0, "softmax": 36.0}  # in one line search; beyond it nothing changes


def first_scores(
    rows_at: RowsAt, loss: Loss, census: Census, class_weights: list[int], has_offset: bool
) -> np.ndarray:
    if isinstance(loss, losses.Softmax):
        return exact.log([weight / sum(class_weights) for weight in class_weights])
    if isinstance(loss, losses.Votes | losses.BaggedShares):
        return np.zeros(len(class_weights))
    if isinstance(loss, losses.Absolute | losses.Quantile):
        return np.array([_quantile(rows_at(0.0), census, loss.quantile, of_sizes=False)])
    guess = first_guess(loss, census, class_weights)
    is_solved = isinstance(loss, losses.BuiltIn) and not isinstance(loss, losses.Huber) and not has_offset
    link = "logit" if class_weights else loss.link
    return np.array([guess if is_solved else _searched(rows_at(guess), loss, link, guess, census)])


def first_guess(loss: Loss, census: Census, class_weights: list[int]) -> float:
    if class_weights:
        return float(exact.log(class_weights[1] / class_weights[0]))
    if loss.link == "log":
        return float(exact.log(census.label_mean if census.label_mean > 0 else 1e-15))
    return 0.0 if loss.link == "logit" else census.label_mean


def score_scale(link: str, census: Census) -> float:
    """A change in F that is neither tiny nor huge."""
    is_in_label_units = link == "identity" and census.greatest_label > census.least_label
    return (census.greatest_label - census.least_label) / 16 if is_in_label_units else 1.0


def most_change(link: str, census: Census) -> float:
    """How far a line search may go, since a loss may fall for ever."""
    return MOST_CHANGE.get(link, max(census.greatest_label, -census.least_label, 1.0) * 2.0**20)


def huber_delta(rows_at: RowsAt, census: Census) -> float:
    """1.345 standard deviations, read from the median absolute deviation: Huber's own choice."""
    median = _quantile(rows_at(0.0), census, 0.5, of_sizes=False)
    for level in (0.5, 0.9, 0.99, 0.999):  # most labels may be one and the same value
        if deviation := _quantile(rows_at(median), census, level, of_sizes=True):
            return 1.345 * 1.4826 * deviation
    return census.greatest_label - census.least_label or 1.0


def _searched(rows: Reducer, loss: Loss, link: str, guess: float, census: Census) -> float:
    scale, limit = score_scale(link, census), MOST_CHANGE.get(link, sys.float_info.max / 2**20)
    for sign in (1.0, -1.0):
        if step := line_search(rows, loss, partial(_constant, sign), scale, limit, tolerance=1e-14):
            if not isinstance(loss, losses.BuiltIn) and step >= most_change(link, census):
                raise LossError(f"the loss {type(loss).__name__} has no minimum: it keeps falling as f moves")
            return guess + sign * step
    return guess


def _constant(value: float, block: Block) -> np.ndarray:
    return np.full(block.scores.shape, value)


def _quantile(rows: Reducer, census: Census, level: float, of_sizes: bool) -> float:
    return float(quantiles(rows, partial(_residuals, census.weight_scale, of_sizes), 1, level)[0])


def _residuals(
    weight_scale: float, of_sizes: bool, block: Block
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    residuals = block.label - block.scores[0]
    weights = exact.integer_weights(block.weight, block.rows, weight_scale)
    return np.zeros(block.rows, np.int32), np.abs(residuals) if of_sizes else residuals, weights
