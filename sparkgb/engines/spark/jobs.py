"""Runs a fit's Spark jobs: named, cancellable, and again if a lost or frozen process broke them."""

import logging
import math
import re
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from pyspark import InheritableThread
from pyspark.sql import SparkSession

from sparkgb.core.base.errors import EngineError, SparkGBError
from sparkgb.engines.spark.cluster import context_of
from sparkgb.engines.spark.stalls import Stall

ATTEMPTS = 8

_ATTEMPTS_OUT_OF_MEMORY = 3
_MOST_SLACK = 30.0
_DESCRIPTION = "spark.job.description"
_OUT_OF_MEMORY = "UDF_PYSPARK_ERROR.OOM"
_LOST_PROCESS = re.compile(
    r"ExecutorLostFailure|FetchFailed|TaskResultLost"
    r"|Python worker (exited unexpectedly|failed to connect|process term)"
    rf"|EOFException|Connection reset|Broken pipe|indeterminate|UDF_ERROR\.ENV_LOST|{_OUT_OF_MEMORY}"
)

Value = TypeVar("Value")

logger = logging.getLogger("sparkgb")


class JobLost(Exception):
    """A process died or froze, so that the job is worth running again."""

    def __init__(self, was_stuck: bool) -> None:
        super().__init__("made no progress" if was_stuck else "lost a process")
        self.was_stuck = was_stuck


def is_cancellation(error: BaseException) -> bool:
    return bool(
        re.search(r"Job \d+ cancelled|OPERATION_CANCELED|SparkContext (was|has been) shut", str(error))
    )


class Jobs:
    def __init__(self, spark: SparkSession, timeout: float) -> None:
        self.spark, self._context = spark, context_of(spark)
        self.allowance = timeout  # seconds for which a job may run without finishing a task
        self._out_of_memory: Counter[str] = Counter()  # by job, also if its caller builds it anew

    @property
    def slack(self) -> float:
        """Seconds that a task may well take beyond its expected time, without being thought stuck."""
        return min(self.allowance / 2, _MOST_SLACK)

    def run(self, description: str, action: Callable[[], Value], may_be_slow: bool = False) -> Value:
        """After a stall the next attempt has ten times as long, so a job that is only slow gets to finish."""
        limit = math.inf if may_be_slow else self.allowance
        for attempts_left in reversed(range(ATTEMPTS)):
            started = time.monotonic()
            try:
                result = self.attempt(description, action, limit)
            except JobLost as lost:
                self._out_of_memory[description] += _OUT_OF_MEMORY in str(lost.__cause__)
                if (times := self._out_of_memory[description]) >= _ATTEMPTS_OUT_OF_MEMORY:
                    raise EngineError(
                        f"a Python worker ran out of memory {times} times in the job for "
                        f"{description}; lower maxMemoryInMB or maxBins, or use fewer features"
                    ) from lost.__cause__
                if not attempts_left:
                    raise (lost.__cause__ or lost) from None
                limit *= 10 if lost.was_stuck else 1
                logger.warning("the job for %s %s and is run again", description, lost)
                continue
            margin = 2 if may_be_slow else 10
            self.allowance = max(self.allowance, margin * (time.monotonic() - started))
            return result
        raise AssertionError

    def attempt(self, description: str, action: Callable[[], Value], limit: float) -> Value:
        """Spark waits for ever on a frozen Python worker, so a job that stalls for `limit` s is given up."""
        tag = new_tag()
        try:
            with (
                Stall(self.spark, tag) as stall,
                self._cancelled_if(tag, lambda: limit < math.inf and stall.seconds() > limit) as was_stuck,
                self.tagged(tag, description),
            ):
                return action()
        except SparkGBError:
            raise
        except Exception as error:
            if was_stuck.is_set() or _LOST_PROCESS.search(str(error)):
                raise JobLost(was_stuck.is_set()) from error
            if self._context:  # on Spark 3.5, Ctrl-C can come as an error of Py4J that leaves the job running
                with suppress(Exception):
                    self.cancel(tag)
            raise
        except KeyboardInterrupt:
            self.cancel(tag)
            raise

    def run_within(self, seconds: float, description: str, action: Callable[[], object]) -> None:
        """For a job that is not worth waiting for, even in the queue."""
        tag, deadline = new_tag(), time.monotonic() + seconds
        with self._cancelled_if(tag, lambda: time.monotonic() > deadline), self.tagged(tag, description):
            action()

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
        try:
            yield
        finally:
            if not context or context._jsc:  # the session may have been stopped under us
                remove(tag)
                if context:
                    context.setLocalProperty(_DESCRIPTION, before)

    def cancel(self, tag: str) -> None:
        if self._context is None:
            self.spark.interruptTag(tag)
        elif self._context._jsc:
            self._context.cancelJobsWithTag(tag)

    @contextmanager
    def _cancelled_if(self, tag: str, is_overdue: Callable[[], bool]) -> Iterator[threading.Event]:
        has_ended, was_cancelled = threading.Event(), threading.Event()

        def watch() -> None:
            while not has_ended.wait(0.5):
                if is_overdue():
                    was_cancelled.set()
                    self.cancel(tag)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield was_cancelled
        finally:
            has_ended.set()
            watcher.join()


class BackgroundJob:
    """A job of a classic session that runs while the driver talks to its tasks. Call `end` when done."""

    def __init__(self, jobs: Jobs, description: str, action: Callable[[], Any]) -> None:
        self._jobs, self._tag = jobs, new_tag()
        self.stall = Stall(jobs.spark, self._tag)
        self.result: Any = None
        self.failure: Exception | None = None
        self._thread = InheritableThread(lambda: self._run(description, action), daemon=True)
        self._thread.start()

    def has_ended(self, within: float = 0.0) -> bool:
        self._thread.join(within)
        return not self._thread.is_alive()

    def end(self, grace: float = 0.0) -> None:
        while not self.has_ended(grace):  # in a loop, since the job may not have been submitted yet
            self._jobs.cancel(self._tag)
            grace = 0.2

    def _run(self, description: str, action: Callable[[], Any]) -> None:
        try:
            with self._jobs.tagged(self._tag, description):
                self.result = action()
        except Exception as error:
            self.failure = error


def in_threads(actions: Sequence[Callable[[], Value]]) -> list[Value]:
    """For a classic session. The first runs in this thread, and the others' jobs are in its job group."""

    def run(action: Callable[[], Value], result: Future[Value]) -> None:
        try:
            result.set_result(action())
        except Exception as error:
            result.set_exception(error)

    results = [Future[Value]() for _ in actions]
    for action, result in zip(actions[1:], results[1:], strict=True):
        InheritableThread(partial(run, action, result), daemon=True).start()
    results[0].set_result(actions[0]())
    return [result.result() for result in results]


def new_tag() -> str:
    return f"sparkgb-{uuid.uuid4().hex}"
