import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyspark.ml import classification, regression

import sparkgb
from sparkgb import InputError, from_mllib
from tests.application import Application
from tests.frames import columns_of
from tests.ml.importing.coded import CITIES, ODD, VALUES, check_same_columns, coded

SMALL = {"featuresCol": "x", "maxDepth": 3, "seed": 1, "leafCol": "leaf"}
OF_CLASSES = ("probability", "prediction", "rawPrediction", "leaf")


@pytest.fixture(scope="module")
def rows(spark):
    return coded(spark)


@pytest.fixture(scope="module")
def boosted(rows):
    params = {"labelCol": "two", "maxIter": 2}
    model = classification.GBTClassifier(**SMALL | params).fit(rows)
    return model.setThresholds([0.8, 0.2]).setProbabilityCol("chance")


def with_odd_rows(spark, model):
    thresholds = [tree.threshold[tree.feature == 0] for tree in model.booster.trees]
    near = [[a, 1, 0] for limit in np.concatenate(thresholds) for a in (limit, np.nextafter(limit, 9))]
    return coded(spark, np.concatenate([ODD, np.reshape(near, (-1, 3)), VALUES]))


@pytest.mark.floor
def test_a_boosted_classifier_keeps_its_columns_and_thresholds(spark, boosted, tmp_path):
    from_mllib(boosted).save(str(tmp_path / "model"))
    model = sparkgb.GBTClassificationModel.load(str(tmp_path / "model"))
    check_same_columns(boosted, model, with_odd_rows(spark, model), "chance", *OF_CLASSES[1:])
    assert_allclose(model.featureImportances.toArray(), boosted.featureImportances.toArray())


@pytest.mark.parametrize(
    ("kind", "params", "names"),
    [
        (regression.GBTRegressor, {"labelCol": "real", "maxIter": 2, "lossType": "absolute"}, ("leaf",)),
        (regression.RandomForestRegressor, {"labelCol": "real", "numTrees": 3}, ("leaf",)),
        (regression.DecisionTreeRegressor, {"labelCol": "real"}, ("prediction",)),
        (classification.RandomForestClassifier, {"labelCol": "three", "numTrees": 3}, OF_CLASSES),
        (classification.DecisionTreeClassifier, {"labelCol": "three"}, ("probability",)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_other_kinds(spark, rows, kind, params, names):
    source = kind(**SMALL | params).fit(rows)
    model = from_mllib(source)
    check_same_columns(source, model, with_odd_rows(spark, model), "prediction", *names)
    assert_allclose(model.featureImportances.toArray(), source.featureImportances.toArray())


def test_it_goes_on(rows, boosted):
    model = from_mllib(boosted)
    longer = sparkgb.GBTClassifier(initialModel=model, maxIter=2, engine="dataframe", maxDepth=1).fit(rows)
    history = longer.summary.objectiveHistory
    assert 2 * history[0] == pytest.approx(boosted.evaluateEachIteration(rows)[-1])
    assert history[-1] < history[0] and longer.getNumTrees == 4


def test_a_dataset_lends_its_names(spark, rows, boosted, tmp_path):
    boosted.save(str(tmp_path / "saved"))
    model = from_mllib(tmp_path / "saved", rows)
    assert model.importances().keys() == {"b", "city"}
    recoded = coded(spark, VALUES * [1, -1, 1] + [0, 6, 0], CITIES[::-1])
    assert_allclose(
        columns_of(model.transform(recoded), "chance"), columns_of(boosted.transform(rows), "chance")
    )


def test_other_stages_are_refused(spark):
    with pytest.raises(InputError, match="classification.GBTClassifier; it takes"):
        from_mllib(classification.GBTClassifier())


def over_connect(spark, folder):
    os.environ["SPARKML_TEMP_DFS_PATH"] = str(folder)
    rows = coded(spark)
    for estimator in (
        classification.GBTClassifier(labelCol="two", maxIter=2, **SMALL),
        classification.RandomForestClassifier(labelCol="three", numTrees=3, **SMALL),
        classification.DecisionTreeClassifier(labelCol="three", **SMALL),
    ):
        source = estimator.fit(rows)
        model = from_mllib(source)
        check_same_columns(source, model, with_odd_rows(spark, model), "probability", "prediction")
    assert not list(folder.iterdir())
    source.save(str(folder / "saved"))
    assert from_mllib(folder / "saved").booster.to_json() == model.booster.to_json()


@pytest.mark.cluster
def test_over_spark_connect(tmp_path):
    with Application({"remote": "local[2]", "spark.connect.grpc.binding.address": "127.0.0.1"}) as app:
        app.run(lambda spark: over_connect(spark, tmp_path))
