"""The accelerated failure time loss, its scale, and the concordance."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats

from sparkgb import Booster, InputError
from sparkgb.core.boost.survival.aft import SURVIVAL_LOSSES
from sparkgb.core.boost.survival.concordance import concordance
from sparkgb.core.data.roles import Targets
from sparkgb.core.model.distributions import DISTRIBUTIONS, quantiles_of
from tests.data import lifetimes, partitions_of, run, train

PEERS = {
    "lognormal": stats.norm(),
    "loglogistic": stats.logistic(),
    "weibull": stats.gumbel_l(-np.log(np.log(2))),
}
NOISES = {"lognormal": "normal", "loglogistic": "logistic", "weibull": "extreme"}
TABLE = lifetimes()

each_loss = pytest.mark.parametrize("loss", DISTRIBUTIONS)


def replaced(name, values, table=TABLE):
    return table.drop([name]).append_column(name, [values])


@each_loss
def test_the_distribution_is_scipys(loss):
    z, own, peer = np.linspace(-30, 25, 5001), DISTRIBUTIONS[loss], PEERS[loss]
    assert own.at(z).value == approx(-peer.logpdf(z), rel=1e-12)
    assert own.beyond(z).value == approx(-peer.logsf(z), rel=1e-12, abs=1e-15)
    levels = (1e-6, 0.1, 0.5, 0.9, 1 - 1e-6)
    assert quantiles_of(loss, levels) == approx(peer.ppf(levels), abs=1e-9)


@each_loss
@pytest.mark.parametrize("is_event", [False, True])
def test_the_derivatives_are_the_numerical_ones(loss, is_event):
    z = np.linspace(-40, 40, 300)
    below, at, above = (
        DISTRIBUTIONS[loss].surprise(z + step, np.full(300, is_event)) for step in (-1e-5, 0, 1e-5)
    )
    assert at.slope == approx((above.value - below.value) / 2e-5, rel=1e-6, abs=1e-8)
    assert at.curvature == approx((above.slope - below.slope) / 2e-5, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize("kind", SURVIVAL_LOSSES)
def test_the_gradient_is_the_losss_slope_and_the_hessian_bounds_its_curve(kind):
    targets = Targets(TABLE["label"].to_numpy(), TABLE["censor"].to_numpy())
    below, at, above = (kind(0.7).evaluate(targets, np.full((1, 600), step)) for step in (-1e-5, 0, 1e-5))
    assert at[1][0] == approx((above[0] - below[0]) / 2e-5, rel=1e-6, abs=1e-8)
    assert (at[2] >= (above[1] - below[1]) / 2e-5 * 0.9999 - 1e-9).all()


@each_loss
def test_it_stays_finite_far_in_the_tails(loss):
    time = TABLE["label"].to_numpy().copy()
    time[:8] = [1e-300, 1e100] * 4
    for settings in ({}, {"distributionScale": 0.001}):
        booster, progress = run(replaced("label", time), loss=loss, rounds=30, **settings)
        found = booster.predict(TABLE), booster.quantiles(TABLE, [0.001, 0.999]), progress.objective
        assert all(np.isfinite(own).all() for own in found)
        assert booster.survival(TABLE.slice(0, 1), [0, np.inf]).tolist() == [[1, 0]]


@each_loss
@pytest.mark.parametrize("scale", [0.3, 1.5])
def test_it_finds_the_scale_and_its_quantiles_hold_for_new_rows(loss, scale):
    booster = train(lifetimes(6000, scale, noise=NOISES[loss]), loss=loss, rounds=60)
    assert booster.loss["scale"] == approx(scale, rel=0.12)
    new = lifetimes(4000, seed=1).to_pandas().query("a + b / 2 < 1")  # beyond that, few events are seen
    log_times = np.log(booster.quantiles(new, [0.1, 0.5, 0.9])) - (new.a + new.b / 2).to_numpy()[:, None]
    assert PEERS[loss].cdf(log_times / scale).mean(axis=0) == approx([0.1, 0.5, 0.9], abs=0.05)


@each_loss
def test_the_median_the_quantiles_and_the_chances_agree(loss):
    booster = Booster.from_json(train(TABLE, loss=loss).to_json())
    row = TABLE.slice(0, 1)
    times = booster.quantiles(row, [0.2, 0.5, 0.95])[0]
    assert times[1] == booster.predict(row)[0] and booster.survival(row, times)[0] == approx([0.8, 0.5, 0.05])


@each_loss
@pytest.mark.parametrize("unit", [86400.0, 1e-7])
def test_the_unit_of_time_does_not_matter(loss, unit):
    usual = train(TABLE, loss=loss, rounds=20)
    other = train(replaced("label", TABLE["label"].to_numpy() * unit), loss=loss, rounds=20)
    assert other.loss == usual.loss and other.predict(TABLE) / unit == approx(usual.predict(TABLE), rel=1e-6)


def test_the_model_is_the_same_however_the_rows_are_split():
    row = np.arange(600)
    table = TABLE.append_column("weight", [1.5 + row % 3]).append_column("offset", [row % 4 / 8])
    for own in (table, table.append_column("validation", [row % 5 == 0])):
        whole, split = (train(rows, loss="weibull", sample_rate=0.8) for rows in (own, partitions_of(own, 4)))
        assert whole.to_json() == split.to_json()


def test_a_given_scale_stays_and_so_does_that_of_an_initial_model():
    first = train(TABLE, loss="lognormal", distributionScale=0.8)
    longer = train(TABLE, loss="lognormal", initial=first)
    assert first.loss == longer.loss == {"name": "lognormal", "scale": 0.8} and longer.rounds == 10


@pytest.mark.parametrize("censor", [[True], [True, True], [True, False, False]])
def test_a_few_equal_times_give_a_finite_model(censor):
    table = pa.table({"x": np.arange(len(censor)), "label": [5.0] * len(censor), "censor": censor})
    assert train(table, loss="lognormal").predict(table) == approx(5, rel=0.1)


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("label", np.arange(600.0) - 3, "label column 'label' has the value -3, but a time must be above 0"),
        ("label", np.arange(600.0), "label column 'label' has the value 0"),
        ("censor", np.zeros(600), "censor column 'censor' marks no event"),
        ("censor", np.arange(600) % 3, "censor column 'censor' has the value 2"),
        ("censor", pa.array(np.ones(600), mask=np.arange(600) == 7), "censor column 'censor' has a null"),
    ],
)
def test_bad_input_is_refused(column, values, message):
    with pytest.raises(InputError, match=message):
        train(replaced(column, values), loss="lognormal")


@pytest.mark.parametrize("seed", range(3))
def test_the_concordance_is_the_naive_one(seed):
    random = np.random.default_rng(seed)
    time, predicted = random.integers(0, 12, (2, 150)) * 1.0
    is_event, weight = random.random(150) < 0.6, random.uniform(1, 3, 150)
    outlived = (time > time[:, None]) | ((time == time[:, None]) & ~is_event)
    pairs = outlived * (is_event * weight)[:, None] * weight
    right = (np.sign(predicted - predicted[:, None]) + 1) / 2
    assert concordance(time, is_event, predicted, weight) == approx((pairs * right).sum() / pairs.sum())
