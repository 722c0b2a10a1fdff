"""Columns with many categories: their statistics help, give no label away and are the same everywhere."""

import json
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from sparkgb import Booster, InputError, ModelFormatError
from sparkgb.core.boost import checkpoint, training
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.settings import Settings
from sparkgb.core.data import raw_blocks, tables
from sparkgb.core.model.statistics import STATISTIC_FOLDS
from sparkgb.core.prepare.ids import id_columns
from tests.data import as_vectors, held_out_loss, names_of, partitions_of, purchases, run, train


def split(table):
    return table.slice(0, len(table) // 2), table.slice(len(table) // 2)


def derived(booster):
    names = booster.schema.names
    return [tuple(names[column] for column in table.columns) for table in booster.statistics.tables]


@pytest.mark.parametrize("noise", [0.0, 0.1])
@pytest.mark.parametrize("categories", [255, 256, 400])
def test_a_column_that_decides_the_label_is_learnt_from_eight_rows_each(categories, noise):
    random = np.random.default_rng(0)
    codes = np.tile(np.arange(categories), 16)
    label = random.normal(size=categories)[codes] + random.normal(0, noise, len(codes))
    rows, test = split(pa.table({"id": names_of(codes), "label": label}))
    assert held_out_loss(train(rows, rounds=100), test) < 0.13


@pytest.mark.parametrize("has_classes", [False, True])
def test_twenty_thousand_categories_of_twenty_rows_each(has_classes):
    random = np.random.default_rng(0)
    codes = np.tile(np.arange(20_000), 22)
    effect = random.normal(size=20_000)[codes]
    label = (
        2 * effect > random.logistic(size=len(codes))
        if has_classes
        else effect + random.normal(0, 0.5, len(codes))
    )
    table = pa.table({"id": names_of(codes), "label": label})
    booster = train(table.slice(0, 400_000), has_classes, rounds=20, step_size=0.3)
    assert held_out_loss(booster, table.slice(400_000)) < (0.5 if has_classes else 0.52)


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("categories", [300, 2000, None], ids=["300", "2000", "unique"])
def test_a_meaningless_id_costs_nothing(categories, copies, has_classes):
    random = np.random.default_rng(0)
    x, town = random.normal(size=16_000), random.integers(0, 8, 16_000)
    label = np.sin(2 * x) + town % 3 + random.normal(size=16_000)
    ids = random.integers(0, categories, 16_000) if categories else np.arange(16_000)
    columns = {"x": x, "town": names_of(town), "id": names_of(ids)}
    rows, test = split(pa.table(columns | {"label": label > 1 if has_classes else label}))
    rows = pa.concat_tables([rows] * copies)
    with_it, without = (train(own, has_classes, rounds=40) for own in (rows, rows.drop(["id"])))
    assert held_out_loss(with_it, test) < 1.005 * held_out_loss(without, test)
    assert not with_it.statistics.tables


def test_rows_that_only_look_alike_do_not_give_their_labels_away():
    """If folds went by the label too, the rest of a category would lean the other way from each row."""
    random = np.random.default_rng(0)
    day, ids = random.integers(0, 3, 40_000), random.integers(0, 400, 40_000)
    effect = random.normal(size=400)[ids]
    label = effect + day - 1 > random.logistic(size=40_000)
    rows, test = split(pa.table({"day": day, "id": names_of(ids), "label": label}))
    plain, booster = (train(rows, True, rounds=40, statistics=asked) for asked in ("none", "pairs"))
    assert not booster.statistics.dealer.uses_label
    assert held_out_loss(booster, test) < 1.005 * held_out_loss(plain, test)


def test_each_kind_of_statistic_helps_and_can_be_turned_off():
    rows, test = split(purchases(24_000))
    none, columns, pairs = (
        train(rows, rounds=40, statistics=asked) for asked in ("none", "columns", "pairs")
    )
    assert none.statistics is None
    assert derived(columns) == [("user",)]
    assert derived(pairs) == [("user",), ("user", "aisle")]
    assert held_out_loss(pairs, test) < held_out_loss(columns, test) < 0.95 * held_out_loss(none, test)


def test_a_training_row_gets_the_level_of_the_mean_outside_its_fold():
    rows = purchases(3000)
    statistics = train(rows, rounds=0, statistics="columns").statistics
    features, label = tables.read(rows, train(rows, rounds=0).schema).features, rows["label"].to_numpy()
    folds = (statistics.dealer.keys(features, label) % np.uint64(STATISTIC_FOLDS)).astype(int)
    means, counts = statistics.levels(features, folds).astype(int)
    users = features.text[1].codes
    others = (users[:, None] == users) & (folds[:, None] != folds)
    sums, sizes = others @ (label - label.mean()), others.sum(axis=1)
    assert (np.diff(counts[np.argsort(sizes)]) >= 0).all() and counts.max() > 3
    for size in range(1, 6):
        assert (np.diff(means[sizes == size][np.argsort(sums[sizes == size])]) >= 0).all()
    assert len(set(means)) > 30


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_partitions_and_blocks_never_change_the_statistics(classes, monkeypatch):
    table = purchases(4000, classes)
    table = table.append_column("weight", [np.random.default_rng(0).uniform(0, 3, len(table))])
    table = table.append_column("validation", [np.arange(len(table)) % 5 == 0])
    expected = train(table, bool(classes))
    assert expected.statistics.tables
    monkeypatch.setattr(raw_blocks, "RAW_BLOCK_BYTES", 2**14)
    assert train(partitions_of(table, 5), bool(classes)).to_json() == expected.to_json()


def test_categories_that_do_not_fit_one_pass_take_several(monkeypatch):
    rows, test = split(purchases(16_000))
    whole = train(rows, rounds=30, statistics="columns")
    monkeypatch.setattr(id_columns, "_PASS_BYTES", 2**16)
    monkeypatch.setattr(raw_blocks, "RAW_BLOCK_BYTES", 2**16)
    in_parts = train(rows, rounds=30, statistics="columns")
    assert in_parts.statistics.vocabularies[1].words == whole.statistics.vocabularies[1].words
    assert held_out_loss(in_parts, test) == pytest.approx(held_out_loss(whole, test), rel=0.01)
    assert train(partitions_of(rows, 4), rounds=30, statistics="columns").to_json() == in_parts.to_json()
    monkeypatch.setattr(id_columns, "MOST_CATEGORIES", 300)
    assert 300 <= len(train(rows, statistics="columns").statistics.tables[0].keys) < 700


def test_the_units_of_weights_and_labels_do_not_matter():
    rows, weight = purchases(4000), np.random.default_rng(0).lognormal(size=4000)
    expected = train(rows.append_column("weight", [weight])).predict(rows)
    other = rows.set_column(3, "label", [rows["label"].to_numpy() * 1e-3 + 7])
    found = train(other.append_column("weight", [weight * 123.4])).predict(rows)
    np.testing.assert_allclose((found - 7) * 1e3, expected, atol=1e-6)


def test_counts_are_compared_with_their_exposure():
    random = np.random.default_rng(0)
    ids = random.integers(0, 2000, 30_000)
    rate, exposure = random.lognormal(0, 0.7, 2000)[ids], random.lognormal(0, 1.5, 30_000)
    table = pa.table(
        {"id": names_of(ids), "x": random.normal(size=30_000), "label": random.poisson(rate * exposure)}
    )
    booster = train(table.append_column("offset", [np.log(exposure)]), loss="poisson", rounds=30)
    assert np.corrcoef(booster.scores(table, offset=0), np.log(rate))[0, 1] > 0.93


def test_sparse_vectors_get_the_statistics_that_dense_ones_do():
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 30)) * (random.random((3000, 30)) < 0.05)
    x[:, 4] = random.integers(0, 500, 3000)
    y = x[:, 0] + random.normal(size=500)[x[:, 4].astype(int)]
    models = []
    for is_sparse in (False, True):
        engine = LocalEngine([as_vectors(x, y, [is_sparse] * 3000)], False, categorical=(4,))
        models.append(training.train(engine, Settings(rounds=5)).booster)
    assert models[0].to_json() == models[1].to_json() and models[0].statistics.tables
    np.testing.assert_array_equal(models[0].predict(sparse.csr_matrix(x)), models[0].predict(x))


def test_importances_and_shap_values_speak_of_the_input():
    rows = purchases(12_000)
    booster = train(rows, rounds=10)
    assert booster.importances().keys() == {0, 1, 2}
    assert sum(booster.importances().values()) == pytest.approx(1)
    values = booster.contributions(rows)
    assert values.shape == (12_000, 4)
    np.testing.assert_allclose(values.sum(axis=1), booster.scores(rows), atol=1e-9)


def test_the_two_columns_of_a_pair_share_its_value_equally():
    random = np.random.default_rng(0)
    a, b = random.integers(0, 80, (2, 30_000))
    label = (a + b) % 2 + random.normal(0, 0.1, 30_000)
    rows = pa.table({"a": names_of(a), "b": names_of(b), "label": label})
    booster = train(rows, rounds=1, max_depth=1)
    assert derived(booster) == [("a", "b")]
    assert booster.importances() == {0: 0.5, 1: 0.5}
    values = booster.contributions(rows)
    assert (values[:, 0] == values[:, 1]).all() and values[:, 0].std() > 0.1


def test_pairs_obey_interaction_constraints():
    rows = purchases(12_000)
    booster = train(rows, rounds=20, interactions=[["price", "user"], ["price", "aisle"]])
    used = {booster.sources(feature) for feature in booster.predictor.used.tolist()}
    assert used == {(0,), (1,), (2,)} and booster.predictor.used.max() >= 3
    first, second = (
        booster.scores(
            rows.set_column(2, "aisle", [[aisle] * 12_000]).set_column(0, "price", [np.ones(12_000)])
        )
        for aisle in names_of(np.arange(2))
    )
    assert np.ptp(first - second) < 1e-12
    with pytest.raises(InputError, match="already lets .*'user', 'aisle'"):
        train(rows, initial=train(rows, rounds=20, max_depth=1), interactions=[["price", "user"]])


def test_adding_rounds_is_one_longer_fit_even_after_saving():
    rows = purchases(6000)
    first = Booster.from_json(train(rows, rounds=3, step_size=0.2).to_json())
    assert train(rows, rounds=4, initial=first).to_json() == train(rows, rounds=7, step_size=0.2).to_json()


def test_rows_that_an_initial_model_has_seen_keep_their_folds_among_other_columns():
    rows = purchases(6000)
    first, longer = (train(rows, rounds=rounds, step_size=0.2) for rounds in (3, 7))
    moved = rows.select(["aisle", "user", "price", "label"]).add_column(0, "new", [["same"] * 6000])
    booster = Booster.from_json(train(moved, rounds=4, initial=first).to_json())
    np.testing.assert_allclose(booster.predict(moved), longer.predict(rows))


def test_a_fit_resumes_from_checkpoints_that_hold_the_statistics_once():
    engine, settings, parts = LocalEngine([purchases(6000)], False), Settings(rounds=5), []

    def save(fit, progress):
        if progress.rounds in (1, 3):
            booster = fit.booster_so_far(progress)
            parts.append(checkpoint.write("fit", [], booster, fit.chosen, progress, 2 * len(parts)))

    def store(load, save):
        return lambda _: nullcontext(SimpleNamespace(load=load, save_if_due=save))

    expected = training.train(engine, settings, store(lambda: None, save)).booster
    resumed = training.train(engine, settings, store(lambda: checkpoint.read(parts)["fit"], lambda *_: None))
    assert resumed.booster.to_json() == expected.to_json() and len(resumed.progress.model) == 2
    assert len(json.loads(json.loads(parts[1])["model"])["statistics"]["categories"]["1"]) == 0


def test_missing_is_a_category_and_an_unseen_one_is_not():
    rows = purchases(6000)
    is_missing = np.arange(6000) % 10 == 0
    rows = rows.set_column(1, "user", [pa.array(rows["user"].to_numpy(), mask=is_missing)])
    rows = rows.set_column(3, "label", [rows["label"].to_numpy() + 5 * is_missing])
    booster = train(rows, rounds=30)
    missing, unseen = booster.predict([[0.0, None, "id 1"], [0.0, "nobody", "id 1"]])
    assert missing - unseen > 3


@pytest.mark.parametrize(
    "damage",
    [
        {"features": [0]},
        {"features": []},
        {"keySteps": [10**9]},
        {"keySteps": []},
        {"levels": "AAAA"},
        {"differs": "?"},
        {"foldLevels": ""},
    ],
    ids=str,
)
def test_damaged_statistics_are_refused(damage):
    document = json.loads(train(purchases(3000)).to_json())
    document["statistics"]["tables"][0] |= damage
    with pytest.raises(ModelFormatError, match="damaged"):
        Booster.from_json(json.dumps(document))


@pytest.mark.parametrize("asked", ["pairs", "none"])
def test_a_heavy_row_is_no_frequent_category(asked):
    random = np.random.default_rng(0)
    x = random.normal(size=10_000)
    rows = pa.table(
        {"x": x, "id": names_of(np.arange(10_000)), "label": x - 4.3 > random.logistic(size=10_000)}
    )
    assert train(rows, True, class_weight="balanced", statistics=asked).importances() == {0: 1.0}


def test_an_id_that_decides_the_label_is_learnt_beside_its_attributes():
    codes = np.tile(np.arange(256), 8)
    label = np.random.default_rng(0).normal(size=256)[codes]
    rows = pa.table({"id": names_of(codes), "region": codes % 5, "label": label})
    assert held_out_loss(train(rows, rounds=100), rows) < 0.1


def test_copies_with_ids_of_their_own_are_still_copies():
    random = np.random.default_rng(0)
    x, ids = random.normal(size=3000), names_of(random.integers(0, 500, 3000))
    rows = pa.concat_tables([pa.table({"x": x, "id": ids, "label": x > random.logistic(size=3000)})] * 4)
    assert train(rows.append_column("row", [names_of(np.arange(12_000))]), True).importances() == {0: 1.0}


def with_one_telling_pair(rows, noise_columns):
    random = np.random.default_rng(0)
    codes = random.integers(0, 100, (2 + noise_columns, rows))
    codes[2:] = random.integers(0, 300, (noise_columns, rows))
    label = (codes[0] + codes[1]) % 2 + random.normal(0, 0.3, rows)
    return pa.table({**{f"c{place}": names_of(own) for place, own in enumerate(codes)}, "label": label})


def test_a_pair_that_does_not_fit_one_pass_takes_several(monkeypatch):
    monkeypatch.setattr(id_columns, "_PASS_BYTES", 2**18)
    rows, test = split(with_one_telling_pair(80_000, 1))
    booster = train(rows, rounds=20)
    assert derived(booster) == [("c0", "c1")] and held_out_loss(booster, test) < 0.35
    assert train(partitions_of(rows, 3), rounds=20).to_json() == booster.to_json()


def test_forbidden_pairs_take_no_place_from_allowed_ones():
    assert derived(train(with_one_telling_pair(20_000, 12), interactions=[["c0", "c1"]])) == [("c0", "c1")]


def test_an_absurd_label_does_not_drown_the_statistics():
    rows = purchases(6000)
    rows = rows.set_column(3, "label", [np.append(999_999, rows["label"].to_numpy()[1:])])
    assert ("user",) in derived(train(rows, loss="absolute"))


@pytest.mark.parametrize("unit", [1e-90, 1e80])
def test_labels_of_any_size_get_the_same_statistics(unit):
    rows = purchases(3000)
    scaled = rows.set_column(3, "label", [rows["label"].to_numpy() * unit])
    for found, expected in zip(*(train(own).statistics.tables for own in (scaled, rows)), strict=True):
        np.testing.assert_array_equal(found.levels, expected.levels)


def test_saved_statistics_keep_their_predictions_and_their_folds():
    saved, rows = Path(__file__).parents[2] / "saved", purchases(1200)
    booster = Booster.from_json((saved / "model-2-statistics.json").read_text())
    expected = json.loads((saved / "model-2-statistics-predictions.json").read_text())
    assert booster.predict(rows.slice(0, 24)).tolist() == expected
    # Rows that met their own labels would be fitted better than they are out of fold.
    in_sample = held_out_loss(booster, rows) ** 2 / 2
    assert run(rows, rounds=0, initial=booster)[1].objective[0] > 1.05 * in_sample
