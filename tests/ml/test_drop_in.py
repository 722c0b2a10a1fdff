"""A script for pyspark.ml's GBT needs only another import."""

import inspect

import numpy as np
import pytest
from pyspark.ml import classification, regression
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.ml.linalg import Vectors

import sparkgb
from sparkgb import GBTClassifier, GBTRegressor, InputError
from tests.data import messy
from tests.frames import columns_of, to_frame

pytestmark = pytest.mark.floor

THEIRS = [
    classification.GBTClassifier,
    classification.GBTClassificationModel,
    classification.RandomForestClassifier,
    classification.RandomForestClassificationModel,
    regression.GBTRegressor,
    regression.GBTRegressionModel,
    regression.RandomForestRegressor,
    regression.RandomForestRegressionModel,
]


@pytest.mark.parametrize("theirs", THEIRS, ids=lambda kind: kind.__name__)
def test_no_public_name_is_missing(theirs):
    ours = getattr(sparkgb, theirs.__name__)
    for name in dir(theirs):
        if not name.startswith("_"):
            assert callable(getattr(ours, name)) == callable(getattr(theirs, name)), name
    if hasattr(theirs, "setParams"):
        assert set(inspect.signature(theirs.__init__).parameters) <= set(
            inspect.signature(ours.__init__).parameters
        )


@pytest.mark.parametrize(
    "name", [name for name in sparkgb.__all__ if name.endswith(("Classifier", "Regressor"))]
)
def test_every_param_has_a_keyword_a_getter_and_a_setter(name):
    estimator = getattr(sparkgb, name)(**{"thresholds": [1, 2]} if "Classifier" in name else {})
    assert {param.name for param in estimator.params} == set(
        inspect.signature(estimator.setParams).parameters
    )
    for param in estimator.params:
        title = param.name[0].upper() + param.name[1:]
        value = getattr(estimator, f"get{title}")()
        assert getattr(estimator, f"set{title}")(value) is estimator
        assert estimator.isSet(param) == (value is not None)
        assert getattr(estimator, f"get{title}")() == value


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"max_depth": 3}, TypeError, "no Param 'max_depth'; did you mean 'maxDepth'"),
        ({"maxDepth": 31}, ValueError, "maxDepth must be a whole number from 0 to 30, not 31"),
        ({"maxIter": 2.5}, TypeError, "maxIter"),
        ({"maxBins": 70000}, ValueError, "maxBins"),
        ({"stepSize": 0}, ValueError, "stepSize"),
        ({"regLambda": float("nan")}, ValueError, "regLambda"),
        ({"lossType": "squared"}, ValueError, "lossType must be one of logistic"),
        ({"featureSubsetStrategy": "1.5"}, ValueError, "featureSubsetStrategy"),
        ({"featuresCols": "a"}, TypeError, "featuresCols must be a list"),
        ({"monotoneConstraints": {"a": 2}}, ValueError, "monotoneConstraints"),
        ({"thresholds": [0, 0]}, ValueError, "thresholds"),
        ({"portRange": "9-1"}, ValueError, "portRange"),
    ],
)
def test_a_bad_param_is_refused_at_once(params, error, message):
    with pytest.raises(error, match=message):
        GBTClassifier(**params)


def test_single_rows_and_trees_agree_with_transform(classifier, vectors):
    scored = classifier.copy().setLeafCol("leaves").setContributionsCol("shap").transform(vectors)
    for row in scored.take(20):
        assert classifier.predict(row.features) == row.prediction
        assert classifier.predictRaw(row.features) == row.rawPrediction
        assert classifier.predictProbability(row.features) == row.probability
        assert classifier.predictLeaf(row.features) == row.leaves
        assert [tree.predictLeaf(row.features) for tree in classifier.trees] == list(row.leaves)
        score = classifier.booster.start[0] + np.dot(
            classifier.treeWeights, [t.predict(row.features) for t in classifier.trees]
        )
        assert list(row.rawPrediction) == pytest.approx([-score / 2, score / 2])
        assert row.probability[1] == pytest.approx(1 / (1 + np.exp(-score)))
        assert len(row.shap) == 3 and sum(row.shap) == pytest.approx(score)
    assert classifier.predict(Vectors.sparse(2, {0: 1.5})) == classifier.predict(Vectors.dense(1.5, 0))
    assert scored.schema["prediction"].metadata == {"ml_attr": {"type": "nominal", "num_vals": 2}}
    assert scored.schema["probability"].metadata == {"ml_attr": {"num_attrs": 2}}


def test_the_models_facts(classifier):
    assert (classifier.getNumTrees, classifier.numFeatures, classifier.numClasses) == (5, 2, 2)
    assert classifier.totalNumNodes == sum(tree.numNodes for tree in classifier.trees)
    assert classifier.toDebugString.count("Predict:") == (classifier.totalNumNodes + 5) / 2
    assert classifier.featureImportances.toArray().sum() == pytest.approx(1)
    assert list(classifier.importances()) == ["b", "count"]
    assert classifier.importances("count") != classifier.importances("gain")
    assert classifier.getStepSize() == classifier.treeWeights[0]


def test_losses_by_round_count_a_tree_for_each_class(spark):
    frame = to_frame(spark, messy(classes=3))
    model = GBTClassifier(featuresCols=["a", "b"], maxIter=2).fit(frame)
    assert model.evaluateEachIteration(frame) == pytest.approx(
        2 * np.array(model.summary.objectiveHistory[1:])
    )


def test_evaluators_thresholds_and_losses_by_round(classifier, vectors):
    scored = classifier.transform(vectors)
    assert BinaryClassificationEvaluator().evaluate(scored) > 0.7
    log_loss = MulticlassClassificationEvaluator(metricName="logLoss").evaluate(scored)
    assert classifier.summary.objectiveHistory[-1] == pytest.approx(log_loss)
    assert classifier.evaluateEachIteration(vectors) == pytest.approx(
        2 * np.array(classifier.summary.objectiveHistory[1:])
    )
    wary = classifier.transform(vectors, {classifier.thresholds: [0.3, 0.7]})
    probability, prediction = columns_of(wary, "probability", "prediction")
    np.testing.assert_array_equal(prediction, probability[:, 1] > 0.7)
    with pytest.raises(InputError, match="thresholds has 3 values"):
        classifier.transform(vectors, {classifier.thresholds: [1, 1, 1]})


def test_a_regressors_predictions_residuals_and_errors(spark, regressor):
    table = messy(seed=1)
    frame, expected = to_frame(spark, table), regressor.booster.predict(table)
    prediction, residual = columns_of(
        regressor.pseudoResiduals(regressor.transform(frame)), "prediction", "pseudoResidual"
    )
    np.testing.assert_array_equal(prediction, expected)
    np.testing.assert_array_equal(residual, table["label"].to_numpy() - expected)
    assert regressor.evaluateEachIteration(frame, "squared")[-1] == pytest.approx(np.mean(residual**2))
    assert regressor.evaluateEachIteration(frame, "absolute")[-1] == pytest.approx(np.mean(np.abs(residual)))


def test_validation_tol_stops_at_the_first_small_gain(vectors):
    frame = vectors.selectExpr("*", "abs(b * 1000) % 3 < 1 AS held")
    model = GBTRegressor(validationIndicatorCol="held", validationTol=0.02).fit(frame)
    history = np.array(model.summary.validationHistory)
    is_enough = -np.diff(history) > 0.02 * history[1:]
    assert is_enough[:-1].all() and not is_enough[-1]
    assert model.getNumTrees == model.summary.bestIteration == history.argmin()


def test_explain_params_gives_the_values_in_force(regressor):
    assert "(default: 255)" in GBTClassifier().explainParams()
    assert GBTRegressor(initialModel=regressor).explainParam("maxDepth").endswith("(inherited: 3)")
