"""What users hold of XGBoost and LightGBM. Their formats are tested in tests/core/model/importing."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import functions as F

import sparkgb
from sparkgb import InputError, from_lightgbm, from_xgboost
from tests.core.model.importing.samples import LABELS, QUERIES, X, frame
from tests.frames import columns_of
from tests.ml.importing.coded import check_same_columns, coded

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")

SMALL = {"n_estimators": 4, "max_depth": 4, "n_jobs": 1}
QUIET = SMALL | {"verbose": -1, "min_data_per_group": 5}
CLOSE = {"rtol": 1e-5, "atol": 1e-5}


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [-1, 1], [3, 20, 7], ["c", "a", "b"]], ids=str
)
def test_lightgbms_classes(labels):
    source = lightgbm.LGBMClassifier(**QUIET).fit(frame(), np.array(labels)[LABELS[len(labels)]])
    model = from_lightgbm(source)
    assert isinstance(model, sparkgb.GBTClassificationModel) and model.classes == sorted(labels)
    assert_allclose(model.booster.predict(frame()), source.predict_proba(frame()), atol=1e-12)


def test_a_wrapper_says_what_kind_of_model_it_is():
    rows, label = frame(), LABELS[2]
    of_xgboost = SMALL | {"enable_categorical": True}
    for convert, source, kind in [
        (from_lightgbm, lightgbm.LGBMRegressor(objective="cross_entropy", **QUIET), "GBTRegressionModel"),
        (from_xgboost, xgboost.XGBRegressor(objective="binary:logistic", **of_xgboost), "GBTRegressionModel"),
        (from_xgboost, xgboost.XGBRFRegressor(missing=0, **of_xgboost), "GBTRegressionModel"),
        (from_xgboost, xgboost.XGBRanker(**of_xgboost), "GBTRankerModel"),
    ]:
        model = convert(source.fit(rows, label, **{"qid": QUERIES} if "Ranker" in kind else {}))
        assert type(model).__name__ == kind
        assert_allclose(model.booster.predict(rows), source.predict(rows), **CLOSE)


def test_the_best_iteration_counts_where_it_does_in_the_source(tmp_path):
    held_out, long = [(X, np.roll(LABELS[3], 1))], {"n_estimators": 30, "learning_rate": 0.25}
    source = xgboost.XGBClassifier(**SMALL | long, early_stopping_rounds=2)
    source.fit(X, LABELS[3], eval_set=held_out, verbose=False).save_model(tmp_path / "model.ubj")
    for given in (source, tmp_path / "model.ubj"):
        assert_allclose(from_xgboost(given).booster.predict(X), source.predict_proba(X), **CLOSE)
    assert from_xgboost(source.get_booster()).booster.rounds == source.best_iteration + 3
    assert from_xgboost(source).getStepSize() == 0.25
    rows = lightgbm.Dataset(X, LABELS[3])
    params = {"early_stopping_round": 2, "verbose": -1, "num_threads": 1}
    valid = [rows.create_valid(*held_out[0])]
    source = lightgbm.train(params, rows, valid_sets=valid, keep_training_booster=True)
    assert from_lightgbm(source).booster.rounds == source.best_iteration < source.num_trees()


def test_files_need_neither_library(tmp_path):
    xgboost.XGBRegressor(**SMALL).fit(X, LABELS["real"]).save_model(tmp_path / "x.json")
    lightgbm.LGBMRegressor(**QUIET).fit(X, LABELS["real"]).booster_.save_model(tmp_path / "l.txt")
    script = """
import sys; sys.modules["xgboost"] = sys.modules["lightgbm"] = None
from sparkgb import from_lightgbm, from_xgboost
for convert, file in ((from_xgboost, "x.json"), (from_lightgbm, "l.txt")):
    assert convert(file).booster.to_json() == convert(open(file).read()).booster.to_json()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_wrong_arguments():
    with pytest.raises(TypeError, match="not a LGBMRegressor"):
        from_xgboost(lightgbm.LGBMRegressor())
    with pytest.raises(InputError, match="fitted"):
        from_lightgbm(lightgbm.LGBMRegressor())
    with pytest.raises(InputError, match="fitted"):
        from_xgboost(xgboost.XGBRegressor())
    with pytest.raises(FileNotFoundError):
        from_lightgbm("absent.txt")


def test_named_features_are_plain_columns(spark, tmp_path):
    rows = frame()
    source = lightgbm.LGBMClassifier(**QUIET).fit(rows, np.array(["no", "yes"])[LABELS[2]])
    from_lightgbm(source).setContributionsCol("shap").save(str(tmp_path / "model"))
    model = sparkgb.GBTClassificationModel.load(str(tmp_path / "model")).setPredictedLabelCol("answer")
    table = spark.createDataFrame(rows.astype({"city": object, "size": int}).replace({np.nan: None}))
    answer, chances, shap = columns_of(model.transform(table), "answer", "probability", "shap")
    assert answer.tolist() == source.predict(rows).tolist()
    assert_allclose(chances, source.predict_proba(rows), atol=1e-12)
    assert_allclose(shap, source.predict(rows, pred_contrib=True), atol=1e-12)
    model.setFeaturesCols(["day", "city", "is_zero", "size"])
    with pytest.raises(InputError, match="'day' is of type date"):
        model.transform(table.withColumn("day", F.current_date()))


def test_unnamed_features_are_a_vector_or_the_columns_that_are_set(spark):
    source = xgboost.XGBRegressor(**SMALL).fit(X, LABELS["real"])
    table = spark.createDataFrame(X.tolist(), "a double, b double, c double, d double")
    vectors = VectorAssembler(inputCols=table.columns, outputCol="features", handleInvalid="keep")
    for found in (
        from_xgboost(source).transform(vectors.transform(table)),
        from_xgboost(source).setFeaturesCols(table.columns).transform(table),
    ):
        assert_allclose(columns_of(found, "prediction"), source.predict(X), **CLOSE)


def test_a_model_of_xgboost_spark_reads_codes_as_numbers_and_goes_on(spark):
    from xgboost.spark import SparkXGBClassifier

    rows = coded(spark).withColumn("margin", F.col("real") / 10).localCheckpoint()
    columns = {
        "features_col": "x",
        "label_col": "two",
        "probability_col": "chance",
        "base_margin_col": "margin",
    }
    sparse = {"enable_sparse_data_optim": True, "missing": 0.0}
    source = SparkXGBClassifier(n_estimators=3, max_depth=4, **columns | sparse).fit(rows)
    model = from_xgboost(source)
    check_same_columns(source, model, rows, "chance", "prediction", tolerance=1e-6)
    longer = sparkgb.GBTClassifier(initialModel=model, maxIter=2, engine="dataframe", maxDepth=1).fit(rows)
    history = longer.summary.objectiveHistory
    assert 2 * history[0] == pytest.approx(model.evaluateEachIteration(rows)[-1]) and history[-1] < history[0]
    source.set(source.features_cols, ["p", "q", "r"])
    assert from_xgboost(source).getFeaturesCols() == ["p", "q", "r"]
