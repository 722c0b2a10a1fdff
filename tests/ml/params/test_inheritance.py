"""More rounds go on with the same problem, and no Param acts by merely being set."""

import pytest

from sparkgb import Booster, GBTClassifier, GBTRegressor, InputError
from tests.data import FEATURES, LogCosh, messy
from tests.frames import columns_of, to_frame

PROBLEM = {
    "featuresCols": ["a", "b", "count"],
    "categoricalCols": ["count"],
    "lossType": "quantile",
    "quantile": 0.9,
    "monotoneConstraints": {"b": -1},
    "interactionConstraints": [["a", "b"]],
    "offsetCol": "shift",
    "stepSize": 0.3,
}
OTHERS = {
    "labelCol": "y",
    "weightCol": "w",
    "maxDepth": 2,
    "minInstancesPerNode": 30,
    "maxBins": 16,
    "seed": 3,
}


@pytest.fixture(scope="module")
def frame(spark):
    return to_frame(spark, messy()).selectExpr("*", "label * 2 AS y", "b / 9 AS shift", "count + 1 AS w")


@pytest.fixture(scope="module")
def first(frame):
    return GBTRegressor(maxIter=2, **PROBLEM, **OTHERS).fit(frame)


def test_what_is_unset_is_inherited(frame, first, tmp_path):
    expected = GBTRegressor(maxIter=4, **PROBLEM, **OTHERS).fit(frame).booster.to_json()
    estimator = GBTRegressor(initialModel=first, maxIter=1)
    for name, value in (PROBLEM | OTHERS).items():
        assert estimator.getOrDefault(name) == value and not estimator.hasDefault(name)
    estimator.save(str(tmp_path / "estimator"))
    second = GBTRegressor.load(str(tmp_path / "estimator")).fit(frame)
    assert GBTRegressor(initialModel=second, maxIter=1).fit(frame).booster.to_json() == expected
    booster = Booster.from_json(first.booster.to_json())
    assert GBTRegressor(initialModel=booster, maxIter=2, **OTHERS).fit(frame).booster.to_json() == expected


def test_a_users_loss_is_inherited_while_it_is_at_hand(frame):
    model = GBTRegressor(featuresCols=["b"], lossType=LogCosh(), maxIter=0).fit(frame)
    assert GBTRegressor(initialModel=model, maxIter=1).fit(frame).booster.loss == {"name": "custom"}
    with pytest.raises(InputError, match="set it again"):
        GBTRegressor(initialModel=model.booster).fit(frame)
    other = type("Other", (LogCosh,), {"gradient": lambda self, y, f: f - y})
    with pytest.raises(InputError, match="another Loss"):
        GBTRegressor(initialModel=model, lossType=other()).fit(frame)


def test_validation_rows_stay_held_out(frame):
    marked = frame.selectExpr("*", "count = 2 AS held")
    params = {"validationIndicatorCol": "held", "earlyStoppingRounds": 3, "evalMetric": "mae"}
    model = GBTRegressor(featuresCols=["b"], maxIter=1, **params).fit(marked)
    again, on_all = (GBTRegressor(initialModel=model, maxIter=1).fit(rows) for rows in (marked, frame))
    assert again.summary.validationHistory[0] == model.summary.validationHistory[model.summary.bestIteration]
    assert on_all.booster.trees[-1].cover[0] == 600


def test_features_are_matched_by_name_and_may_be_more(frame, first):
    wider = GBTRegressor(initialModel=first, featuresCols=["town", "count", "b", "a"], maxIter=2).fit(frame)
    assert "town" in wider.importances() and wider.getMonotoneConstraints() == {"b": -1}
    assert wider.booster.first(2).predict(frame.toPandas()).tolist() == list(
        columns_of(first.transform(frame), "prediction")
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"lossType": "squared"}, "lossType is 'squared'.*trained with 'quantile'"),
        ({"quantile": 0.5}, "quantile is 0.5, but initialModel was trained with 0.9"),
        ({"monotoneConstraints": {"b": 1}}, "monotoneConstraints.*'b'"),
        ({"monotoneConstraints": {"a": -1}}, "monotoneConstraints.*'a'"),
        ({"offsetCol": ""}, "offsetCol does not suit"),
        ({"featuresCols": ["a", "b"]}, "lacks the model's feature 'count'"),
        ({"categoricalCols": ["a"]}, "'a' is categorical in only one"),
    ],
)
def test_a_conflict_is_an_error(frame, first, params, message):
    with pytest.raises(InputError, match=message):
        GBTRegressor(initialModel=first, **params).fit(frame)


def test_new_constraints_must_hold_for_the_old_trees(frame, regressor):
    with pytest.raises(InputError, match="interactionConstraints: initialModel already lets"):
        GBTRegressor(initialModel=regressor, interactionConstraints=[["a", "town"]]).fit(frame)


def test_a_regressor_cannot_start_a_classifier(frame, first):
    with pytest.raises(InputError, match="initialModel is a regression model"):
        GBTClassifier(initialModel=first).fit(frame)


@pytest.mark.parametrize("continues", [False, True])
def test_setting_params_to_the_values_in_force_changes_nothing(frame, first, continues):
    rows = frame.selectExpr("*", "abs(b * 1000) % 3 < 1 AS held")
    params = {"initialModel": first} if continues else {"featuresCols": FEATURES, "stepSize": 0.002}
    estimator = GBTRegressor(validationIndicatorCol="held", maxIter=4, **params)
    model = estimator.fit(rows)
    in_force = {param: estimator._optional(param.name) for param in estimator.params}
    assert model.summary.totalIterations == 4
    for same in (estimator.extractParamMap(), in_force, {} if continues else model.extractParamMap()):
        assert estimator.fit(rows, same).booster.to_json() == model.booster.to_json()


def test_depth_zero_is_no_limit_beside_max_leaves(frame):
    estimator = GBTRegressor(featuresCols=FEATURES, maxIter=1, maxDepth=0)
    alone, limited = estimator.fit(frame, [{}, {estimator.maxLeaves: 31}])
    assert (alone.totalNumNodes, limited.totalNumNodes) == (1, 61)


@pytest.mark.parametrize(
    ("params", "message"),
    [({"quantile": 0.9}, "set lossType='quantile'"), ({"impurity": "entropy"}, "entropy")],
)
def test_a_param_that_would_be_passed_over_is_refused(frame, params, message):
    with pytest.raises(InputError, match=message):
        GBTRegressor(featuresCols=FEATURES, **params).fit(frame)
