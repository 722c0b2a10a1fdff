"""Every way down the trees ends where a plain loop does."""

from dataclasses import replace

import numpy as np
import pytest

from sparkgb.core.model.trees import Tree
from tests.data import PLAIN, of_matrix, train


def naive(booster, x):
    scores = np.full(len(x), booster.start[0])
    for tree in booster.trees:
        node, left = np.zeros(len(x), int), tree.left
        for _ in range(tree.depth):
            value = x[np.arange(len(x)), tree.feature[node]].astype(float)
            goes_left = np.where(np.isnan(value), tree.missing_left[node], value <= tree.threshold[node])
            node = np.where(tree.feature[node] < 0, node, left[node] + ~goes_left)
        scores += tree.weight * tree.value[node, 0]
    return scores


@pytest.mark.parametrize("depth", [3, 14], ids=["swept", "walked"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_missing_and_infinite_values_and_those_on_a_threshold(depth, dtype):
    random = np.random.default_rng(0)
    x = random.normal(size=(5000, 3))
    y = x.sum(axis=1) + random.normal(size=5000)
    x[y > 2, 0], x[y < -2, 1], x[::9, 2] = np.nan, np.nan, np.inf
    booster = train(of_matrix(x, y), max_depth=depth, rounds=3, **PLAIN)
    known = np.concatenate([tree.threshold for tree in booster.trees] + [[np.nan, np.inf, -np.inf] * 20])
    rows = np.concatenate([x, random.choice(known, (2011, 3))]).astype(dtype)
    for part in (rows, np.asfortranarray(rows), rows[::3], rows[-1:]):
        np.testing.assert_array_equal(booster.predict(part), naive(booster, part))


def test_more_thresholds_than_two_bytes_can_count():
    random = np.random.default_rng(0)
    is_split = np.arange(2**17 - 1) < 2**16 - 1
    numbers = random.normal(size=(2, len(is_split)))
    large = Tree(
        1.0, is_split - 1, numbers[0], numbers[1] > 0, {}, numbers[0], numbers[0], numbers[1, :, None]
    )
    x = np.append(random.normal(size=500), np.nan)[:, None]
    booster = train(of_matrix(x[:-1], x[:-1, 0]), max_depth=3)
    booster = replace(booster, trees=(*booster.trees, large))
    np.testing.assert_array_equal(booster.predict(x), naive(booster, x))
