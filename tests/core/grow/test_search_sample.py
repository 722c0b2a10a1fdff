"""On a large table splits are searched on a sample. Most tests here scale the table and its rules down."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from sparkgb import Booster
from sparkgb.core.boost.settings import Settings
from sparkgb.core.data import raw_blocks
from sparkgb.core.grow import search_sample
from tests import data
from tests.core.binned.test_block_file import Reopened, trained_with
from tests.data import PLAIN, as_vectors, messy, of_matrix, partitions_of

ROWS = 20_000


@pytest.fixture
def scaled_down(monkeypatch):
    for name, value in {
        "LEAST_ROWS": 1000,
        "_LEAST_SAMPLE": 2000,
        "_ROWS_FOR_A_LEAF": 8,
        "_ROOM_IN_A_LEAF": 1,
    }.items():
        monkeypatch.setattr(search_sample, name, value)


def numbers(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 6))
    return x, x[:, 0] + np.sin(3 * x[:, 1]) + x[:, 2] * (x[:, 3] > 0) + random.normal(0, 0.5, rows)


def train(tables, has_classes=False, **settings):
    return data.train(tables, has_classes, **{"samples_search": True} | settings)


def sampled(tables, has_classes=False, **settings):
    booster = train(tables, has_classes, **{"max_depth": 3, "rounds": 3} | settings)
    assert booster.trees[0].next_share < 1
    return booster


def leaves_of(booster, x):
    return booster.predictor.leaves(booster._read(x, None)[0]) - booster.predictor.roots[:-1, None]


def test_at_full_size_the_held_out_loss_is_that_of_the_full_search():
    (x, y), (held, truth) = numbers(search_sample.LEAST_ROWS), numbers(100_000, seed=1)
    settings = {"rounds": 30, "max_depth": 4, "step_size": 0.2}
    quick, full = (
        sampled(of_matrix(x, y), **settings),
        train(of_matrix(x, y), samples_search=False, **settings),
    )
    shares = [tree.next_share for tree in quick.trees]
    assert shares == sorted(shares) and {tree.next_share for tree in full.trees} == {1}
    quick_error, full_error = (np.std(booster.predict(held) - truth) for booster in (quick, full))
    assert quick.to_json() != full.to_json() and quick_error < 1.002 * full_error
    assert train(of_matrix(x[1:], y[1:]), rounds=1, max_depth=2).trees[0].next_share == 1


@pytest.mark.usefixtures("scaled_down")
class TestScaledDown:
    def test_leaves_covers_and_gains_are_those_of_all_rows(self):
        x, y = numbers()
        booster = sampled(of_matrix(x, y), rounds=1, **PLAIN)
        (tree,), (leaves,) = booster.trees, leaves_of(booster, x)
        rows, is_leaf = np.bincount(leaves, minlength=len(tree.cover)), tree.feature < 0
        means = np.bincount(leaves, y - y.mean())[is_leaf] / rows[is_leaf]
        np.testing.assert_allclose(tree.value[is_leaf, 0], means, atol=1e-12)
        assert tree.cover[is_leaf].tolist() == tree.leaf_weight[is_leaf].tolist() == rows[is_leaf].tolist()
        assert tree.cover[0] == ROWS and tree.gain.sum() == pytest.approx(rows[is_leaf] @ means**2)

    @pytest.mark.parametrize(
        ("classes", "settings"),
        [
            (0, {"max_leaves": 6, "reg_alpha": 1.0}),
            (0, {"loss": "absolute"}),
            (2, {"sample_rate": 0.7}),
            (3, {}),
            (2, {"method": "adaboost"}),
            (3, {"method": "forest", "bootstrap": True}),
        ],
    )
    def test_partitions_blocks_and_files_never_change_the_model(
        self, classes, settings, monkeypatch, tmp_path
    ):
        table = messy(ROWS, classes).append_column("weight", [np.arange(ROWS) % 5 + 0.5])
        table = table.append_column("validation", [np.arange(ROWS) % 7 == 0])
        expected = sampled(table, bool(classes), **settings).to_json()
        monkeypatch.setattr(raw_blocks, "RAW_BLOCK_BYTES", 2**16)
        assert sampled(partitions_of(table, 4), bool(classes), **settings).to_json() == expected
        asked = Settings(
            **{"rounds": 3, "max_depth": 3, "loss": "logistic" if classes else "squared"} | settings
        )
        asked = replace(asked, samples_search=True)
        trained_with(lambda *both: Reopened(tmp_path / "rows", *both), table, asked, limit=2**17)

    def test_sparse_rows_fall_into_the_folds_of_their_dense_twins(self):
        random = np.random.default_rng(0)
        x = random.normal(size=(ROWS, 30)) * (random.random((ROWS, 30)) < 0.1)
        x[:, :2] = random.normal(size=(ROWS, 2))
        dense, sparse = (as_vectors(x, x[:, :5].sum(axis=1), [kind] * ROWS) for kind in (False, True))
        assert sampled([dense.slice(0, 9000), sparse.slice(9000)]).to_json() == sampled(dense).to_json()

    def test_the_units_of_weights_and_labels_do_not_choose_the_sample(self):
        x, y = numbers()
        weight = np.arange(ROWS) % 5 + 0.5
        usual = sampled(of_matrix(x, y, weight=weight))
        other = sampled(of_matrix(x, 7.3 * y - 40, weight=weight / 311))
        np.testing.assert_allclose(other.predict(x), 7.3 * usual.predict(x) - 40, rtol=1e-9)

    def test_monotone_constraints_hold_against_all_rows(self):
        x, y = numbers()
        booster = sampled(of_matrix(x, y), monotone={"f1": 1, "f4": -1}, max_depth=5, rounds=6, **PLAIN)
        for feature, direction in ((1, 1), (4, -1)):
            grid = np.repeat(x[:200], 50, axis=0)
            grid[:, feature] = np.tile(np.linspace(-3, 3, 50), 200)
            assert (direction * np.diff(booster.predict(grid).reshape(200, 50)) >= 0).all()

    @pytest.mark.parametrize("rule", [{"min_rows": 300}, {"min_weight_fraction": 0.015}])
    def test_least_leaf_sizes_hold_on_all_rows(self, rule):
        x, y = numbers()
        booster = sampled(of_matrix(x, y + 30 * (x[:, 5] > 2.5)), **rule)
        assert min(np.unique(own, return_counts=True)[1].min() for own in leaves_of(booster, x)) >= 300

    def test_adding_rounds_to_a_saved_model_is_one_longer_fit(self):
        table = of_matrix(*numbers())
        whole = sampled(table, rounds=12, step_size=0.4)
        first = Booster.from_json(whole.first(6).to_json())
        assert whole.trees[0].next_share < first.trees[-1].next_share < 1
        assert sampled(table, rounds=6, initial=first).to_json() == whole.to_json()

    @pytest.mark.parametrize("table", ["noise", "few distinct rows", "many categories"])
    def test_where_a_sample_would_mislead_all_rows_are_searched(self, table):
        x, y = numbers()
        rows = {
            "noise": of_matrix(x, numbers(seed=1)[1]),
            "few distinct rows": of_matrix(np.tile(x[:100], (200, 1)), np.tile(y[:100], 200)),
            "many categories": of_matrix(x, y, shop=pa.array(np.arange(ROWS) % 40).cast("string")),
        }[table]
        settings = {"rounds": 2, "max_depth": 3}
        assert train(rows, **settings).to_json() == train(rows, samples_search=False, **settings).to_json()

    def test_a_model_without_the_share_goes_on_with_all_rows(self):
        table = of_matrix(*numbers())
        first = sampled(table)
        older = replace(
            first, trees=tuple(replace(tree, next_share=1.0, leaf_weight=None) for tree in first.trees)
        )
        assert train(table, initial=older, max_depth=3, rounds=1).trees[-1].next_share == 1
