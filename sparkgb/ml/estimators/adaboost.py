"""Discrete AdaBoost, and SAMME for more than two classes."""

from typing import Self, Unpack

from pyspark.ml.classification import ProbabilisticClassifier

from sparkgb.core.boost.losses.ensembles import ADABOOST_DEPTH
from sparkgb.core.boost.settings import ADABOOST
from sparkgb.core.model.booster import CLASSIFICATION
from sparkgb.ml.estimator import TreeEstimator
from sparkgb.ml.model import TreeClassificationModel
from sparkgb.ml.params.base import spelt_out
from sparkgb.ml.params.generated import (
    ClassEstimatorParams,
    ClassKeywords,
    RoundEstimatorParams,
    RoundKeywords,
    RoundModelParams,
    TreeKeywords,
)


class AdaBoostKeywords(TreeKeywords, RoundKeywords, ClassKeywords):
    pass


class AdaBoostClassificationModel(TreeClassificationModel, RoundModelParams):
    """Fitted by AdaBoostClassifier. `treeWeights` holds each tree's say in the vote."""


class AdaBoostClassifier(
    TreeEstimator[AdaBoostClassificationModel],
    RoundEstimatorParams,
    ClassEstimatorParams,
    ProbabilisticClassifier,
):
    """Weak trees, stumps by default, that vote. It stops when one is perfect or no better than chance."""

    supportedImpurities = ["entropy", "gini"]
    _method, _task = ADABOOST, CLASSIFICATION

    @spelt_out
    def __init__(self, **params: Unpack[AdaBoostKeywords]) -> None:
        super().__init__()
        self._setDefault(maxDepth=ADABOOST_DEPTH, stepSize=1.0, impurity="gini")
        self._set(**params)

    @spelt_out
    def setParams(self, **params: Unpack[AdaBoostKeywords]) -> Self:
        return self._set(**params)

    def _model_type(self) -> type[AdaBoostClassificationModel]:
        return AdaBoostClassificationModel
