"""Ranking, survival and intervals: held-out quality on the shared sets, and the time to fit a ranker."""

from statistics import mean

import numpy as np
import pandas as pd
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F

from benchmarks.common import NOT_FEATURES, assembled, print_table, run_parts, start_spark
from benchmarks.duels import HEADER, alternate, by_default, line
from sparkgb import GBTRanker, GBTRegressor, GBTSurvivalRegressor, RankingEvaluator, SurvivalEvaluator
from sparkgb.ml.udfs import as_rows


def shared(spark, options, name):
    frame = spark.read.parquet(str(options.kit / "data" / f"{name}.parquet"))
    return frame, [column for column in frame.columns if column not in (*NOT_FEATURES, "event")]


def scored(spark, rows, predicted, *kept):
    return spark.createDataFrame(rows[["label", *kept]].assign(prediction=np.asarray(predicted, float)))


def ranking(options):
    """NDCG@10 on the set's own test queries, and the mean over five folds of all its queries."""
    from lightgbm import LGBMRanker
    from xgboost import XGBRanker

    spark = start_spark()
    frame, features = shared(spark, options, "lgbm_rank")
    rows, matched = (
        frame.toPandas().sort_values("qid"),
        {"max_depth": 6, "learning_rate": 0.1, "reg_lambda": 1},
    )

    def ours(estimator):
        estimator.setParams(featuresCols=features, groupCol="qid")
        return lambda train: estimator.fit(spark.createDataFrame(train)).booster

    def lightgbm(train):
        peer = LGBMRanker(**matched, num_leaves=64, verbose=-1)
        return peer.fit(train[features], train.label, group=train.groupby("qid").size())

    def ndcg(fit, is_test):
        predicted = fit(rows[~is_test]).predict(rows[is_test][features])
        return RankingEvaluator(groupCol="qid").evaluate(scored(spark, rows[is_test], predicted, "qid"))

    fits = {
        "sparkgb, matched": ours(GBTRanker(maxDepth=6, stepSize=0.1, regLambda=1.0)),
        "The same with minChildWeight=1": ours(by_default(kind=GBTRanker)),
        "LightGBM, matched": lightgbm,
        "XGBoost, matched": lambda train: XGBRanker(**matched).fit(
            train[features], train.label, qid=train.qid
        ),
        "sparkgb, defaults": ours(GBTRanker()),
    }
    folds = [rows.qid % 5 == fold for fold in range(5)]
    print_table(
        ["", "Test queries", "Five folds"],
        (
            [name, f"{ndcg(fit, rows.is_test):.4f}", f"{mean(ndcg(fit, fold) for fold in folds):.4f}"]
            for name, fit in fits.items()
        ),
    )


def searches_folder(work, rows, per_query):
    """30 features, of which the grade depends on ten, in rows that are in no order."""
    folder = work / f"searches-{rows}-{per_query}"
    if not folder.exists():
        random = np.random.default_rng(0)
        x, query = (
            random.normal(size=(rows, 30)).astype(np.float32),
            random.integers(0, rows // per_query, rows),
        )
        merit = x[:, :4].sum(axis=1) + x[:, 4] * x[:, 5] + np.sin(2 * x[:, 6:10]).sum(axis=1)
        merit += random.normal(0, 1.5, rows) + random.normal(size=rows)[query]
        table = (
            pd.DataFrame(x)
            .add_prefix("x")
            .assign(label=np.digitize(merit, [0, 2.5, 4.5, 6]) * 1.0, qid=query)
        )
        folder.mkdir(parents=True)
        for part in range(4):
            table[part::4].to_parquet(folder / f"{part}.parquet", index=False)
    return folder


def ranking_speed(options):
    from xgboost.spark import SparkXGBRanker

    spark = start_spark()
    usual = {"num_workers": 2, "max_depth": 6, "learning_rate": 0.1, "qid_col": "qid", "verbose": False}

    def duel(rows, per_query, rounds=100, repeats=options.repeats):
        train = assembled(spark.read.parquet(str(searches_folder(options.work, rows, per_query))))
        test = assembled(spark.read.parquet(str(searches_folder(options.work, 100_000, per_query))))
        estimators = [
            by_default(kind=GBTRanker, groupCol="qid", maxIter=rounds),
            SparkXGBRanker(**usual, n_estimators=rounds, disable_default_eval_metric=True, verbosity=0),
        ]
        results = alternate([lambda one=one: one.fit(train) for one in estimators], repeats)
        found = (
            RankingEvaluator(groupCol="qid").evaluate(model.transform(as_rows(test))) for _, model in results
        )
        work = f"{rows:,} rows, about {per_query} in a query"
        return line(
            work, results[0][0], "SparkXGBRanker", results[1][0], *(f"NDCG@10 {own:.4f}" for own in found)
        )

    duel(200_000, 20, rounds=3, repeats=1)
    print_table(HEADER, (duel(1_000_000, per_query) for per_query in (20, 120)))


def survival(options):
    """Concordance on the test rows of `support`, and the mean over five folds of all its rows."""
    import xgboost

    spark = start_spark()
    frame, features = shared(spark, options, "support")
    rows = frame.toPandas()
    coded = rows[features].astype({name: "category" for name, kind in frame.dtypes if kind == "string"})

    def ours(**params):
        estimator = GBTSurvivalRegressor(featuresCols=features, censorCol="event", **params)
        return lambda is_test: estimator.fit(spark.createDataFrame(rows[~is_test])).booster.predict(
            rows[is_test]
        )

    def peer(**params):
        def predicted(is_test):
            train, own = xgboost.DMatrix(coded[~is_test], enable_categorical=True), rows[~is_test]
            train.set_info(
                label_lower_bound=own.label, label_upper_bound=own.label.where(own.event > 0, np.inf)
            )
            model = xgboost.train({"objective": "survival:aft"} | params, train, 100)
            return model.predict(xgboost.DMatrix(coded[is_test], enable_categorical=True))

        return predicted

    def concordance(predict, is_test):
        found = scored(spark, rows[is_test], predict(is_test), "event")
        return SurvivalEvaluator(censorCol="event").evaluate(found)

    fits = {f"sparkgb, {loss}": ours(lossType=loss) for loss in GBTSurvivalRegressor.supportedLossTypes}
    fits |= {"XGBoost, defaults": peer(), "XGBoost, step 0.1": peer(eta=0.1)}
    folds = [rows.index % 5 == fold for fold in range(5)]
    print_table(
        ["", "Test rows", "Five folds"],
        (
            [
                name,
                f"{concordance(fit, rows.is_test):.4f}",
                f"{mean(concordance(fit, fold) for fold in folds):.4f}",
            ]
            for name, fit in fits.items()
        ),
    )


def intervals(options):
    """A quarter of each set's training rows are kept back to calibrate on."""
    spark = start_spark()

    def measured(name):
        frame, features = shared(spark, options, name)
        test, is_kept = frame.where("is_test"), F.pmod(F.xxhash64(*frame.columns), F.lit(4)) == 0
        train, kept = (frame.where("NOT is_test").where(own) for own in (~is_kept, is_kept))
        model = GBTRegressor(featuresCols=features, quantileProbabilities=[0.1, 0.5, 0.9]).fit(train)
        low, high = (vector_to_array("quantiles")[place] for place in (0, 2))
        figures = F.avg(F.col("label").between(low, high).cast("int")), F.avg(high - low)
        found = (own.transform(test).agg(*figures).first() for own in (model, model.calibrate(kept)))
        return [name, *(text for share, width in found for text in (f"{share:.1%}", f"{width:.4g}"))]

    header = ["Set", "Covered", "Mean width", "Covered, calibrated", "Mean width, calibrated"]
    print_table(header, map(measured, ["diamonds", "bike_hourly"]))


if __name__ == "__main__":
    run_parts(__doc__, [ranking, ranking_speed, survival, intervals])
