"""Tables on which boosting easily goes wrong, at the default settings."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, make_blobs
from sklearn.metrics import roc_auc_score

from tests.data import held_out_loss, messy, names_of, of_matrix, partitions_of, train


def test_classes_that_are_many_clean_clusters():
    """LightGBM's defaults reach 0.24."""
    x, centre = make_blobs(15_000, 16, centers=300, cluster_std=3, random_state=0)
    table = of_matrix(x, centre % 30)
    assert held_out_loss(train(table.slice(0, 12_000), True, rounds=100), table.slice(12_000)) < 0.24


@pytest.mark.parametrize("ids", [50, 200, 1000])
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_random_ids_do_not_hide_a_rare_event(ids, loss):
    random = np.random.default_rng(ids)
    x = random.normal(size=(60_000, 5))
    label = (0.7 * x[:, 0] + 0.3 * x[:, 1] - 5.2 > random.logistic(size=60_000)) * 1.0
    table = of_matrix(
        x, label, id=names_of(random.integers(0, ids, 60_000)), validation=np.arange(60_000) % 5 == 0
    )
    rows, test = table.slice(0, 20_000), table.slice(20_000)
    with_it, without = (
        roc_auc_score(test["label"], train(own, loss == "logistic", loss=loss, rounds=300).scores(test))
        for own in (rows, rows.drop(["id"]))
    )
    assert with_it > without - 0.005 > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tailed_noise_is_not_fitted(seed):
    """LightGBM's defaults are 0.5 or more from the truth."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(20_000, 3))
    fresh = random.normal(size=(20_000, 3))
    booster = train(of_matrix(x, 2 * x[:, 0] + x[:, 1] * x[:, 2] + random.standard_t(2, 20_000)), rounds=100)
    assert held_out_loss(booster, of_matrix(fresh, 2 * fresh[:, 0] + fresh[:, 1] * fresh[:, 2])) < 0.5


@pytest.mark.parametrize("features", [1, 3])
@pytest.mark.parametrize("wrong", [[999_999], [-9999], [999_999] * 3, [1e12, 5000]], ids=str)
def test_a_few_absurd_labels_spoil_only_their_own_rows(wrong, features):
    random = np.random.default_rng(0)
    x, fresh = random.normal(size=(2, 3000, features))
    label = x[:, 0] + random.normal(0, 0.1, 3000)
    label[: len(wrong)] = wrong
    booster = train(of_matrix(x, label), rounds=100 if max(wrong) < 1e9 else 400)
    assert np.median(np.abs(booster.predict(fresh) - fresh[:, 0])) < 0.04


@pytest.mark.parametrize("spread", [1.0, 2.0])
def test_the_squared_loss_estimates_the_mean_of_skewed_labels(spread):
    random = np.random.default_rng(0)
    x = random.normal(size=(40_000, 3))
    label = np.exp(x[:, 0] / 2) * random.lognormal(0, spread, 40_000)
    predicted = train(of_matrix(x, label), rounds=100).predict(x)
    assert predicted.mean() == pytest.approx(label.mean(), rel=0.005)
    for half in (x[:, 0] < 0, x[:, 0] > 0):
        truth = np.exp(x[half, 0] / 2 + spread**2 / 2).mean()
        assert predicted[half].mean() == pytest.approx(truth, rel=0.06)


def test_a_small_group_with_large_labels_is_no_outlier():
    random = np.random.default_rng(0)
    x = np.c_[random.normal(size=(5000, 2)), np.arange(5000) < 5]
    booster = train(of_matrix(x, x[:, 0] + 50 * x[:, 2] + random.normal(size=5000)), rounds=100)
    assert booster.predict(np.array([[0.0, 0.0, 1.0]]))[0] == pytest.approx(50, abs=3)


@pytest.mark.parametrize(
    "settings", [{}, {"sample_rate": 0.6}, {"loss": "tweedie"}, {"monotone": {"b": 1}}], ids=str
)
def test_heavy_tails_give_one_model_for_any_partitions_and_unit(settings):
    table, random = messy(2000), np.random.default_rng(0)
    table = table.set_column(4, "label", [table["label"].to_numpy() * random.lognormal(0, 1.5, 2000)])
    weight = random.uniform(0.5, 2, 2000)
    expected = train(table.append_column("weight", [weight]), **settings)
    assert (
        train(partitions_of(table.append_column("weight", [weight]), 4), **settings).to_json()
        == expected.to_json()
    )
    other = train(table.append_column("weight", [weight * 1e-6]), **settings)
    np.testing.assert_allclose(other.predict(table), expected.predict(table), rtol=1e-6)


@pytest.mark.parametrize("share", [0.002, 0.02])
def test_labels_that_are_mostly_zero_are_not_fitted_one_by_one(share):
    """LightGBM's defaults are about 0.22 of the labels' deviation from the truth."""
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 5))
    chance = share * np.exp(0.4 * x[:, 0])
    label = (random.random(20_000) < chance) * random.gamma(2, 1, 20_000)
    booster = train(of_matrix(x, label).slice(0, 10_000), rounds=100)
    assert held_out_loss(booster, of_matrix(x, 2 * chance).slice(10_000)) < 0.2 * label.std()


def test_a_small_table_that_can_be_separated_does_not_make_the_model_too_sure():
    table = of_matrix(*load_breast_cancer(return_X_y=True)).take(np.random.default_rng(0).permutation(569))
    booster = train(table.slice(0, 400), True, rounds=100)
    assert np.abs(booster.scores(table)).max() < 9 and held_out_loss(booster, table.slice(400)) < 0.13
