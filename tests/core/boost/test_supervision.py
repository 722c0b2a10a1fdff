"""Callbacks, the time limit, and lists of metrics."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics

from sparkgb import InputError
from sparkgb.core.boost import supervision, training
from tests.data import lifetimes, messy, run, train


def marked(classes=0, rows=600):
    return messy(rows, classes).append_column("validation", [np.arange(rows) % 3 == 0])


@pytest.fixture
def clock(monkeypatch):
    """A second passes whenever it is read."""
    ticking = SimpleNamespace(monotonic=count().__next__, perf_counter=lambda: 0.0)
    for module in (training, supervision):
        monkeypatch.setattr(module, "time", ticking)


def test_callbacks_hear_of_every_round_and_one_can_stop_the_fit():
    heard = []
    callbacks = [lambda rounds, _: np.bool_(rounds == 3), lambda *given: heard.append(given) or 17]
    booster, progress = run(marked(), rounds=9, metric="mae", other_metrics=("rmse",), callbacks=callbacks)
    assert booster.to_json() == train(marked(), rounds=3, metric="mae").to_json()
    assert [rounds for rounds, _ in heard] == [1, 2, 3]
    assert heard[1][1] == dict(
        zip(["trainingLoss", "mae", "rmse"], [progress.objective[2], *progress.metrics[2]], strict=True)
    )


def test_callbacks_that_run_late_keep_their_order_and_cut_the_fit_back():
    _, progress = run(marked(), rounds=9)
    objective, heard = progress.objective[:], []
    progress.objective = []
    supervise = supervision.Supervisor(
        progress, np.inf, [lambda rounds, _: heard.append(rounds) or rounds == 4]
    )
    progress.objective = objective[:]
    supervise()
    assert heard == [1, 2, 3, 4] and progress.objective == objective[:5] and progress.best_round == 4


def test_a_time_limit_returns_the_best_model_so_far(clock):
    settings = {"rounds": 500, "step_size": 1.0, "patience": 500}
    booster, progress = run(marked(), most_seconds=30.5, **settings)
    assert 25 < progress.rounds < 35 and booster.rounds == np.argmin(progress.validation) < progress.rounds
    assert booster.to_json() == train(marked(), **settings | {"rounds": progress.rounds}).to_json()


@pytest.mark.parametrize("settings", [{"tuned": ("rounds",)}, {"loss": "weibull"}], ids=str)
def test_a_time_limit_that_is_over_at_once_still_gives_one_round(clock, settings):
    table = lifetimes() if "loss" in settings else messy()
    assert train(table, rounds=50, most_seconds=1e-9, **settings).rounds == 1


def test_only_the_first_metric_stops_the_fit():
    settings = {"rounds": 60, "step_size": 0.9, "patience": 3, "metric": "error"}
    alone, among = (run(marked(2), True, **settings, other_metrics=more) for more in ((), ("loss", "auc")))
    assert alone[0].to_json() == among[0].to_json() and alone[1].validation == [
        own[0] for own in among[1].metrics
    ]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "classes", "peer"),
    [("aucpr", 2, metrics.average_precision_score), ("mape", 0, metrics.mean_absolute_percentage_error)],
)
def test_a_metric_is_scikit_learns(name, classes, peer, weighted):
    table = marked(classes, 3000).append_column("weight", [1 + np.arange(3000) % 7 * 1.5 * weighted])
    booster, progress = run(table, bool(classes), rounds=12, metric=name)
    held_out = table.filter(table["validation"])
    for rounds in (0, 1, booster.rounds):
        predicted = booster.first(rounds).predict(held_out)
        expected = peer(
            held_out["label"], predicted[:, 1] if classes else predicted, sample_weight=held_out["weight"]
        )
        assert progress.validation[rounds] == approx(expected, abs=2e-4)


def test_a_percentage_of_zero_is_refused():
    with pytest.raises(InputError, match="'mape' divides by the label, but label column 'label' is 0"):
        run(marked(2), metric="mape")
