"""Times until an event, with the columns of pyspark.ml's AFTSurvivalRegression."""

from collections.abc import Sequence
from typing import Self, Unpack

import numpy as np
from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.regression import Regressor

from sparkgb.core.model.booster import SURVIVAL, Booster
from sparkgb.ml.estimators.gradient import GradientEstimator, GradientModel
from sparkgb.ml.model import TreeRegressionModel
from sparkgb.ml.params.base import spelt_out
from sparkgb.ml.params.generated import (
    GradientKeywords,
    RoundKeywords,
    SurvivalEstimatorParams,
    SurvivalKeywords,
    SurvivalModelParams,
    TreeKeywords,
)


class GBTSurvivalKeywords(TreeKeywords, RoundKeywords, GradientKeywords, SurvivalKeywords):
    pass


class GBTSurvivalRegressionModel(TreeRegressionModel, GradientModel, SurvivalModelParams):
    """Fitted by GBTSurvivalRegressor. `prediction` is the median time."""

    _task = SURVIVAL

    @property
    def scale(self) -> float:
        """The spread of the log time around the log of its median."""
        return self._booster.loss["scale"]

    def predictQuantiles(self, value: Vector, offset: float | None = None) -> DenseVector:
        scores = self._scores_of(value, offset)
        return DenseVector(self._booster.readout.quantiles(scores, self.getQuantileProbabilities())[:, 0])

    def predictSurvival(self, value: Vector, time: float, offset: float | None = None) -> float:
        return self._booster.readout.survival(
            self._scores_of(value, offset), np.array([[time]], float)
        ).item()

    def _vectors(self) -> dict[str, tuple[str, Sequence[float]]]:
        return {
            "quantiles": (self.getQuantilesCol(), self.getQuantileProbabilities()),
            "survival": (self.getSurvivalCol(), self.getSurvivalTimes() or ()),
        }

    def _with_booster(self, booster: Booster) -> Self:
        self._setDefault(distributionScale=booster.loss["scale"])._set(distributionScale=None)
        return super()._with_booster(booster)


class GBTSurvivalRegressor(GradientEstimator[GBTSurvivalRegressionModel], SurvivalEstimatorParams, Regressor):
    """Gradient boosted accelerated failure times. `explainParams()` lists the Params."""

    _task = SURVIVAL

    @spelt_out
    def __init__(self, **params: Unpack[GBTSurvivalKeywords]) -> None:
        super().__init__()
        self._move_defaults_aside()
        self._set(**params)

    @spelt_out
    def setParams(self, **params: Unpack[GBTSurvivalKeywords]) -> Self:
        return self._set(**params)

    def _model_type(self) -> type[GBTSurvivalRegressionModel]:
        return GBTSurvivalRegressionModel
