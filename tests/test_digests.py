"""Pins the models themselves. The other tests compare ways of running, and miss a shift of all alike.

After a deliberate change, `python -m tests.test_digests` rewrites the table. Note it in the changelog.
"""

import hashlib
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from sparkgb import (
    AdaBoostClassifier,
    GBTClassifier,
    GBTRanker,
    GBTRegressor,
    GBTSurvivalRegressor,
    Loss,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sparkgb.core.boost import checkpoint
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.training import train
from tests.data import as_vectors, lifetimes, messy, purchases, searches

pytestmark = pytest.mark.floor

TABLE = Path(__file__).with_name("digests.json")
ROW = np.arange(600)


class Lopsided(Loss):
    def value(self, y, f):
        return np.where(f > y, 2, 1) * (f - y) * (f - y)

    def gradient(self, y, f):
        return np.where(f > y, 4, 2) * (f - y)


class Curved(Lopsided):
    def hessian(self, y, f):
        return np.where(f > y, 4, 2)


class Percentage(Loss):
    def value(self, y, f):
        return np.abs(f - y) / y

    def gradient(self, y, f):
        return np.sign(f - y) / y


def with_roles(classes, *roles):
    columns = {"weight": 0.5 + ROW % 7 * 30.25, "offset": ROW % 5 / 8, "validation": ROW % 4 == 0}
    table = messy(classes=classes)
    for role in roles:
        table = table.append_column(role, [columns[role]])
    return table


def of_one_column(value, kind=None):
    levels = (ROW * 7 % 12).tolist()
    column = pa.array([None if level == 11 else value(level) for level in levels], kind)
    return pa.table({"x": column, "label": np.array(levels) % 5 + ROW % 3 / 4})


def vectors(is_sparse):
    x = (ROW[:, None] * np.arange(3, 33) % 41 - 20) * ((ROW[:, None] + np.arange(30)) % 11 == 0) / 4
    return as_vectors(x, x[:, :9].sum(axis=1), [is_sparse] * len(x))


def gbt(kind=GBTRegressor, **params):
    return kind(**{"maxIter": 4} | params)


def labelled(*labels):
    table = messy(classes=len(labels))
    return table.set_column(4, "label", [[labels[int(place)] for place in table["label"].to_pylist()]])


MOMENT = datetime(2024, 1, 1, tzinfo=UTC)
COLUMNS = {
    "float32": of_one_column(lambda level: level / 10, pa.float32()),
    "integer": of_one_column(lambda level: level - 4),
    "decimal": of_one_column(lambda level: Decimal("1.01") * level, pa.decimal128(9, 2)),
    "boolean": of_one_column(lambda level: level % 5 > 2),
    "date": of_one_column(lambda level: date(1969, 12, 27) + timedelta(level)),
    "timestamp": of_one_column(lambda level: MOMENT + timedelta(seconds=level / 4)),
    "text": of_one_column(lambda level: f"level {level}"),
    "dense vector": vectors(is_sparse=False),
    "sparse vector": vectors(is_sparse=True),
}
CASES = {
    **{f"{name} column": (gbt(), table) for name, table in COLUMNS.items()},
    **{f"{loss} loss": (gbt(lossType=loss), messy()) for loss in GBTRegressor.supportedLossTypes},
    **{
        f"{loss} loss with offsets": (gbt(lossType=loss), with_roles(0, "offset"))
        for loss in ("huber", "gamma")
    },
    **{
        f"{loss} loss": (gbt(GBTClassifier, lossType=loss), messy(classes=2))
        for loss in ("logistic", "exponential")
    },
    **{f"{kind.__name__} loss": (gbt(lossType=kind()), messy()) for kind in (Lopsided, Curved, Percentage)},
    "softmax loss": (gbt(GBTClassifier), labelled("low", "middle", "high")),
    "user's loss for classes": (gbt(GBTClassifier, lossType=Curved()), labelled(False, True)),
    "one class": (gbt(GBTClassifier), labelled("only")),
    "quantile 0.9": (gbt(lossType="quantile", quantile=0.9), with_roles(0, "weight")),
    "tweedie 1.2": (gbt(lossType="tweedie", variancePower=1.2), messy()),
    "huber 0.3": (gbt(lossType="huber", huberDelta=0.3), messy()),
    "huber 0.001": (gbt(lossType="huber", huberDelta=0.001), messy()),
    "line search": (gbt(stepRule="lineSearch", maxDepth=3), messy()),
    "line search for absolute loss": (gbt(stepRule="lineSearch", lossType="absolute"), messy()),
    "line search for classes": (gbt(GBTClassifier, stepRule="lineSearch", maxDepth=2), messy(classes=3)),
    "penalties": (gbt(regLambda=3.0, regAlpha=0.5, minChildWeight=9.0, minInfoGain=0.001), messy()),
    "split shrinkage": (gbt(splitShrinkage=3.0, stepSize=0.5, maxLeaves=7), messy()),
    "leaf sizes": (gbt(minInstancesPerNode=20, minWeightFractionPerNode=0.04), with_roles(0, "weight")),
    "many bins": (gbt(maxBins=400), messy()),
    "few bins": (gbt(maxBins=4), messy()),
    "monotone": (gbt(monotoneConstraints={"b": 1, "a": -1}), messy()),
    "monotone quantiles": (gbt(monotoneConstraints={"a": 1}, lossType="absolute"), messy()),
    "interactions": (gbt(interactionConstraints=[["a", "town"], ["b", "count"]]), messy()),
    "row sampling": (gbt(subsamplingRate=0.6, seed=7), messy()),
    "weighted row sampling": (gbt(subsamplingRate=0.6), with_roles(0, "weight")),
    "feature sampling": (gbt(featureSubsetStrategy="sqrt"), messy()),
    "weights and offsets": (gbt(GBTClassifier), with_roles(2, "weight", "offset")),
    **{
        f"early stopping on {metric}": (
            gbt(kind, maxIter=30, stepSize=0.9, earlyStoppingRounds=2, evalMetric=metric),
            with_roles(classes, "weight", "validation"),
        )
        for kind, classes, metric in [
            (GBTRegressor, 0, "rmse"),
            (GBTRegressor, 0, "mae"),
            (GBTClassifier, 3, "loss"),
            (GBTClassifier, 3, "error"),
            (GBTClassifier, 2, "auc"),
        ]
    },
    "validation tolerance": (gbt(maxIter=30, validationTol=0.05), with_roles(0, "validation")),
    "statistics": (gbt(), purchases(3000)),
    "statistics of classes": (gbt(GBTClassifier, classWeight="balanced"), purchases(3000, classes=3)),
    "heavy tails": (gbt(), messy().set_column(4, "label", [np.where(ROW % 50, ROW % 7, ROW) * 1.0])),
    "auto tune": (gbt(autoTune=True), messy()),
    "features by tree": (gbt(treeFeatureSubsetStrategy="0.5", maxDeltaStep=0.2), messy()),
    "several quantiles": (gbt(quantileProbabilities=[0.1, 0.5, 0.9]), with_roles(0, "weight")),
    "ranking": (gbt(GBTRanker, truncationLevel=8), searches()),
    **{
        f"{loss} survival": (gbt(GBTSurvivalRegressor, lossType=loss), lifetimes().drop(["b"]))
        for loss in GBTSurvivalRegressor.supportedLossTypes
    },
    "adaboost": (AdaBoostClassifier(maxIter=6), messy(classes=2)),
    "samme": (AdaBoostClassifier(maxIter=4, maxDepth=2, stepSize=0.5), with_roles(3, "weight")),
    "regression forest": (RandomForestRegressor(numTrees=3), messy()),
    "forest without bootstrap": (
        RandomForestRegressor(numTrees=2, bootstrap=False, subsamplingRate=0.7),
        messy(),
    ),
    "classifying forest": (RandomForestClassifier(numTrees=3, maxLeaves=9), with_roles(3, "weight")),
    "entropy forest": (RandomForestClassifier(numTrees=2, impurity="entropy"), messy(classes=2)),
    "forest of one class": (RandomForestClassifier(numTrees=2), labelled("only")),
}


def digests_of(estimator, table):
    """Of the model with its histories, and the name by which a checkpoint of this fit is known."""
    engine, settings = LocalEngine([table], estimator.hasParam("probabilityCol")), estimator._settings()
    booster, _, progress, *_ = train(engine, settings)
    text = booster.to_json() + json.dumps([progress.objective, progress.validation])
    return (
        f"{hashlib.sha256(text.encode()).hexdigest()[:24]} {checkpoint.identity(engine.prepared(), settings)}"
    )


def cases():
    first = train(LocalEngine([messy(seed=1)], has_classes=False), gbt(lossType="huber")._settings()).booster
    return CASES | {"more rounds": (gbt(initialModel=first), messy())}


@pytest.mark.parametrize("case", [*CASES, "more rounds"])
def test_the_model_is_the_pinned_one(case):
    assert digests_of(*(CASES.get(case) or cases()[case])) == json.loads(TABLE.read_text())[case]


if __name__ == "__main__":
    TABLE.write_text(json.dumps({name: digests_of(*case) for name, case in cases().items()}, indent=1) + "\n")
