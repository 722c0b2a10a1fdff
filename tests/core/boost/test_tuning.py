"""autoTune, without a JVM."""

import numpy as np
import pyarrow as pa
import pytest

from sparkgb import GBTClassifier, GBTRegressor
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.training import train
from sparkgb.core.prepare import holding_out
from tests.data import held_out_loss, messy, names_of, of_matrix, partitions_of, purchases


def fitted(tables, kind=GBTRegressor, **params):
    tables = tables if isinstance(tables, list) else [tables]
    return train(LocalEngine(tables, kind is GBTClassifier), kind(**params)._settings())


def tuned(tables, kind=GBTRegressor, **params):
    trained = fitted(tables, kind, autoTune=True, **params)
    return trained.booster, trained.tuning.report()


@pytest.mark.parametrize(
    ("kind", "table"),
    [(GBTRegressor, messy(1000)), (GBTClassifier, messy(1000, classes=3)), (GBTRegressor, purchases(2000))],
    ids=["regression", "classes", "statistics"],
)
def test_the_winner_is_fitted_to_all_rows_and_is_the_same_for_any_partitions(kind, table):
    booster, report = tuned(table, kind)
    assert len(report["trials"]) == 3 and report["rows"] + report["heldOutRows"] == len(table)
    assert 0.15 < report["heldOutRows"] / len(table) < 0.25
    assert booster.to_json() == fitted(table, kind, **report["chosen"]).booster.to_json()
    again, same = tuned(partitions_of(table, 3), kind)
    assert (again.to_json(), same) == (booster.to_json(), report)


def test_the_validation_column_judges_the_trials_and_then_trains_too():
    table = messy(1000, classes=2)
    flagged = table.append_column("validation", [np.arange(1000) % 4 == 0])
    booster, report = tuned(flagged, GBTClassifier, evalMetric="auc", subsamplingRate=1.0)
    assert (report["rows"], report["heldOutRows"]) == (750, 250)
    assert all(0.8 < trial["metric"] < 1 for trial in report["trials"])
    assert (
        booster.to_json()
        == fitted(table, GBTClassifier, subsamplingRate=1.0, **report["chosen"]).booster.to_json()
    )


@pytest.mark.parametrize(
    "params",
    [
        {"maxIter": 30},
        {"stepSize": 0.4},
        {"maxDepth": 2},
        {"maxLeaves": 5, "subsamplingRate": 1.0, "featureSubsetStrategy": "all"},
        {"maxIter": 9, "stepSize": 0.3, "maxDepth": 3, "subsamplingRate": 0.9, "splitShrinkage": 2.0},
    ],
    ids=str,
)
def test_what_the_user_set_stays(params):
    booster, report = tuned(messy(1000), **params)
    assert not params.keys() & report["chosen"].keys()
    assert booster.to_json() == fitted(messy(1000), **params, **report["chosen"]).booster.to_json()
    assert len({str(trial["params"]) for trial in report["trials"]}) == len(report["trials"])


def test_noise_gets_a_short_fit_and_a_clean_function_a_long_one():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, (6000, 4))
    for label, most in (
        (random.normal(size=6000), 1.0),
        (np.sin(3 * x[:, 0] * x[:, 1]) + x[:, 2] * x[:, 3], 0.9),
    ):
        rows, test = of_matrix(x, label).slice(0, 3000), of_matrix(x, label).slice(3000)
        assert held_out_loss(tuned(rows)[0], test) < most * held_out_loss(fitted(rows).booster, test)


def test_a_trial_that_falls_far_behind_is_given_up():
    x = np.random.default_rng(0).uniform(-2, 2, (4000, 12))
    usual, shallow, _ = tuned(of_matrix(x, np.prod(np.sign(x[:, :5] + 1), axis=1)))[1]["trials"]
    assert shallow["bestIteration"] >= shallow["totalIterations"] - 2 and shallow["totalIterations"] < 40
    assert usual["metric"] < shallow["metric"]


def test_copies_of_a_row_are_held_out_together():
    random = np.random.default_rng(0)
    noise = of_matrix(random.normal(size=(1000, 4)), random.integers(0, 2, 1000))
    _, report = tuned(pa.concat_tables([noise] * 5), GBTClassifier)
    assert report["heldOutRows"] % 5 == 0 and min(trial["metric"] for trial in report["trials"]) > 0.68


def test_a_large_table_is_searched_on_a_sample(monkeypatch):
    monkeypatch.setattr(holding_out, "_TRIAL_ROWS", 1000)
    booster, report = tuned(messy(5000))
    assert 700 < report["rows"] < 900 and 150 < report["heldOutRows"] < 250
    assert booster.trees[0].leaf_weight.sum() == 5000


@pytest.mark.parametrize(
    "table",
    [
        messy(50, classes=2),
        of_matrix(np.arange(3000.0)[:, None] % 4, np.arange(3000) % 7 > 2),
        of_matrix(np.arange(500.0)[:, None], np.ones(500)),
    ],
    ids=["few rows", "few kinds of row", "one class"],
)
def test_without_rows_to_hold_out_the_defaults_stay(table, caplog):
    booster, report = tuned(table, GBTClassifier)
    assert report["trials"] == [] and "the defaults stay" in caplog.text
    assert booster.to_json() == fitted(table, GBTClassifier).booster.to_json()


def test_it_adds_rounds_at_the_step_of_an_initial_model():
    first = fitted(messy(1000, seed=1), maxIter=2, stepSize=0.2).booster
    booster, report = tuned(messy(1000), initialModel=first)
    assert booster.step_size == 0.2 and booster.rounds == 2 + report["chosen"]["maxIter"]


def test_a_few_rounds_keep_their_large_steps():
    assert tuned(messy(1000), maxIter=3)[1]["chosen"]["stepSize"] > 0.8


def test_rows_that_share_their_features_do_not_cut_the_fit_short():
    random = np.random.default_rng(0)
    ids = random.integers(0, 500, 20_000)
    table = pa.table(
        {"id": names_of(ids), "label": 2 * random.normal(size=500)[ids] > random.logistic(size=20_000)}
    )
    booster, report = tuned(table.slice(0, 15_000), GBTClassifier)
    usual = fitted(table.slice(0, 15_000), GBTClassifier).booster
    assert report["trials"] and held_out_loss(booster, table.slice(15_000)) < 1.01 * held_out_loss(
        usual, table.slice(15_000)
    )


def test_many_validation_rows_are_sampled_too(monkeypatch):
    monkeypatch.setattr(holding_out, "_TRIAL_ROWS", 500)
    _, report = tuned(messy(4000).append_column("validation", [np.arange(4000) % 2 == 0]))
    assert 400 < report["rows"] < 600 and 400 < report["heldOutRows"] < 600


def test_a_few_held_out_rows_that_are_all_right_do_not_choose_the_boldest_trial():
    x = np.random.default_rng(0).normal(size=(400, 5))
    x[:, 0] += np.sign(x[:, 0])
    _, report = tuned(of_matrix(x, x[:, 0] > 0), GBTClassifier)
    assert "splitShrinkage" not in report["chosen"] and report["chosen"]["maxIter"] < 200
