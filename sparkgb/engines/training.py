"""A fit from its first pass to its model, on whichever engine can run it."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from sparkgb.core import checkpoint
from sparkgb.core.booster import Booster
from sparkgb.core.boosting import boost
from sparkgb.core.defaults import Chosen
from sparkgb.core.fit import Fit
from sparkgb.core.progress import Progress, Report
from sparkgb.core.settings import Settings
from sparkgb.core.trees import Ensemble
from sparkgb.engines import resident
from sparkgb.engines.checkpoints import Checkpoints
from sparkgb.engines.dataframe import DataFrameRows
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.options import DATAFRAME, RESIDENT, Options

logger = logging.getLogger("sparkgb")


class Trained(NamedTuple):
    booster: Booster
    chosen: Chosen
    progress: Progress
    engine: str  # the one that finished the fit
    seconds: dict[str, float]


def train(
    dataset: Dataset, settings: Settings, options: Options, watch: Callable[[Progress], None]
) -> Trained:
    started = time.perf_counter()
    prepared = dataset.prepared(settings.max_bins)
    bins_found, first_report = time.perf_counter(), math.inf
    with ExitStack() as cleanup:
        checkpoints = resumed = None
        if options.checkpoint_dir:
            identity = checkpoint.identity(prepared, settings)
            checkpoints = Checkpoints(
                dataset.spark, options.checkpoint_dir, identity, options.checkpoint_interval
            )
            resumed = cleanup.enter_context(checkpoints).load()
        fit = Fit(prepared, settings, resumed)
        rows = cleanup.enter_context(closing(DataFrameRows(dataset, fit.binner, options.workers)))

        def rows_at(score: float) -> DataFrameRows:
            rows.broadcast(Ensemble(np.array([score])))
            return rows

        def on_report(report: Report) -> None:
            nonlocal first_report
            first_report = min(first_report, time.perf_counter())
            if checkpoints:
                checkpoints.save_if_due(fit, progress)
            watch(progress)

        plan, progress = fit.open(rows_at)
        reason = "it was asked for" if options.engine == DATAFRAME else resident.obstacle(dataset.spark)
        if reason is None and not progress.is_done:
            rows.close()
            reason = resident.run(dataset, fit.binner, plan, progress, options, on_report)
            if reason is not None:
                logger.warning("engine: dataframe, because resident cannot go on: %s", reason)
        elif reason is not None:
            logger.info("engine: dataframe, because %s", reason)
        if reason is not None and not progress.is_done:
            boost(rows, plan, progress, on_report)
        booster = fit.booster(progress)
    ended = time.perf_counter()
    placed = min(first_report, ended)
    seconds = {"findBins": bins_found - started, "place": placed - bins_found, "boost": ended - placed}
    return Trained(booster, fit.chosen, progress, RESIDENT if reason is None else DATAFRAME, seconds)
