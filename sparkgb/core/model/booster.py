"""The trained model. It needs no Spark."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparkgb.core.base.errors import InputError
from sparkgb.core.data import tables
from sparkgb.core.data.classes import Label
from sparkgb.core.data.features import Features
from sparkgb.core.model import model_format
from sparkgb.core.model.model_format import ModelData
from sparkgb.core.model.predictor import Predictor
from sparkgb.core.model.readout import Readout
from sparkgb.core.model.shap import Explainer

VOTES, BAGGED_MEAN, BAGGED_SHARES = "adaboost", "baggedMean", "baggedShares"  # losses of AdaBoost and forests
LAMBDARANK = "lambdarank"
REGRESSION, CLASSIFICATION, RANKING, SURVIVAL = "regression", "classification", "ranking", "survival"


@dataclass(frozen=True, eq=False, repr=False)
class Booster(ModelData):
    """A row's raw score F is `start`, plus its offset, plus each tree's weight times its leaf's value.

    `x` below is a NumPy or SciPy matrix (read by position), or a pandas DataFrame or Arrow table (by name).
    A model that was trained with an offset needs one: as `offset`, or else as that column of the table.
    """

    def __repr__(self) -> str:
        return f"Booster(loss={self.loss['name']!r}, trees={len(self.trees)}, features={self.schema.width})"

    @property
    def classes(self) -> list[Label] | None:
        """The labels in the order of the probabilities; None for regression."""
        return list(self.class_labels.labels) if self.class_labels else None

    @property
    def task(self) -> str:
        if self.class_labels:
            return CLASSIFICATION
        return (
            SURVIVAL
            if self.readout.is_survival
            else RANKING
            if self.loss["name"] == LAMBDARANK
            else REGRESSION
        )

    @property
    def offset_column(self) -> str | None:
        return self.problem.offset_column if self.problem else None

    @property
    def is_forest(self) -> bool:
        return self.loss["name"] in (BAGGED_MEAN, BAGGED_SHARES)

    @property
    def is_gradient_boosted(self) -> bool:
        return not self.is_forest and self.loss["name"] != VOTES

    @property
    def trees_per_round(self) -> int:
        """One for each score, or one in all if its leaves hold every score."""
        return len(self.start) // self.trees[0].value.shape[1] if self.trees else 1

    @property
    def rounds(self) -> int:
        return len(self.trees) // self.trees_per_round

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.trees, self.start, self.statistics, self.schema.width)

    @property
    def readout(self) -> Readout:
        return Readout(self.link, self.loss, self.calibration)

    def sources(self, feature: int) -> tuple[int, ...]:
        """The input's features behind one that a tree splits on: itself, unless it is a statistic."""
        derived = feature - self.schema.width
        return self.statistics.sources[derived] if self.statistics and derived >= 0 else (feature,)

    def split_name(self, feature: int, name_of: Callable[[int], str]) -> str:
        """Such as "age", or "mean label of user x item" for a statistic. Its thresholds count levels."""
        names, derived = " x ".join(map(name_of, self.sources(feature))), feature - self.schema.width
        if not self.statistics or derived < 0:
            return names
        is_count = self.statistics.sources[derived + 1 : derived + 2] != [self.sources(feature)]
        return f"{'count' if is_count else 'mean label'} of {names}"

    def first(self, rounds: int) -> "Booster":
        """The model as it was after that many rounds. A calibration is for all rounds, and so is dropped."""
        if rounds < 0:
            raise InputError(f"rounds must be at least 0, not {rounds}")
        if rounds >= self.rounds:
            return self
        return replace(self, trees=self.trees[: rounds * self.trees_per_round], calibration=None)

    def predict(self, x: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Values for regression, or a rows x classes matrix of probabilities."""
        scores = self.predictor.scores(*self._read(x, offset))
        if self.class_labels is None:
            return self.readout.values(scores)
        return self.class_labels.spread(self.readout.probabilities(scores), absent=0.0)

    def quantiles(
        self, x: Any, probabilities: Sequence[float] | None = None, offset: ArrayLike | None = None
    ) -> np.ndarray:
        """As rows x quantiles: those that were fitted, or for a survival model any."""
        return self.readout.quantiles(self.predictor.scores(*self._read(x, offset)), probabilities).T

    def survival(self, x: Any, times: ArrayLike, offset: ArrayLike | None = None) -> np.ndarray:
        """A survival model's chance of no event up to each time, as rows x times."""
        scores = self.predictor.scores(*self._read(x, offset))
        return self.readout.survival(scores, np.asarray(times, np.float64).reshape(-1, 1)).T

    def scores(self, x: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """F: one number a row, or rows x the quantiles or the classes that occurred in training."""
        scores = self.predictor.scores(*self._read(x, offset))
        return scores[0] if len(scores) == 1 else scores.T

    def contributions(self, x: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """SHAP values in units of F, as rows x (scores x) features, with the bias last."""
        features, offsets = self._read(x, offset)
        result = np.zeros((features.rows, len(self.start), self.schema.width + 1))
        explainer = Explainer(self.trees, self.predictor)
        places, start = np.append(explainer.used, self.schema.width), 0
        for batch in explainer.batches(features, offsets):
            result[start : start + len(batch), :, places] = batch
            start += len(batch)
        return result[:, 0] if len(self.start) == 1 else result

    def importances(self, kind: str = "gain") -> dict[int, float]:
        """For each feature that is split on, its share of all splits' "gain" or "count".

        In a forest every tree's gain counts equally, as in MLlib and scikit-learn.
        """
        if kind not in ("gain", "count"):
            raise InputError(f"the kind of importance must be 'gain' or 'count', not {kind!r}")
        totals: dict[int, float] = {}
        for tree in self.trees:
            gains = tree.gain / (math.fsum(tree.gain) or 1.0) if self.is_forest else tree.gain
            for feature, gain in zip(tree.feature.tolist(), gains.tolist(), strict=True):
                columns = self.sources(feature) if feature >= 0 else ()
                for column in columns:
                    share = (gain if kind == "gain" else 1.0) / len(columns)
                    totals[column] = totals.get(column, 0.0) + share
        whole = sum(totals.values()) or 1.0
        return {feature: total / whole for feature, total in sorted(totals.items())}

    def to_json(self) -> str:
        """Equal models give equal strings."""
        return model_format.write(self)

    @staticmethod
    def from_json(text: str) -> "Booster":
        return Booster(**model_format.read(text))

    def _read(self, x: Any, offset: ArrayLike | None) -> tuple[Features, np.ndarray | None]:
        x = tables.with_names(x, self.schema)
        features, alternatives = tables.read(x, self.schema)
        for feature, other in alternatives.items():
            if (self.predictor.scores(other) != self.predictor.scores(features)).any():
                raise InputError(
                    f"column {self.schema.name(feature)!r} has a time that occurs twice in "
                    f"{self.schema.time_zones[feature]}, as the clocks go back; give it with its zone"
                )
        if offset is None:
            return features, tables.read_offsets(x, self.offset_column) if self.offset_column else None
        offsets = np.asarray(offset, np.float64)
        if offsets.shape not in ((), (features.rows,)) or not np.isfinite(offsets).all():
            raise InputError(
                f"offset must be one finite number, or one for each of the {features.rows:,} rows"
            )
        return features, np.broadcast_to(offsets, features.rows)
