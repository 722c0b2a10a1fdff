"""The trained model. It needs no Spark."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sparkgb.core.base.errors import InputError, ModelFormatError
from sparkgb.core.data import tables
from sparkgb.core.data.classes import Label
from sparkgb.core.data.features import Features
from sparkgb.core.data.matching import in_trained_order
from sparkgb.core.data.schema import Problem
from sparkgb.core.model import model_format, saved
from sparkgb.core.model.model_format import ModelData
from sparkgb.core.model.predictor import Predictor
from sparkgb.core.model.readout import Readout
from sparkgb.core.model.shap import Explainer
from sparkgb.core.model.stage_format import Stage

if TYPE_CHECKING:
    import onnx

VOTES, BAGGED_MEAN, BAGGED_SHARES = "adaboost", "baggedMean", "baggedShares"  # losses of AdaBoost and forests
LAMBDARANK = "lambdarank"
REGRESSION, CLASSIFICATION, RANKING, SURVIVAL = "regression", "classification", "ranking", "survival"


@dataclass(frozen=True, eq=False, repr=False)
class Booster(ModelData):
    """A row's raw score F is `start`, plus its offset, plus each tree's weight times its leaf's value.

    `x` below is a NumPy or SciPy matrix (read by position), or a pandas DataFrame or Arrow table (by name).
    A dict is one record, and its result has no axis of rows.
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

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.trees, self.predictor)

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

    def predict(self, x: Any, offset: ArrayLike | None = None) -> Any:
        """Values for regression, or a rows x classes matrix of probabilities."""
        scores = self.predictor.scores(*self._read(x, offset))
        if self.class_labels is None:
            return _for(x, self.readout.values(scores))
        return _for(x, self.class_labels.spread(self.readout.probabilities(scores), absent=0.0))

    def quantiles(
        self, x: Any, probabilities: Sequence[float] | None = None, offset: ArrayLike | None = None
    ) -> np.ndarray:
        """As rows x quantiles: those that were fitted, or for a survival model any."""
        return _for(x, self.readout.quantiles(self.predictor.scores(*self._read(x, offset)), probabilities).T)

    def survival(self, x: Any, times: ArrayLike, offset: ArrayLike | None = None) -> np.ndarray:
        """A survival model's chance of no event up to each time, as rows x times."""
        scores = self.predictor.scores(*self._read(x, offset))
        return _for(x, self.readout.survival(scores, np.asarray(times, np.float64).reshape(-1, 1)).T)

    def scores(self, x: Any, offset: ArrayLike | None = None) -> Any:
        """F: one number a row, or rows x the quantiles or the classes that occurred in training."""
        scores = self.predictor.scores(*self._read(x, offset))
        return _for(x, scores[0] if len(scores) == 1 else scores.T)

    def contributions(self, x: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """SHAP values in units of F, as rows x (scores x) features, with the bias last."""
        features, offsets = self._read(x, offset)
        result = np.zeros((features.rows, len(self.start), self.schema.width + 1))
        explainer = self.explainer
        places, start = np.append(explainer.used, self.schema.width), 0
        for batch in explainer.batches(features, offsets):
            result[start : start + len(batch), :, places] = batch
            start += len(batch)
        return _for(x, result[:, 0] if len(self.start) == 1 else result)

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

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Booster":
        """From a local folder that `model.save` or `sparkgb train` wrote, or a file of `to_json()`."""
        found = saved.local_path(path)
        try:
            return (
                Booster.from_json(found.read_text("utf-8-sig"))
                if found.is_file()
                else of_stage(saved.read_stage(found))
            )
        except (ModelFormatError, UnicodeDecodeError) as error:
            raise ModelFormatError(f"{path}: {error}") from None

    def to_onnx(self, thresholds: Sequence[float] | None = None) -> "onnx.ModelProto":
        """It needs the `onnx` extra."""
        from sparkgb.core.model.export.onnx_model import to_onnx

        return to_onnx(self, thresholds)

    def to_sql(self, table: str, dialect: str = "spark", thresholds: Sequence[float] | None = None) -> str:
        """A query that adds the predictions to the columns of `table`."""
        from sparkgb.core.model.export.sql_query import to_sql

        return to_sql(self, table, dialect, thresholds)

    def to_lightgbm(self) -> str:
        """LightGBM's model text."""
        from sparkgb.core.model.export.lightgbm_text import to_lightgbm

        return to_lightgbm(self)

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


def pointed(booster: Booster, features: Sequence[str] | None, offset: str | None) -> Booster:
    """The same trees, reading the columns that a model's featuresCols and offsetCol name now."""
    schema = booster.schema
    names = in_trained_order(tuple(features), schema) if features and schema.kinds else schema.names
    if (names, offset or None) == (schema.names, booster.offset_column):
        return booster
    problem = replace(booster.problem or Problem(), offset_column=offset or None)
    return replace(booster, schema=replace(schema, names=names), problem=problem)


def of_stage(stage: Stage) -> Booster:
    assert stage.booster is not None
    params = stage.metadata["paramMap"]
    return pointed(Booster.from_json(stage.booster), params.get("featuresCols"), params.get("offsetCol"))


def _for(x: Any, by_row: np.ndarray) -> Any:
    if not tables.is_record(x):
        return by_row
    return by_row[0] if by_row.ndim > 1 else float(by_row[0])
