"""Runs a fit on Spark in the fastest way that the session allows, and in the next if that cannot go on."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from sparkgb.core.base.errors import EngineError
from sparkgb.core.binned.blocks import RowShape
from sparkgb.core.binned.requests import Result
from sparkgb.core.binned.round_trees import Ensemble
from sparkgb.core.boost import checkpoint
from sparkgb.core.boost.engine import Engine
from sparkgb.core.boost.loop import Plan, boost
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.training import Trained, train
from sparkgb.core.prepare.binner import Binner
from sparkgb.core.prepare.preparation import Prepared
from sparkgb.engines.checkpoints import Checkpoints
from sparkgb.engines.dataframe import DataFrameRows, partition_count
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.migration import former_fingerprint
from sparkgb.engines.options import DATAFRAME, RESIDENT, Options
from sparkgb.engines.placement import Placement
from sparkgb.engines.resident.boosting import Boosting, wanted_workers
from sparkgb.engines.resident.failures import CannotGoOn, Unreachable
from sparkgb.engines.resident.live import LiveLaunches
from sparkgb.engines.resident.timed import TimedLaunches
from sparkgb.engines.spark import cluster
from sparkgb.engines.spark.jobs import in_threads

logger = logging.getLogger("sparkgb")


def train_on_spark(
    dataset: Dataset, settings: Settings, options: Options, watch: Callable[[Progress], None]
) -> tuple[Trained, str]:
    """The result, and the name of the engine that finished it."""
    with closing(_SparkEngine(dataset, options)) as engine:
        checkpoints = partial(engine.checkpoints, settings) if options.checkpoint_dir else None
        trained = train(engine, settings, checkpoints, watch)
    trained.seconds["place"] -= engine.unreported_seconds
    trained.seconds["boost"] += engine.unreported_seconds
    return trained, engine.name


class _SparkEngine:
    def __init__(self, dataset: Dataset, options: Options) -> None:
        self._dataset, self._options = dataset, options
        self._placement: Placement | None = None
        self.name = RESIDENT
        self.unreported_seconds = 0.0  # of boosting, before the driver first heard of it
        # Why the driver cannot follow running workers, if it cannot.
        self._not_live = None if cluster.context_of(dataset.spark) else "the session is over Spark Connect"

    def checkpoints(self, settings: Settings, prepared: Prepared) -> Checkpoints:
        def former_identity() -> str:
            info = replace(prepared.info, fingerprint=former_fingerprint(self._dataset))
            return checkpoint.identity(replace(prepared, info=info), settings)

        options, identity = self._options, checkpoint.identity(prepared, settings)
        assert options.checkpoint_dir
        store = Checkpoints(
            self._dataset.spark,
            options.checkpoint_dir,
            options.checkpoint_interval,
            identity,
            former_identity if settings.is_sampled else None,
        )
        if store.needs_a_slot:
            self._not_live = self._not_live or "only a Spark job can write to checkpointDir"
        return store

    def prepared(self, max_bins: int) -> Prepared:
        return self._dataset.prepared(max_bins)

    def rows_at(self, binner: Binner, score: float) -> DataFrameRows:
        rows = self._dataframe_rows(binner, RowShape(binner.scores))
        rows.broadcast(Ensemble(np.array([score])))
        return rows

    def boost(
        self, binner: Binner, plan: Plan, progress: Progress, on_report: Callable[[Report], None]
    ) -> None:
        if self._options.engine == DATAFRAME:
            logger.info("engine: dataframe, because it was asked for")
            self.name = DATAFRAME
        elif not progress.is_done:
            try:
                self._boost_resident(
                    Boosting(self._dataset, binner, plan, progress, self._options, on_report)
                )
            except CannotGoOn as reason:
                if reason.is_refusal and self._options.engine == RESIDENT:
                    raise EngineError(
                        f"engine 'resident' cannot start: {reason}. Use engine 'auto' or 'dataframe'"
                    ) from None
                level = logging.INFO if reason.is_refusal else logging.WARNING
                logger.log(level, "engine: dataframe, because %s", reason)
                self.name = DATAFRAME
        if not progress.is_done:
            boost(self._dataframe_rows(binner, plan.gradients.row_shape), plan, progress, on_report)

    def side_by_side(self, fits: Sequence[Callable[[Engine], Result]], binner: Binner) -> list[Result]:
        def run(fit: Callable[[Engine], Result]) -> Result:
            with closing(_SparkEngine(self._dataset, self._options)) as engine:
                return fit(engine)

        workers = wanted_workers(self._dataset, binner, self._options)
        if self._not_live or len(fits) * workers > self._dataset.slots:
            return list(map(run, fits))
        return in_threads([partial(run, fit) for fit in fits])

    def close(self) -> None:
        if self._placement is not None:
            self._placement.close()

    def _boost_resident(self, boosting: Boosting) -> None:
        reason, may_link = self._not_live, True
        if reason is None:
            self.close()  # the workers hold the rows themselves
            try:
                LiveLaunches(boosting).run()
                return
            except Unreachable as error:
                reason, may_link = str(error), not error.is_among_workers
        launches = TimedLaunches(boosting, self._placement_for(boosting.binner), reason, may_link)
        try:
            launches.run()
        finally:
            self.unreported_seconds = launches.unreported_seconds

    def _placement_for(self, binner: Binner) -> Placement:
        if self._placement is None or self._placement.binner is not binner:
            self.close()
            self._placement = Placement(self._dataset, binner)
        return self._placement

    def _dataframe_rows(self, binner: Binner, shape: RowShape) -> DataFrameRows:
        partitions = self._options.workers or partition_count(self._dataset, binner)
        return DataFrameRows(self._placement_for(binner), partitions, shape)
