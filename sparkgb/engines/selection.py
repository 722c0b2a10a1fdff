"""Runs a fit on Spark: on `resident` where that can start and go on, and on `dataframe` otherwise."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np

from sparkgb.core.binned.round_trees import Ensemble
from sparkgb.core.boost.loop import Plan, boost
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.training import Trained, train
from sparkgb.core.prepare.preparation import Binner, Prepared
from sparkgb.engines.checkpoints import Checkpoints
from sparkgb.engines.dataframe import DataFrameRows
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.options import DATAFRAME, RESIDENT, Options
from sparkgb.engines.resident import engine as resident

logger = logging.getLogger("sparkgb")


def train_on_spark(
    dataset: Dataset, settings: Settings, options: Options, watch: Callable[[Progress], None]
) -> tuple[Trained, str]:
    """The result, and the name of the engine that finished it."""
    checkpoints = None
    if options.checkpoint_dir:
        checkpoints = partial(Checkpoints, dataset.spark, options.checkpoint_dir, options.checkpoint_interval)
    with closing(_SparkEngine(dataset, options)) as engine:
        return train(engine, settings, checkpoints, watch), engine.name


class _SparkEngine:
    def __init__(self, dataset: Dataset, options: Options) -> None:
        self._dataset, self._options = dataset, options
        self._rows: DataFrameRows | None = None
        self.name = RESIDENT

    def prepared(self, max_bins: int) -> Prepared:
        return self._dataset.prepared(max_bins)

    def rows_at(self, binner: Binner, score: float) -> DataFrameRows:
        rows = self._dataframe_rows(binner)
        rows.broadcast(Ensemble(np.array([score])))
        return rows

    def boost(
        self, binner: Binner, plan: Plan, progress: Progress, on_report: Callable[[Report], None]
    ) -> None:
        is_forced = self._options.engine == DATAFRAME
        reason = "it was asked for" if is_forced else resident.obstacle(self._dataset.spark)
        if reason is not None:
            logger.info("engine: dataframe, because %s", reason)
        elif not progress.is_done:
            self.close()  # the workers hold the rows themselves
            reason = resident.run(self._dataset, binner, plan, progress, self._options, on_report)
            if reason is not None:
                logger.warning("engine: dataframe, because resident cannot go on: %s", reason)
        if reason is not None:
            self.name = DATAFRAME
            if not progress.is_done:
                boost(self._dataframe_rows(binner), plan, progress, on_report)

    def close(self) -> None:
        if self._rows is not None:
            self._rows.close()

    def _dataframe_rows(self, binner: Binner) -> DataFrameRows:
        self._rows = self._rows or DataFrameRows(self._dataset, binner, self._options.workers)
        return self._rows
