"""The order of a fit, from finding the bins to the model. It is the same wherever the rows are."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple, Protocol

from sparkgb.core.binned.requests import Reducer
from sparkgb.core.boost.checkpoint import Resumed
from sparkgb.core.boost.defaults import Chosen
from sparkgb.core.boost.fit import Fit
from sparkgb.core.boost.loop import Plan
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.core.boost.settings import Settings
from sparkgb.core.model.booster import Booster
from sparkgb.core.prepare.preparation import Binner, Prepared


class Engine(Protocol):
    """Holds the rows of one fit."""

    def prepared(self, max_bins: int) -> Prepared: ...

    def rows_at(self, binner: Binner, score: float) -> Reducer:
        """The binned rows, with this constant added to the scores that they come with."""

    def boost(
        self, binner: Binner, plan: Plan, progress: Progress, on_report: Callable[[Report], None]
    ) -> None:
        """Run the boosting loop until `progress` is done."""


class CheckpointStore(Protocol):
    def load(self) -> Resumed | None: ...

    def save_if_due(self, fit: Fit, progress: Progress) -> None: ...


class Trained(NamedTuple):
    booster: Booster
    chosen: Chosen
    progress: Progress
    seconds: dict[str, float]  # by phase


def train(
    engine: Engine,
    settings: Settings,
    checkpoints_of: Callable[[Prepared], AbstractContextManager[CheckpointStore]] | None = None,
    watch: Callable[[Progress], None] = lambda progress: None,
) -> Trained:
    """`watch` is called after each round."""
    started = time.perf_counter()
    prepared = engine.prepared(settings.max_bins)
    bins_found, first_report = time.perf_counter(), math.inf
    store = checkpoints_of(prepared) if checkpoints_of else nullcontext()
    with store as checkpoints:
        fit = Fit(prepared, settings, checkpoints.load() if checkpoints else None)
        plan, progress = fit.begin(partial(engine.rows_at, fit.binner))

        def on_report(report: Report) -> None:
            nonlocal first_report
            first_report = min(first_report, time.perf_counter())
            if checkpoints:
                checkpoints.save_if_due(fit, progress)
            watch(progress)

        engine.boost(fit.binner, plan, progress, on_report)
        booster = fit.booster(progress)
    ended = time.perf_counter()
    placed = min(first_report, ended)
    seconds = {"findBins": bins_found - started, "place": placed - bins_found, "boost": ended - placed}
    return Trained(booster, fit.chosen, progress, seconds)
