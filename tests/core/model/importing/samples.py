"""Rows to train the other libraries on, and rows that try their splits."""

import numpy as np
import pandas as pd

from sparkgb import Booster
from tests.data import of_matrix, run

ROWS = 500
_random = np.random.default_rng(0)
# A number with gaps, one without, one with many zeros, and the codes of a category with gaps.
X = np.column_stack(
    [
        _random.normal(size=(ROWS, 2)),
        _random.normal(size=ROWS) * (_random.random(ROWS) < 0.6),
        _random.integers(0, 7, ROWS),
    ]
)
SIGNAL = X[:, 0] + X[:, 1] ** 2 + np.where(X[:, 2] == 0, 2, X[:, 2]) + X[:, 3] % 3
X[:, [0, 3]] = np.where(_random.random((ROWS, 2)) < 0.1, np.nan, X[:, [0, 3]])
_RANKS = SIGNAL.argsort().argsort()
LABELS = {"real": SIGNAL, "positive": np.exp(SIGNAL / 3), 2: _RANKS * 2 // ROWS, 3: _RANKS * 3 // ROWS}
QUERIES = np.arange(ROWS) // 20


def frame():
    """The same rows with names, and with categories of text and of numbers."""
    cities = np.array(["Oslo", "Lima", "New York", 'a "b"', "Rome", "7", "Bern", None])
    return pd.DataFrame(
        {
            "a": X[:, 0],
            "city": pd.Categorical(cities[np.nan_to_num(X[:, 3], nan=7).astype(int)]),
            "is_zero": X[:, 2] == 0,
            "size": pd.Categorical(np.digitize(X[:, 1], [-1, 0, 1]) * 10 + 5),
        }
    )


def probes(booster):
    """Rows on and beside every threshold, as doubles and as float32, and rows with odd values."""
    cells = [(at, value) for at in range(3) for value in (np.nan, 0.0, -0.0, 1e-36, -1e-35, 1e-46, 1e30)]
    cells += [(3, value) for value in (np.nan, 0, 7, 99, -1)]
    for tree in booster.trees:
        for node in np.flatnonzero((tree.feature >= 0) & (np.abs(tree.threshold) < 1e30)):
            if node not in tree.categories:
                for limit in (tree.threshold[node], np.float32(tree.threshold[node])):
                    beside = np.nextafter(limit, np.array([-np.inf, limit, np.inf], limit.dtype))
                    cells += [(tree.feature[node], value) for value in beside]
    rows = np.tile(X[:12], (len(cells), 1, 1))
    for own, (feature, value) in zip(rows, cells, strict=True):
        own[:, feature] = value
    return np.concatenate([X, *rows])


def predictions(booster, x):
    """In the shape that the other libraries give."""
    if len(booster.readout.levels) > 1:
        return booster.scores(x)
    found = booster.predict(x)
    return found[:, 1] if booster.link == "logit" and booster.classes else found


def check_goes_on(booster, label, **columns):
    """Under its own loss, more rounds start where the model ended, and improve on it."""
    assert Booster.from_json(booster.to_json()).to_json() == booster.to_json()
    loss = {"softmax": "logistic"}.get(booster.loss["name"], booster.loss["name"])
    table = of_matrix(X, label * 1.0, **columns)
    longer, progress = run(table, bool(booster.classes), initial=booster, loss=loss, rounds=2)
    assert longer.loss == booster.loss and longer.rounds == booster.rounds + 2
    assert np.array_equal(longer.first(booster.rounds).scores(X), booster.scores(X))
    assert progress.objective[-1] < progress.objective[0]
