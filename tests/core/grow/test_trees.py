"""The trees are those of naive versions and of scikit-learn."""

import numpy as np
import pytest
from sklearn import datasets, ensemble, tree

from tests.core.grow import naive
from tests.data import PLAIN, of_matrix, run, train


def small(rows=121, seed=0, missing=0.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * (x[:, 2] > 0) + random.normal(0, 0.5, rows)
    x[random.random(x.shape) < missing] = np.nan
    return x, y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("depth", "leaves"), [(3, None), (30, 7), (3, 6)])
def test_newton_trees_equal_naive_ones(seed, depth, leaves):
    x, y = small(seed=seed, missing=0.15)
    y = (y > 0) * 1.0
    weightless = {"min_child_weight": 0.0, "reg_lambda": 2.0, "step_size": 0.5, "rounds": 3}
    booster = train(of_matrix(x, y), True, max_depth=depth, max_leaves=leaves, **weightless)
    expected = naive.newton_logistic(x, y, 3, depth, 0.5, 2.0, leaves or np.inf)
    np.testing.assert_allclose(booster.scores(x), expected, atol=1e-10)


@pytest.mark.parametrize("loss", ["squared", "absolute", "logistic"])
def test_line_search_equals_friedmans_algorithm(loss):
    x, y = small()
    if loss == "logistic":
        y = (y > 0) * 1.0
    gradient, start = {
        "squared": (lambda y, f: f - y, y.mean()),
        "absolute": (lambda y, f: np.sign(f - y), np.median(y)),
        "logistic": (lambda y, f: 1 / (1 + np.exp(-f)) - y, np.log(abs(y.mean() / (1 - y.mean())))),
    }[loss]
    booster = train(
        of_matrix(x, y), loss == "logistic", loss=loss, step_rule="lineSearch", max_depth=2, step_size=0.7
    )
    scores, weights = naive.friedman(x, y, gradient, start, rounds=5, depth=2, step_size=0.7)
    np.testing.assert_allclose(booster.scores(x), scores, atol=1e-8)
    np.testing.assert_allclose([tree.weight for tree in booster.trees], weights, rtol=1e-8)


@pytest.mark.parametrize("rule", [{"step_rule": "lineSearch"}, PLAIN])
def test_squared_loss_equals_scikit_learn(rule):
    x, y = small(rows=2000)
    x = x.round(1)
    theirs = ensemble.GradientBoostingRegressor(n_estimators=30, max_depth=3, learning_rate=0.3).fit(x, y)
    ours = train(of_matrix(x, y), rounds=30, max_depth=3, step_size=0.3, **rule)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-6)


def test_a_categorical_split_is_the_best_of_all_sets():
    random = np.random.default_rng(0)
    code = np.arange(800) % 8
    y = random.normal(size=8)[code] + random.normal(size=800)
    table = of_matrix(np.array([f"c{c}" if c else None for c in code], object)[:, None], y)
    booster = train(table, rounds=1, max_depth=1, step_size=1.0, **PLAIN)
    sides = [(subset >> code) & 1 == 1 for subset in range(1, 255)]
    least = min(y[side].var() * side.sum() + y[~side].var() * (~side).sum() for side in sides)
    assert ((booster.predict(table) - y) ** 2).sum() == pytest.approx(least)
    assert booster.predict([["never seen"]]) == booster.predict([[None]])


@pytest.mark.parametrize("classes", [2, 4])
def test_adaboost_equals_scikit_learns_samme(classes):
    x, y = datasets.make_classification(500, 6, n_informative=4, n_classes=classes, random_state=0)
    x = x.round(1)
    theirs = ensemble.AdaBoostClassifier(n_estimators=15, random_state=0).fit(x, y)
    ours = train(of_matrix(x, y), True, method="adaboost", rounds=15)
    np.testing.assert_allclose([tree.weight for tree in ours.trees], theirs.estimator_weights_, rtol=1e-8)
    np.testing.assert_array_equal(ours.predict(x).argmax(axis=1), theirs.predict(x))


def test_adaboost_stops_at_a_perfect_tree_and_at_a_useless_one():
    x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5, float)
    perfect = train(of_matrix(x, x[:, 0]), True, method="adaboost")
    assert len(perfect.trees) == 1 and (perfect.predict(x).argmax(axis=1) == x[:, 0]).all()
    useless, progress = run(of_matrix(x, (x[:, 0] != x[:, 1]) * 1.0), True, method="adaboost")
    assert not useless.trees and progress.rounds == 0


def test_a_forest_of_one_whole_tree_is_scikit_learns_tree():
    x, y = datasets.make_classification(2000, 5, n_informative=4, n_redundant=0, n_classes=3, random_state=0)
    x = x.round(1)
    one = {"method": "forest", "rounds": 1, "max_depth": 3, "min_rows": 30}
    theirs = tree.DecisionTreeClassifier(max_depth=3, min_samples_leaf=30).fit(x, y)
    np.testing.assert_allclose(
        train(of_matrix(x, y), True, **one).predict(x), theirs.predict_proba(x), atol=1e-9
    )
    theirs = tree.DecisionTreeRegressor(max_depth=3, min_samples_leaf=30).fit(x, y)
    np.testing.assert_allclose(train(of_matrix(x, y * 1.0), **one).predict(x), theirs.predict(x), atol=1e-9)


def test_a_forest_is_as_good_as_scikit_learns():
    x, y = datasets.make_friedman1(4000, random_state=0)
    theirs = ensemble.RandomForestRegressor(30, max_depth=9, max_features=4, random_state=0).fit(
        x[:2000], y[:2000]
    )
    ours = train(of_matrix(x[:2000], y[:2000]), method="forest", rounds=30, max_depth=9, bootstrap=True)
    errors = [np.std(model.predict(x[2000:]) - y[2000:]) for model in (ours, theirs)]
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("levels", [(2,) * 11, (2, 3, 2, 5, 7, 16, 40, 2, 3), (2, 300, 3, 2) * 9, (2,) * 200])
def test_features_that_share_a_column_split_as_they_would_alone(levels):
    random = np.random.default_rng(0)
    x = random.integers(0, levels, (301, len(levels))) * 1.0
    y = (np.sin(x @ random.normal(size=len(levels)) / 9) + x[:, 0] > random.normal(0.5, 0.3, 301)) * 1.0
    weight = random.uniform(0.5, 2, 301)  # so that no two splits are equally good
    booster = train(
        of_matrix(x, y, weight=weight), max_depth=3, max_bins=400, rounds=1, step_size=1.0, **PLAIN
    )
    expected = tree.DecisionTreeRegressor(max_depth=3).fit(x, y, weight).predict(x)
    np.testing.assert_allclose(booster.predict(x), expected, atol=1e-10)


@pytest.mark.parametrize("settings", [{}, {"sample_rate": 0.5}, {"method": "adaboost"}])
def test_each_leaf_knows_the_weight_of_its_training_rows(settings):
    x, y = small(rows=500)
    weight, is_held = np.random.default_rng(0).uniform(0, 3, 500), np.arange(500) % 5 == 0
    table = of_matrix(x, np.digitize(y, [-1, 1]) * 1.0, weight=weight, validation=is_held)
    booster = train(table, True, max_depth=3, **settings)
    saved = np.concatenate([own.leaf_weight for own in booster.from_json(booster.to_json()).trees])
    nodes = booster.predictor.leaves(booster._read(x, None)[0])
    expected = np.bincount(nodes.reshape(-1), np.tile(weight * ~is_held, len(nodes)))
    np.testing.assert_allclose(saved, expected, rtol=1e-12)
