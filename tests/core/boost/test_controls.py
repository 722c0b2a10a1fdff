import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from sparkgb import InputError
from tests.data import PLAIN, messy, of_matrix, run, train


def wavy(rows=1500):
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, (rows, 4))
    return x, x[:, 0] + np.sin(4 * x[:, 0]) - x[:, 1] + np.cos(5 * x[:, 1]) * x[:, 2] + x[:, 2] * (
        1 + x[:, 3]
    )


def rows_in_leaves(booster, x, weight=None):
    nodes = booster.predictor.leaves(booster._read(x, None)[0])
    return np.concatenate([np.bincount(np.unique(tree, return_inverse=True)[1], weight) for tree in nodes])


@pytest.mark.parametrize(
    "settings", [{}, {"loss": "absolute"}, {"step_rule": "lineSearch"}, {"max_leaves": 20}]
)
def test_monotone_constraints_hold_on_a_grid(settings):
    x, y = wavy()
    booster = train(of_matrix(x, y), rounds=15, monotone={"f0": 1, "f1": -1}, **settings)
    for feature, direction in ((0, 1), (1, -1)):
        grid = np.repeat(x[:50], 80, axis=0)
        grid[:, feature] = np.tile(np.linspace(-2.2, 2.2, 80), 50)
        changes = direction * np.diff(booster.predict(grid).reshape(50, 80))
        assert changes.min() >= 0 and changes.max() > 0


def test_features_of_different_groups_add_up():
    x, y = wavy()
    booster = train(of_matrix(x, y), rounds=15, interactions=[["f2", "f3"]])

    def interaction(features):
        first, second = x[:300].copy(), x[300:600].copy()
        first[:, features], second[:, features] = x[300:600, features], x[:300, features]
        crossed = booster.predict(first) + booster.predict(second)
        return np.abs(crossed - booster.predict(x[:300]) - booster.predict(x[300:600])).max()

    assert max(interaction([0]), interaction([1]), interaction([2, 3])) < 1e-9 < 0.5 < interaction([2])


def test_leaves_are_no_smaller_than_asked():
    x, y = wavy()
    weight = np.random.default_rng(1).uniform(0.1, 5, len(y))
    table = of_matrix(x, y, weight=weight)
    assert 40 <= rows_in_leaves(train(table, min_rows=40), x).min() < 45
    assert 100 <= rows_in_leaves(train(table, min_child_weight=100.0), x, weight).min() < 120
    assert 0.1 <= rows_in_leaves(train(table, min_weight_fraction=0.1), x, weight).min() / weight.sum() < 0.12


def test_penalties_shrink_a_leaf_as_stated_and_a_split_needs_its_gain():
    x = np.repeat([[0.0], [1.0]], 10, axis=0)
    table, once = of_matrix(x, 4 * x[:, 0] - 2), {"rounds": 1, "step_size": 1.0}
    assert train(table, reg_lambda=5.0, reg_alpha=2.0, **once).predict([[1.0]]) == pytest.approx(
        (20 - 2) / (10 + 5)
    )
    assert [train(table, min_gain=gain, **once, **PLAIN).trees[0].depth for gain in (3.9, 4.1)] == [1, 0]


def test_sampling_takes_its_share_and_follows_the_seed():
    x, y = wavy()
    first, again, other = (train(of_matrix(x, y), sample_rate=0.3, seed=seed) for seed in (1, 1, 2))
    assert first.to_json() == again.to_json() != other.to_json()
    sizes = [tree.cover[0] for tree in first.trees]
    assert len(set(sizes)) > 1 and np.mean(sizes) == pytest.approx(450, rel=0.06)
    stumps = train(of_matrix(x, y), feature_subset="1", max_depth=1, rounds=30)
    assert {tree.feature[0] for tree in stumps.trees} == {0, 1, 2, 3}


def test_an_offset_is_added_to_the_scores():
    x, y = wavy()
    offset = np.random.default_rng(1).normal(0, 10, len(y))
    shifted = train(of_matrix(x, y + offset, offset=offset), max_depth=2)
    np.testing.assert_allclose(
        shifted.predict(x, offset) - offset, train(of_matrix(x, y), max_depth=2).predict(x), atol=1e-8
    )


METRICS = {
    "rmse": (0, lambda y, p, w: np.sqrt(metrics.mean_squared_error(y, p, sample_weight=w))),
    "mae": (0, lambda y, p, w: metrics.mean_absolute_error(y, p, sample_weight=w)),
    "loss": (3, lambda y, p, w: metrics.log_loss(y, p, sample_weight=w)),
    "error": (3, lambda y, p, w: 1 - metrics.accuracy_score(y, p.argmax(axis=1), sample_weight=w)),
    "auc": (2, lambda y, p, w: metrics.roc_auc_score(y, p[:, 1], sample_weight=w)),
}


@pytest.mark.parametrize("metric", METRICS)
def test_early_stopping_ends_at_the_best_round(metric):
    classes, measure = METRICS[metric]
    is_held = np.arange(600) % 3 == 0
    table = messy(classes=classes).append_column("weight", [np.arange(600) % 4 + 0.5])
    held, settings = table.filter(is_held), {"step_size": 0.6, **PLAIN}
    marked = table.append_column("validation", [is_held])
    booster, progress = run(marked, bool(classes), rounds=200, metric=metric, patience=4, **settings)
    best = (max if metric == "auc" else min)(progress.validation)
    assert progress.validation[booster.rounds] == best and progress.rounds == booster.rounds + 4
    expected = measure(held["label"].to_numpy(), booster.predict(held), held["weight"].to_numpy())
    assert best == pytest.approx(expected, abs=1e-3 if metric == "auc" else 1e-9)
    alone = train(table.filter(~is_held), bool(classes), rounds=booster.rounds, **settings)
    assert alone.to_json() == booster.to_json()


def test_a_model_goes_on_from_other_rows_with_other_categories():
    first = train(messy(seed=1))
    table = messy(seed=2)
    table = table.set_column(
        3, "town", pa.array([(town or "new").replace("1", "x") for town in table["town"].to_pylist()])
    )
    booster, progress = run(table, initial=first)
    np.testing.assert_array_equal(booster.first(5).predict(table), first.predict(table))
    assert progress.objective[-1] == pytest.approx(
        np.mean((booster.predict(table) - table["label"].to_numpy()) ** 2) / 2
    )


@pytest.mark.parametrize(
    ("classes", "settings", "message"),
    [
        (0, {"monotone": {"town": 1}}, "'town' is categorical"),
        (0, {"monotone": {"nope": 1}}, "'nope' is not one of the features"),
        (3, {"monotone": {"a": 1}}, "regression or two classes"),
        (3, {"loss": "exponential"}, "has 3 classes"),
        (0, {"loss": "poisson", "initial": "squared"}, "initialModel was trained with 'squared'"),
        (2, {"initial": "squared"}, "initialModel is a regression model"),
    ],
)
def test_settings_that_do_not_suit_the_data_are_refused(classes, settings, message):
    if "initial" in settings:
        settings = settings | {"initial": train(messy())}
    with pytest.raises(InputError, match=message):
        train(messy(classes=classes), bool(classes), **settings)


def test_adaboost_stops_early_on_auc():
    is_held = np.arange(600) % 3 == 0
    table = messy(classes=2).append_column("validation", [is_held])
    booster, progress = run(table, True, method="adaboost", metric="auc", rounds=20)
    held = table.filter(is_held)
    area = metrics.roc_auc_score(held["label"], booster.predict(held)[:, 1])
    assert area > 0.8 and max(progress.validation) == pytest.approx(area, abs=1e-3)


def test_a_forest_without_weights_keeps_to_a_weight_fraction():
    x, y = wavy()
    forest = train(of_matrix(x, y), method="forest", bootstrap=True, min_weight_fraction=0.05)
    assert 75 <= min(tree.cover.min() for tree in forest.trees) < 90
