"""A user's Loss that is right is minimised, and one that is wrong is named."""

import numpy as np
import pytest

from sparkgb import Loss, LossError
from tests.data import messy, of_matrix, partitions_of, run, train

X = np.random.default_rng(0).normal(size=(1500, 2))
FAST = {"rounds": 25, "step_size": 0.3, "max_depth": 4}


def loss_of(value, gradient, hessian=None, link="identity"):
    methods = {"value": value, "gradient": gradient, "hessian": hessian}
    members = {name: staticmethod(method) for name, method in methods.items() if method}
    return type("Mine", (Loss,), members | {"link": link})()


LOG_COSH = loss_of(
    lambda y, f: np.logaddexp(f - y, y - f), lambda y, f: np.tanh(f - y), lambda y, f: 1 - np.tanh(f - y) ** 2
)
MAPE = loss_of(lambda y, f: abs(f - y) / y, lambda y, f: np.sign(f - y) / y)


@pytest.mark.parametrize("deviation", [1e-3, 1, 30, 1e5])
def test_log_cosh_is_minimised_at_any_scale(deviation):
    y = deviation * X[:, 0]
    assert np.std(train(of_matrix(X, y), loss=LOG_COSH, **FAST).predict(X) - y) < 0.06 * deviation


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "huber", "huberDelta": 1.0},
        {"loss": loss_of(lambda y, f: abs(f - y), lambda y, f: np.sign(f - y), lambda y, f: 1)},
        {"loss": loss_of(lambda y, f: abs(f - y), lambda y, f: np.sign(f - y), lambda y, f: 0)},
        {"loss": loss_of(lambda y, f: (f - y) ** 2, lambda y, f: f - y, lambda y, f: 1000)},
    ],
    ids=["narrow huber", "stand-in hessian", "zero hessian", "hessian far too large"],
)
def test_a_hessian_that_is_a_poor_guide_does_not_stall_the_fit(settings):
    y = 1e5 * X[:, 0]
    assert np.std(train(of_matrix(X, y), **FAST, **settings).predict(X) - y) < 6e3


@pytest.mark.parametrize(
    "loss",
    [
        MAPE,
        loss_of(lambda y, f: (f / y - 1) ** 2, lambda y, f: 2 * (f - y) / y**2),
        loss_of(lambda y, f: np.exp(f) - y * f, lambda y, f: np.exp(f) - y, link="log"),
        loss_of(lambda y, f: np.log(f / y) ** 2, lambda y, f: 2 * np.log(f / y) / f),
    ],
    ids=["mape", "squared percentage", "poisson", "undefined below zero"],
)
def test_a_loss_without_a_hessian_is_minimised_where_rows_differ_in_scale(loss):
    y = np.exp(X[:, 0])
    built_in = train(of_matrix(X, y, weight=1 / y), loss="absolute", **FAST)
    found, expected = (
        np.mean(abs(b.predict(X) / y - 1)) for b in (train(of_matrix(X, y), loss=loss, **FAST), built_in)
    )
    assert found < 1.2 * expected < 0.1


def test_searched_leaves_obey_constraints_on_any_partitioning():
    table, settings = messy(), {"loss": MAPE, "monotone": {"b": 1}, "sample_rate": 0.8}
    booster = train(table, **settings)
    assert train(partitions_of(table, 4), **settings).to_json() == booster.to_json()
    lower, higher = (booster.predict(table.set_column(1, "b", [np.full(600, b)])) for b in (-1.0, 1.0))
    assert (lower <= higher).all() and (lower < higher).any()


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ((lambda y, f: (f - y) ** 2, lambda y, f: y - f), "Mine.gradient has the wrong sign"),
        ((lambda y, f: abs(f - y), lambda y, f: f - y), "Mine.gradient is not the derivative"),
        ((lambda y, f: np.where(f > y, 4, 1) * (f - y) ** 2, lambda y, f: f - y), "not the derivative"),
        ((lambda y, f: (f - y) ** 2, lambda y, f: f - y + 0.1), "not the derivative"),
        ((lambda y, f: abs(f - y), lambda y, f: 0), "not the derivative"),
        ((lambda y, f: (f - y) ** 2, lambda y, f: f - y, lambda y, f: -1), "Mine.hessian has the wrong sign"),
        ((lambda y, f: -((f - y) ** 2), lambda y, f: y - f), "Mine has no minimum"),
        ((lambda y, f: f - y, lambda y, f: 1), "Mine has no minimum"),
    ],
)
def test_a_wrong_loss_is_named(methods, message):
    with pytest.raises(LossError, match=message):
        train(of_matrix(X, X[:, 0]), loss=loss_of(*methods))


def mean_loss(loss, y, **settings):
    """After the fit, as a share of that at the base score."""
    objective = run(of_matrix(X, y), **FAST | settings, loss=loss)[1].objective
    return objective[-1] / objective[0]


def test_losses_that_are_steep_flat_or_undefined_far_from_the_labels_are_minimised():
    counts = np.random.default_rng(1).poisson(np.exp(X[:, 0]))
    linex = loss_of(
        lambda y, f: np.exp(f - y) - (f - y) - 1, lambda y, f: np.exp(f - y) - 1, lambda y, f: np.exp(f - y)
    )
    poisson = loss_of(lambda y, f: f - y - y * np.log(f / np.maximum(y, 1)), lambda y, f: 1 - y / f)
    welsch = loss_of(
        lambda y, f: 1 - np.exp(-((f - y) ** 2) / 2), lambda y, f: (f - y) * np.exp(-((f - y) ** 2) / 2)
    )
    assert mean_loss(linex, 9 * X[:, 0]) < 0.05
    assert mean_loss(poisson, counts) < 0.45
    assert mean_loss(welsch, np.append(1e6, X[1:, 0])) < 0.05


def test_rounding_in_the_value_is_not_taken_for_a_wrong_gradient():
    loss = loss_of(
        lambda y, f: np.sqrt(1 + (f - y) ** 2) - 1, lambda y, f: (f - y) / np.sqrt(1 + (f - y) ** 2)
    )
    assert mean_loss(loss, 1e-6 * X[:, 0]) < 0.05


def test_tied_labels_do_not_stall_an_absolute_loss():
    y, loss = (
        np.clip(np.round(3 + X[:, 0]), 1, 5),
        loss_of(lambda y, f: abs(f - y), lambda y, f: np.sign(f - y)),
    )
    assert mean_loss(loss, y) < mean_loss("absolute", y) + 0.02


def test_one_huge_label_does_not_stop_a_search_for_each_leaf():
    booster = train(of_matrix(X, np.append(1e9, X[1:, 0])), loss="huber", huberDelta=0.001, **FAST)
    assert np.median(abs(booster.predict(X) - X[:, 0])) < 0.05
