"""The pass that begins each round: the loss, the validation metric, and the gradients with their totals."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import LossError
from sparkgb.core.base.jit import kernel
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.requests import Request
from sparkgb.core.binned.round_trees import Trees
from sparkgb.core.boost.metrics.metric import Metric
from sparkgb.core.grow.gradients import Gradients, GradientTotals
from sparkgb.core.grow.rules import Rules
from sparkgb.core.grow.split_requests import SumHistograms

# The last two are the weights of the training and the validation queries, by which a ranking's means divide.
_LOSS, _RESIDUAL, _HESSIAN, _SQUARE, _QUERIES, _HELD_QUERIES = range(6)


class Evaluation(NamedTuple):
    objective: float  # the mean loss of the training rows
    metrics: tuple[float, ...]
    totals: GradientTotals
    leaf_weights: np.ndarray  # of the training rows, in the last round's trees


class Evaluate(Request[Evaluation]):
    """It writes the stats at the last round's scales, which spares a pass unless a scale has changed."""

    description = "pseudo-residuals"

    def __init__(
        self,
        gradients: Gradients,
        rules: Rules,
        weights: tuple[Fraction, Fraction],
        metrics: tuple[Metric, ...],
        last: Trees | None,
    ) -> None:
        """The `last` trees are in the scores already. `weights` are of training and of validation."""
        self._last, self._leaves = last, len(last.leaves) if last else 0
        self._gradients, self._weights, self._metrics = gradients, weights, metrics
        self._row_weight, self._sums_squares = rules.row_weight, rules.needs_chance_gain
        self.likely_next = SumHistograms.of_roots(gradients, rules.layout.bins)
        self.answer_bytes = 8192 + 8 * self._leaves + sum(metric.new_sums().nbytes for metric in metrics)

    def compute(self, blocks: Iterable[Block]) -> Arrays:
        sums = np.zeros((6, len(exact.new_sum())), np.int64)
        by_metric = {f"metric{place}": metric.new_sums() for place, metric in enumerate(self._metrics)}
        leaf_weights = np.zeros(self._leaves, np.int64)
        with np.errstate(all="ignore"):
            for block in blocks:
                if block.is_validation:
                    self._add_validation(block, by_metric)
                else:
                    self._add_training(block, sums)
                    self._weigh_leaves(block, leaf_weights)
                if (starts := block.query_starts) is not None:
                    weight = np.ones(len(starts) - 1) if block.weight is None else block.weight[starts[:-1]]
                    exact.add_to_sum(sums[_QUERIES + block.is_validation], weight)
        return {"sums": sums, "leaves": leaf_weights, **by_metric}

    def finish(self, answer: Arrays) -> Evaluation:
        sums = answer["sums"]
        queries, held_queries = (exact.as_fraction(own) if own.any() else None for own in sums[_QUERIES:])
        objective = exact.as_float(sums[_LOSS], queries or self._weights[0])
        residual, hessian, square = (exact.as_float(sums[place]) for place in (_RESIDUAL, _HESSIAN, _SQUARE))
        for name, total in (("gradient", residual), ("hessian", hessian), ("value", objective)):
            if math.isnan(total):
                raise LossError(
                    f"the {name} of the loss {self._gradients.loss.title} is not finite after "
                    f"{self._gradients.round} rounds; check the labels and offsets, or lower stepSize"
                )
        metrics = tuple(
            metric.result(answer[f"metric{place}"], held_queries or self._weights[1])
            for place, metric in enumerate(self._metrics)
        )
        totals = GradientTotals(residual, hessian, 0.0 if math.isnan(square) else square)
        return Evaluation(objective, metrics, totals, answer["leaves"] / self._gradients.total_weight_scale)

    def _add_validation(self, block: Block, by_metric: Arrays) -> None:
        for rows in block.row_ranges():
            weight = None if block.weight is None else block.weight[rows]
            for metric, sums in zip(self._metrics, by_metric.values(), strict=True):
                metric.add(sums, block.targets(rows), block.scores[:, rows], weight)

    def _weigh_leaves(self, block: Block, totals: np.ndarray) -> None:
        if self._last is not None:
            weight = np.zeros(0) if block.weight is None else block.weight
            leaves = block.leaves(self._last, are_in_scores=True)
            _add_weights(leaves, weight, self._gradients.total_weight_scale, totals)

    def _add_training(self, block: Block, sums: np.ndarray) -> None:
        for rows, (value, gradient, hessian) in self._gradients.compute(block):
            assert hessian is not None
            size = np.abs(gradient)
            if block.weight is not None:
                weight = block.weight[rows]
                value, size, hessian = value * weight, size * weight, hessian * weight
            exact.add_to_sum(sums[_LOSS], value)
            exact.add_to_sum(sums[_RESIDUAL], size)
            exact.add_to_sum(sums[_HESSIAN], hessian)
            if self._sums_squares:
                relative = size if block.weight is None else size / self._row_weight
                exact.add_to_sum(sums[_SQUARE], size * relative)


@kernel
def _add_weights(leaves: np.ndarray, weight: np.ndarray, scale: float, totals: np.ndarray) -> None:
    """`leaves` is trees x rows. An empty `weight` stands for all ones."""
    for own in leaves:
        for row in range(len(own)):
            totals[own[row]] += np.int64(np.rint(weight[row] * scale) if len(weight) else scale)
