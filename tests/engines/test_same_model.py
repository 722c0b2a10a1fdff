"""On real Spark, every way of running gives the bytes that the core gives without it."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from sparkgb import (
    AdaBoostClassifier,
    GBTClassifier,
    GBTRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sparkgb.core.grow import search_sample
from sparkgb.engines.spark import cluster, records, storage
from sparkgb.ml import columns
from sparkgb.ml.reporting import ProgressDisplay
from tests.data import FEATURES, LogCosh, messy, purchases, train
from tests.frames import cached_files, columns_of, jobs_of, setting, to_frame

floor = pytest.mark.floor


def without_spark(estimator, table):
    settings = estimator._settings()
    return train(table, estimator.hasParam("probabilityCol"), **vars(settings)).to_json()


def check(estimator, frame, table, **how):
    model = estimator.copy().setParams(**how).fit(frame)
    assert model.booster.to_json() == without_spark(estimator, table)
    assert model.summary.engine == how.get("engine", "resident")
    assert not frame.sparkSession.sparkContext._jsc.getPersistentRDDs()
    assert not cached_files(frame.sparkSession)


@pytest.mark.parametrize("workers", [1, 2, pytest.param(3, marks=floor), 4, 5])
def test_any_workers_order_and_partitioning(spark, workers):
    table = messy(classes=2)
    frame = to_frame(spark, table)
    layouts = [
        frame.coalesce(1),
        frame.orderBy("label", "a"),
        frame.repartition(7).sortWithinPartitions("b"),
        frame.repartition(8, "label"),  # most are empty, and none has both classes
        frame.repartition(5),
    ]
    estimator = GBTClassifier(featuresCols=FEATURES, maxIter=2, maxDepth=2)
    with setting(spark, "spark.sql.execution.arrow.maxRecordsPerBatch", 3 if workers > 3 else 10000):
        check(estimator, layouts[workers - 1], table, engine="resident", numWorkers=workers)
        check(estimator, layouts[workers % 5], table, engine="dataframe", numWorkers=workers)


WEIGHTED = {"weightCol": "weight", "offsetCol": "offset", "validationIndicatorCol": "validation"}
FAMILY = {
    **{
        loss: (GBTRegressor, 0, {"lossType": loss})
        for loss in ("absolute", "quantile", "huber", "gamma", "tweedie")
    },
    "weighted poisson": (GBTRegressor, 0, {"lossType": "poisson", **WEIGHTED}),
    "line search": (GBTRegressor, 0, {"stepRule": "lineSearch"}),
    "custom": (GBTRegressor, 0, {"lossType": LogCosh(), "maxIter": 1}),
    "exponential": (
        GBTClassifier,
        2,
        {"lossType": "exponential", "evalMetric": "auc", "validationIndicatorCol": "validation"},
    ),
    "softmax": (GBTClassifier, 3, {"maxLeaves": 3, "subsamplingRate": 0.6, "featureSubsetStrategy": "sqrt"}),
    "constrained": (
        GBTRegressor,
        0,
        {"monotoneConstraints": {"b": 1}, "interactionConstraints": [["a", "b"]], "minInstancesPerNode": 9},
    ),
    "adaboost": (AdaBoostClassifier, 3, {}),
    "forest of classes": (RandomForestClassifier, 3, {}),
    "forest": (RandomForestRegressor, 0, {}),
}


@pytest.mark.parametrize("case", [pytest.param(case, marks=[floor] * (case == "softmax")) for case in FAMILY])
def test_the_whole_family_on_both_engines(spark, case):
    kind, classes, params = FAMILY[case]
    table, row = messy(200, classes), np.arange(200)
    for role, values in {"weight": row % 7 / 3, "offset": np.sin(row), "validation": row % 5 == 0}.items():
        if role in params.values():
            table = table.append_column(role, [values])
    rounds = "numTrees" if "forest" in case else "maxIter"
    estimator = kind(**{"featuresCols": FEATURES, rounds: 2, "maxDepth": 2} | params)
    check(estimator, to_frame(spark, table).repartition(3), table, engine="resident", numWorkers=3)
    check(estimator, to_frame(spark, table), table, engine="dataframe", numWorkers=2)


@floor
def test_statistics_and_class_weights_on_both_engines(spark, tmp_path):
    table, features = purchases(6000, classes=2), ["price", "user", "aisle"]
    frame = to_frame(spark, table).repartition(3)
    estimator = GBTClassifier(featuresCols=features, maxIter=2, maxDepth=2, classWeight={1: 3})
    check(estimator, frame, table, engine="resident", numWorkers=3)
    check(estimator, frame, table, engine="dataframe", numWorkers=2, maxMemoryInMB=0)
    model = estimator.fit(frame)
    assert len(model.booster.statistics.tables) == 2 and "mean label of user" in model.toDebugString
    model.save(str(tmp_path / "model"))
    loaded = type(model).load(str(tmp_path / "model")).setContributionsCol("shap")
    found = columns_of(loaded.transform(to_frame(spark, table)), "probability", "shap")
    np.testing.assert_array_equal(found[0], model.booster.predict(table))
    np.testing.assert_allclose(found[1], model.booster.contributions(table), atol=1e-12)
    assert GBTClassifier(initialModel=loaded, maxIter=1).fit(frame).booster.to_json() == without_spark(
        estimator.setParams(maxIter=3, stepSize=model.getStepSize()), table
    )


def test_heavy_tails_on_both_engines(spark):
    table = messy()
    table = table.set_column(4, "label", [table["label"].to_numpy() ** 4])
    estimator = GBTRegressor(featuresCols=FEATURES, maxIter=2, maxDepth=2)
    check(estimator, to_frame(spark, table), table, engine="resident", numWorkers=3)
    _, jobs = jobs_of(spark, lambda: check(estimator, to_frame(spark, table), table, engine="dataframe"))
    assert "sparkgb: round 1, the leaves' noise" in jobs


@floor
def test_auto_tune_on_both_engines(spark, tmp_path):
    table = messy(classes=2)
    frame = to_frame(spark, table).repartition(3)
    short = GBTClassifier(featuresCols=FEATURES, autoTune=True, maxIter=2, maxDepth=1)
    check(short, frame, table, engine="dataframe")
    check(short, frame, table, numWorkers=3)
    estimator = GBTClassifier(featuresCols=FEATURES, autoTune=True)
    model = estimator.fit(frame)
    assert model.booster.to_json() == without_spark(estimator, table)
    model.save(str(tmp_path / "model"))
    loaded = type(model).load(str(tmp_path / "model"))
    assert loaded.summary.tuning == model.summary.tuning and len(loaded.summary.tuning["trials"]) == 3
    assert all(loaded.getOrDefault(name) == value for name, value in loaded.summary.tuning["chosen"].items())


@floor
def test_equal_rows_are_sampled_independently_however_they_are_stored(spark):
    def fit(make_vector, partitions):
        rows = [
            (make_vector(row, [float(row % 2), 0.0, float("nan")]), float(row % 2)) for row in range(1000)
        ]
        frame = spark.createDataFrame(rows, ["features", "label"]).repartition(partitions)
        return GBTRegressor(maxIter=4, subsamplingRate=0.3).fit(frame).booster

    dense = fit(lambda row, values: Vectors.dense(values), 1)
    mixed = fit(
        lambda row, x: Vectors.sparse(3, {2: x[2]}) if row % 4 == 0 else Vectors.dense(x[0], -0.0, x[2]), 3
    )
    assert dense.to_json() == mixed.to_json()
    assert all(250 < tree.cover[0] < 350 for tree in dense.trees)


@floor
@pytest.mark.parametrize(
    "shape", [{"maxDepth": 2}, {"maxDepth": 5, "maxLeaves": 7}], ids=["by level", "best first"]
)
def test_a_round_is_at_most_a_job_a_level_and_one_more(spark, shape):
    table = messy(classes=3)
    estimator = GBTClassifier(featuresCols=FEATURES, maxIter=4, numWorkers=2, **shape)
    _, jobs = jobs_of(spark, lambda: check(estimator, to_frame(spark, table), table, engine="dataframe"))
    by_round = Counter(job.partition(",")[0] for job in jobs)
    for number in range(2, 5):
        assert jobs.count(f"sparkgb: round {number}, pseudo-residuals") == 1
        assert 1 < by_round.pop(f"sparkgb: round {number}") <= shape["maxDepth"] + 1
    assert sum(count for job, count in by_round.items() if "round" not in job) <= 4, by_round


@pytest.mark.parametrize("lost", ["one partition", "all"])
def test_what_is_lost_of_the_disk_cache_is_rebuilt(spark, monkeypatch, lost):
    def lose_files(_, progress):
        files = cached_files(spark)
        assert len(files) == 3
        for file in files[: 1 if lost == "one partition" else 3]:
            file.unlink()

    monkeypatch.setattr(ProgressDisplay, "__call__", lose_files)
    table = messy(2000)
    estimator = GBTRegressor(featuresCols=FEATURES, maxIter=3, maxDepth=2, numWorkers=3)
    check(estimator, to_frame(spark, table), table, engine="dataframe")


@floor
def test_a_join_is_not_taken_for_the_product_of_its_sides(spark):
    side = spark.range(2**20)
    assert 2**22 < cluster._estimated_size(side.join(side.alias("other"), "id")) <= 2**24


def test_without_memory_the_answers_merge_in_stages(spark):
    table = messy()
    estimator = GBTRegressor(featuresCols=FEATURES, maxIter=1, maxDepth=2)
    check(estimator, to_frame(spark, table), table, engine="dataframe", numWorkers=3, maxMemoryInMB=0)


def test_more_workers_than_slots_use_the_slots(spark, caplog):
    table = messy()
    check(GBTRegressor(featuresCols=FEATURES, maxIter=2), to_frame(spark, table), table, numWorkers=50)
    assert "only 5 task slots" in caplog.text and "engine: resident" in caplog.text


@floor
@pytest.mark.parametrize("how", ["shuffled", "repartitioned"])
def test_many_small_partitions_do_not_cost_a_python_task_each(spark, how):
    table = messy()
    with setting(spark, "spark.sql.shuffle.partitions", 200):
        frame = to_frame(spark, table)
        frame = frame.dropDuplicates() if how == "shuffled" else frame.repartition(1000)
        estimator = GBTRegressor(featuresCols=FEATURES, maxIter=1)
        group = jobs_of(spark, lambda: check(estimator, frame, table))[1]
    store = spark.sparkContext._jsc.sc().statusStore().jobsList(None)  # the newest first
    assert sum(store.apply(place).numCompletedTasks() for place in range(len(group))) < 40


@floor
def test_a_sampled_search_gives_one_model_on_both_engines(spark, tmp_path):
    table = messy(search_sample.LEAST_ROWS, classes=2)
    pq.write_table(table, tmp_path / "rows.parquet")
    frame = spark.read.parquet(str(tmp_path / "rows.parquet"))
    estimator = GBTClassifier(featuresCols=FEATURES, maxIter=3, maxDepth=2, sampledSearch=True)
    assert "nextShare" in without_spark(estimator, table)
    check(estimator, frame, table, engine="resident", numWorkers=3)
    _, jobs = jobs_of(spark, lambda: check(estimator, frame, table, engine="dataframe", numWorkers=2))
    assert 2 < sum(job.startswith("sparkgb: round 2,") for job in jobs) <= 4


@floor
@pytest.mark.parametrize("partitions", [1, 7, 200])
def test_a_route_leads_to_its_partition(spark, partitions):
    frame = spark.range(1).select(F.posexplode(F.lit(records.routes(partitions))).alias("wanted", "route"))
    found = frame.repartition(partitions, "route").select("wanted", F.spark_partition_id()).collect()
    assert [tuple(row) for row in found] == [(place, place) for place in range(partitions)]


@floor
def test_many_columns_of_one_type_are_read_like_few(spark):
    kinds = ("float", "double", "long", "decimal(9,2)", "boolean")
    values = {
        f"{kind[:3]} `{place}.": f"CAST(IF(id % {place + 5} = 0, NULL, id * {place + 3} % 17 / 4) AS {kind})"
        for place in range(130)
        for kind in (kinds if place < 9 else kinds[:1])
    }
    frame = spark.range(300).select(*(F.expr(sql).alias(name) for name, sql in values.items()))
    frame = frame.withColumn("label", F.hash(*(columns.column(name) for name in list(values)[:5])) / 1e9)
    table = pa.Table.from_pylist([row.asDict() for row in frame.collect()])
    estimator = GBTRegressor(featuresCols=list(values), maxIter=3)
    check(estimator, frame, table)
    model = estimator.fit(frame)
    np.testing.assert_array_equal(
        columns_of(model.transform(frame), "prediction"), model.booster.predict(table)
    )


def test_identical_rows_meet_again_after_they_were_kept_in_files(spark, tmp_path, monkeypatch):
    monkeypatch.setenv(storage.TEMP_PATH, str(tmp_path))
    monkeypatch.setattr("sparkgb.engines.dataset._LEAST_TASK_VALUES", 1)
    table = pa.concat_tables([messy(50)] * 20)
    estimator = GBTRegressor(featuresCols=FEATURES, maxIter=1, maxDepth=2, subsamplingRate=0.5)
    with setting(spark, "spark.sql.files.maxPartitionBytes", 4096):
        check(estimator, to_frame(spark, table).repartition(10), table, engine="dataframe", numWorkers=2)
