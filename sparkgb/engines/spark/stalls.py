"""Tells a job that is stuck from one that waits for slots or executors."""

import threading
import time
from collections.abc import Iterable
from typing import Any

from pyspark.sql import SparkSession

from sparkgb.engines.spark.cluster import context_of


class Stall:
    """For how long a job has had tasks running and has finished none.

    Spark's counts can be ten seconds old, which only makes us notice later.
    """

    def __init__(self, spark: SparkSession, tag: str) -> None:
        """Over Spark Connect, enter it in the thread that runs the job."""
        self._spark, self._context, self._tag = spark, context_of(spark), tag
        self._thread = threading.get_ident()
        self._heard = 1, 0  # the running and the finished tasks; a silent server's are taken to be running
        self._finished, self._since = 0, time.monotonic()

    def __enter__(self) -> "Stall":
        if self._context is None:
            self._spark.registerProgressHandler(self._hear)  # type: ignore[arg-type]
        return self

    def __exit__(self, *_: object) -> None:
        if self._context is None:
            self._spark.removeProgressHandler(self._hear)  # type: ignore[arg-type]

    def seconds(self) -> float:
        running, finished = self._heard if self._context is None else self._tasks()
        if not running or finished != self._finished:
            self._finished, self._since = finished, time.monotonic()
        return time.monotonic() - self._since

    def _hear(self, stages: Iterable[Any] | None, inflight_tasks: int, **_: object) -> None:
        if threading.get_ident() == self._thread:  # the session's handlers hear of every thread's jobs
            self._heard = inflight_tasks, sum(stage.num_completed_tasks for stage in stages or ())

    def _tasks(self) -> tuple[int, int]:
        if not self._context._jsc:  # the session was stopped
            return 0, 0
        tracker = self._context.statusTracker()
        jobs = map(tracker.getJobInfo, self._context._jsc.sc().statusTracker().getJobIdsForTag(self._tag))
        stages = [found for job in jobs if job for found in map(tracker.getStageInfo, job.stageIds) if found]
        return sum(stage.numActiveTasks for stage in stages), sum(stage.numCompletedTasks for stage in stages)
