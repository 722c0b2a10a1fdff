"""Checkpoints as JSON: see docs/formats.md. Each holds the rounds since the one before."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from sparkgb.core.base.documents import open_document
from sparkgb.core.base.errors import ModelFormatError
from sparkgb.core.boost.defaults import Chosen
from sparkgb.core.boost.losses.custom import as_objective
from sparkgb.core.boost.losses.loss import Loss
from sparkgb.core.boost.losses.registry import LOSS_PARAMS
from sparkgb.core.boost.progress import Progress
from sparkgb.core.boost.settings import Settings
from sparkgb.core.data.roles import Targets
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.model_format import write_first_version
from sparkgb.core.prepare.preparation import Prepared

FORMAT = "sparkgb-checkpoint"
VERSION = 2


class Resumed(NamedTuple):
    booster: Booster
    objective: list[float]
    metrics: list[tuple[float, ...]]
    has_ended: bool
    companions: list[str]  # other fits of the same program
    chosen: Chosen | None  # version 1 did not record it

    def restore(self, progress: Progress) -> None:
        for objective, metrics in zip(self.objective, self.metrics or repeat(()), strict=False):
            progress.extend_history(objective, metrics)
        progress.has_ended = self.has_ended


def identity(prepared: Prepared, settings: Settings) -> str:
    """A digest of the rows and of the settings that shape the model.

    Settings at their default are left out, so that a release which adds one still knows older checkpoints.
    """
    usual = Settings()
    names = {field.name for field in fields(settings)} - {
        "memory_mb",
        "loss_params",
        "callbacks",
        "most_seconds",
    }
    facts = {
        name: getattr(settings, name) for name in names if getattr(settings, name) != getattr(usual, name)
    }
    for name, value in settings.loss_params.items():
        if value != LOSS_PARAMS[name].default:
            facts[re.sub("[A-Z]", r"_\g<0>", name).lower()] = value  # spelt like the other settings
    if settings.initial is not None:
        facts["initial"] = write_first_version(settings.initial)
    if isinstance(settings.loss, Loss):
        facts["loss"] = _behaviour(settings.loss, prepared)
    facts["rows"] = [prepared.info.fingerprint, prepared.schema.names, prepared.schema.categorical]
    facts["roles"] = [sorted(prepared.source.names), prepared.source.has_classes]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]


def _behaviour(loss: Loss, prepared: Prepared) -> list[str]:
    """A user's loss is known by what it returns, since its code may be edited under the same name."""
    info = prepared.info
    labels = [0.0, 1.0] if prepared.classes else [info.least_label, info.greatest_label]
    scores = np.tile([-2.0, -0.3, 0.1, 1.5, *labels], 2)
    terms = as_objective(loss).evaluate(Targets(np.repeat(labels, 6)), scores[None])
    return [loss.link, *(f"{x:.9g}" for term in terms if term is not None for x in term.reshape(-1))]


def write(
    fit: str, companions: list[str], booster: Booster, chosen: Chosen, progress: Progress, saved: int
) -> str:
    """The part that follows the first `saved` entries of the histories.

    Only the first has the statistics, and any earlier trees.
    """
    new_trees = (len(progress.objective) - saved) * booster.trees_per_round
    trees = booster.trees[len(booster.trees) - new_trees :] if saved else booster.trees
    statistics = booster.statistics and (booster.statistics.emptied() if saved else booster.statistics)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "fit": fit,
        "companions": companions,
        "chosen": asdict(chosen),
        "follows": saved,
        "objective": progress.objective[saved:],
        "validation": progress.validation[saved:],
        "otherMetrics": [own[1:] for own in progress.metrics[saved:] if own],
        "ended": progress.has_ended,
        "model": replace(booster, trees=trees, statistics=statistics).to_json(),
    }
    return json.dumps({**document, "digest": _digest(document)}, separators=(",", ":"))


def read(texts: Iterable[str]) -> dict[str, Resumed]:
    """For each fit, the longest unbroken run of parts."""
    parts = {}
    for text in texts:
        document = open_document(text, FORMAT, VERSION, "checkpoint")
        if document.pop("digest", None) != _digest(document):
            raise ModelFormatError("the checkpoint is damaged: its content does not match its digest")
        parts[document["fit"], document["follows"]] = document
    found: dict[str, Resumed] = {}
    for (fit, follows), part in sorted(parts.items()):
        before = found.get(fit)
        if follows == (len(before.objective) if before else 0):
            booster = Booster.from_json(part["model"])
            both = zip(part["validation"], part.get("otherMetrics", repeat(())), strict=False)
            objective, metrics = part["objective"], [(first, *others) for first, others in both]
            if before:
                booster = replace(before.booster, trees=before.booster.trees + booster.trees)
                objective, metrics = before.objective + objective, before.metrics + metrics
            chosen = Chosen(**part["chosen"]) if "chosen" in part else None
            found[fit] = Resumed(booster, objective, metrics, part["ended"], part["companions"], chosen)
    return found


def _digest(document: dict) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
