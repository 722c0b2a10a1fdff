"""Learning to rank."""

import logging
from typing import Self, Unpack

from pyspark.ml.regression import Regressor
from pyspark.sql import DataFrame

from sparkgb.core.model.booster import RANKING
from sparkgb.ml.estimators.gradient import GradientEstimator, GradientModel
from sparkgb.ml.model import TreeRegressionModel
from sparkgb.ml.params.base import spelt_out
from sparkgb.ml.params.generated import (
    GradientKeywords,
    RankerEstimatorParams,
    RankerKeywords,
    RankerModelParams,
    RoundKeywords,
    TreeKeywords,
)

logger = logging.getLogger("sparkgb")


class GBTRankerKeywords(TreeKeywords, RoundKeywords, GradientKeywords, RankerKeywords):
    pass


class GBTRankerModel(TreeRegressionModel, GradientModel, RankerModelParams):
    """Fitted by GBTRanker. Within a query, a row with a higher `prediction` should come first."""

    _task = RANKING

    def _trained_on(self, frame: DataFrame) -> Self:
        if not self.summary.objectiveHistory[0] > 1e-12:
            logger.warning("no query of group column %r has two different labels to rank", self.getGroupCol())
        return self


class GBTRanker(GradientEstimator[GBTRankerModel], RankerEstimatorParams, Regressor):
    """LambdaMART, which orders the rows of each query for a high NDCG. `explainParams()` lists the Params."""

    _task = RANKING

    @spelt_out
    def __init__(self, **params: Unpack[GBTRankerKeywords]) -> None:
        super().__init__()
        self._setDefault(evalMetric="ndcg@10")
        self._move_defaults_aside()
        self._set(**params)

    @spelt_out
    def setParams(self, **params: Unpack[GBTRankerKeywords]) -> Self:
        return self._set(**params)

    def _model_type(self) -> type[GBTRankerModel]:
        return GBTRankerModel
