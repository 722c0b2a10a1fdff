"""Each group's model is that of a fit on its rows alone."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.sql import functions as F

from sparkgb import (
    AdaBoostClassifier,
    GBTClassifier,
    GBTRanker,
    GBTRegressor,
    GBTSurvivalRegressor,
    GroupedModel,
    InputChangedError,
    InputError,
    RandomForestClassifier,
)
from sparkgb.ml.by_group import fitting, in_tasks
from tests.data import FEATURES, LogCosh, messy, train
from tests.frames import jobs_of, setting
from tests.ml.by_group.stores import assert_fits_alone, of_stores, three_tables

SMALL = {"featuresCols": FEATURES, "maxIter": 5}


@pytest.fixture(scope="module")
def frame(spark):
    tables = {store: messy(rows, seed=rows) for store, rows in {"a": 500, "b": 300}.items()}
    rows = of_stores(spark, tables).selectExpr(
        "*",
        "id % 3 AS weight",
        "b / 4 AS offset",
        "id % 4 = 0 AS held",
        "date_add(DATE '2024-01-01', CAST(id % 9 AS int)) AS day",
        "CAST(label > 1 AS int) + CAST(label > 2 AS int) AS class",
    )
    rows = StringIndexer(inputCol="town", outputCol="code", handleInvalid="keep").fit(rows).transform(rows)
    return (
        VectorAssembler(inputCols=["b", "count", "code"], outputCol="vector")
        .transform(rows)
        .localCheckpoint()
    )


ESTIMATORS = {
    "roles and a Loss": lambda frame: GBTRegressor(
        featuresCols=[*FEATURES, "day"],
        lossType=LogCosh(),
        weightCol="weight",
        offsetCol="offset",
        validationIndicatorCol="held",
        earlyStoppingRounds=2,
        subsamplingRate=0.7,
    ),
    "autoTune": lambda frame: GBTClassifier(**SMALL, labelCol="class", classWeight="balanced", autoTune=True),
    "forest": lambda frame: RandomForestClassifier(featuresCol="vector", labelCol="class", numTrees=3),
    "ranker": lambda frame: GBTRanker(**SMALL, labelCol="class", groupCol="day"),
    "survival": lambda frame: GBTSurvivalRegressor(**SMALL, censorCol="held"),
    "AdaBoost": lambda frame: AdaBoostClassifier(**SMALL, labelCol="class"),
    "initialModel": lambda frame: GBTRegressor(
        initialModel=GBTRegressor(**SMALL, offsetCol="offset").fit(frame), maxIter=3
    ),
}


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_group_gets_the_model_of_its_rows(frame, kind):
    estimator = ESTIMATORS[kind](frame)
    assert_fits_alone(estimator, frame, estimator.fitByGroup(frame, "store"), ["b"])


@pytest.mark.floor
def test_large_groups_take_the_usual_engine_and_bad_ones_sink_nothing(spark, caplog, monkeypatch):
    def spoilt(table):
        return table.set_column(4, "label", pa.array([np.nan, *table["label"].to_numpy()[1:]]))

    monkeypatch.setattr(in_tasks, "_COLLECTED_KIB", 8)
    good = three_tables() | {"large": messy(7000)}
    frame = of_stores(spark, good | {"bad": spoilt(messy(150)), "large and bad": spoilt(messy(7000))})
    estimator = GBTRegressor(**SMALL, maxMemoryInMB=1)
    with setting(spark, "spark.sql.execution.arrow.maxRecordsPerBatch", 70):
        grouped, jobs = jobs_of(spark, lambda: estimator.fitByGroup(frame, "store"))
    assert grouped.groups == sorted(good)
    for store, table in good.items():
        own = grouped.modelFor(store)
        assert own.booster.to_json() == train(table).to_json()
        assert own.summary.engine == ("resident" if store == "large" else "task")
    assert jobs.count("sparkgb: collecting the groups' models") > 1
    assert grouped.failures == dict.fromkeys(["bad", "large and bad"], "label column 'label' has a NaN value")
    assert "no model for the group store='bad': label column" in caplog.text
    with pytest.raises(InputError, match="store='bad' has no model: label column"):
        grouped.modelFor("bad")
    with pytest.raises(InputError, match="store='z' has no model: fitByGroup saw no such rows"):
        grouped.modelFor("z")


@pytest.mark.floor
def test_keys_of_every_type(spark, tmp_path):
    kinds = "`the.text` string, big long, day date, flag boolean, price decimal(9, 2), share float, "
    kinds += "time timestamp, clock timestamp_ntz, code binary"
    time = datetime(2024, 11, 3, 5, 30, 0, 120, tzinfo=UTC)
    first = (
        "\"a', \\é",
        2**62,
        date(2024, 2, 29),
        True,
        Decimal("1.50"),
        0.0,
        time,
        datetime(2024, 3, 10, 2, 30),
        b"",
    )
    keys = [
        first,
        (first[0], 2**62 + 1, *first[2:]),
        ("", -1, date(1, 1, 1), False, Decimal(0), 0.25, *first[6:8], b"\xff"),
    ]
    rows = [(*key, 1.0, float(label)) for label, key in enumerate(keys)]
    rows.append((*first[:5], -0.0, *first[6:], 2.0, 0.0))
    with setting(spark, "spark.sql.execution.arrow.pyspark.enabled", False):
        frame = spark.createDataFrame(rows, f"{kinds}, x double, label double")
    GBTRegressor(featuresCols=["x"], maxIter=1).fitByGroup(frame, frame.columns[:-2]).save(
        str(tmp_path / "m")
    )
    grouped = GroupedModel.load(str(tmp_path / "m"))
    assert grouped.groups == sorted(keys) and grouped.groupCols == frame.columns[:-2]
    assert grouped.modelFor(*keys[1]).predict([1.0]) == 1.0
    assert grouped.modelFor(frame.first()[:-2]).predict([1.0]) == 0.0
    with setting(spark, "spark.sql.session.timeZone", "America/New_York"):
        scored = grouped.transform(frame.withColumn("price", frame.price.cast("double")))
        assert [row.prediction for row in scored.select("prediction").collect()] == [0, 1, 2, 0]
    with pytest.raises(InputError, match="group column 'big' is of type text, but was of type integer"):
        grouped.transform(frame.withColumn("big", frame.big.cast("string")))


def test_what_is_refused(frame):
    for rows, names, message in [
        (frame, ["store", "town"], "group column 'town' has a null value"),
        (frame, ["shop"], "group column 'shop' is missing"),
        (frame, ["vector"], "group column 'vector' has the unusable type vector"),
        (frame, [], "needs the names of one or more group columns"),
        (frame.limit(0), ["store"], "there are no rows"),
        (frame.withColumn("label", frame.a), ["store"], "none of the 2 .* store='a': label column 'label'"),
    ]:
        with pytest.raises(InputError, match=message):
            GBTRegressor(**SMALL).fitByGroup(rows, *names)
    with pytest.raises(InputError, match="fitByGroup takes no callbacks"):
        GBTRegressor(**SMALL, callbacks=[print]).fitByGroup(frame, "store")


def test_an_input_that_changes_is_noticed(frame, monkeypatch):
    count = fitting._count
    monkeypatch.setattr(fitting, "_count", lambda rows, *rest: count(rows.where(F.col("x1") > 0), *rest))
    with pytest.raises(InputChangedError):
        GBTRegressor(**SMALL).fitByGroup(frame, "store")
