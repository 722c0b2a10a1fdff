"""The pass that opens each round: the loss, the validation metric, and the totals that scale the lanes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sparkgb.core import exact, links
from sparkgb.core.blocks import Block
from sparkgb.core.errors import LossError
from sparkgb.core.losses import newton_terms
from sparkgb.core.packing import Arrays
from sparkgb.core.requests import Request
from sparkgb.core.residuals import Residuals, pieces

REGRESSION_METRICS = ("loss", "rmse", "mae")
CLASS_METRICS = ("loss", "error", "auc")

_AUC_BUCKETS = 2**14
_LOSS, _RESIDUAL, _HESSIAN, _SQUARE, _METRIC = range(5)


class Totals(NamedTuple):
    objective: float  # the mean loss of the training rows
    validation: float | None
    residual: float  # sum of w |r|
    hessian: float  # sum of w h
    square: float  # sum of (w r)^2, over the mean weight


@dataclass(frozen=True)
class Metric:
    name: str
    link: str
    centre: float  # F_0, where AUC's buckets are finest
    weight: Fraction  # of the validation rows whose class the model knows
    unknown_share: float  # of the validation weight, in classes that no training row has

    @property
    def higher_is_better(self) -> bool:
        return self.name == "auc"


@dataclass
class Evaluate(Request[Totals]):
    """It fills the lanes at the last round's scales, which spares a pass unless a scale has changed."""

    residuals: Residuals
    weight: Fraction
    row_weight: float
    metric: Metric | None
    measures_noise: bool
    likely_next: Request[Any] | None = None
    description = "pseudo-residuals"

    def __post_init__(self) -> None:
        self._buckets = _AUC_BUCKETS if self.metric and self.metric.name == "auc" else 0
        self.answer_bytes = 4096 + 16 * self._buckets

    def compute(self, shard: Iterable[Block]) -> Arrays:
        sums = np.stack([exact.new_sum()] * 5)
        counts = np.zeros((2, self._buckets), np.int64)
        with np.errstate(all="ignore"):
            for block in shard:
                if not block.is_validation:
                    self._add_training(block, sums)
                elif self.metric is not None:
                    self._add_validation(block, sums[_METRIC], counts)
        return {"sums": sums, "counts": counts}

    def finish(self, answer: Arrays) -> Totals:
        sums = answer["sums"]
        objective = exact.as_float(sums[_LOSS], self.weight)
        residual, hessian, square = (exact.as_float(sums[place]) for place in (_RESIDUAL, _HESSIAN, _SQUARE))
        for name, total in (("gradient", residual), ("hessian", hessian), ("value", objective)):
            if math.isnan(total):
                raise LossError(
                    f"the {name} of the loss {type(self.residuals.loss).__name__} is not finite after "
                    f"{self.residuals.round} rounds; check the labels and offsets, or lower stepSize"
                )
        return Totals(
            objective, self._metric(answer), residual, hessian, 0.0 if math.isnan(square) else square
        )

    def _add_training(self, block: Block, sums: np.ndarray) -> None:
        for rows, (value, gradient, hessian) in self.residuals.fill(block):
            assert hessian is not None
            size = np.abs(gradient)
            if block.weight is not None:
                weight = block.weight[rows]
                value, size, hessian = value * weight, size * weight, hessian * weight
            exact.add_to_sum(sums[_LOSS], value)
            exact.add_to_sum(sums[_RESIDUAL], size)
            exact.add_to_sum(sums[_HESSIAN], hessian)
            if self.measures_noise:
                relative = size if block.weight is None else size / self.row_weight
                exact.add_to_sum(sums[_SQUARE], size * relative)

    def _add_validation(self, block: Block, total: np.ndarray, counts: np.ndarray) -> None:
        assert self.metric is not None
        name, link = self.metric.name, self.metric.link
        for rows in pieces(block):
            y, scores = block.label[rows], block.scores[:, rows]
            weight = None if block.weight is None else block.weight[rows]
            if name == "auc":
                distance = scores[-1] - self.metric.centre
                buckets = ((distance / (1 + np.abs(distance)) + 1) * ((_AUC_BUCKETS - 1) / 2)).astype(np.intp)
                weights = exact.integer_weights(
                    np.ones(len(y)) if weight is None else weight, len(y), self.residuals.weight_scale
                )
                weights *= weight is None or weight > 0
                np.add.at(counts.reshape(-1), y.astype(np.intp) * _AUC_BUCKETS + buckets, weights)
                continue
            if name == "loss":
                errors = newton_terms(self.residuals.loss, y, scores)[0]
            elif name == "error":
                errors = (links.margins(link, scores).argmax(axis=0) != y) * 1.0
            else:
                errors = np.abs(links.values(link, scores) - y)
                errors = errors * errors if name == "rmse" else errors
            exact.add_to_sum(total, errors if weight is None else errors * weight)

    def _metric(self, answer: Arrays) -> float | None:
        if self.metric is None:
            return None
        if self.metric.name == "auc":
            negatives, positives = answer["counts"]
            twice_beaten = (2 * np.cumsum(negatives) - negatives) * 1.0
            pairs = int(negatives.sum()) * int(positives.sum())
            return math.fsum(twice_beaten * positives) / (2 * pairs)
        mean = exact.as_float(answer["sums"][_METRIC], self.metric.weight)
        if math.isnan(mean):
            raise LossError(f"evalMetric {self.metric.name!r} is not finite on the validation rows")
        if self.metric.name == "error":  # such rows are always wrong; their loss is infinite for any model
            return mean + (1 - mean) * self.metric.unknown_share
        return math.sqrt(mean) if self.metric.name == "rmse" else mean
