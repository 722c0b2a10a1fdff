"""A GroupedModel scores as its groups' models do, and is a Spark ML stage."""

import json
from pathlib import Path

import pyarrow as pa
import pytest
from pyspark.ml import PipelineModel

from sparkgb import GBTClassifier, GBTRegressor, GroupedModel, InputError, ModelFormatError
from sparkgb.engines.spark import shipping
from sparkgb.ml.by_group import model, shelf
from tests.application import Application
from tests.data import FEATURES, messy, train
from tests.engines import locked_down
from tests.frames import columns_of
from tests.ml.by_group.stores import assert_scores_alone, of_stores, three_tables

SAVED = Path(__file__).parent.parent.parent / "saved"
OUTPUTS = {"predictedLabelCol": "class", "leafCol": "leaf", "contributionsCol": "shap", "reasonsCol": "why"}


def with_classes(*names):
    table = messy(150, len(names))
    return table.set_column(4, "label", pa.array([names[int(label)] for label in table["label"].to_numpy()]))


def unlike_stores(spark):
    """Their classes differ, and the model knows only two of them."""
    tables = {"a": with_classes("low", "mid", "top"), "b": with_classes("mid", "none")}
    frame = of_stores(spark, tables | {"unseen": tables["a"][:5], None: tables["a"][:5]})
    estimator = GBTClassifier(featuresCols=FEATURES, maxIter=3, **OUTPUTS)
    return frame, estimator.fitByGroup(frame.where("store IN ('a', 'b')"), "store")


@pytest.fixture(scope="module")
def fitted(spark):
    return unlike_stores(spark)


@pytest.mark.floor
def test_a_saved_pipeline_gives_each_groups_own_outputs(fitted, tmp_path):
    frame, grouped = fitted
    PipelineModel([grouped]).save(str(tmp_path / "pipeline"))
    (loaded,) = PipelineModel.load(str(tmp_path / "pipeline")).stages
    for store in grouped.groups:
        before, after = grouped.modelFor(store), loaded.modelFor(store)
        assert before.booster.to_json() == after.booster.to_json() and before.summary == after.summary
        assert before.extractParamMap() == after.extractParamMap()
    scored = assert_scores_alone(loaded, frame)
    assert not scored.schema["probability"].metadata  # its size differs by group


def test_params_hold_for_all_groups(fitted):
    frame, grouped = fitted
    renamed = grouped.copy({grouped.predictionCol: "guess"}).setParams(
        leafCol="", rawPredictionCol="", reasonsCol=""
    )
    assert renamed.transform(frame).columns[len(frame.columns) :] == ["probability", "guess", "class", "shap"]
    assert renamed.modelFor("b").getPredictionCol() == "guess" != grouped.modelFor("b").getPredictionCol()
    with pytest.raises(InputError, match="thresholds needs the same classes in every group"):
        renamed.setParams(thresholds=[1, 2]).transform(frame)
    with pytest.raises(InputError, match="group column 'store' is missing"):
        grouped.transform(frame.drop("store"))


@pytest.mark.floor
def test_models_that_do_not_fit_a_task_together_score_batches_and_streams(
    spark, fitted, tmp_path, monkeypatch
):
    frame, grouped = fitted
    expected = sorted(grouped.transform(frame).select("id", "class", "shap").collect())
    monkeypatch.setattr(model, "_READY_BYTES", 0)
    monkeypatch.setattr(shelf, "BOX_BYTES", 1)
    assert sorted(grouped.transform(frame).select("id", "class", "shap").collect()) == expected
    frame.coalesce(1).write.parquet(str(tmp_path / "rows"))
    stream = spark.readStream.schema(frame.schema).parquet(str(tmp_path / "rows"))
    writer = grouped.transform(stream).select("id", "class").writeStream.format("memory").queryName("stores")
    writer.trigger(availableNow=True).start().awaitTermination()
    assert sorted(spark.table("stores").collect()) == [row[:2] for row in expected]
    spark.catalog.dropTempView("stores")


def test_quantiles_and_the_sparse_contributions_of_wide_vectors(spark):
    frame = spark.range(60, numPartitions=1).selectExpr(
        "id",
        "CAST(id % 3 AS string) AS store",
        "concat(array_repeat(0D, 2100 + CAST(id % 3 AS int)), array(id * 1D)) AS features",
        "id AS label",
    )
    estimator = GBTRegressor(maxIter=1, contributionsCol="shap", quantileProbabilities=[0.2, 0.8])
    assert_scores_alone(estimator.fitByGroup(frame.where("store > '0'"), "store"), frame)


def claims(spark):
    return spark.range(90, numPartitions=1).selectExpr(
        "concat('store ', id % 3) AS store",
        "date_add(DATE '2024-01-01', CAST(id % 2 AS int)) AS day",
        "id % 7 AS age",
        "concat('town ', id % 5) AS town",
        "IF(id = 5, NULL, id % 7 * (id % 3) + IF(id % 5 = 2, 9, 0)) AS label",
    )


@pytest.mark.floor
def test_format_1_keeps_its_predictions(spark):
    grouped = GroupedModel.load(str(SAVED / "groups-1"))
    expected = json.loads((SAVED / "groups-1-predictions.json").read_text())
    assert columns_of(grouped.transform(claims(spark)), "prediction")[:12].tolist() == expected
    assert list(grouped.failures.values()) == ["label column 'label' has a null value"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade sparkgb"),
        ({"class": "sparkgb.GBTRegressor"}, "damaged"),
        ({"groups": [{"key": ["a"], "state": {}, "defaultParamMap": {}, "booster": "{"}]}, "cut short"),
    ],
)
def test_a_save_that_cannot_be_read(fitted, tmp_path, change, message):
    grouped = fitted[1].copy()
    state = grouped._saved_state()[0] | change
    grouped._saved_state = lambda: (state, None)
    grouped.save(str(tmp_path / "model"))
    with pytest.raises(ModelFormatError, match=message):
        GroupedModel.load(str(tmp_path / "model"))


@pytest.mark.cluster
def test_over_spark_connect(tmp_path):
    def scenario(spark):
        frame, grouped = unlike_stores(spark)
        grouped.save(str(tmp_path / "model"))
        shipping.LARGEST_IN_A_PLAN = shelf.BOX_BYTES = 1000  # so that the models go ahead as files
        assert_scores_alone(GroupedModel.load(str(tmp_path / "model")), frame)
        tables = three_tables() | {"large": messy(7000)}
        with locked_down.refusing(spark):
            estimator = GBTRegressor(featuresCols=FEATURES, maxIter=5, maxMemoryInMB=1)
            grouped = estimator.fitByGroup(of_stores(spark, tables), "store")
        for store, table in tables.items():
            assert grouped.modelFor(store).booster.to_json() == train(table).to_json()

    with Application({"remote": "local[2]", "spark.connect.grpc.binding.address": "127.0.0.1"}) as app:
        app.run(scenario)
