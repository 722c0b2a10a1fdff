"""Saving and loading on Spark. tests/core/test_stage_format.py has the layout's rules."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler

from sparkgb import (
    Booster,
    GBTClassificationModel,
    GBTRegressionModel,
    GBTRegressor,
    InputError,
    Loss,
    ModelFormatError,
    RandomForestClassifier,
)
from sparkgb.core.base.folders import LocalFolder
from sparkgb.core.model import stage_format
from tests.data import FEATURES, messy
from tests.frames import columns_of, jobs_of, to_frame
from tests.stores import mounted

floor = pytest.mark.floor

SAVED = Path(__file__).parent.parent / "saved"


@floor
def test_a_pipeline_with_jvm_stages_saves_and_loads(spark, tmp_path):
    frame = to_frame(spark, messy(classes=3))
    stages = [
        VectorAssembler(inputCols=["b", "count"], outputCol="features"),
        RandomForestClassifier(numTrees=3),
    ]
    Pipeline(stages=stages).save(str(tmp_path / "recipe"))
    model = Pipeline.load(str(tmp_path / "recipe")).fit(frame)
    model.save((tmp_path / "model").as_uri())
    loaded = PipelineModel.load((tmp_path / "model").as_uri())
    assert loaded.stages[1].uid == stages[1].uid and loaded.stages[1].summary == model.stages[1].summary
    assert loaded.transform(frame).collect() == model.transform(frame).collect()


def test_a_notebooks_loss_trains_and_its_model_scores_without_it(spark, tmp_path):
    class Cautious(Loss):
        def value(self, y, f):
            return np.where(f > y, 4, 1) * (f - y) ** 2 / 2

        def gradient(self, y, f):
            return np.where(f > y, 4, 1) * (f - y)

    frame = to_frame(spark, messy())
    model = GBTRegressor(featuresCols=FEATURES, lossType=Cautious(), maxIter=5).fit(frame)
    model.save(str(tmp_path / "model"))
    assert not any(b"Cautious" in file.read_bytes() for file in tmp_path.rglob("part-*"))
    loaded = GBTRegressionModel.load(str(tmp_path / "model"))
    label, prediction = columns_of(loaded.transform(frame), "label", "prediction")
    np.testing.assert_array_equal(prediction, model.booster.predict(messy()))
    assert (prediction < label).mean() > 0.55
    with pytest.raises(InputError, match="needs the Loss"):
        loaded.pseudoResiduals(frame)


@floor
def test_an_estimator_keeps_its_params_and_its_initial_model(spark, regressor, tmp_path):
    path = str(tmp_path / "a [saved] one")
    GBTRegressor(maxIter=1).save(path)
    estimator = GBTRegressor(initialModel=regressor, monotoneConstraints={"a": -1}, seed=2**40)
    with pytest.raises(FileExistsError):
        estimator.save(path)
    estimator.write().overwrite().save(path)
    loaded = GBTRegressor.load(path)
    assert loaded.getInitialModel().to_json() == regressor.booster.to_json()
    assert (loaded.getMonotoneConstraints(), loaded.getSeed(), loaded.isSet("maxIter")) == (
        {"a": -1},
        2**40,
        False,
    )


@floor
def test_a_stage_of_format_1_still_opens(spark):
    model = GBTClassificationModel.load(str(SAVED / "stage-1"))
    cases = json.loads((SAVED / "model-1-predictions.json").read_text())
    rows = [tuple(row[name] for name in FEATURES) for row in cases["rows"]]
    scored = model.transform(spark.createDataFrame(rows, "a double, b double, count long, town string"))
    assert columns_of(scored, "probability").tolist() == cases["probabilities"]
    assert model.getPredictedLabelCol() == "guess" and model.summary.bestIteration == 4


@pytest.mark.parametrize(
    ("part", "edit", "message"),
    [
        ("parts-*", lambda text: text[:200], "cut short"),
        ("parts-*", lambda text: "", "cut short"),
        ("parts-*", lambda text: text.replace("1", "2"), "changed"),
        ("parts-*", None, "missing"),
        ("metadata", None, "no metadata"),
        ("metadata", lambda text: text[:200], "cut short"),
        ("metadata", lambda text: text.replace('"version":2', '"version":7'), "upgrade"),
        (
            "metadata",
            lambda text: text.replace("sparkgb.GBTClassificationModel", "os.system"),
            "not a GBTClassificationModel",
        ),
        ("metadata", lambda text: text.replace('"maxIter":5', '"maxIter":"x"'), "damaged"),
    ],
)
def test_a_damaged_save_gets_a_clear_error(classifier, tmp_path, part, edit, message):
    classifier.save(str(tmp_path / "model"))
    (file,) = tmp_path.glob(f"model/{part}/part-*")
    file.write_text(edit(file.read_text())) if edit else shutil.rmtree(file.parent)
    with pytest.raises(ModelFormatError, match=message):
        GBTClassificationModel.load(str(tmp_path / "model"))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: text.replace('"feature":[', '"feature":[0,'), "damaged"),
        (lambda text: text.replace('"version":1', '"version":7'), "upgrade"),
        (None, "no booster"),
    ],
)
def test_a_damaged_save_of_format_1_gets_a_clear_error(spark, tmp_path, edit, message):
    file = shutil.copytree(SAVED / "stage-1", tmp_path / "model") / "booster" / "part-00000"
    file.write_text(edit(file.read_text())) if edit else shutil.rmtree(file.parent)
    with pytest.raises(ModelFormatError, match=message):
        GBTClassificationModel.load(str(tmp_path / "model"))


@floor
def test_a_local_path_is_left_to_the_driver(spark, regressor, tmp_path):
    """A cluster's executors do not see it."""

    def round_trip():
        regressor.save(str(tmp_path / "model"))
        return GBTRegressionModel.load(str(tmp_path / "model"))

    loaded, jobs = jobs_of(spark, round_trip)
    assert jobs == [] and loaded.booster.to_json() == regressor.booster.to_json()


@floor
def test_any_other_path_goes_through_spark_and_opens_without_it(spark, regressor, tmp_path):
    name = "a [saved] {one,two} 100%20"
    shutil.copytree(SAVED / "stage-1", tmp_path / name)
    with mounted(spark, tmp_path) as store:
        path = f"{store}/{name}"
        assert GBTClassificationModel.load(path).summary.bestIteration == 4
        with pytest.raises(FileExistsError):
            regressor.save(path)
        _, saving = jobs_of(spark, lambda: regressor.write().overwrite().save(path))
        loaded, loading = jobs_of(spark, lambda: GBTRegressionModel.load(path))
    assert (len(saving), len(loading)) == (3, 1)
    plain = Booster.from_json(stage_format.read(LocalFolder(tmp_path / name)).booster)
    assert plain.to_json() == loaded.booster.to_json() == regressor.booster.to_json()
    assert len(list(tmp_path.rglob("part-*"))) == 2 and not (tmp_path / name / "booster").exists()


@pytest.mark.parametrize("is_local", [True, False])
def test_an_overwrite_replaces_whatever_was_there(spark, tmp_path, is_local):
    (tmp_path / "file").write_text("notes")
    (tmp_path / "table" / "year=1").mkdir(parents=True)
    for name in ("part-00000.csv", "_SUCCESS", "metadata", "year=1/rows.csv"):
        (tmp_path / "table" / name).write_text("1")
    with mounted(spark, tmp_path) as store:
        for name in ("file", "table"):
            path = f"{tmp_path if is_local else store}/{name}"
            with pytest.raises(FileExistsError):
                GBTRegressor().save(path)
            GBTRegressor(maxIter=7).write().overwrite().save(path)
            assert GBTRegressor.load(path).getMaxIter() == 7
            assert sorted(entry.name[:8] for entry in (tmp_path / name).glob("[!.]*")) == [
                "metadata",
                "parts-00",
            ]


def test_an_empty_path_is_not_taken_for_the_current_folder(spark):
    with pytest.raises(InputError, match="empty"):
        GBTRegressor.load("")
