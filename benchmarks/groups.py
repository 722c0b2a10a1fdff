"""A model for each of many small groups: `fitByGroup` against LightGBM under `applyInPandas`.

    python -m benchmarks.groups [--groups 1000] [--rows 1000]

Each fit ends with all models on the driver. Scoring reads held-out rows that come in no order.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.common import ROOT, print_table, print_versions, start_spark, timed

FEATURES = [f"x{place}" for place in range(10)]
# For sparkgb, and for LightGBM.
SETTINGS = {
    "default": ({}, {}),
    "matched": (
        {
            "maxIter": 100,
            "stepSize": 0.1,
            "maxDepth": 6,
            "maxLeaves": 31,
            "minInstancesPerNode": 20,
            "regLambda": 1.0,
            "featureSubsetStrategy": "all",
        },
        {"learning_rate": 0.1, "max_depth": 6, "num_leaves": 31, "min_data_in_leaf": 20, "lambda_l2": 1.0},
    ),
}


def sales(spark, work, groups, rows, seed):
    """Each store has effects of its own. They are stored, so that no time includes making them."""
    path = work / f"groups-{groups}-{rows}-{seed}.parquet"
    if not path.exists():
        random = np.random.default_rng([seed, 1])
        store = random.permutation(np.repeat(np.arange(groups), rows))
        x = random.normal(size=(len(store), len(FEATURES)))
        effect = np.random.default_rng(0).normal(size=(groups, 4))[store].T
        label = effect[0] * x[:, 0] + effect[1] * np.sin(2 * x[:, 1]) + effect[2] * x[:, 2] * (x[:, 3] > 0)
        table = pd.DataFrame(x, columns=FEATURES).assign(
            store=np.char.add("store ", store.astype(str)),
            label=label + effect[3] + random.normal(0, 0.5, len(store)),
        )
        work.mkdir(parents=True, exist_ok=True)
        table.to_parquet(path, row_group_size=50_000)
    return spark.read.parquet(str(path))


def fit_sparkgb(params, frame):
    from sparkgb import GBTRegressor

    return GBTRegressor(featuresCols=FEATURES, **params).fitByGroup(frame, "store")


def score_sparkgb(model, frame):
    return model.transform(frame)


def fit_lightgbm(params, frame):
    def fit(rows):
        import lightgbm

        settings = {"objective": "regression", "num_threads": 1, "verbose": -1, **params}
        booster = lightgbm.train(settings, lightgbm.Dataset(rows[FEATURES], rows["label"]), 100)
        return pd.DataFrame({"store": [rows["store"].iloc[0]], "model": [booster.model_to_string()]})

    return dict(frame.groupBy("store").applyInPandas(fit, "store string, model string").collect())


def score_lightgbm(models, frame):
    shared = frame.sparkSession.sparkContext.broadcast(models)

    def score(rows):
        import lightgbm

        booster = lightgbm.Booster(model_str=shared.value[rows["store"].iloc[0]])
        return rows[["label"]].assign(prediction=booster.predict(rows[FEATURES], num_threads=1))

    return frame.groupBy("store").applyInPandas(score, "label double, prediction double")


def error_of(score, model, frame):
    return score(model, frame).selectExpr("sqrt(avg(pow(prediction - label, 2)))").first()[0]


def duel(name, train, test, repeats):
    """The libraries take turns, after a few groups that warm up the workers."""
    ours, theirs = SETTINGS[name]
    ways = {
        "sparkgb": (partial(fit_sparkgb, ours), score_sparkgb),
        "LightGBM": (partial(fit_lightgbm, theirs), score_lightgbm),
    }
    few, runs = train.where("store LIKE 'store _'"), {library: [] for library in ways}
    for fit, score in ways.values():
        error_of(score, fit(few), few)
    for _ in range(repeats):
        for library, (fit, score) in ways.items():
            fit_seconds, model = timed(fit, train)
            runs[library].append((fit_seconds, *timed(error_of, score, model, test)))
    for library, own in runs.items():
        fitting, scoring, error = map(median, zip(*own, strict=True))
        yield name, library, f"{fitting:.1f}", f"{scoring:.1f}", f"{error:.4f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--groups", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1000, help="in each group")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "benchmarks", help="for generated data")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print_versions()
    spark = start_spark()
    train, test = (sales(spark, options.work, options.groups, options.rows, seed) for seed in (0, 1))
    print(f"{options.groups:,} groups of {options.rows:,} rows and {len(FEATURES)} features\n")
    print_table(
        ["Settings", "Library", "Fit (s)", "Score (s)", "Held-out RMSE"],
        (row for name in SETTINGS for row in duel(name, train, test, options.repeats)),
    )


if __name__ == "__main__":
    main()
