"""Held-out loss beside the peers: python -m benchmarks.quality KIT"""

import gzip
import json

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from pyspark.ml import Pipeline, classification, regression
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.linalg import SparseVector
from pyspark.sql import functions as F
from sklearn import datasets, ensemble, metrics

import sparkgb
from benchmarks.common import NOT_FEATURES, print_table, reference_folder, run_parts, start_spark

MATCHED = {"maxDepth": 6, "stepSize": 0.1, "regLambda": 1.0}
MATCHED_PEER = {"max_depth": 6, "num_leaves": 64, "learning_rate": 0.1, "reg_lambda": 1.0}


class Table:
    def __init__(self, spark, folder, name):
        self.name, self.task = name, json.loads((folder / "index.json").read_text())[name]["task"]
        self.has_classes = self.task in ("binary", "multiclass")
        rows = pd.read_parquet(folder / f"{name}.parquet")
        self.features = [column for column in rows if column not in NOT_FEATURES]
        rows = rows.astype({column: "category" for column in self.features if rows[column].dtype == object})
        self.train, self.test = rows[~rows.is_test], rows[rows.is_test]
        frame = spark.read.parquet(str(folder / f"{name}.parquet"))
        self.frame = frame.withColumn("offset", F.log("exposure")) if self.task == "poisson" else frame

    def fit(self, kind=None, **params):
        kind = kind or (sparkgb.GBTClassifier if self.has_classes else sparkgb.GBTRegressor)
        if self.task == "poisson":
            params |= {"lossType": "poisson", "offsetCol": "offset"}
        booster = kind(featuresCols=self.features, **params).fit(self.frame.where("NOT is_test")).booster
        return booster.predict(self.test, np.log(self.test.exposure) if self.task == "poisson" else None)

    def fit_peer(self, library, **params):
        kinds = {
            lightgbm: (lightgbm.LGBMRegressor, lightgbm.LGBMClassifier, {"verbose": -1}, "poisson"),
            xgboost: (
                xgboost.XGBRegressor,
                xgboost.XGBClassifier,
                {"enable_categorical": True},
                "count:poisson",
            ),
        }
        regressor, classifier, usual, poisson = kinds[library]
        x, y, held = self.train[self.features], self.train.label, self.test[self.features]
        if self.has_classes:
            return classifier(**usual, **params).fit(x, pd.factorize(y, sort=True)[0]).predict_proba(held)
        if self.task != "poisson":
            return regressor(**usual, **params).fit(x, y).predict(held)
        # A rate weighted by its exposure has the same loss as a count with an offset.
        model = regressor(objective=poisson, **usual, **params)
        return (
            model.fit(x, y / self.train.exposure, sample_weight=self.train.exposure).predict(held)
            * self.test.exposure
        )

    def loss(self, predicted):
        if self.has_classes:
            shares = predicted[:, predicted.any(axis=0)].astype(float)
            return metrics.log_loss(self.test.label, shares / shares.sum(axis=1, keepdims=True))
        measure = metrics.mean_poisson_deviance if self.task == "poisson" else metrics.root_mean_squared_error
        return measure(self.test.label, predicted)


def scored_tables(spark, folder):
    index = json.loads((folder / "index.json").read_text())
    for name, facts in index.items():
        if "lightgbm_default" in facts.get("test_loss", ()) and facts["task"] != "ranking":
            yield Table(spark, folder, name), facts["test_loss"]


def defaults(options):
    spark, folder = start_spark(), options.kit / "data"
    rows, ratios = [], []
    for table, recorded in scored_tables(spark, folder):
        losses = [
            table.loss(found) for found in (table.fit(), table.fit_peer(lightgbm), table.fit_peer(xgboost))
        ]
        ratios.append(losses[0] / recorded["lightgbm_default"])
        catboost = recorded.get("catboost_default", "")
        rows.append([table.name, *(f"{loss:.5g}" for loss in losses), catboost, f"{ratios[-1]:.3f}"])
    print_table(["Defaults", "sparkgb", "LightGBM", "XGBoost", "CatBoost", "over lightgbm_default"], rows)


def tuning(options):
    """What the search costs on a large table."""
    spark, parts = start_spark(), reference_folder(options.kit, options.work)
    train, test = (spark.read.parquet(str(parts / part)) for part in ("train", "test"))
    held, rows = test.toPandas(), []
    for is_tuned in (False, True):
        model = sparkgb.GBTClassifier(featuresCols=train.columns[:-1], autoTune=is_tuned).fit(train)
        seconds, loss = model.summary.seconds, metrics.log_loss(held.label, model.booster.predict(held))
        rest = seconds["findBins"] + seconds["place"] + seconds["boost"]
        rows.append([is_tuned, f"{loss:.4f}", f"{seconds.get('tune', 0):.0f}", f"{rest:.0f}"])
    print_table(["autoTune", "log loss", "search, s", "final fit, s"], rows)


def matched(options):
    spark, folder = start_spark(), options.kit / "data"
    rows = []
    for table, recorded in scored_tables(spark, folder):
        ours, theirs = table.loss(table.fit(**MATCHED)), table.loss(table.fit_peer(lightgbm, **MATCHED_PEER))
        rows.append(
            [table.name, f"{ours:.5g}", f"{theirs:.5g}", f"{ours / recorded['lightgbm_matched']:.3f}"]
        )
    print_table(["Depth 6, step 0.1, L2 1", "sparkgb", "LightGBM", "over lightgbm_matched"], rows)


def family(options):
    spark, folder = start_spark(), options.kit / "data"
    diamonds, adult = Table(spark, folder, "diamonds"), Table(spark, folder, "adult")
    covered = (diamonds.test.label <= diamonds.fit(lossType="quantile", quantile=0.9)).mean()
    rows = [["diamonds under the 0.9 quantile", f"{covered:.4f}", ""]]
    x = pd.get_dummies(pd.concat([adult.train, adult.test])[adult.features]).to_numpy(float)
    pairs = {
        "adult accuracy, AdaBoost, 100 stumps": (
            adult.fit(sparkgb.AdaBoostClassifier),
            ensemble.AdaBoostClassifier(n_estimators=100),
        ),
        "adult accuracy, forest, 50 trees of depth 12": (
            adult.fit(sparkgb.RandomForestClassifier, numTrees=50, maxDepth=12),
            ensemble.RandomForestClassifier(50, max_depth=12, random_state=0),
        ),
    }
    for name, (ours, peer) in pairs.items():
        theirs = peer.fit(x[: len(adult.train)], adult.train.label).score(
            x[len(adult.train) :], adult.test.label
        )
        rows.append([name, f"{(ours.argmax(axis=1) == adult.test.label).mean():.4f}", f"{theirs:.4f}"])
    print_table(["The family", "sparkgb", "scikit-learn"], rows)


def read_libsvm(*paths):
    found = datasets.load_svmlight_files([gzip.open(path) for path in paths])  # noqa: SIM115
    return [(x, y > 0) for x, y in zip(found[::2], found[1::2], strict=True)]


def sparse_frame(spark, x, y):
    rows = [
        (SparseVector(x.shape[1], row.indices, row.data), float(label))
        for row, label in zip(x, y, strict=True)
    ]
    return spark.createDataFrame(rows, ["features", "label"])


def sparse(options):
    spark, folder = start_spark(), options.kit / "data"
    ((x, y),) = read_libsvm(folder / "w8a.libsvm.gz")
    is_test = np.arange(len(y)) % 4 == 0
    splits = {
        "reuters_acq": read_libsvm(
            folder / "reuters_acq.train.libsvm.gz", folder / "reuters_acq.test.libsvm.gz"
        ),
        "w8a": [(x[~is_test], y[~is_test]), (x[is_test], y[is_test])],
    }
    rows = []
    for name, (train, (x, y)) in splits.items():
        ours = (
            sparkgb.GBTClassifier(**MATCHED, minInstancesPerNode=20)
            .fit(sparse_frame(spark, *train))
            .booster.predict(x)
        )
        theirs = lightgbm.LGBMClassifier(verbose=-1, **MATCHED_PEER).fit(*train).predict_proba(x)
        rows.append([name, *(f"{metrics.roc_auc_score(y, found[:, 1]):.4f}" for found in (ours, theirs))])
    print_table(["AUC; depth 6, step 0.1, L2 1, 20 rows a leaf", "sparkgb", "LightGBM"], rows)


def mllib(options):
    spark, folder = start_spark(), options.kit / "data"
    rows = []
    for table in (Table(spark, folder, name) for name in ("diamonds", "bike_hourly", "higgs_7k")):
        text = [name for name, kind in table.frame.dtypes if kind == "string"]
        stages = [StringIndexer(inputCol=name, outputCol=f"{name}_code") for name in text]
        inputs = [f"{name}_code" if name in text else name for name in table.features]
        frame = (
            Pipeline(stages=[*stages, VectorAssembler(inputCols=inputs, outputCol="features")])
            .fit(table.frame)
            .transform(table.frame)
        )
        name, module = (
            ("GBTClassifier", classification) if table.has_classes else ("GBTRegressor", regression)
        )
        for rounds in (10, 20, 100):
            losses = []
            for kind in (getattr(sparkgb, name), getattr(module, name)):
                scored = (
                    kind(maxIter=rounds).fit(frame.where("NOT is_test")).transform(frame.where("is_test"))
                )
                found = scored.select("probability" if table.has_classes else "prediction").collect()
                losses.append(table.loss(np.array([np.asarray(row[0]) for row in found])))
            rows.append([f"{table.name}, {rounds}", *(f"{loss:.5g}" for loss in losses)])
    print_table(["Only maxIter set", "sparkgb", "MLlib"], rows)


def sampled_search(options):
    """Smaller tables are never sampled."""
    spark, folder = start_spark(), options.kit / "data"
    flights = Table(spark, folder, "flights_3m")
    rows = flights.frame.withColumns({name: F.xxhash64(name) for name in ("origin", "destination")})
    parts = reference_folder(options.kit, options.work)
    tables = {
        "flights_3m": (flights.frame.where("NOT is_test"), flights.frame.where("is_test")),
        "flights_3m, airports as numbers": (rows.where("NOT is_test"), rows.where("is_test")),
        "reference workload": [spark.read.parquet(str(parts / part)) for part in ("train", "test")],
    }
    deep = MATCHED | {"maxIter": 300, "maxDepth": 7, "stepSize": 0.25}

    def lines():
        for name, (train, test) in tables.items():
            held, features = test.toPandas(), [x for x in train.columns if x not in NOT_FEATURES]
            for title, params in {"shallow": MATCHED, "deep": deep, "defaults": {}}.items():
                estimator = sparkgb.GBTClassifier(featuresCols=features, **params)
                boosters = [estimator.setSampledSearch(flag).fit(train).booster for flag in (True, False)]
                quick, full = (metrics.log_loss(held.label, one.predict(held)) for one in boosters)
                share = np.mean([tree.next_share for tree in boosters[0].trees])
                yield [name, title, f"{share:.0%}", f"{quick:.5f}", f"{full:.5f}", f"{quick / full - 1:+.2%}"]

    print_table(
        ["Log loss", "settings", "rows searched", "sampled search", "full search", "difference"], lines()
    )


if __name__ == "__main__":
    run_parts(__doc__, [defaults, tuning, matched, family, sparse, mllib, sampled_search])
