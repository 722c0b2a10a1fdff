"""Gradient boosted trees for PySpark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparkgb.core.base.errors import (
    EngineError,
    InputChangedError,
    InputError,
    LossError,
    ModelFormatError,
    SparkGBError,
)
from sparkgb.core.model.booster import Booster

if TYPE_CHECKING:
    from sparkgb.core.boost.losses.loss import Loss
    from sparkgb.ml.by_group.model import GroupedModel
    from sparkgb.ml.estimators.adaboost import AdaBoostClassificationModel, AdaBoostClassifier
    from sparkgb.ml.estimators.forest import (
        RandomForestClassificationModel,
        RandomForestClassifier,
        RandomForestRegressionModel,
        RandomForestRegressor,
    )
    from sparkgb.ml.estimators.gbt import (
        GBTClassificationModel,
        GBTClassifier,
        GBTRegressionModel,
        GBTRegressor,
    )
    from sparkgb.ml.estimators.ranker import GBTRanker, GBTRankerModel
    from sparkgb.ml.estimators.survival import GBTSurvivalRegressionModel, GBTSurvivalRegressor
    from sparkgb.ml.evaluation.decomposition import BiasVariance, bias_variance
    from sparkgb.ml.evaluation.evaluators import RankingEvaluator, SurvivalEvaluator
    from sparkgb.ml.importing.api import from_lightgbm, from_mllib, from_xgboost

__version__ = "0.1.0"

__all__ = [
    "AdaBoostClassificationModel",
    "AdaBoostClassifier",
    "BiasVariance",
    "Booster",
    "EngineError",
    "GBTClassificationModel",
    "GBTClassifier",
    "GBTRanker",
    "GBTRankerModel",
    "GBTRegressionModel",
    "GBTRegressor",
    "GBTSurvivalRegressionModel",
    "GBTSurvivalRegressor",
    "GroupedModel",
    "InputChangedError",
    "InputError",
    "Loss",
    "LossError",
    "ModelFormatError",
    "RandomForestClassificationModel",
    "RandomForestClassifier",
    "RandomForestRegressionModel",
    "RandomForestRegressor",
    "RankingEvaluator",
    "SparkGBError",
    "SurvivalEvaluator",
    "bias_variance",
    "from_lightgbm",
    "from_mllib",
    "from_xgboost",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The rest loads on first use, so that a Booster needs no pyspark and no training code."""
        if name in __all__:
            for module in (
                "core.boost.losses.loss",
                "ml.estimators.gbt",
                "ml.estimators.ranker",
                "ml.estimators.survival",
                "ml.evaluation.evaluators",
                "ml.estimators.adaboost",
                "ml.estimators.forest",
                "ml.evaluation.decomposition",
                "ml.by_group.model",
                "ml.importing.api",
            ):
                if found := getattr(import_module(f"sparkgb.{module}"), name, None):
                    return found
        raise AttributeError(f"module 'sparkgb' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
