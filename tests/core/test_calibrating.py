"""Several quantiles in one model, and calibration."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_pinball_loss

from sparkgb import Booster, InputError
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.losses.regression import Quantiles
from sparkgb.core.calibrating import calibrated
from sparkgb.core.data.roles import Targets
from tests.data import FEATURES, held_out_loss, lifetimes, messy, of_matrix, partitions_of, run, train

LEVELS = [0.1, 0.5, 0.9]
OVERFIT = {"rounds": 30, "step_size": 0.5, "max_depth": 8, "reg_lambda": 0.0, "min_child_weight": 0.0}


def of_quantiles(table, levels=LEVELS, **settings):
    return train(table, loss="quantiles", quantileProbabilities=levels, **settings)


def calibrate(booster, table, partitions=1):
    others = {name: table[name] for name in ("weight", "censor") if name in table.column_names}
    scores = of_matrix(booster.scores(table).reshape(len(table), -1), table["label"], **others)
    prepared = LocalEngine(partitions_of(scores, partitions), bool(booster.classes)).prepared(2)
    found = calibrated(booster, prepared.rows, prepared.info, prepared.source)
    return Booster.from_json(found.to_json())


def shares_below(booster, table):
    return (table["label"].to_numpy()[:, None] <= booster.quantiles(table)).mean(axis=0)


def test_the_loss_is_the_mean_pinball_loss_and_has_its_gradient():
    y, scores = np.random.default_rng(0).normal(size=50), np.random.default_rng(1).normal(size=(3, 50))
    value, gradient, _ = Quantiles(LEVELS).evaluate(Targets(y), scores)
    expected = [mean_pinball_loss(y, own, alpha=level) for own, level in zip(scores, LEVELS, strict=True)]
    assert value.mean() == approx(np.mean(expected))
    for own, step in zip(gradient, 1e-7 * np.eye(3), strict=True):
        assert (Quantiles(LEVELS).evaluate(Targets(y), scores + step[:, None])[0] - value) / 1e-7 == approx(
            own, abs=1e-6
        )


def test_each_quantile_is_as_good_as_a_model_of_its_own():
    table, new = messy(3000), messy(3000, seed=1)
    together = of_quantiles(table, rounds=40).quantiles(new)
    for level, found in zip(LEVELS, together.T, strict=True):
        alone = train(table, loss="quantile", quantile=level, rounds=40).predict(new)
        losses = [mean_pinball_loss(new["label"], own, alpha=level) for own in (found, alone)]
        assert losses[0] < 1.03 * losses[1]


def test_quantiles_never_cross_though_their_scores_do():
    booster, new = of_quantiles(messy(), [0.45, 0.5, 0.55], **OVERFIT), messy(seed=1)
    assert (np.diff(booster.scores(new)) < 0).any()
    for own in (booster, calibrate(booster, messy(seed=2))):
        assert (np.diff(own.quantiles(new)) >= 0).all()


@pytest.mark.parametrize(
    ("levels", "shares"),
    [(LEVELS, [0, 1, 0]), ([0.2, 0.6], [0.25, 0.75]), ([0.7, 0.9], [1, 0]), ([0.3], [1])],
)
def test_the_prediction_is_the_median_as_far_as_the_quantiles_tell(levels, shares):
    booster = of_quantiles(messy(), levels)
    assert booster.predict(messy()) == approx(booster.quantiles(messy()) @ shares)


def test_every_quantile_obeys_a_monotone_constraint_and_follows_an_offset():
    table = messy().append_column("offset", [np.arange(600) % 5 / 8])
    booster = of_quantiles(table, monotone={"a": 1}, rounds=15)
    grid = messy().select(FEATURES).take([3] * 50).set_column(0, "a", [np.linspace(-3, 3, 50)])
    found = booster.quantiles(grid, offset=0)
    assert (np.diff(found, axis=0) >= 0).all() and (found[-1] > found[0]).any()
    assert booster.quantiles(grid, offset=2) == approx(found + 2)


def test_the_quantiles_are_the_same_however_the_rows_are_split():
    table = messy().append_column("validation", [np.arange(600) % 4 == 0])
    settings = {"loss": "quantiles", "quantileProbabilities": LEVELS, "metric": "mae"}
    (whole, progress), (split, _) = (run(rows, **settings) for rows in (table, partitions_of(table, 4)))
    held_out = table.filter(table["validation"])
    assert whole.to_json() == split.to_json()
    assert min(progress.validation) == approx(
        np.abs(whole.predict(held_out) - held_out["label"].to_numpy()).mean()
    )


@pytest.mark.parametrize("settings", [OVERFIT, {"rounds": 2}], ids=["too narrow", "too wide"])
@pytest.mark.parametrize("levels", [LEVELS, [0.9]], ids=str)
def test_calibrated_quantiles_cover_what_they_say(settings, levels):
    rows = messy(20_000, seed=1)
    booster = calibrate(of_quantiles(messy(), levels, **settings), rows)
    assert shares_below(booster, rows) == approx(levels, abs=2e-4)
    assert shares_below(booster, messy(20_000, seed=2)) == approx(levels, abs=0.012)


def test_calibration_follows_labels_that_have_drifted_and_ones_that_tie():
    rows = messy(4000, seed=1)
    drifted = rows.set_column(4, "label", [rows["label"].to_numpy() * 3 + 10])
    assert shares_below(calibrate(of_quantiles(messy()), drifted), drifted) == approx(LEVELS, abs=1e-3)
    counts = rows.set_column(4, "label", [rows["label"].to_numpy().round() * 0.1])
    low, _, high = calibrate(of_quantiles(messy(), max_depth=1), counts).quantiles(counts).T
    label = counts["label"].to_numpy()
    assert (label >= low).mean() >= 0.9 and (label <= high).mean() >= 0.9


def test_a_few_rows_give_wider_quantiles_and_too_few_are_refused():
    booster, rows = of_quantiles(messy()), messy(9, seed=1)
    assert shares_below(calibrate(booster, rows), rows)[[0, 2]].tolist() == [0, 1]
    with pytest.raises(InputError, match="label column 'label' has 8 rows, but these quantiles need 9"):
        calibrate(booster, rows.slice(1))


@pytest.mark.parametrize("classes", [2, 4])
def test_the_calibration_of_classes_is_the_best_of_its_form(classes):
    rows = messy(5000, classes, seed=1)
    booster = train(messy(classes=classes), True, **OVERFIT)
    found = calibrate(booster, rows)
    assert found.predict(rows).mean(axis=0) == approx(np.full(classes, 1 / classes), abs=1e-3)
    assert held_out_loss(found, rows) < 0.9 * held_out_loss(booster, rows)
    if classes == 2:
        scores = booster.scores(rows)[:, None]
        expected = LogisticRegression(C=1e9, tol=1e-9).fit(scores, rows["label"]).predict_proba(scores)
        assert found.predict(rows) == approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"class_weight": {1: 20}},
        {"method": "adaboost", "rounds": 30},
        {"method": "forest", "bootstrap": True},
    ],
    ids=str,
)
def test_calibrated_probabilities_come_true(settings):
    new = messy(20_000, 2, seed=2)

    def error(booster):
        chances = booster.predict(new)[:, 1]
        tenths = np.array_split(np.argsort(chances), 10)
        return np.mean([abs(chances[own].mean() - new["label"].to_numpy()[own].mean()) for own in tenths])

    booster = train(messy(3000, 2), True, **{"rounds": 20} | settings)
    assert error(calibrate(booster, messy(10_000, 2, seed=1))) < min(0.035, error(booster))


def test_separable_and_absent_classes_leave_finite_probabilities():
    table = pa.table({"x": np.arange(90.0), "label": np.arange(90) // 30 * 1.0})
    booster = train(table, True)
    found = calibrate(booster, table.slice(0, 60)).predict(table)
    assert found.min() > 0 and found.argmax(axis=1).tolist() == table["label"].to_pylist()
    with pytest.raises(InputError, match="label column 'label' has only one class"):
        calibrate(booster, table.slice(0, 30))
    with pytest.raises(InputError, match="has the class '7', which the model never saw"):
        calibrate(booster, table.set_column(1, "label", [np.arange(90) % 2 * 7.0]))


def test_a_survival_model_gets_a_new_shift_and_scale():
    rows = lifetimes(8000, scale=1.0, seed=1)
    rows = rows.set_column(2, "label", [rows["label"].to_numpy() * 2])
    booster = train(lifetimes(3000, scale=0.2), loss="lognormal", rounds=40)
    found = calibrate(booster, rows)
    assert found.loss["scale"] == approx(1, rel=0.05)
    assert found.predict(rows) / booster.predict(rows) == approx(2, rel=0.06)


@pytest.mark.parametrize("classes", [0, 3])
def test_a_calibration_is_the_same_however_the_rows_are_split_and_replaces_the_last(classes):
    booster = train(messy(classes=3), True) if classes else of_quantiles(messy())
    rows = messy(900, classes, seed=1).append_column("weight", [0.5 + np.arange(900) % 3])
    once = calibrate(booster, rows)
    assert once.to_json() == calibrate(once, rows, partitions=5).to_json() != booster.to_json()
    assert once.first(2).to_json() == booster.first(2).to_json()
