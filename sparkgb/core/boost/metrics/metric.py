"""What a metric is."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import LossError
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.data.roles import Targets
from sparkgb.core.model.readout import Readout


@dataclass(frozen=True)
class Validation:
    """What a metric knows of a fit."""

    loss: Objective
    readout: Readout
    label: str  # the column's name
    base_score: float
    unknown_share: float  # of the validation weight, in classes that no training row has
    weight_scale: float  # turns any row's weight into an integer


@dataclass(frozen=True)
class Metric:
    """The weighted mean of `errors`. Any other kind overrides `new_sums`, `add` and `result`.

    The sums are integers, since those add up to the same in any order.
    """

    name: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]]
    higher_is_better: ClassVar[bool] = False
    validation: Validation
    cutoff: int = 0  # the K of a name that ends in "@K"

    @classmethod
    def check_classes(cls, weights: list[int], column: str) -> None:
        """Raise InputError if it makes no sense for these weights of the classes in validation `column`."""

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        """By row. `scores` is scores x rows."""
        raise NotImplementedError

    def new_sums(self) -> np.ndarray:
        return exact.new_sum()

    def add(self, sums: np.ndarray, targets: Targets, scores: np.ndarray, weight: np.ndarray | None) -> None:
        errors = self.errors(targets, scores)
        exact.add_to_sum(sums, errors if weight is None else errors * weight)

    def result(self, sums: np.ndarray, weight: Fraction) -> float:
        """`weight` is that of the rows, or of the queries."""
        mean = exact.as_float(sums, weight)
        if math.isnan(mean):
            raise LossError(f"evalMetric {self.name!r} is not finite on the validation rows")
        return mean
