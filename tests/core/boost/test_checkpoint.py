"""A fit goes on from a checkpoint with the settings that it began with."""

from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sparkgb import Booster
from sparkgb.core.boost import checkpoint, defaults
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.training import train
from tests.data import lifetimes, messy, searches

SAVED = Path(__file__).parents[2] / "saved"


def holding(resumed):
    return lambda prepared: nullcontext(SimpleNamespace(load=lambda: resumed, save_if_due=lambda *_: None))


def saved_rows():
    table = messy(200, classes=3)
    return table.set_column(
        4, "label", [np.array(["low", "middle", "high"])[table["label"].to_numpy().astype(int)]]
    )


def test_other_defaults_do_not_change_a_fit_that_has_begun(monkeypatch):
    data, settings = LocalEngine([messy()], has_classes=False), Settings(rounds=6)
    booster, chosen, progress, *_ = train(data, settings)
    progress.objective = progress.objective[:4]
    resumed = checkpoint.read([checkpoint.write("fit", [], booster.first(3), chosen, progress, 0)])["fit"]
    monkeypatch.setattr(defaults, "SPLIT_SHRINKAGE", 0.0)
    monkeypatch.setattr(defaults, "REG_LAMBDA", 50.0)
    assert train(data, settings)[0].to_json() != booster.to_json()
    assert train(data, settings, holding(resumed))[0].to_json() == booster.to_json()


@pytest.mark.parametrize(
    ("table", "asked"),
    [
        (searches(), {"loss": "lambdarank", "metric": "ndcg@3", "other_metrics": ("map@3", "loss")}),
        (lifetimes(), {"loss": "weibull"}),
        (messy(), {"loss": "quantiles", "loss_params": {"quantileProbabilities": [0.2, 0.8]}}),
    ],
    ids=["ranking", "survival", "quantiles"],
)
def test_a_resumed_fit_of_any_task_has_the_same_model_and_histories(table, asked):
    held_out = (
        table["group"].to_numpy() % 4 == 0 if "group" in table.column_names else np.arange(600) % 4 == 0
    )
    data, heard = LocalEngine([table.append_column("validation", [held_out])], False), []
    booster, chosen, whole, *_ = train(data, Settings(rounds=6, **asked))
    part = deepcopy(whole)
    part.stop_at(2)
    part.has_ended = False
    resumed = checkpoint.read([checkpoint.write("fit", [], booster.first(2), chosen, part, 0)])["fit"]
    settings = Settings(rounds=6, callbacks=[lambda rounds, _: heard.append(rounds)], **asked)
    again = train(data, settings, holding(resumed))
    assert again.booster.to_json() == booster.to_json() and again.progress.metrics == whole.metrics
    assert heard == [3, 4, 5, 6]


def test_a_checkpoint_of_format_1_keeps_its_trees_and_goes_on():
    data, settings = LocalEngine([saved_rows()], True), Settings(loss="logistic", rounds=4, max_depth=2)
    found = checkpoint.read((SAVED / "checkpoint-1.jsonl").read_text().splitlines()[:1])
    resumed = found[checkpoint.identity(data.prepared(), settings)]
    booster, chosen, progress, *_ = train(data, settings, holding(resumed))
    assert booster.trees[:6] == resumed.booster.trees and booster.rounds == 4
    assert progress.objective[:3] == resumed.objective and progress.objective[4] < progress.objective[2]


def test_a_fit_has_the_identity_that_format_1_gave_it():
    table = saved_rows().append_column("weight", [np.arange(200) % 7 * 100.0 + 1])
    initial = Booster.from_json((SAVED / "model-1.json").read_text())
    settings = Settings(loss="logistic", sample_rate=0.5, tolerance=0.01, initial=initial)
    assert checkpoint.identity(LocalEngine([table], True).prepared(), settings) == "c390dba6d789f4756f0cf090"
