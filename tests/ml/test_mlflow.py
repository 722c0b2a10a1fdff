"""The MLflow flavour, against a store in a temporary folder."""

import json
import subprocess
import sys
import urllib.request

import numpy as np
import pytest
from pyspark.ml import PipelineModel

from sparkgb import Booster, GBTClassifier, GBTRegressor, InputError
from sparkgb.ml.estimators.kinds import model_of
from tests.data import FEATURES, as_vectors, lifetimes, messy, train
from tests.frames import columns_of, to_frame
from tests.serving import serving, without_spark

mlflow = pytest.importorskip("mlflow")
flavour = pytest.importorskip("sparkgb.mlflow")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    yield
    flavour.autolog(disable=True)


def test_a_logged_model_comes_back_for_spark_and_for_pandas(spark):
    frame = to_frame(spark, messy(classes=3))
    model = GBTClassifier(featuresCols=FEATURES, maxIter=3, thresholds=[0.1, 1, 1]).fit(frame)
    renamed = model.setFeaturesCols(["a", "b", "count", "city"])
    frame, rows = frame.withColumnRenamed("town", "city"), frame.toPandas().rename(columns={"town": "city"})
    with mlflow.start_run():
        logged = flavour.log_model(renamed, "model", input_example=rows.head(2).drop(columns="label"))
    assert logged.signature.inputs.input_names() == ["a", "b", "count", "city"]
    loaded = flavour.load_model(logged.model_uri)
    assert loaded.summary == model.summary and loaded.booster.to_json() == model.booster.to_json()
    prediction, probability = columns_of(loaded.transform(frame), "prediction", "probability")
    served = mlflow.pyfunc.load_model(logged.model_uri).predict(rows)
    assert list(served) == logged.signature.outputs.input_names()
    np.testing.assert_array_equal(served, np.column_stack([prediction, probability]))
    with pytest.raises(InputError, match="PipelineModel needs Spark to predict"):
        flavour.save_model(PipelineModel([model, model]), "unused")


def test_vectors_quantiles_and_chances_are_served(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 3))
    booster = train(as_vectors(x, x[:, 0], [False] * 200), loss="quantiles", quantileProbabilities=[0.1, 0.5])
    flavour.save_model(model_of(booster).setFeaturesCol("vector"), tmp_path / "first")
    found = mlflow.pyfunc.load_model(str(tmp_path / "first")).predict(
        {"vector": [x[0].tolist(), x[1].tolist()]}
    )
    np.testing.assert_array_equal(found.iloc[:, 1:], booster.quantiles(x[:2]))
    booster, rows = train(lifetimes(), loss="weibull"), lifetimes().to_pandas()[["a", "b"]]
    flavour.save_model(model_of(booster).setSurvivalTimes([2]), tmp_path / "second")
    found = mlflow.pyfunc.load_model(str(tmp_path / "second")).predict(rows)
    np.testing.assert_array_equal(found, np.column_stack([booster.predict(rows), booster.survival(rows, 2)]))


def test_autolog_records_each_fit_and_never_loses_one(spark, monkeypatch, caplog):
    frame = to_frame(spark, messy()).selectExpr("*", "count = 2 AS held")
    estimator = GBTRegressor(
        featuresCols=FEATURES, maxIter=3, validationIndicatorCol="held", evalMetric=["mae", "rmse"]
    )
    flavour.autolog()
    with mlflow.start_run() as outer:
        model = estimator.fit(frame)
        flavour.autolog(log_models=False)
        estimator.setMaxIter(1).fit(frame)
    inner, run = mlflow.search_runs(output_format="list", order_by=["start_time DESC"])
    assert inner.data.tags["mlflow.parentRunId"] == run.info.run_id == outer.info.run_id
    assert (run.data.params["maxIter"], inner.data.params["maxIter"]) == ("3", "1")
    assert run.data.params["stepSize"] == str(model.getStepSize())
    history = mlflow.MlflowClient().get_metric_history(run.info.run_id, "validation_rmse")
    assert [(own.step, own.value) for own in history] == list(
        enumerate(model.summary.validationHistories["rmse"])
    )
    assert mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/importances.json") == model.importances()
    assert flavour.load_model(f"runs:/{run.info.run_id}/model").booster.to_json() == model.booster.to_json()
    monkeypatch.setattr(mlflow, "log_dict", lambda *_: 1 / 0)
    assert estimator.fit(frame).getNumTrees == 1 and "autolog could not log" in caplog.text


def test_a_saved_model_opens_without_java_and_pyspark(spark, tmp_path):
    model = model_of(train(messy())).setFeaturesCols(["a", "b", "count", "city"])
    model.save(str(tmp_path / "model"))
    record = {"a": None, "b": 0.5, "count": 2, "city": "town 3"}
    script = (
        f"from sparkgb import Booster; print(Booster.load({str(tmp_path / 'model')!r}).predict({record}))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=without_spark(tmp_path), text=True)
    assert float(printed) == model.predict(record) == Booster.load(tmp_path / "model").predict(record)


@pytest.mark.cluster
def test_mlflow_serves_it_over_rest_without_java_and_pyspark(tmp_path):
    table = messy(classes=2).append_column("day", [np.datetime64("2024-01-01") + np.arange(600) % 9])
    booster = train(table, True, rounds=20)
    flavour.save_model(booster, tmp_path / "model")
    rows = table.drop(["label"]).slice(0, 60)
    request = json.dumps({"dataframe_records": rows.to_pylist()}, default=str).encode()
    with serving("mlflow models serve -m model --env-manager local --port 5001", tmp_path) as port:
        asked = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", request, {"Content-Type": "application/json"}
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        answer = json.load(direct.open(asked, timeout=120))["predictions"]
    assert [row["probability_1"] for row in answer] == booster.predict(rows)[:, 1].tolist()
