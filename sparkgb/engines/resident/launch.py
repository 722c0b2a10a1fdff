"""One barrier stage of the `resident` engine, as the driver runs it."""

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from pyspark import BarrierTaskContext, InheritableThread
from pyspark.sql import DataFrame

from sparkgb.core.base import errors
from sparkgb.core.base.packing import Arrays, from_text, to_text
from sparkgb.core.boost.loop import Plan
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.options import Options
from sparkgb.engines.resident.messaging import DRIVER, UNREACHABLE, LinkLost, Messenger, Network, Unreachable
from sparkgb.engines.resident.worker import Assignment, work
from sparkgb.engines.spark import cluster, jobs, records

_LONGEST_WAIT_FOR_SLOTS = 10.0  # seconds
_GRACE = 3.0  # seconds for a job to end by itself


class CannotStart(Exception):
    """Another launch would fare no better."""


class OtherRows(LinkLost):
    """The workers' rows do not add up to the fingerprint."""


class FewerSlots(LinkLost):
    """Spark counts a dead executor's slots for a while, so a launch can ask for too many."""


class Launch:
    def __init__(self, dataset: Dataset, blocks: DataFrame, workers: int, options: Options) -> None:
        self._dataset, self._blocks, self._workers, self._options = dataset, blocks, workers, options
        self._tag = jobs.new_tag()
        self._failure: Exception | None = None
        self._addresses: dict[int, str] = {}
        self._linked: list[int] = []
        self._fingerprints: list[np.ndarray] = []
        self._last_active = self._last_arrival = time.monotonic()

    def run(self, plan: Plan, progress: Progress, on_report: Callable[[Report], None]) -> None:
        """Carry `progress` on to its end, or raise LinkLost with it at the last finished round."""
        settings = cluster.context_of(self._dataset.spark).getConf()
        network = Network.new(self._options.ports, self._options.timeout)
        try:
            with Messenger(
                DRIVER, network, settings.get("spark.driver.host"), settings.get("spark.driver.bindAddress")
            ) as messenger:
                task = partial(_task, Assignment(network, messenger.address, self._workers, plan, progress))
                stage = records.exploded(self._blocks).mapInArrow(task, records.SCHEMA, barrier=True)
                self._job = InheritableThread(partial(self._submit, stage), daemon=True)
                self._job.start()
                try:
                    self._serve(messenger, progress, on_report)
                finally:
                    self._end(messenger, is_orderly=progress.is_done)
        except Unreachable as error:
            raise CannotStart(str(error).removeprefix(UNREACHABLE).strip()) from None

    def _submit(self, stage: DataFrame) -> None:
        try:
            with self._dataset.jobs.tagged(self._tag, f"boosting on {self._workers} resident workers"):
                stage.collect()
        except Exception as error:
            self._failure = error

    def _serve(self, messenger: Messenger, progress: Progress, on_report: Callable[[Report], None]) -> None:
        try:
            while not progress.is_done:
                if received := messenger.receive_any():
                    if "report" in received[1]:
                        progress.record(report := Report.from_arrays(received[1]))
                        on_report(report)
                    else:
                        self._handle(messenger, *received)
                elif not self._job.is_alive():
                    raise LinkLost("the stage ended early")
                elif len(self._addresses) < self._workers:
                    self._check_arrival()
        except (OtherRows, FewerSlots):
            raise
        except LinkLost:
            # Workers also vanish when the job is cancelled, and Spark's account of it is the better one.
            self._job.join(_GRACE)
            self._raise_failure()
            raise

    def _handle(self, messenger: Messenger, rank: int, message: Arrays) -> None:
        if "error" in message:
            raise errors.rebuild(to_text(message["error"]))
        if "lost" in message:
            raise LinkLost(to_text(message["lost"]))
        if "address" in message:
            self._addresses[rank], self._last_arrival = to_text(message["address"]), time.monotonic()
            if len(self._addresses) == self._workers:
                messenger.connect(self._addresses)
                self._linked = sorted(self._addresses)
                addresses = from_text(json.dumps([self._addresses[worker] for worker in self._linked]))
                for worker in self._linked:
                    messenger.send(worker, {"addresses": addresses})
            return
        self._fingerprints.append(message["fingerprint"])
        if len(self._fingerprints) == self._workers:
            if tuple(np.sum(self._fingerprints, axis=0).tolist()) != self._dataset.info.fingerprint:
                raise OtherRows("Spark recomputed some of the rows")
            for worker in self._linked:
                messenger.send(worker, {"start": np.zeros(0)})

    def _check_arrival(self) -> None:
        """Spark would wait for ever for the slots of a barrier stage, and for a frozen task."""
        if cluster.slots(self._dataset.spark) < self._workers:
            raise FewerSlots("an executor was lost while they were starting")
        now = time.monotonic()
        if not self._addresses and jobs.others_hold_slots(self._dataset.spark, self._tag):
            self._last_active = self._last_arrival = now  # our other fits will end and free their slots
        elif self._addresses or cluster.has_running_tasks(self._dataset.spark, self._tag):
            self._last_active = now
        if now - self._last_active > min(self._options.timeout, _LONGEST_WAIT_FOR_SLOTS):
            raise CannotStart(f"it needs {self._workers} free task slots at once, and the cluster's are busy")
        allowed = self._options.timeout if self._addresses else self._dataset.jobs.allowance
        if now - self._last_arrival > allowed:
            if not self._addresses:  # the binning may only have been slow
                self._dataset.jobs.allowance *= 10
            raise LinkLost(f"{self._workers - len(self._addresses)} of the workers never called the driver")

    def _raise_failure(self) -> None:
        if self._failure is None:
            return
        if jobs.is_cancellation(self._failure):
            raise self._failure from None
        if found := re.search(f"Unreachable: {UNREACHABLE} (.*)", str(self._failure)):
            raise Unreachable(found[1])
        raise LinkLost(_cause(self._failure))

    def _end(self, messenger: Messenger, is_orderly: bool) -> None:
        for worker in self._linked:
            with suppress(LinkLost):
                messenger.send(worker, {})
        if is_orderly:
            self._job.join(_GRACE)
        while self._job.is_alive():  # in a loop, since the job may not have been submitted yet
            self._dataset.jobs.cancel(self._tag)
            self._job.join(0.2)


def _cause(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines()]
    telling = (
        line
        for line in reversed(lines)
        if re.search(r"^\w[\w.]*Error: |ExecutorLost|Python worker exited", line)
    )
    return next(telling, "a task failed")[-300:]


def _task(assignment: Assignment, batches: records.Batches) -> records.Batches:
    context = BarrierTaskContext.get()
    rank = context.partitionId()
    host = re.sub(r":\d+$", "", context.getTaskInfos()[rank].address)
    work(assignment, rank, host, records.read(batches), context.cpus(), records.local_folder(rank))
    yield from ()
