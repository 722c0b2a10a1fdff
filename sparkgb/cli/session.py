"""Get a Spark session: the caller's, the one that spark-submit has set up, or one of our own."""

import logging
import os
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from weakref import WeakKeyDictionary

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sparkgb.core.base.errors import SparkGBError
from sparkgb.engines.spark.cluster import context_of

_TIME_ZONE = "spark.sql.session.timeZone"
_REMOTE = "spark.remote"
SECONDS_TO_CONNECT = 20.0

# The sessions that were started here, and whether their time zone is ours to choose.
_OURS: WeakKeyDictionary[SparkSession, bool] = WeakKeyDictionary()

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


def session_for(options: Namespace) -> AbstractContextManager[SparkSession]:
    return spark_session(
        options.conf | ({_REMOTE: options.remote} if options.remote else {}), options.verbose
    )


@contextmanager
def spark_session(settings: Mapping[str, str], verbose: bool = False) -> Iterator[SparkSession]:
    """Yield a session, and stop it afterwards only if it was started here."""
    running = SparkSession.getActiveSession()
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if settings and (running or submitted):
        raise SparkGBError(
            "Spark is already set up; give --conf and --remote to spark-submit, before the script's name"
        )
    if running:
        with _without_constraints(running):
            yield running
        return

    spark = SparkSession.builder.getOrCreate() if submitted else _start(settings, verbose)
    try:
        context = context_of(spark)
        given = dict(context.getConf().getAll()) if context else settings
        _OURS[spark] = _TIME_ZONE not in given
        for key in SQL_DEFAULTS.keys() - given.keys():
            _try_to_set(spark, key, SQL_DEFAULTS[key])
        with _without_constraints(spark):
            yield spark
    finally:
        spark.stop()


def is_ours(spark: SparkSession) -> bool:
    """Whether it ends with the command."""
    return spark in _OURS


def prefer_time_zone(spark: SparkSession, zone: str) -> None:
    """Read times that have no zone in this one, unless the user has chosen the session's."""
    if _OURS.get(spark):
        _try_to_set(spark, _TIME_ZONE, zone)


def _try_to_set(spark: SparkSession, key: str, value: str) -> None:
    with suppress(PySparkException):  # serverless platforms refuse most settings
        spark.conf.set(key, value)


@contextmanager
def _without_constraints(spark: SparkSession) -> Iterator[None]:
    """Turn off an optimiser rule that takes 2^n steps when an expression of n columns meets their aliases."""
    key, before = "spark.sql.constraintPropagation.enabled", "true"
    with suppress(PySparkException):
        before = spark.conf.get(key) or before
    _try_to_set(spark, key, "false")
    try:
        yield
    finally:
        _try_to_set(spark, key, before)


def _start(settings: Mapping[str, str], verbose: bool) -> SparkSession:
    remote = settings.get(_REMOTE) or os.environ.get("SPARK_REMOTE")
    if not remote:
        return _start_embedded(settings, verbose)
    if pyspark.__version__.startswith("3."):
        raise SparkGBError("over Spark Connect, sparkgb needs pyspark 4.0 or later")
    if not remote.startswith("sc://"):
        raise SparkGBError("--remote and SPARK_REMOTE take a server's URL, such as sc://host:15002")
    _require_server(remote)
    if not verbose:
        _silence_stack_traces()
    return SparkSession.builder.config(map={**settings, _REMOTE: remote}).getOrCreate()


def _require_server(url: str) -> None:
    """PySpark would go on trying for more than ten minutes, in silence."""
    try:
        from pyspark.sql.connect.client import DefaultChannelBuilder
    except ImportError as error:
        raise SparkGBError("Spark Connect needs more packages: pip install 'pyspark[connect]'") from error
    import grpc  # type: ignore[import-untyped]

    server = DefaultChannelBuilder(url)
    with server.toChannel() as channel:
        try:
            grpc.channel_ready_future(channel).result(SECONDS_TO_CONNECT)
        except grpc.FutureTimeoutError:
            raise SparkGBError(f"no Spark Connect server answers at {server.endpoint}") from None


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
