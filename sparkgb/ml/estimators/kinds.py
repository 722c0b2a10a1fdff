"""Which Spark model a Booster belongs in."""

from sparkgb.core.model.booster import CLASSIFICATION, RANKING, REGRESSION, SURVIVAL, Booster
from sparkgb.ml.estimators.adaboost import AdaBoostClassificationModel
from sparkgb.ml.estimators.forest import RandomForestClassificationModel, RandomForestRegressionModel
from sparkgb.ml.estimators.gbt import GBTClassificationModel, GBTRegressionModel
from sparkgb.ml.estimators.ranker import GBTRankerModel
from sparkgb.ml.estimators.survival import GBTSurvivalRegressionModel
from sparkgb.ml.model import TreeModel

_BOOSTED: dict[str, type[TreeModel]] = {
    REGRESSION: GBTRegressionModel,
    CLASSIFICATION: GBTClassificationModel,
    RANKING: GBTRankerModel,
    SURVIVAL: GBTSurvivalRegressionModel,
}


def model_of(booster: Booster) -> TreeModel:
    if booster.is_forest:
        return (RandomForestClassificationModel if booster.classes else RandomForestRegressionModel)(booster)
    return (_BOOSTED[booster.task] if booster.is_gradient_boosted else AdaBoostClassificationModel)(booster)
