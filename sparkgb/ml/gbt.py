"""Gradient boosted trees, source-compatible with pyspark.ml's classes of the same names."""

from dataclasses import replace
from functools import partial
from typing import Any, Self, Unpack

from pyspark.ml.classification import ProbabilisticClassifier
from pyspark.ml.functions import array_to_vector
from pyspark.ml.regression import Regressor
from pyspark.sql import DataFrame

from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.constraints import problem_of
from sparkgb.core.boost.losses.classification import Logistic, Softmax
from sparkgb.core.boost.losses.custom import as_objective
from sparkgb.core.boost.losses.loss import Loss
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.boost.losses.registry import rebuild
from sparkgb.core.boost.settings import BOOSTING, Settings
from sparkgb.core.model.booster import Booster
from sparkgb.engines.spark import records
from sparkgb.ml.estimator import TreeEstimator
from sparkgb.ml.model import TreeClassificationModel, TreeModel, TreeRegressionModel, with_columns
from sparkgb.ml.outputs import Outputs, PredictionError
from sparkgb.ml.params.base import spelt_out
from sparkgb.ml.params.generated import (
    ClassEstimatorParams,
    ClassifierLossEstimatorParams,
    ClassifierLossKeywords,
    ClassifierLossModelParams,
    ClassKeywords,
    GradientKeywords,
    GradientModelParams,
    RegressorLossEstimatorParams,
    RegressorLossKeywords,
    RegressorLossModelParams,
    RoundEstimatorParams,
    RoundKeywords,
    RoundModelParams,
    TreeKeywords,
)
from sparkgb.ml.params.inheritance import Inheriting, of_booster
from sparkgb.ml.reporting import TrainingSummary
from sparkgb.ml.udfs import struct_udf


class GBTRegressorKeywords(TreeKeywords, RoundKeywords, GradientKeywords, RegressorLossKeywords):
    pass


class GBTClassifierKeywords(
    TreeKeywords, RoundKeywords, GradientKeywords, ClassifierLossKeywords, ClassKeywords
):
    pass


class _GradientModel(TreeModel, GradientModelParams, RoundModelParams):
    def __init__(
        self, booster: Booster, summary: TrainingSummary | None = None, label_type: str = ""
    ) -> None:
        super().__init__(booster, summary, label_type)
        self._setDefault(
            **{name: value for name, value in of_booster(booster).items() if name != "offsetCol"}
        )
        self._set(offsetCol=booster.offset_column)

    def _restore_params(self, usual: dict[str, Any], values: dict[str, Any]) -> Self:
        super()._restore_params(usual, {"offsetCol": None} | values)
        if self._booster.problem is None:  # format version 1 had these only as Params
            monotone = {name: sign for name, sign in (self.getMonotoneConstraints() or {}).items() if sign}
            settings = Settings(monotone=monotone, interactions=self.getInteractionConstraints() or ())
            problem = problem_of(settings, self._booster.schema, self.getOffsetCol() or None)
            self._booster = self._pointed = replace(self._booster, problem=problem)
        return self

    def pseudoResiduals(self, dataset: DataFrame) -> DataFrame:
        """Add `pseudoResidual`: -dL/dF at the model, as a vector if there are more than two classes."""
        inputs, source = self._labelled_inputs(dataset, weight=None)
        compute = partial(Outputs(self._booster, source).residuals, self._loss())
        is_vector = self._booster.link == "softmax"
        results = {"values": "doubles" if is_vector else "double"}
        found = struct_udf(dataset.sparkSession, inputs, compute, results)["values"]
        return with_columns(dataset, [("pseudoResidual", array_to_vector(found) if is_vector else found, {})])

    def _mean_losses(self, frame: DataFrame, loss: Objective, factor: float) -> list[float]:
        inputs, source = self._labelled_inputs(frame, self._weight_in(frame))
        rows = frame.select(*(value.alias(name) for name, value in inputs.items()))
        compute = partial(Outputs(self._booster, source).losses_by_round, loss)
        answers = list(records.collect(records.make(rows, compute, whole=True)))
        total = sum(answer["weight"][0] for answer in answers)
        if not total:
            raise InputError("there are no rows to evaluate")
        return (sum(answer["losses"] for answer in answers) * (factor / total)).tolist()

    def _loss(self) -> Objective:
        loss = rebuild(self._booster.loss) or self.getOrDefault("lossType")
        if not isinstance(loss, Loss):
            raise InputError(
                "this needs the Loss that the model was trained with: model.set(model.lossType, YourLoss())"
            )
        return as_objective(loss)


class GBTRegressionModel(TreeRegressionModel, _GradientModel, RegressorLossModelParams):
    """Fitted by GBTRegressor."""

    def evaluateEachIteration(self, dataset: DataFrame, loss: str | None = None) -> list[float]:
        """After each round, the mean "squared" or "absolute" error, or else the model's own loss."""
        if loss is None:
            return self._mean_losses(dataset, self._loss(), 1.0)
        if loss.lower() not in ("squared", "absolute"):
            raise InputError(f"loss must be 'squared', 'absolute' or None, not {loss!r}")
        return self._mean_losses(
            dataset, as_objective(PredictionError(self._booster.link, loss.lower() == "squared")), 1.0
        )


class GBTClassificationModel(TreeClassificationModel, _GradientModel, ClassifierLossModelParams):
    """Fitted by GBTClassifier."""

    def evaluateEachIteration(self, dataset: DataFrame) -> list[float]:
        """The mean loss after each round. For the logistic loss that is twice the log loss, as in MLlib."""
        is_log_loss = self._booster.loss["name"] in (Logistic.name, Softmax.name)
        return self._mean_losses(dataset, self._loss(), 2.0 if is_log_loss else 1.0)


class GBTRegressor(
    Inheriting,
    TreeEstimator[GBTRegressionModel],
    RoundEstimatorParams,
    RegressorLossEstimatorParams,
    Regressor,
):
    """Gradient boosted trees for regression. `explainParams()` lists the Params."""

    _method = BOOSTING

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


class GBTClassifier(
    Inheriting,
    TreeEstimator[GBTClassificationModel],
    RoundEstimatorParams,
    ClassEstimatorParams,
    ClassifierLossEstimatorParams,
    ProbabilisticClassifier,
):
    """Gradient boosted trees for two or more classes. `explainParams()` lists the Params."""

    _method = BOOSTING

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
