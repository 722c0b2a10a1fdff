"""Defaults and autoTune beside the peers' defaults, on public tables: python -m benchmarks.unseen [--working]

It reports on the tables that were set aside, or with --working on those that the defaults may be tuned to.
"""

import argparse
import tempfile
from functools import partial

import catboost
import lightgbm
import numpy as np
import xgboost
from sklearn import metrics

from benchmarks.common import print_table, print_versions, start_spark, timed
from benchmarks.public_tables import tables
from sparkgb import GBTClassifier, GBTRegressor


def ours(spark, table, x, y, **params):
    """Each contender gives a function that fits, and returns one that predicts."""
    folder = tempfile.TemporaryDirectory()
    x.assign(label=y).to_parquet(f"{folder.name}/rows.parquet", index=False)
    estimator = (GBTClassifier if table.has_classes else GBTRegressor)(featuresCols=list(x), **params)
    frame = spark.read.parquet(folder.name)

    def fit():
        with folder:
            return estimator.fit(frame).booster.predict

    return fit


def peer(regressor, classifier, table, x, y, prepare=lambda x: x, **params):
    def fit():
        model = (classifier if table.has_classes else regressor)(**params).fit(x, y)
        return lambda held: (model.predict_proba if table.has_classes else model.predict)(prepare(held))

    x = prepare(x)
    return fit


def with_catboost(table, x, y):
    text = list(x.select_dtypes("category"))

    def without_gaps(rows):
        return rows.assign(**{name: rows[name].astype(object).fillna("(missing)") for name in text})

    kinds = catboost.CatBoostRegressor, catboost.CatBoostClassifier
    return peer(*kinds, table, x, y, without_gaps, cat_features=text, verbose=0, allow_writing_files=False)


def measured(table, contender):
    """The mean held-out loss, and the mean seconds of a fit."""
    runs = []
    for held in table.held_out():
        seconds, predict = timed(contender(table, table.x[~held], table.y[~held]))
        predicted = np.asarray(predict(table.x[held]), float)
        if table.has_classes:
            shares = predicted / predicted.sum(axis=1, keepdims=True)
            runs.append((metrics.log_loss(table.y[held], shares, labels=range(shares.shape[1])), seconds))
        else:
            runs.append((metrics.root_mean_squared_error(table.y[held], predicted), seconds))
    return np.mean(runs, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--working", action="store_true")
    set_aside = not parser.parse_args().working
    print_versions()
    spark = start_spark()
    contenders = {
        "sparkgb": partial(ours, spark),
        "autoTune": partial(ours, spark, autoTune=True),
        "LightGBM": partial(peer, lightgbm.LGBMRegressor, lightgbm.LGBMClassifier, verbose=-1),
        "XGBoost": partial(peer, xgboost.XGBRegressor, xgboost.XGBClassifier, enable_categorical=True),
        "CatBoost": with_catboost,
    }
    measured(next(tables(set_aside=False)), contenders["autoTune"])  # warms Spark up

    def lines():
        ratios = []
        for table in tables(set_aside):
            losses, seconds = np.transpose([measured(table, one) for one in contenders.values()])
            ratios.append([losses[0] / losses[2], losses[1] / losses[4], seconds[1] / seconds[4]])
            figures = [*(f"{loss:.5g}" for loss in losses), *(f"{ratio:.3f}" for ratio in ratios[-1][:2])]
            yield [table.name, f"{len(table.y):,}", *figures, f"{seconds[1]:.1f}", f"{seconds[4]:.1f}"]
        mean, worst = np.exp(np.log(ratios).mean(axis=0)), np.max(ratios, axis=0)
        yield ["geometric mean", *[""] * 6, f"{mean[0]:.3f}", f"{mean[1]:.3f}", f"{mean[2]:.2f} times", ""]
        yield ["worst", *[""] * 6, f"{worst[0]:.3f}", f"{worst[1]:.3f}", "", ""]

    ratios = ["sparkgb / LightGBM", "autoTune / CatBoost", "autoTune, s", "CatBoost, s"]
    print_table(["Table", "rows", *contenders, *ratios], lines())


if __name__ == "__main__":
    main()
