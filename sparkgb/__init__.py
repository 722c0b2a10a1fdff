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
    from sparkgb.ml.adaboost import AdaBoostClassificationModel, AdaBoostClassifier
    from sparkgb.ml.decomposition import BiasVariance, bias_variance
    from sparkgb.ml.forest import (
        RandomForestClassificationModel,
        RandomForestClassifier,
        RandomForestRegressionModel,
        RandomForestRegressor,
    )
    from sparkgb.ml.gbt import GBTClassificationModel, GBTClassifier, GBTRegressionModel, GBTRegressor

__version__ = "0.1.0"

__all__ = [
    "AdaBoostClassificationModel",
    "AdaBoostClassifier",
    "BiasVariance",
    "Booster",
    "EngineError",
    "GBTClassificationModel",
    "GBTClassifier",
    "GBTRegressionModel",
    "GBTRegressor",
    "InputChangedError",
    "InputError",
    "Loss",
    "LossError",
    "ModelFormatError",
    "RandomForestClassificationModel",
    "RandomForestClassifier",
    "RandomForestRegressionModel",
    "RandomForestRegressor",
    "SparkGBError",
    "bias_variance",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The rest loads on first use, so that a Booster needs no pyspark and no training code."""
        if name in __all__:
            for module in (
                "core.boost.losses.loss",
                "ml.gbt",
                "ml.adaboost",
                "ml.forest",
                "ml.decomposition",
            ):
                if found := getattr(import_module(f"sparkgb.{module}"), name, None):
                    return found
        raise AttributeError(f"module 'sparkgb' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
