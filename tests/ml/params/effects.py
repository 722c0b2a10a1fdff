"""What the tests of the Params' effects share: a record of what each covers, and a fit without a JVM."""

import pytest

from sparkgb import (
    AdaBoostClassifier,
    GBTClassifier,
    GBTRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.training import train
from tests.data import messy

GBT = (GBTRegressor, GBTClassifier)
BOOSTED = (*GBT, AdaBoostClassifier)
FORESTS = (RandomForestRegressor, RandomForestClassifier)
CLASSIFIERS = (GBTClassifier, AdaBoostClassifier, RandomForestClassifier)
ALL = (*BOOSTED, *FORESTS)

COVERED = set()  # pairs of an estimator and the name of a Param


def covers(*names, on=None):
    """Record that a test shows these Params' effects, and run it with each estimator in `on` as `kind`.

    Without `on` the test runs once, for Params that all estimators handle in the same code.
    """
    COVERED.update((kind, name) for kind in on or ALL for name in names)
    return pytest.mark.parametrize("kind", on) if on else lambda test: test


def rows_for(kind):
    return messy(classes=2 * (kind in CLASSIFIERS))


def small(kind, rounds=1, **params):
    """A forest takes all rows and features here, so that only what a test sets is left to chance."""
    whole = {"numTrees": rounds, "bootstrap": False, "featureSubsetStrategy": "all"}
    return kind(**(whole if kind in FORESTS else {"maxIter": rounds}) | params)


def run(estimator, table):
    """The Booster and the fit's histories. Columns called weight, offset or validation have that role."""
    trained = train(LocalEngine([table], isinstance(estimator, CLASSIFIERS)), estimator._settings())
    return trained.booster, trained.progress


def fit(kind, table=None, rounds=1, **params):
    return run(small(kind, rounds, **params), rows_for(kind) if table is None else table)[0]
