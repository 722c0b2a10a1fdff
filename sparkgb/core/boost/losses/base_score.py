"""What a loss can learn from the rows before the first round, above all its base score F_0."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sparkgb.core import exact
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.requests import Reducer
from sparkgb.core.boost.steps.line_search import line_search
from sparkgb.core.boost.steps.quantiles import quantiles
from sparkgb.core.grow.gradients import Differentiable
from sparkgb.core.prepare.counting import DataInfo

MOST_CHANGE = {"log": 700.0, "logit": 36.0, "softmax": 36.0}  # in one line search; beyond it nothing changes


@dataclass(frozen=True)
class TrainingRows:
    info: DataInfo
    class_weights: list[int]  # of the classes that have scores; empty for regression
    has_offset: bool
    has_trees: bool  # whether the rows come with the scores of an earlier model
    at: Callable[
        [float], Reducer
    ]  # the binned rows, with this constant added to their offset or those scores

    def quantile(self, level: float) -> float:
        """Of the labels, less the offset."""
        return self._quantile(0.0, level, of_sizes=False)

    @cached_property
    def median_deviation(self) -> float:
        """How far labels lie from their median, as a rule; 0 if they are all but constant."""
        median = self.quantile(0.5)
        for level in (0.5, 0.9, 0.99, 0.999):  # most labels may be one and the same value
            if deviation := self._quantile(median, level, of_sizes=True):
                return deviation
        return 0.0

    def _quantile(self, score: float, level: float, of_sizes: bool) -> float:
        values = partial(_residuals, self.info.weight_scale, of_sizes)
        return float(quantiles(self.at(score), values, 1, level)[0])


def of_the_mean(link: str, rows: TrainingRows) -> float:
    """The score that predicts the mean label."""
    if rows.class_weights:
        return float(exact.log(rows.class_weights[1] / rows.class_weights[0]))
    mean = rows.info.label_mean
    if link == "log":
        return float(exact.log(mean if mean > 0 else 1e-15))
    return 0.0 if link == "logit" else mean


def searched(loss: Differentiable, link: str, guess: float, rows: TrainingRows) -> float:
    """The nearest minimum of the total loss, by a line search to either side of `guess`."""
    at_guess, scale = rows.at(guess), score_scale(link, rows.info)
    limit = MOST_CHANGE.get(link, sys.float_info.max / 2**20)
    for sign in (1.0, -1.0):
        if step := line_search(at_guess, loss, partial(_constant, sign), scale, limit, tolerance=1e-14):
            return guess + sign * step
    return guess


def score_scale(link: str, info: DataInfo) -> float:
    """A change in F that is neither tiny nor huge."""
    is_in_label_units = link == "identity" and info.greatest_label > info.least_label
    return (info.greatest_label - info.least_label) / 16 if is_in_label_units else 1.0


def most_change(link: str, info: DataInfo) -> float:
    """A change in F beyond any that makes sense."""
    return MOST_CHANGE.get(link, max(info.greatest_label, -info.least_label, 1.0) * 2.0**20)


def _constant(value: float, block: Block) -> np.ndarray:
    return np.full(block.scores.shape, value)


def _residuals(
    weight_scale: float, of_sizes: bool, block: Block
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    residuals = block.label - block.scores[0]
    weights = exact.integer_weights(block.weight, block.rows, weight_scale)
    return np.zeros(block.rows, np.int32), np.abs(residuals) if of_sizes else residuals, weights
