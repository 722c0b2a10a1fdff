"""Get a Spark session: the caller's, the one that spark-submit has set up, or a local one of our own."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from sparkgb.core.base.errors import SparkGBError

_TIME_ZONE = "spark.sql.session.timeZone"
_HAS_OUR_TIME_ZONE = "sparkgb.hasDefaultTimeZone"

# Applied to a session that we start, unless it was given a value.
SQL_DEFAULTS = {
    # A time with no zone in a CSV file then means the same on every machine.
    _TIME_ZONE: "UTC",
    # Spark's default, INT96, does not record that a timestamp is in UTC.
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # Without this, Spark 4 refuses encodings such as windows-1252.
    "spark.sql.legacy.javaCharsets": "true",
}
LOCAL_DEFAULTS = {
    "spark.master": "local[*]",
    "spark.app.name": "sparkgb",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


@contextmanager
def spark_session(settings: Mapping[str, str], verbose: bool = False) -> Iterator[SparkSession]:
    """Yield a session, and stop it afterwards only if it was started here."""
    running = SparkSession.getActiveSession()
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if settings and (running or submitted):
        raise SparkGBError("Spark is already set up; give --conf to spark-submit, before the script's name")
    if "SPARK_REMOTE" in os.environ or (running and not hasattr(running, "_jsparkSession")):
        raise SparkGBError("the command line does not run over Spark Connect; use the estimators there")
    if running:
        with _without_constraints(running):
            yield running
        return

    spark = SparkSession.builder.getOrCreate() if submitted else _start_embedded(settings, verbose)
    try:
        spark.conf.set(_HAS_OUR_TIME_ZONE, not spark.sparkContext.getConf().contains(_TIME_ZONE))
        for key, value in SQL_DEFAULTS.items():
            if not spark.sparkContext.getConf().contains(key):
                spark.conf.set(key, value)
        with _without_constraints(spark):
            yield spark
    finally:
        spark.stop()


def prefer_time_zone(spark: SparkSession, zone: str) -> None:
    """Read times that have no zone in this one, unless the user has chosen the session's."""
    if spark.conf.get(_HAS_OUR_TIME_ZONE, "false") == "true":
        spark.conf.set(_TIME_ZONE, zone)


@contextmanager
def _without_constraints(spark: SparkSession) -> Iterator[None]:
    """Turn off an optimiser rule that takes 2^n steps when an expression of n columns meets their aliases."""
    key = "spark.sql.constraintPropagation.enabled"
    before = spark.conf.get(key) or "true"
    spark.conf.set(key, "false")
    try:
        yield
    finally:
        spark.conf.set(key, before)


def _start_embedded(settings: Mapping[str, str], verbose: bool) -> SparkSession:
    _require_java()
    settings = LOCAL_DEFAULTS | dict(settings)
    if settings["spark.master"].startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.config(map=dict(settings))
    if verbose:
        return builder.getOrCreate()
    _silence_stack_traces()

    with tempfile.TemporaryFile("w+", errors="replace") as jvm_log:
        try:
            # The JVM keeps the stderr that it is started with.
            with _stderr_sent_to(jvm_log.fileno()):
                return builder.getOrCreate()
        except RuntimeError as error:
            jvm_log.seek(0)
            said = [line.strip() for line in jvm_log if line.strip() and not line.startswith("\tat ")]
            cause = " ".join(said[-2:]) or error
            raise SparkGBError(f"Spark, which needs Java 17 or later, did not start: {cause}") from error


def _silence_stack_traces() -> None:
    """Py4J and PySpark 4 log a stack trace for errors that we go on to report in one line."""
    logging.getLogger().addHandler(logging.NullHandler())
    with suppress(ImportError):
        from pyspark.logger import PySparkLogger

        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
            PySparkLogger.getLogger(name).disabled = True


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if home and not shutil.which("java", path=os.path.join(home, "bin")):
        raise SparkGBError(f"JAVA_HOME is {home}, which has no bin/java; point it at Java 17 or later")
    if not home and not shutil.which("java"):
        raise SparkGBError("Java was not found; install Java 17 or later, or set JAVA_HOME")


@contextmanager
def _stderr_sent_to(descriptor: int) -> Iterator[None]:
    sys.stderr.flush()
    original = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
