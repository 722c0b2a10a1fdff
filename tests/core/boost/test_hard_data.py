import numpy as np
import pyarrow as pa
import pytest

from sparkgb import InputError
from tests.data import PLAIN, of_matrix, run, train

X = np.arange(100.0)[:, None]
STEP = (X[:, 0] >= 50) * 1.0


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber", "poisson", "gamma", "tweedie"])
def test_a_constant_label_gives_a_constant_model(loss):
    booster = train(of_matrix(X, np.full(100, 0.3), weight=X[:, 0] / 7), loss=loss)
    assert not booster.importances()
    np.testing.assert_allclose(booster.predict(X), 0.3, rtol=1e-12)


def test_useless_features_and_a_single_class_give_constant_models():
    table = pa.table({"same": np.ones(100), "null": pa.nulls(100, pa.string()), "label": STEP})
    np.testing.assert_allclose(train(table, True).predict(table), 0.5)
    for method in ("boosting", "adaboost"):
        assert train(of_matrix(X, np.ones(100)), True, method=method).predict(X).tolist() == [[0, 1]] * 100
    forest = train(of_matrix(X, np.ones(100)), True, method="forest", bootstrap=True)
    assert forest.predict(X).tolist() == [[0, 1]] * 100
    assert train(of_matrix(X, np.zeros(100)), loss="poisson").predict(X).max() < 1e-12


def test_large_close_feature_values_are_told_apart():
    assert (train(of_matrix(X + 1.7e9, STEP), True).predict(X + 1.7e9).argmax(axis=1) == STEP).all()


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
@pytest.mark.parametrize(("low", "gap"), [(0, 1e-9), (1e12, 1), (0, 1e-120), (0, 1e90)])
def test_labels_of_any_scale_are_fitted_as_well_as_0_and_1(low, gap, loss):
    expected = train(of_matrix(X, STEP), rounds=30, loss=loss).predict(X)
    found = (train(of_matrix(X, low + gap * STEP), rounds=30, loss=loss).predict(X) - low) / gap
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert np.abs(found - STEP).max() < 0.05


@pytest.mark.parametrize("weight", [1e-30, 1e30])
def test_weights_of_any_scale_train(weight):
    booster = train(of_matrix(X, STEP, weight=np.full(100, weight)), True, rounds=30)
    assert np.abs(booster.predict(X)[:, 1] - STEP).max() < 0.05


@pytest.mark.parametrize("settings", [PLAIN, {"min_child_weight": 0.0}], ids=["plain", "shrunk"])
def test_one_huge_label_does_not_erase_the_others(settings):
    x, y = np.append(X, [[1000.0]], axis=0), np.append(STEP, 1e12)
    booster = train(of_matrix(x, y), rounds=200, step_size=0.5, **settings)
    assert np.abs(booster.predict(X) - STEP).max() < 0.01


@pytest.mark.parametrize("rule", ["newton", "lineSearch"])
def test_separable_classes_and_rare_events_stay_finite(rule):
    _, progress = run(of_matrix(X, STEP), True, rounds=60, step_size=1.0, step_rule=rule, **PLAIN)
    assert progress.objective[-1] < 1e-9
    counts = np.where(X[:, 0] == 99, 1e6, 0.0)
    _, progress = run(of_matrix(X, counts), loss="poisson", rounds=30, step_size=1.0, step_rule=rule)
    assert progress.objective[-1] < progress.objective[0] / 50


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([-1, 1], [-1, 1]),
        ([2, 6], [0, 1, 2, 3, 4, 5, 6]),
        ([2, 3, 6], [0, 1, 2, 3, 4, 5, 6]),
        (["no", "Yes", "名"], ["Yes", "no", "名"]),
        ([True, False], [False, True]),
    ],
)
def test_class_labels_as_they_come(labels, classes):
    y = [labels[row * len(labels) // 100] for row in range(100)]
    booster = train(of_matrix(X, y), True)
    assert booster.classes == classes
    probabilities = booster.predict(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert [classes[place] for place in probabilities.argmax(axis=1)] == y
    assert not probabilities[:, [label not in labels for label in classes]].any()


@pytest.mark.parametrize("labels", [[0.5, 1], [-1, 0, 1], [0, 1000]])
def test_other_numbers_are_not_classes(labels):
    with pytest.raises(InputError, match="cast the column to string"):
        train(of_matrix(X[: len(labels)], labels), True)


def test_more_classes_than_the_limit_are_refused():
    with pytest.raises(InputError, match="more than 1,000 classes"):
        train(of_matrix(np.zeros((1001, 1)), [f"c{i}" for i in range(1001)]), True)


def test_a_validation_class_that_training_lacks_is_left_out():
    table = of_matrix(X, np.append(STEP[:-1], 2), validation=X[:, 0] % 10 == 9)
    assert run(table, True)[1].validation == run(table.slice(0, 99), True)[1].validation


def test_thousands_of_meaningless_categories_are_not_fitted():
    random = np.random.default_rng(0)
    x = random.normal(size=40000)
    names = [f"id{code}" for code in random.integers(0, 1500, 40000)]
    table = pa.table({"x": x, "id": names, "label": np.sin(3 * x) + random.normal(size=40000)})
    error = train(table.slice(0, 30000), rounds=50).predict(table.slice(30000)) - np.sin(3 * x[30000:])
    assert np.mean(error**2) < 0.02
