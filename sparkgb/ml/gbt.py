"""Gradient boosted trees, source-compatible with pyspark.ml's classes of the same names."""

from dataclasses import replace
from functools import partial
from typing import Any, Self, Unpack

from pyspark.ml.classification import ProbabilisticClassifier
from pyspark.ml.functions import array_to_vector
from pyspark.ml.regression import Regressor
from pyspark.sql import DataFrame

from sparkgb.core import losses
from sparkgb.core.booster import Booster
from sparkgb.core.constraints import problem_of
from sparkgb.core.errors import InputError
from sparkgb.core.losses import Loss
from sparkgb.core.schema import Problem
from sparkgb.core.settings import BOOSTING, Settings
from sparkgb.engines import blobs
from sparkgb.ml import checks
from sparkgb.ml.checks import param
from sparkgb.ml.estimator import TreeEstimator
from sparkgb.ml.inheritance import Inheriting, of_booster
from sparkgb.ml.keywords import GBTClassifierKeywords, GBTRegressorKeywords, spelt_out
from sparkgb.ml.model import TreeClassificationModel, TreeModel, TreeRegressionModel, with_columns
from sparkgb.ml.outputs import Outputs, PredictionError
from sparkgb.ml.params import CheckedParams, RegressionLossParams
from sparkgb.ml.reporting import TrainingSummary
from sparkgb.ml.setters import ClassSetters, GradientSetters, OffsetSetter, RegressionLossSetters
from sparkgb.ml.udfs import struct_udf


class _RegressorLoss(RegressionLossParams):
    supportedLossTypes = ["squared", "absolute", "huber", "quantile", "poisson", "gamma", "tweedie"]
    lossType = param(
        "lossType", f"{', '.join(supportedLossTypes)}, or a Loss", checks.loss(*supportedLossTypes)
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(lossType="squared")

    def getLossType(self) -> str | Loss:
        return self.getOrDefault(self.lossType)


class _ClassifierLoss(CheckedParams):
    supportedLossTypes = ["logistic", "exponential"]
    lossType = param(
        "lossType",
        "logistic (softmax for more than two classes), exponential, or a Loss",
        checks.loss(*supportedLossTypes),
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(lossType="logistic")

    def getLossType(self) -> str | Loss:
        return self.getOrDefault(self.lossType)


class _GradientModel(TreeModel, OffsetSetter):
    def __init__(
        self, booster: Booster, summary: TrainingSummary | None = None, label_type: str = ""
    ) -> None:
        super().__init__(booster, summary, label_type)
        self._setDefault(
            **{name: value for name, value in of_booster(booster).items() if name != "offsetCol"}
        )
        self._set(offsetCol=booster.offset_column)

    @property
    def booster(self) -> Booster:
        """The trees, which predict without Spark. They read their offset where `transform` does."""
        offset, problem = self.getOffsetCol() or None, self._booster.problem
        if offset != self._booster.offset_column:
            self._booster = replace(
                self._booster, problem=replace(problem or Problem(), offset_column=offset)
            )
        return self._booster

    def _restore_params(self, usual: dict[str, Any], values: dict[str, Any]) -> Self:
        super()._restore_params(usual, values)
        if self._booster.problem is None:  # format version 1 had these only as Params
            monotone = {name: sign for name, sign in (self.getMonotoneConstraints() or {}).items() if sign}
            settings = Settings(monotone=monotone, interactions=self.getInteractionConstraints() or ())
            problem = problem_of(settings, self._booster.schema, self.getOffsetCol() or None)
            self._booster = replace(self._booster, problem=problem)
        return self

    def pseudoResiduals(self, dataset: DataFrame) -> DataFrame:
        """Add `pseudoResidual`: -dL/dF at the model, as a vector if there are more than two classes."""
        inputs, source = self._labelled_inputs(dataset, weight=None)
        compute = partial(Outputs(self._booster, source).residuals, self._loss())
        is_vector = self._booster.link == "softmax"
        found = struct_udf(compute, inputs, {"values": "doubles" if is_vector else "double"})["values"]
        return with_columns(dataset, [("pseudoResidual", array_to_vector(found) if is_vector else found, {})])

    def _mean_losses(self, frame: DataFrame, loss: Loss, factor: float) -> list[float]:
        inputs, source = self._labelled_inputs(frame, self._weight_in(frame))
        rows = frame.select(*(value.alias(name) for name, value in inputs.items()))
        compute = partial(Outputs(self._booster, source).losses_by_round, loss)
        answers = blobs.collect(blobs.make(rows, compute, whole=True))
        total = sum(answer["weight"][0] for answer in answers)
        if not total:
            raise InputError("there are no rows to evaluate")
        return (sum(answer["losses"] for answer in answers) * (factor / total)).tolist()

    def _loss(self) -> Loss:
        loss = losses.rebuild(self._booster.loss) or self.getOrDefault("lossType")
        if not isinstance(loss, Loss):
            raise InputError(
                "this needs the Loss that the model was trained with: model.set(model.lossType, YourLoss())"
            )
        return loss


class GBTRegressionModel(TreeRegressionModel, _GradientModel, _RegressorLoss):
    """Fitted by GBTRegressor."""

    def evaluateEachIteration(self, dataset: DataFrame, loss: str | None = None) -> list[float]:
        """After each round, the mean "squared" or "absolute" error, or else the model's own loss."""
        if loss is None:
            return self._mean_losses(dataset, self._loss(), 1.0)
        if loss.lower() not in ("squared", "absolute"):
            raise InputError(f"loss must be 'squared', 'absolute' or None, not {loss!r}")
        return self._mean_losses(dataset, PredictionError(self._booster.link, loss.lower() == "squared"), 1.0)


class GBTClassificationModel(TreeClassificationModel, _GradientModel, _ClassifierLoss):
    """Fitted by GBTClassifier."""

    def evaluateEachIteration(self, dataset: DataFrame) -> list[float]:
        """The mean loss after each round. For the logistic loss that is twice the log loss, as in MLlib."""
        is_log_loss = self._booster.loss["name"] in ("logistic", "softmax")
        return self._mean_losses(dataset, self._loss(), 2.0 if is_log_loss else 1.0)


class GBTRegressor(
    Inheriting,
    TreeEstimator[GBTRegressionModel],
    GradientSetters,
    RegressionLossSetters,
    _RegressorLoss,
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

    def setLossType(self, value: str | Loss) -> Self:
        return self._set(lossType=value)

    def _model_type(self) -> type[GBTRegressionModel]:
        return GBTRegressionModel


class GBTClassifier(
    Inheriting,
    TreeEstimator[GBTClassificationModel],
    GradientSetters,
    ClassSetters,
    _ClassifierLoss,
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

    def setLossType(self, value: str | Loss) -> Self:
        return self._set(lossType=value)

    def _model_type(self) -> type[GBTClassificationModel]:
        return GBTClassificationModel
