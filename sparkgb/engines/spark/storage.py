"""Keeps DataFrames of records for the length of a fit, and leaves nothing behind."""

import logging
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkgb.core.base.folders import tidying
from sparkgb.engines.spark import files, records
from sparkgb.engines.spark.cluster import context_of
from sparkgb.engines.spark.jobs import Jobs

TEMP_PATH = "SPARKML_TEMP_DFS_PATH"

_MERGE_SETTING = "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning"
_setting_lock = threading.Lock()

logger = logging.getLogger("sparkgb")


@dataclass
class Kept:
    frame: DataFrame
    release: Callable[[], object] = lambda: None
    is_stored: bool = True


def keep(frame: DataFrame, level: StorageLevel, jobs: Jobs) -> Kept:
    """Stored on first use. Spark recomputes what is lost."""
    if os.environ.get(TEMP_PATH):
        return _written(frame, jobs)
    # Spark shares one cache between equal plans, so without this two fits would drop each other's.
    unique = frame.withColumn("owner", F.lit(uuid.uuid4().hex))
    try:
        with _small_partitions_merged(frame.sparkSession):
            unique.persist(level)
    except Exception as error:  # some platforms refuse; any other fault shows again in the first job
        cause = str(error).partition("\n")[0]
        logger.warning("every job reads the input again, unless you set %s to a folder: %s", TEMP_PATH, cause)
        return Kept(frame, is_stored=False)
    return Kept(unique.drop("owner"), lambda: _is_alive(frame) and unique.unpersist(blocking=False))


def detach(frame: DataFrame, jobs: Jobs) -> Kept:
    """Stored now, without its lineage, so that plans do not grow. What is lost of it is gone."""
    if os.environ.get(TEMP_PATH):
        return _written(frame, jobs)
    if context_of(frame.sparkSession) is None:
        # The server drops it with the object.
        return Kept(jobs.run("storing the scores", frame.localCheckpoint))
    detached = frame.localCheckpoint(eager=False)
    rows = detached._jdf.queryExecution().analyzed().rdd()
    # The RDD's own unpersist would log a warning at every fold.
    kept = Kept(detached, lambda: _is_alive(frame) and rows.context().unpersistRDD(rows.id(), False))
    try:
        jobs.run("storing the scores", rows.count)
    except BaseException:
        kept.release()
        raise
    return kept


def _written(frame: DataFrame, jobs: Jobs) -> Kept:
    spark, path = frame.sparkSession, f"{os.environ[TEMP_PATH].rstrip('/')}/sparkgb-{uuid.uuid4().hex}"
    # Parquet buffers many rows at a time, and each of these is megabytes.
    writer = frame.write.mode("overwrite").option("maxRecordsPerFile", 8).option("compression", "none")
    try:
        jobs.run("storing the rows", lambda: writer.parquet(path), may_be_slow=True)
    except BaseException:
        _discard(spark, path)
        raise
    return Kept(spark.read.schema(records.SCHEMA).parquet(path), lambda: _discard(spark, path))


def _discard(spark: SparkSession, path: str) -> None:
    with tidying(path):
        files.remove(spark, path)


@contextmanager
def _small_partitions_merged(spark: SparkSession) -> Iterator[None]:
    """Spark reads this setting when a plan is persisted. Without it, a small join costs 200 Python tasks."""
    with _setting_lock:
        is_ours = spark.conf.get(_MERGE_SETTING, None) is None
        if is_ours:
            spark.conf.set(_MERGE_SETTING, True)
        try:
            yield
        finally:
            if is_ours:
                spark.conf.unset(_MERGE_SETTING)


def _is_alive(frame: DataFrame) -> bool:
    context = context_of(frame.sparkSession)
    return context is None or context._jsc is not None
