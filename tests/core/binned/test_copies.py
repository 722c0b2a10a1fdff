"""Identical rows are drawn independently."""

import numpy as np
import pytest

from sparkgb.core.binned import copies
from sparkgb.core.boost.fit import Fit
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.settings import Settings
from tests.data import PLAIN, messy, of_matrix, partitions_of, train


@pytest.mark.parametrize(
    ("settings", "mean", "variance"),
    [({"sample_rate": 0.5}, 5000, 2500), ({"method": "forest", "bootstrap": True}, 10_000, 10_000)],
    ids=["subsample", "bootstrap"],
)
def test_each_of_100_rows_is_drawn_from_its_10_000_copies_by_chance(settings, mean, variance):
    x = np.tile(np.arange(100.0), 10_000)
    table, settings = of_matrix(x[:, None], x), {"rounds": 3, "max_depth": 12} | PLAIN | settings
    booster = train(partitions_of(table, 3), **settings)
    draws = np.array([tree.cover[tree.feature < 0] for tree in booster.trees])
    assert draws.shape == (3, 100) and draws.mean() == pytest.approx(mean, rel=0.003)
    assert draws.var() == pytest.approx(variance, rel=0.25)
    assert booster.to_json() == train(table, **settings).to_json()


def test_rows_whose_weights_differ_only_in_the_last_digits_are_no_copies(monkeypatch):
    x = np.arange(3000.0) % 10
    table = of_matrix(x[:, None], x, weight=1 + np.arange(3000) % 3 * 1e-12)
    expected = train(table, sample_rate=0.5).to_json()
    monkeypatch.setattr(copies, "ROWS_AT_A_TIME", 1024)
    assert train(partitions_of(table, 2), sample_rate=0.5).to_json() == expected


def test_each_partition_of_a_keyed_shuffle_has_the_fingerprint_of_its_own_rows():
    def fingerprints(table):
        engine = LocalEngine([table, table.slice(0, 0)], has_classes=False)
        binner = Fit(engine.prepared(), Settings(sample_rate=0.5)).binner
        return [sum(block["facts"][:2] for block in own).tolist() for own in engine.stored_blocks(binner)]

    table = messy().append_column("validation", [np.arange(600) % 2 == 0])
    usual, changed = fingerprints(table), fingerprints(table.slice(1))
    assert usual == fingerprints(table.sort_by("label")) and all(key_sum for _, key_sum in usual)
    assert sorted(one == other for one, other in zip(usual, changed, strict=True)) == [False, True]
