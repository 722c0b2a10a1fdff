"""How far a fit has come, and when it stops. A fit can go on from here on either engine."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.binned.round_trees import Ensemble, Trees


class Stopping(NamedTuple):
    rounds: int
    patience: int  # rounds without a better validation metric
    tolerance: float  # the share by which it must be better to count
    higher_is_better: bool
    pace: tuple[float, ...] = ()  # by round, the best validation metric of a fit that this one competes with


class Report(NamedTuple):
    """What one round adds. The first report has no trees and describes F_0."""

    trees: Trees | None
    objective: float
    metrics: tuple[float, ...]  # of the validation rows, if there are any
    is_last: bool
    noise: float = 0.0  # the mean squared residual, in a first report

    def to_arrays(self) -> Arrays:
        trees = self.trees.to_arrays() if self.trees else {}
        return {**trees, "report": np.array([self.objective, self.is_last, self.noise, *self.metrics])}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Report":
        objective, is_last, noise, *metrics = arrays["report"].tolist()
        trees = Trees.from_arrays(arrays) if "leaves" in arrays else None
        return Report(trees, objective, tuple(metrics), bool(is_last), noise)


@dataclass
class Progress:
    """The histories start at F_0. After a resume they hold rounds that `model` does not."""

    stopping: Stopping
    model: Ensemble
    objective: list[float] = field(default_factory=list)
    metrics: list[tuple[float, ...]] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)  # the first of those
    has_ended: bool = False
    is_stopped: bool = False  # by the driver, so that workers may have gone further
    deadline: float = math.inf  # on the driver's monotonic clock
    folds: int = FOLDS  # how many the next round searches for its splits
    start_noise: float | None = None  # that of the model's very first report
    _improved_at: int = 0

    @property
    def rounds(self) -> int:
        return max(len(self.objective) - 1, 0)

    @property
    def best_round(self) -> int:
        if not self.validation:
            return self.rounds
        return int((np.argmax if self.stopping.higher_is_better else np.argmin)(self.validation))

    @property
    def is_done(self) -> bool:
        has_stalled = bool(self.validation) and self.rounds - self._improved_at >= self.stopping.patience
        is_over = self.has_ended or has_stalled or self._is_outpaced or self.rounds >= self.stopping.rounds
        return bool(self.objective) and is_over

    @property
    def _is_outpaced(self) -> bool:
        """Whether the other fit was better after a quarter of these rounds."""
        pace, sign = self.stopping.pace, 1 if self.stopping.higher_is_better else -1
        if not pace or self.rounds < self.stopping.patience:
            return False
        return sign * pace[min(self.rounds // 4, len(pace) - 1)] > sign * self.validation[self.best_round]

    def record(self, report: Report) -> None:
        if report.trees is not None:
            self.model, self.folds = self.model.plus(report.trees), report.trees.next_folds
        if report.trees is not None or not self.objective:
            self.extend_history(report.objective, report.metrics)
        if self.start_noise is None:
            self.start_noise = report.noise
        self.has_ended = report.is_last

    def stop_at(self, rounds: int) -> None:
        del self.objective[rounds + 1 :], self.metrics[rounds + 1 :], self.validation[rounds + 1 :]
        self.has_ended = self.is_stopped = True

    def extend_history(self, objective: float, metrics: tuple[float, ...]) -> None:
        self.objective.append(objective)
        self.metrics.append(metrics)
        for validation in metrics[:1]:
            self.validation.append(validation)
            gain = (validation - self.validation[self._improved_at]) * (
                1 if self.stopping.higher_is_better else -1
            )
            if gain > self.stopping.tolerance * abs(validation):
                self._improved_at = self.rounds
