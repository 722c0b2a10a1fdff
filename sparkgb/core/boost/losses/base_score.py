"""What a loss can learn from the rows before the first round, above all its base score F_0."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sparkgb.core import exact
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.requests import Reducer
from sparkgb.core.boost.steps.line_search import line_search
from sparkgb.core.boost.steps.quantiles import for_each_level, quantiles
from sparkgb.core.grow.gradients import Differentiable
from sparkgb.core.prepare.counting import DataInfo
from sparkgb.core.prepare.preparation import Prepared

MOST_CHANGE = {"log": 700.0, "logit": 36.0, "softmax": 36.0}  # in one line search; beyond it nothing changes


@dataclass(frozen=True)
class TrainingRows:
    prepared: Prepared
    class_weights: list[int]  # of the classes that have scores; empty for regression
    has_offset: bool
    has_trees: bool  # whether the rows come with the scores of an earlier model
    at: Callable[[float], Reducer]  # the binned rows, with this constant added to the scores they come with

    @property
    def info(self) -> DataInfo:
        return self.prepared.info

    def quantile(self, level: float) -> float:
        """Of the labels, less the offset."""
        return self._quantile(level, None, less_scores=True)

    def quantiles(self, levels: Sequence[float]) -> np.ndarray:
        """The same for several levels, in the passes of one."""
        values = partial(_labels, self.info.weight_scale, None, True)
        return quantiles(self.at(0.0), partial(for_each_level, values, len(levels)), levels)

    @cached_property
    def median(self) -> float:
        """Kept, because each quantile costs passes over the rows."""
        return self.quantile(0.5)

    @cached_property
    def median_deviation(self) -> float:
        """How far the labels, less the offset, lie from their median as a rule; 0 if nearly all are on it."""
        return self._deviation(self.median, less_scores=True)

    @cached_property
    def label_deviation(self) -> float:
        """The same for the labels alone, so that a fit that is resumed finds the same."""
        return self._deviation(self._quantile(0.5, None, less_scores=False), less_scores=False)

    def _deviation(self, median: float, less_scores: bool) -> float:
        for level in (0.5, 0.9, 0.99, 0.999):  # most labels may be one and the same value
            if deviation := self._quantile(level, median, less_scores):
                return deviation
        return 0.0

    def _quantile(self, level: float, centre: float | None, less_scores: bool) -> float:
        values = partial(_labels, self.info.weight_scale, centre, less_scores)
        return float(quantiles(self.at(0.0), values, [level])[0])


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
    at_guess, spread = rows.at(guess), rows.info.greatest_label - rows.info.least_label
    scale = spread / 16 if link == "identity" and spread else 1.0
    limit = MOST_CHANGE.get(link, sys.float_info.max / 2**20)
    for sign in (1.0, -1.0):
        if step := line_search(at_guess, loss, partial(_constant, sign), scale, limit, tolerance=1e-14):
            return guess + sign * step
    return guess


def most_change(link: str, info: DataInfo) -> float:
    """A change in F beyond any that makes sense."""
    return MOST_CHANGE.get(link, max(info.greatest_label, -info.least_label, 1.0) * 2.0**20)


def _constant(value: float, block: Block) -> np.ndarray:
    return np.full(block.scores.shape, value)


def _labels(
    weight_scale: float, centre: float | None, less_scores: bool, block: Block
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels, or their distances from `centre`, as one group of weighted values."""
    values = block.label - ((block.scores[0] if less_scores else 0.0) + (centre or 0.0))
    weights = exact.integer_weights(block.weight, block.rows, weight_scale)
    return np.zeros(block.rows, np.int32), values if centre is None else np.abs(values), weights
