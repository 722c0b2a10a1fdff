"""Gradient boosted trees, source-compatible with pyspark.ml's classes of the same names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, Unpack

from pyspark.ml.classification import ProbabilisticClassifier
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.regression import Regressor
from pyspark.sql import DataFrame

from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.losses.classification import Logistic, Softmax
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.boost.settings import Settings
from sparkgb.core.model.booster import CLASSIFICATION, REGRESSION
from sparkgb.core.model.readout import QUANTILE, QUANTILES
from sparkgb.engines.spark import records
from sparkgb.ml.estimators.gradient import GradientEstimator, GradientModel
from sparkgb.ml.model import TreeClassificationModel, TreeRegressionModel, selected, with_columns
from sparkgb.ml.outputs import Outputs, PredictionError
from sparkgb.ml.params.base import spelt_out
from sparkgb.ml.params.generated import (
    ClassEstimatorParams,
    ClassifierLossEstimatorParams,
    ClassifierLossKeywords,
    ClassifierLossModelParams,
    ClassKeywords,
    GradientKeywords,
    RegressorLossEstimatorParams,
    RegressorLossKeywords,
    RegressorLossModelParams,
    RoundKeywords,
    TreeKeywords,
)
from sparkgb.ml.udfs import struct_udf


class GBTRegressorKeywords(TreeKeywords, RoundKeywords, GradientKeywords, RegressorLossKeywords):
    pass


class GBTClassifierKeywords(
    TreeKeywords, RoundKeywords, GradientKeywords, ClassifierLossKeywords, ClassKeywords
):
    pass


class _PointwiseModel(GradientModel):
    """Its loss reads nothing of a row but the label."""

    def pseudoResiduals(self, dataset: DataFrame) -> DataFrame:
        """Add `pseudoResidual`: -dL/dF at the model, as a vector for many classes or quantiles."""
        inputs, source = self._labelled_inputs(dataset, weight=None)
        compute = partial(Outputs(self._booster, source).residuals, self._loss())
        is_vector = self._booster.link == "softmax" or len(self._booster.start) > 1
        results = {"values": "doubles" if is_vector else "double"}
        found = struct_udf(dataset.sparkSession, inputs, compute, results)["values"]
        return with_columns(dataset, [("pseudoResidual", array_to_vector(found) if is_vector else found, {})])

    def _mean_losses(self, frame: DataFrame, loss: Objective, factor: float) -> list[float]:
        inputs, source = self._labelled_inputs(frame, self._weight_in(frame))
        rows = selected(frame, inputs)
        compute = partial(Outputs(self._booster, source).losses_by_round, loss)
        answers = list(records.collect(records.make(rows, compute, whole=True)))
        total = sum(answer["weight"][0] for answer in answers)
        if not total:
            raise InputError("there are no rows to evaluate")
        return (sum(answer["losses"] for answer in answers) * (factor / total)).tolist()


class GBTRegressionModel(TreeRegressionModel, _PointwiseModel, RegressorLossModelParams):
    """Fitted by GBTRegressor."""

    _task = REGRESSION

    def predictQuantiles(self, value: Vector, offset: float | None = None) -> DenseVector:
        return DenseVector(self._booster.readout.quantiles(self._scores_of(value, offset))[:, 0])

    def evaluateEachIteration(self, dataset: DataFrame, loss: str | None = None) -> list[float]:
        """After each round, the mean "squared" or "absolute" error, or else the model's own loss."""
        if loss is None:
            return self._mean_losses(dataset, self._loss(), 1.0)
        if loss.lower() not in ("squared", "absolute"):
            raise InputError(f"loss must be 'squared', 'absolute' or None, not {loss!r}")
        error = PredictionError(self._booster.readout, 2 if loss.lower() == "squared" else 1)
        return self._mean_losses(dataset, error, 1.0)

    def _vectors(self) -> dict[str, tuple[str, Sequence[float]]]:
        return {"quantiles": (self.getQuantilesCol(), self._booster.loss.get("probabilities", ()))}


class GBTClassificationModel(TreeClassificationModel, _PointwiseModel, ClassifierLossModelParams):
    """Fitted by GBTClassifier."""

    _task = CLASSIFICATION

    def evaluateEachIteration(self, dataset: DataFrame) -> list[float]:
        """The mean loss after each round. For the logistic loss that is twice the log loss, as in MLlib."""
        is_log_loss = self._booster.loss["name"] in (Logistic.name, Softmax.name)
        return self._mean_losses(dataset, self._loss(), 2.0 if is_log_loss else 1.0)


class GBTRegressor(GradientEstimator[GBTRegressionModel], RegressorLossEstimatorParams, Regressor):
    """Gradient boosted trees for regression. `explainParams()` lists the Params."""

    _task = REGRESSION

    @spelt_out
    def __init__(self, **params: Unpack[GBTRegressorKeywords]) -> None:
        super().__init__()
        self._move_defaults_aside()
        self._set(**params)

    @spelt_out
    def setParams(self, **params: Unpack[GBTRegressorKeywords]) -> Self:
        return self._set(**params)

    def _model_type(self) -> type[GBTRegressionModel]:
        return GBTRegressionModel

    def _implied(self, name: str) -> Any:
        return (
            QUANTILE if name == "lossType" and self.isSet("quantileProbabilities") else super()._implied(name)
        )

    def _resolved(self, frame: DataFrame) -> Self:
        resolved = super()._resolved(frame)
        return resolved._setDefault(lossType=QUANTILE) if self.isSet("quantileProbabilities") else resolved

    def _settings(self) -> Settings:
        settings = super()._settings()
        if "quantileProbabilities" not in settings.loss_params:
            return settings
        if settings.loss != QUANTILE:
            raise InputError(f"quantileProbabilities is for the {QUANTILE} loss; leave lossType unset")
        if self.isSet("quantile"):
            raise InputError("set either quantile or quantileProbabilities, not both")
        return replace(settings, loss=QUANTILES)


class GBTClassifier(
    GradientEstimator[GBTClassificationModel],
    ClassEstimatorParams,
    ClassifierLossEstimatorParams,
    ProbabilisticClassifier,
):
    """Gradient boosted trees for two or more classes. `explainParams()` lists the Params."""

    _task = CLASSIFICATION

    @spelt_out
    def __init__(self, **params: Unpack[GBTClassifierKeywords]) -> None:
        super().__init__()
        self._move_defaults_aside()
        self._set(**params)

    @spelt_out
    def setParams(self, **params: Unpack[GBTClassifierKeywords]) -> Self:
        return self._set(**params)

    def _model_type(self) -> type[GBTClassificationModel]:
        return GBTClassificationModel
