import numpy as np
import pytest
from sklearn import metrics

from sparkgb import InputError, Loss, LossError
from sparkgb.core.boost.losses.classification import Exponential, Logistic, Softmax
from sparkgb.core.boost.losses.ensembles import Votes
from sparkgb.core.boost.losses.registry import rebuild
from sparkgb.core.boost.losses.regression import Absolute, Gamma, Huber, Poisson, Quantile, Squared, Tweedie
from tests.data import LogCosh, messy, of_matrix, run, train

RANDOM = np.random.default_rng(0)
POSITIVE, BINARY = RANDOM.gamma(2, size=50), RANDOM.integers(0, 2, 50) * 1.0
CASES = [
    (Squared(), POSITIVE),
    (Absolute(), POSITIVE),
    (Quantile(0.8), POSITIVE),
    (Huber(1.0), POSITIVE),
    (Poisson(), POSITIVE.round()),
    (Gamma(), POSITIVE),
    (Tweedie(1.3), POSITIVE * BINARY),
    (Logistic(), BINARY),
    (Exponential(), BINARY),
]


def slope(function, y, f, step):
    return (function(y, f + step) - function(y, f - step)) / (2 * np.max(step))


@pytest.mark.parametrize(("loss", "y"), CASES, ids=[loss.name for loss, _ in CASES])
def test_derivatives_match_numerical_ones(loss, y):
    f = np.random.default_rng(1).normal(size=50)
    np.testing.assert_allclose(loss.gradient(y, f), slope(loss.value, y, f, 1e-6), atol=1e-6)
    hessian = loss.hessian(y, f)
    np.testing.assert_allclose(0 if hessian is None else hessian, slope(loss.gradient, y, f, 1e-6), atol=1e-6)


@pytest.mark.parametrize("loss", [Softmax(), Votes()], ids=["softmax", "votes"])
def test_multiclass_derivatives_match_numerical_ones(loss):
    y, f = np.arange(30.0) % 3, np.random.default_rng(1).normal(size=(3, 30))
    for k, step in enumerate(np.eye(3)[:, :, None] * 1e-6):
        np.testing.assert_allclose(loss.gradient(y, f)[k], slope(loss.value, y, f, step), atol=1e-6)
        if isinstance(loss, Softmax):
            np.testing.assert_allclose(loss.hessian(y, f)[k], slope(loss.gradient, y, f, step)[k], atol=1e-6)


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_objective_is_half_the_deviance(name, power):
    table = messy()
    booster, progress = run(table, loss=name)
    deviance = metrics.mean_tweedie_deviance(table["label"], booster.predict(table), power=power)
    assert 2 * progress.objective[-1] == pytest.approx(deviance)
    assert progress.objective[-1] < 0.7 * progress.objective[0]


@pytest.mark.parametrize("name", ["squared", "absolute", "quantile", "huber", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("with_offset", [False, True])
def test_the_start_minimises_the_loss(name, with_offset):
    random = np.random.default_rng(2)
    y, weight, offset = (
        random.gamma(2, size=301),
        random.uniform(0.1, 3, 301),
        random.normal(size=301) * with_offset,
    )
    table = of_matrix(y[:, None], y, weight=weight, **({"offset": offset} if with_offset else {}))
    booster = train(table, loss=name, rounds=0, quantile=0.7)
    loss = rebuild(booster.loss)
    below, at, above = (
        loss.value(y, booster.start[0] + offset + shift) @ weight for shift in (-1e-5, 0, 1e-5)
    )
    assert at < below and at < above


@pytest.mark.parametrize("rows", [1, 2, 10001, 20000])
def test_the_absolute_loss_starts_at_the_exact_median(rows):
    y = 1e9 + np.random.default_rng(rows).standard_cauchy(rows)
    assert train(of_matrix(y[:, None], y), loss="absolute", rounds=0).start == (np.median(y),)


def test_quantile_leaves_are_quantiles_of_their_residuals():
    random = np.random.default_rng(0)
    group = random.integers(0, 4, 9000)
    y = group * 3 + random.exponential(1 + group)
    booster = train(
        of_matrix(group[:, None], y), loss="quantile", quantile=0.6, rounds=1, step_size=1.0, max_depth=3
    )
    expected = [np.quantile(y[group == g], 0.6, method="averaged_inverted_cdf") for g in range(4)]
    np.testing.assert_allclose(booster.predict(np.arange(4)[:, None]), expected, rtol=1e-12)


class MyPoisson(Loss):
    link = "log"

    def value(self, y, f):
        return np.exp(f) - y * f

    def gradient(self, y, f):
        return np.exp(f) - y

    def hessian(self, y, f):
        return np.exp(f)


class MyLogistic(Loss):
    def value(self, y, f):
        return np.logaddexp(0, f) - y * f

    def gradient(self, y, f):
        return 1 / (1 + np.exp(-f)) - y


def test_a_custom_loss_that_restates_a_built_in_one_predicts_the_same():
    table = messy()
    expected = train(table, loss="poisson").predict(table)
    np.testing.assert_allclose(train(table, loss=MyPoisson()).predict(table), expected, rtol=1e-9)
    table = messy(classes=2)
    expected = train(table, True, step_rule="lineSearch", max_depth=2).predict(table)
    np.testing.assert_allclose(
        train(table, True, loss=MyLogistic(), max_depth=2).predict(table), expected, rtol=1e-7
    )


def test_a_custom_loss_finds_a_start_far_from_zero():
    y = 1e6 + np.array([-2.0, -1, 0, 1, 2, 40])
    start = train(of_matrix(y[:, None], y), loss=LogCosh(), rounds=0).start[0]
    assert abs(np.tanh(start - y).sum()) < 1e-6


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (lambda y, f: 1 / 0, "Broken.gradient raised ZeroDivisionError"),
        (lambda y, f: f[1:], "Broken.gradient returned shape"),
        (lambda y, f: f * np.nan, "gradient of the loss Broken is not finite"),
    ],
)
def test_a_faulty_loss_is_named(gradient, message):
    broken = type("Broken", (LogCosh,), {"gradient": staticmethod(gradient)})
    with pytest.raises(LossError, match=message):
        train(messy(), loss=broken())


@pytest.mark.parametrize(
    ("name", "bad"), [("poisson", -1.0), ("gamma", 0.0), ("tweedie", -0.5), ("squared", 1e200)]
)
def test_a_label_outside_the_domain_is_refused(name, bad):
    with pytest.raises(InputError, match="label column 'label' has"):
        train(of_matrix(np.zeros((2, 1)), np.array([1.0, bad])), loss=name)
