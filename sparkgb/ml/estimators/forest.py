"""Random forests: the mean of bagged trees, with pyspark.ml's Param names."""

from typing import Self, Unpack

from pyspark.ml.classification import ProbabilisticClassifier
from pyspark.ml.regression import Regressor
from pyspark.sql import DataFrame

from sparkgb.core.boost.losses.ensembles import FOREST_DEPTH
from sparkgb.core.boost.settings import FOREST
from sparkgb.core.model.booster import CLASSIFICATION, REGRESSION
from sparkgb.ml.estimator import TreeEstimator
from sparkgb.ml.evaluation.class_metrics import ClassificationSummary, ClassificationTrainingSummary
from sparkgb.ml.model import TreeClassificationModel, TreeRegressionModel
from sparkgb.ml.params.base import spelt_out
from sparkgb.ml.params.generated import (
    ClassEstimatorParams,
    ClassKeywords,
    ForestEstimatorParams,
    ForestKeywords,
    ForestModelParams,
    TreeKeywords,
)


class ForestRegressorKeywords(TreeKeywords, ForestKeywords):
    pass


class ForestClassifierKeywords(TreeKeywords, ForestKeywords, ClassKeywords):
    pass


class RandomForestRegressionModel(TreeRegressionModel, ForestModelParams):
    """Fitted by RandomForestRegressor."""


class RandomForestClassificationModel(TreeClassificationModel, ForestModelParams):
    """Fitted by RandomForestClassifier. `probability` is the mean of the leaves' class shares."""

    @property
    def summary(self) -> ClassificationTrainingSummary:
        if not isinstance(self._summary, ClassificationTrainingSummary):
            self._summary = ClassificationTrainingSummary(self, None, super().summary)
        return self._summary

    def evaluate(self, dataset: DataFrame) -> ClassificationSummary:
        """Accuracy, precision, recall and more, on labelled rows."""
        self._labelled_inputs(dataset, weight=None)  # so that wrong columns are refused now
        return ClassificationSummary(self, dataset)

    def _trained_on(self, frame: DataFrame) -> Self:
        self._summary = ClassificationTrainingSummary(self, frame, super().summary)
        return self


class RandomForestRegressor(TreeEstimator[RandomForestRegressionModel], ForestEstimatorParams, Regressor):
    """A random forest for regression. `explainParams()` lists the Params."""

    _method, _task = FOREST, REGRESSION

    @spelt_out
    def __init__(self, **params: Unpack[ForestRegressorKeywords]) -> None:
        super().__init__()
        self._setDefault(maxDepth=FOREST_DEPTH)
        self._set(**params)

    @spelt_out
    def setParams(self, **params: Unpack[ForestRegressorKeywords]) -> Self:
        return self._set(**params)

    def _model_type(self) -> type[RandomForestRegressionModel]:
        return RandomForestRegressionModel


class RandomForestClassifier(
    TreeEstimator[RandomForestClassificationModel],
    ForestEstimatorParams,
    ClassEstimatorParams,
    ProbabilisticClassifier,
):
    """A random forest for two or more classes. `explainParams()` lists the Params."""

    supportedImpurities = ["entropy", "gini"]
    _method, _task = FOREST, CLASSIFICATION

    @spelt_out
    def __init__(self, **params: Unpack[ForestClassifierKeywords]) -> None:
        super().__init__()
        self._setDefault(maxDepth=FOREST_DEPTH, impurity="gini")
        self._set(**params)

    @spelt_out
    def setParams(self, **params: Unpack[ForestClassifierKeywords]) -> Self:
        return self._set(**params)

    def _model_type(self) -> type[RandomForestClassificationModel]:
        return RandomForestClassificationModel
