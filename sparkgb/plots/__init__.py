"""Pictures of a model. Each function returns a matplotlib Figure; install the `plot` extra for them.

Where one takes `data`, that is a Spark DataFrame or anything that `Booster.predict` takes.
"""

from sparkgb.plots.classes import calibration, roc
from sparkgb.plots.effects import partial_dependence, shap_summary, waterfall
from sparkgb.plots.fits import importances, learning_curve, tree

__all__ = [
    "calibration",
    "importances",
    "learning_curve",
    "partial_dependence",
    "roc",
    "shap_summary",
    "tree",
    "waterfall",
]
