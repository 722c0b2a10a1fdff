"""The `resident` engine: the loop runs inside one barrier stage, which is launched again if it breaks."""

import logging
import time
from collections.abc import Callable

from pyspark.sql import SparkSession

from sparkgb.core.base.errors import EngineError
from sparkgb.core.boost.loop import Plan
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.core.prepare.preparation import Binner
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.options import RESIDENT, Options
from sparkgb.engines.resident.launch import CannotStart, FewerSlots, Launch, OtherRows
from sparkgb.engines.resident.messaging import LinkLost
from sparkgb.engines.spark import cluster

_LEAST_WORKER_BYTES = 2 * 2**20
_FRUITLESS_LAUNCHES = 2

logger = logging.getLogger("sparkgb")


def obstacle(spark: SparkSession) -> str | None:
    """Why the engine cannot run in this session, if it cannot."""
    if cluster.context_of(spark) is None:
        return "Spark Connect has no barrier stages that can reach the client"
    if cluster.scales(spark):
        return "dynamic allocation is on, and Spark refuses barrier stages under it"
    return None


def refusal(reason: str) -> EngineError:
    return EngineError(f"engine 'resident' cannot start: {reason}. Use engine 'auto' or 'dataframe'")


def run(
    dataset: Dataset,
    binner: Binner,
    plan: Plan,
    progress: Progress,
    options: Options,
    on_report: Callable[[Report], None],
) -> str | None:
    """Carry `progress` on to its end, or say why the `dataframe` engine has to take over."""
    fruitless, is_first = 0, True
    while True:
        rounds = progress.rounds
        try:
            workers = _worker_count(dataset, binner, options)
            logger.info("engine: resident, with %d worker(s), since the executors are fixed", workers)
            Launch(dataset, dataset.blocks(binner, workers), workers, options).run(plan, progress, on_report)
            return None
        except CannotStart as reason:
            if is_first and options.engine == RESIDENT:
                raise refusal(str(reason)) from None
            return str(reason)
        except LinkLost as error:
            if isinstance(error, OtherRows):
                dataset.check_unchanged()
            if not isinstance(error, FewerSlots):
                fruitless = 0 if progress.rounds > rounds else fruitless + 1
            if fruitless == _FRUITLESS_LAUNCHES:
                return f"{fruitless} launches in a row made no progress ({error})"
            logger.warning(
                "the workers stopped after round %d and are launched again: %s", progress.rounds, error
            )
        is_first = False


def _worker_count(dataset: Dataset, binner: Binner, options: Options) -> int:
    wanted = options.workers or dataset.useful_tasks(binner, _LEAST_WORKER_BYTES)
    slots = cluster.slots(dataset.spark) or _await_slots(dataset.spark, wanted, options.timeout)
    if options.workers and options.workers > slots:
        logger.warning("numWorkers is %d, but there are only %d task slots", options.workers, slots)
    return min(wanted, slots)


def _await_slots(spark: SparkSession, wanted: int, timeout: float) -> int:
    """Executors come back one by one, and a launch keeps the number of workers that it starts with."""
    deadline = time.monotonic() + timeout
    while (slots := cluster.slots(spark)) < wanted and time.monotonic() < deadline:
        time.sleep(0.2)
    if not slots:
        raise CannotStart("no executor is alive")
    return slots
