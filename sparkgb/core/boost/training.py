"""The order of a fit, from finding the bins to the model. It is the same wherever the rows are."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

from sparkgb.core.boost.checkpoint import Resumed
from sparkgb.core.boost.defaults import Chosen
from sparkgb.core.boost.engine import Engine
from sparkgb.core.boost.fit import Fit
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.supervision import Supervisor
from sparkgb.core.boost.survival.scale import with_scale
from sparkgb.core.boost.tuning import Tuning, tune
from sparkgb.core.model.booster import Booster
from sparkgb.core.prepare import class_weights
from sparkgb.core.prepare.preparation import Prepared


class CheckpointStore(Protocol):
    def load(self) -> Resumed | None: ...

    def save_if_due(self, fit: Fit, progress: Progress) -> None: ...


class Trained(NamedTuple):
    booster: Booster
    chosen: Chosen
    progress: Progress
    seconds: dict[str, float]  # by phase
    tuning: Tuning | None


def train(
    engine: Engine,
    settings: Settings,
    checkpoints_of: Callable[[Prepared], AbstractContextManager[CheckpointStore]] | None = None,
    watch: Callable[[Progress], None] = lambda progress: None,
) -> Trained:
    """`watch` is called after each round."""
    started = time.perf_counter()
    limit = math.inf if settings.most_seconds is None else settings.most_seconds
    halfway, deadline = time.monotonic() + limit / 2, time.monotonic() + limit  # trials get the first half
    prepared = class_weights.weighted(engine.prepared(settings.max_bins), settings.class_weight)
    tuning, seconds = None, {}
    if settings.tuned:
        prepared, tuning = tune(engine, prepared, settings, halfway)
        settings = replace(settings, **tuning.chosen, tuned=())
    if (scaled := with_scale(engine, prepared, settings, halfway)) is not settings or tuning:
        settings, tuned = scaled, time.perf_counter()
        seconds, started = {"tune": tuned - started}, tuned
    store = checkpoints_of(prepared) if checkpoints_of else nullcontext()
    with store as checkpoints:
        fit = Fit(prepared, settings, checkpoints.load() if checkpoints else None)
        bins_found, first_report = time.perf_counter(), math.inf
        plan, progress = fit.begin(partial(engine.rows_at, fit.binner))
        supervise = Supervisor(progress, deadline, settings.callbacks, settings.metrics)

        def on_report(report: Report) -> None:
            nonlocal first_report
            first_report = min(first_report, time.perf_counter())
            supervise()
            if checkpoints:
                checkpoints.save_if_due(fit, progress)
            watch(progress)

        engine.boost(fit.binner, plan, progress, on_report)
        booster = fit.booster(progress)
    ended = time.perf_counter()
    placed = min(first_report, ended)
    seconds |= {"findBins": bins_found - started, "place": placed - bins_found, "boost": ended - placed}
    return Trained(booster, fit.chosen, progress, seconds, tuning)
