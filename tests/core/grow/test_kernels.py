"""The grower's kernels stay within their arrays, and draw features as a sort would."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sparkgb.core.base import hashing
from tests.data import PLAIN, as_vectors, of_matrix, train


def fit_unlike_tables():
    """The second finds scratch that holds the first one's greater bins. The third has no dense column."""
    x = np.random.default_rng(0).normal(size=(700, 4))
    train(of_matrix(x, x[:, 0]), rounds=1, max_depth=1, max_bins=700)
    train(of_matrix(x[:300, :1], x[:300, 0]), rounds=1, max_depth=9, max_bins=300, **PLAIN)
    train(as_vectors(x[:50].round(), x[:50, 0], [True] * 50), rounds=1, max_depth=3)


def test_no_index_is_out_of_bounds():
    script = "from tests.core.grow.test_kernels import fit_unlike_tables; fit_unlike_tables()"
    plain_python = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run(
        [sys.executable, "-c", script], env=plain_python, cwd=Path(__file__).parents[3], check=True
    )


@pytest.mark.parametrize("count", [1, 4, 9])
def test_the_drawn_features_have_the_least_hashes(count):
    key, owners, columns = hashing.seed_key(7), np.arange(-20, 20), np.arange(2, 12)
    flags = np.random.default_rng(0).random((len(owners), 12)) < 0.6
    expected = flags.copy()
    for row, own_key in zip(expected, hashing.derive(key, owners), strict=True):
        in_order = columns[np.argsort(hashing.derive(own_key[None], np.arange(len(columns))))]
        row[in_order[row[in_order]][count:]] = False
    hashing.keep_drawn(key, owners, columns, count, flags)
    np.testing.assert_array_equal(flags, expected)
