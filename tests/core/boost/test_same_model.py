"""The same rows give the same bytes, however they are split, stored or computed."""

import os
import subprocess
import sys

import numpy as np
import pytest

from sparkgb.core.boost.losses.regression import REGRESSION_LOSSES
from sparkgb.core.data import raw_blocks
from tests.data import LogCosh, as_vectors, messy, partitions_of, train

CASES = {
    **{loss.name: (0, {"loss": loss.name}) for loss in REGRESSION_LOSSES},
    "logistic": (2, {}),
    "exponential": (2, {"loss": "exponential"}),
    "softmax": (4, {}),
    "line search": (3, {"step_rule": "lineSearch", "max_depth": 2}),
    "custom": (0, {"loss": LogCosh()}),
    "adaboost": (3, {"method": "adaboost"}),
    "forest": (3, {"method": "forest", "bootstrap": True, "max_depth": 12}),
    "sampled": (0, {"sample_rate": 0.6, "feature_subset": "2", "max_leaves": 9, "min_rows": 5}),
    "constrained": (
        0,
        {"monotone": {"b": 1}, "interactions": [["a", "town"], ["b", "count"]], "reg_alpha": 0.5},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_partitions_blocks_and_memory_never_change_the_model(case, monkeypatch):
    classes, settings = CASES[case]
    table = messy(classes=classes)
    table = table.append_column("weight", [np.random.default_rng(0).uniform(0, 3, len(table))])
    expected = train(table, bool(classes), **settings).to_json()
    assert train(table.sort_by("label"), bool(classes), memory_mb=0, **settings).to_json() == expected
    monkeypatch.setattr(raw_blocks, "RAW_BLOCK_BYTES", 4096)
    assert train(partitions_of(table, 5), bool(classes), **settings).to_json() == expected


@pytest.mark.parametrize("settings", [{}, {"sample_rate": 0.7, "max_bins": 400}, {"min_rows": 4}])
def test_sparse_and_dense_vectors_give_the_same_model(settings):
    random = np.random.default_rng(0)
    x = random.normal(size=(900, 30)) * (random.random((900, 30)) < 0.08)
    x[:, 0], x[::50, 1] = random.normal(size=900), np.nan
    y = np.nansum(x[:, :8], axis=1)
    dense, sparse = (as_vectors(x, y, [is_sparse] * 900) for is_sparse in (False, True))
    mixed = [sparse.slice(0, 400), dense.slice(400, 200), as_vectors(x, y, np.arange(900) % 2).slice(600)]
    models = [train(tables, **settings) for tables in (dense, sparse, mixed)]
    assert len({model.to_json() for model in models}) == 1
    assert len(models[0].importances()) >= 6


@pytest.mark.parametrize("case", ["squared", "huber", "softmax", "sampled"])
def test_adding_rounds_to_a_model_is_one_longer_fit(case):
    classes, settings = CASES[case]
    table = messy(classes=classes)
    first = train(table, bool(classes), rounds=3, step_size=0.2, **settings)
    both = train(table, bool(classes), rounds=4, initial=first, **settings)
    assert both.to_json() == train(table, bool(classes), rounds=7, step_size=0.2, **settings).to_json()


SCRIPT = """
from tests.data import messy, train
print(train(messy(200, classes=2), True, rounds=4).to_json())
print(train(messy(200), loss="tweedie", rounds=4).to_json())
"""


@pytest.mark.parametrize(
    "environment",
    [
        {"NUMBA_CPU_NAME": "generic", "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA"},
        {"NUMBA_DISABLE_JIT": "1"},
    ],
    ids=["an older CPU", "no compiler"],
)
def test_the_cpu_does_not_change_the_model(environment, capsys):
    exec(SCRIPT)
    other = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=os.environ | environment, capture_output=True, text=True
    )
    assert other.stdout == capsys.readouterr().out, other.stderr[-2000:]
