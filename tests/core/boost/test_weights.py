"""Weights multiply the loss, and their unit never matters to a default."""

import numpy as np
import pytest

from tests.data import messy, of_matrix, train

CASES = {
    "logistic": (2, {}),
    "softmax": (3, {}),
    "squared": (0, {}),
    "poisson": (0, {"loss": "poisson"}),
    "huber": (0, {"loss": "huber"}),
    "quantile": (0, {"loss": "quantile", "quantile": 0.8}),
    "sampled": (0, {"sample_rate": 0.6}),
    "few bins": (0, {"max_bins": 4}),
    "forest": (3, {"method": "forest", "bootstrap": True}),
    "adaboost": (3, {"method": "adaboost"}),
}


def weighted(table, weight):
    return table.append_column("weight", [weight * 1.0])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", ["uneven", "whole", "equal"])
def test_the_unit_of_the_weights_does_not_change_the_predictions(case, kind):
    classes, settings = CASES[case]
    if (
        kind == "whole"
    ):  # so few distinct gradients make small nodes' splits tie exactly, and rounding decides
        settings = settings | {"max_depth": 3}
    table, random = messy(classes=classes), np.random.default_rng(0)
    weight = {
        "uneven": random.lognormal(size=600),
        "whole": random.integers(1, 4, 600),
        "equal": np.ones(600),
    }
    expected = train(table if kind == "equal" else weighted(table, weight[kind]), bool(classes), **settings)
    for unit in (1e-7, 0.37, 1234.5):
        found = train(weighted(table, weight[kind] * unit), bool(classes), **settings)
        np.testing.assert_allclose(found.predict(table), expected.predict(table), rtol=1e-6, atol=1e-9)


def test_weights_in_dollars_do_not_overfit():
    random = np.random.default_rng(0)
    x = random.normal(size=(13000, 2))
    y = (random.random(13000) < 1 / (1 + np.exp(-x[:, 0]))) * 1
    booster = train(of_matrix(x[:3000], y[:3000], weight=random.lognormal(7, 1, 3000)), True, rounds=100)
    assert -np.log(booster.predict(x[3000:])[np.arange(10000), y[3000:]]).mean() < 0.64


def test_with_textbook_settings_a_weight_is_that_many_copies_of_the_row():
    table = messy(classes=2).drop(["town"])
    times = np.random.default_rng(0).integers(0, 4, len(table))
    repeated = table.take(np.repeat(np.arange(len(table)), times))
    textbook = {"reg_lambda": 3.0, "min_child_weight": 2.0}
    assert (
        train(weighted(table, times), True, **textbook).to_json()
        == train(repeated, True, **textbook).to_json()
    )
