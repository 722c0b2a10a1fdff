"""Runs a fit's Spark jobs: named, cancellable, and again if a lost or frozen process broke them."""

import logging
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from pyspark.sql import SparkSession

from sparkgb.core.base.errors import SparkGBError
from sparkgb.engines.spark.cluster import context_of, has_running_tasks

ATTEMPTS = 8

_DESCRIPTION = "spark.job.description"
_LOST_PROCESS = re.compile(
    r"ExecutorLostFailure|FetchFailed|TaskResultLost"
    r"|Python worker (exited unexpectedly|failed to connect|process term)"
    r"|EOFException|Connection reset|Broken pipe|indeterminate"
)

Value = TypeVar("Value")

logger = logging.getLogger("sparkgb")

_running: set[str] = set()  # the tags of all our jobs in this process


def others_hold_slots(spark: SparkSession, tag: str) -> bool:
    return any(has_running_tasks(spark, other) for other in _running - {tag})


def is_lost_process(error: BaseException) -> bool:
    return bool(_LOST_PROCESS.search(str(error)))


def is_cancellation(error: BaseException) -> bool:
    return bool(
        re.search(r"Job \d+ cancelled|OPERATION_CANCELED|SparkContext (was|has been) shut", str(error))
    )


class Jobs:
    def __init__(self, spark: SparkSession, timeout: float) -> None:
        self.spark, self._context = spark, context_of(spark)
        self.allowance = timeout  # seconds after which a job is taken to be stuck

    def run(self, description: str, action: Callable[[], Value], may_be_slow: bool = False) -> Value:
        """Spark waits for ever on a frozen Python worker, so a job that takes far too long is started again.

        The next attempt has ten times as long, so a job that is only slow gets to finish.
        """
        limit = self.allowance
        for attempts_left in reversed(range(ATTEMPTS)):
            tag, started, was_stuck = new_tag(), time.monotonic(), threading.Event()
            alarm = threading.Timer(limit, self._give_up, (tag, was_stuck))
            if not may_be_slow:
                alarm.start()
            try:
                with self.tagged(tag, description):
                    result = action()
                margin = 2 if may_be_slow else 10
                self.allowance = max(self.allowance, margin * (time.monotonic() - started))
                return result
            except SparkGBError:
                raise
            except Exception as error:
                if not attempts_left or not (was_stuck.is_set() or is_lost_process(error)):
                    raise
                limit *= 10 if was_stuck.is_set() else 1
                cause = "made no progress" if was_stuck.is_set() else "lost a process"
                logger.warning("the job for %s %s and is run again", description, cause)
            except KeyboardInterrupt:
                self.cancel(tag)
                raise
            finally:
                alarm.cancel()
                if not may_be_slow:
                    alarm.join()
        raise AssertionError

    @contextmanager
    def tagged(self, tag: str, description: str) -> Iterator[None]:
        """Mark this thread's jobs, and leave the caller's own description as it was."""
        context = self._context
        add, remove = (
            (context.addJobTag, context.removeJobTag)
            if context
            else (self.spark.addTag, self.spark.removeTag)
        )
        before = context and context.getLocalProperty(_DESCRIPTION)
        add(tag)
        if context:
            context.setLocalProperty(_DESCRIPTION, f"sparkgb: {description}")
        _running.add(tag)
        try:
            yield
        finally:
            _running.discard(tag)
            if not context or context._jsc:  # the session may have been stopped under us
                remove(tag)
                if context:
                    context.setLocalProperty(_DESCRIPTION, before)

    def cancel(self, tag: str) -> None:
        if self._context is None:
            self.spark.interruptTag(tag)
        elif self._context._jsc:
            self._context.cancelJobsWithTag(tag)

    def _give_up(self, tag: str, was_stuck: threading.Event) -> None:
        was_stuck.set()
        self.cancel(tag)


def new_tag() -> str:
    return f"sparkgb-{uuid.uuid4().hex}"
