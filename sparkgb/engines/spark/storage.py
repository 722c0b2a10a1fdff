"""Keeps DataFrames of records for the length of a fit, and leaves nothing behind."""

import gc
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkgb.core.base.errors import SparkGBError
from sparkgb.core.base.folders import tidying
from sparkgb.core.base.packing import Arrays
from sparkgb.engines.spark import files, records
from sparkgb.engines.spark.cluster import context_of, scales
from sparkgb.engines.spark.disk_cache import DiskCache
from sparkgb.engines.spark.jobs import Jobs, is_cancellation

TEMP_PATH = "SPARKML_TEMP_DFS_PATH"

_SECONDS_TO_CLEAR = 10.0
_SECONDS_TO_LET_GO = 1.0
_PAUSES = (2.0, 15.0)  # for Py4J to tell the JVM. It looks once a second, and a busy driver falls behind

logger = logging.getLogger("sparkgb")


@dataclass
class Kept:
    frame: DataFrame
    release: Callable[[], object]
    is_persisted: bool  # its partitions then stay as they are, and Spark runs tasks where they lie


def keep(frame: DataFrame, jobs: Jobs, may_be_slow: bool = False) -> Kept | None:
    """None if the platform keeps nothing. Spark recomputes what is lost."""
    if os.environ.get(TEMP_PATH):
        return _written(frame, jobs, may_be_slow)
    # Spark shares one cache between equal plans, so without this two fits would drop each other's.
    unique = frame.withColumn("owner", F.lit(uuid.uuid4().hex))
    try:
        # On some platforms it is eager, and so a job.
        jobs.run("storing the rows", partial(unique.persist, StorageLevel.DISK_ONLY), may_be_slow)
    except BaseException as error:
        with suppress(Exception):
            unique.unpersist(blocking=False)
        if not isinstance(error, Exception) or isinstance(error, SparkGBError) or is_cancellation(error):
            raise
        # Any fault but a refusal shows again in the next job.
        logger.debug("persist is refused: %s", str(error).partition("\n")[0])
        return None
    return Kept(unique.drop("owner"), lambda: is_alive(frame.sparkSession) and unique.unpersist(False), True)


def clear(cache: DiskCache, tasks: DataFrame, jobs: Jobs) -> None:
    """Remove the cache from the executors that run these tasks. On any other it goes with the executor."""
    if is_alive(jobs.spark):
        with tidying("the executors' local folders"):
            removing = records.transform(tasks, partial(_remove, cache))
            jobs.run_within(_SECONDS_TO_CLEAR, "removing the cached rows", removing.collect)


def let_executors_go(spark: SparkSession) -> None:
    """Dynamic allocation keeps an executor with shuffle files until the driver's JVM collects their plan.

    Spark sees to that every half hour. We do it in a moment, when the fit has let go of its DataFrames.
    """

    def collect_garbage() -> None:
        with suppress(Exception):  # the session may have been stopped
            for pause in _PAUSES:
                gc.collect()
                time.sleep(pause)
                context._jvm.System.gc()

    context = context_of(spark)
    if context and is_alive(spark) and scales(spark):
        timer = threading.Timer(_SECONDS_TO_LET_GO, collect_garbage)
        timer.daemon = True
        timer.start()


def is_alive(spark: SparkSession) -> bool:
    context = context_of(spark)
    return not spark.is_stopped if context is None else context._jsc is not None  # type: ignore[attr-defined]


def _remove(cache: DiskCache, _: Iterator[Arrays]) -> Iterator[Arrays]:
    cache.remove()
    yield from ()


def _written(frame: DataFrame, jobs: Jobs, may_be_slow: bool) -> Kept:
    spark, path = frame.sparkSession, f"{os.environ[TEMP_PATH].rstrip('/')}/sparkgb-{uuid.uuid4().hex}"
    # Parquet buffers many rows at a time, and each of these is megabytes.
    writer = frame.write.mode("overwrite").option("maxRecordsPerFile", 8).option("compression", "none")
    try:
        jobs.run("storing the rows", lambda: writer.parquet(path), may_be_slow)
    except BaseException:
        _discard(spark, path)
        raise
    return Kept(spark.read.schema(records.SCHEMA).parquet(path), lambda: _discard(spark, path), False)


def _discard(spark: SparkSession, path: str) -> None:
    with tidying(path):
        files.remove_folder(spark, path)
