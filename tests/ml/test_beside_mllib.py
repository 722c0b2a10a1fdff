"""On data where both libraries must grow the same tree, every public method gives MLlib's answer."""

import copy
import inspect
import pickle

import joblib
import numpy as np
import pytest
from pyspark.ml import classification, regression
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.linalg import Vector, Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import DataFrame

import sparkgb
from tests.data import LogCosh
from tests.frames import columns_of

pytestmark = pytest.mark.floor

ONE_TREE = {"numTrees": 1, "bootstrap": False, "maxDepth": 2, "weightCol": "w"}
POINT = Vectors.dense(3.0, 1.0)


def rows_of(spark, classes):
    random = np.random.default_rng(classes)
    x = random.integers(0, 4, (400, 2)) * 1.0
    signal = x[:, 0] * 2 + x[:, 1] * (x[:, 0] - 1.2) + random.normal(size=400)
    y = (
        np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal)
        if classes
        else signal + 50
    )
    rows = [
        (Vectors.dense(row), float(label), 1.0 + place % 3)
        for place, (row, label) in enumerate(zip(x, y, strict=True))
    ]
    return spark.createDataFrame(rows, ["features", "label", "w"])


def plain(value):
    if isinstance(value, DataFrame):
        return np.array(value.collect())
    return value.toArray() if isinstance(value, Vector) else value


def assert_agree(ours, theirs, names):
    for name in names:
        found, expected = getattr(ours, name), getattr(theirs, name)
        if callable(expected):
            arguments = [POINT] * ("value" in inspect.signature(expected).parameters)
            found, expected = found(*arguments), expected(*arguments)
        if isinstance(expected, DataFrame):
            assert found.columns == expected.columns, name
        if isinstance(expected, str):
            assert found == expected, name
        else:
            np.testing.assert_allclose(plain(found), plain(expected), atol=1e-9, err_msg=name)


SHARED = ["predict", "predictLeaf", "numFeatures", "featureImportances"]
OF_MODELS = [*SHARED, "getNumTrees", "totalNumNodes", "treeWeights"]
OF_TREES = [*SHARED, "depth", "numNodes"]
OF_CLASSES = ["predictRaw", "predictProbability", "numClasses"]


def test_a_regression_forest(spark):
    rows = rows_of(spark, 0)
    ours, theirs = (library.RandomForestRegressor(**ONE_TREE).fit(rows) for library in (sparkgb, regression))
    assert_agree(ours, theirs, OF_MODELS)
    assert_agree(ours.trees[0], theirs.trees[0], OF_TREES)
    forest = sparkgb.RandomForestRegressor(numTrees=3).fit(rows)
    assert np.mean([tree.predict(POINT) for tree in forest.trees]) == pytest.approx(forest.predict(POINT))
    by_tree = [columns_of(tree.transform(rows), "prediction") for tree in forest.trees]
    np.testing.assert_allclose(np.mean(by_tree, axis=0), columns_of(forest.transform(rows), "prediction"))
    importances = np.mean([tree.featureImportances.toArray() for tree in forest.trees], axis=0)
    np.testing.assert_allclose(forest.featureImportances.toArray(), importances)


@pytest.mark.parametrize(("classes", "impurity"), [(2, "gini"), (3, "entropy")])
def test_a_classifying_forest_and_its_summaries(spark, classes, impurity):
    rows = rows_of(spark, classes)
    params = ONE_TREE | {"impurity": impurity, "maxDepth": classes - 1}
    ours, theirs = (
        library.RandomForestClassifier(**params).fit(rows) for library in (sparkgb, classification)
    )
    assert_agree(ours, theirs, OF_MODELS + OF_CLASSES)
    assert_agree(ours.trees[0], theirs.trees[0], OF_TREES + OF_CLASSES)
    expected = theirs.evaluate(rows)
    names = [name for name in dir(type(expected)) if not name.startswith("_") and name != "predictions"]
    assert_agree(ours.evaluate(rows), expected, names)
    for rdd in spark.sparkContext._jsc.getPersistentRDDs().values():  # MLlib's curves stay cached
        rdd.unpersist()
    assert ours.summary.accuracy == pytest.approx(expected.accuracy) and ours.summary.engine == "resident"
    again = pickle.loads(pickle.dumps(ours))
    assert again.summary == ours.summary
    with pytest.raises(sparkgb.InputError, match="model.evaluate"):
        _ = again.summary.predictions


@pytest.mark.parametrize(
    "name", [name for name in sparkgb.__all__ if name.endswith(("Classifier", "Regressor"))]
)
def test_estimators_pickle(name):
    estimator = getattr(sparkgb, name)(maxDepth=3, featuresCols=["a"])
    again = pickle.loads(pickle.dumps(estimator))
    assert again.extractParamMap() == estimator.extractParamMap()
    with pytest.raises(ValueError, match="maxDepth"):
        again.setMaxDepth(-1)


def test_models_pickle(classifier, vectors, tmp_path):
    joblib.dump(classifier, tmp_path / "model")
    for again in (joblib.load(tmp_path / "model"), copy.deepcopy(classifier)):
        assert again.transform(vectors).collect() == classifier.transform(vectors).collect()


def test_a_tuned_model_whose_grid_holds_a_loss_is_saved(vectors, tmp_path):
    estimator, loss = sparkgb.GBTRegressor(maxIter=0), LogCosh()
    grid = ParamGridBuilder().addGrid(estimator.lossType, [loss]).build()
    tuned = CrossValidator(
        estimator=estimator, estimatorParamMaps=grid, evaluator=RegressionEvaluator(), numFolds=2
    ).fit(vectors)
    assert tuned.bestModel.getLossType() is loss
    tuned.save(str(tmp_path / "tuned"))
    loaded = CrossValidatorModel.load(str(tmp_path / "tuned"))
    assert loaded.bestModel.booster.to_json() == tuned.bestModel.booster.to_json()
