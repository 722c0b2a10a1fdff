"""Kinds of Spark session, each in a process of its own, so that several can take turns in one run."""

import logging
import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context

from benchmarks.common import start_spark
from tests.engines import locked_down

_CLUSTER = {
    "spark.executor.memory": "3g",
    "spark.executor.cores": "1",
    "spark.deploy.maxExecutorRetries": "-1",
}
_DYNAMIC = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.enabled": "true",
}
_CONNECT = {"is_remote": True, "spark.connect.grpc.binding.address": "127.0.0.1"}
KINDS = {
    "classic": {},
    "fixed executors": {"master": "local-cluster[2,1,3072]", **_CLUSTER},
    "dynamic allocation": {"master": "local-cluster[2,1,3072]", **_CLUSTER, **_DYNAMIC},
    "Connect": _CONNECT,
    "Connect, two executors": {"master": "local-cluster[2,1,3072]", **_CLUSTER, **_CONNECT},
    "locked down": _CONNECT | locked_down.SETTINGS,
}

_spark, _restrictions = None, ExitStack()


@contextmanager
def session(kind, **settings):
    """Gives a function that calls `action(spark, *arguments)` there."""
    with ProcessPoolExecutor(1, get_context("spawn"), _start, (kind, settings)) as process:
        try:
            yield lambda action, *arguments: process.submit(_call, action, arguments).result()
        finally:
            process.submit(_stop).result()


@contextmanager
def announced_workers():
    """The numbers of workers that fits log meanwhile."""
    counts, handler, logger = [], logging.Handler(), logging.getLogger("sparkgb")
    handler.emit = lambda record: counts.extend(re.findall(r"with (\d+) worker", record.getMessage()))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield counts
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.ERROR)


def _start(kind, settings):
    global _spark
    _spark = start_spark(**KINDS[kind] | settings)
    if kind == "locked down":
        _restrictions.enter_context(locked_down.refusing(_spark))


def _call(action, arguments):
    return action(_spark, *arguments)


def _stop():
    _restrictions.close()
    _spark.stop()
