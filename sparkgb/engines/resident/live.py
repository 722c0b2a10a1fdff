"""Launches that the driver coordinates. It hears of every round, so one launch can last the whole fit."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np

from sparkgb.core.base.packing import Arrays, from_text, to_text
from sparkgb.engines.resident import failures, holding
from sparkgb.engines.resident.boosting import Boosting
from sparkgb.engines.resident.coordinator import Coordinator
from sparkgb.engines.resident.failures import LinkLost, OtherRows, TooFew, Unreachable
from sparkgb.engines.resident.messaging import COORDINATOR, Messenger, Network
from sparkgb.engines.resident.scouts import REST, Scouts, stand_by
from sparkgb.engines.resident.worker import Assignment, work
from sparkgb.engines.spark import cluster, records, tasks
from sparkgb.engines.spark.jobs import BackgroundJob, is_cancellation

_LEAST_PATIENCE = 10.0  # seconds: Spark may hold a task back for locality, and a new Python worker is slow
_GRACE = 3.0  # seconds for a job to end by itself
_SECONDS_BETWEEN_CHECKS = 0.25

logger = logging.getLogger("sparkgb")


class LiveLaunches:
    def __init__(self, boosting: Boosting) -> None:
        self._boosting = boosting

    def run(self) -> None:
        """Carry the fit on to its end. Raises Unreachable if links cannot be made, or CannotGoOn."""
        boosting, dataset = self._boosting, self._boosting.dataset
        if (asked := boosting.options.workers or 0) > dataset.slots:
            logger.warning("numWorkers is %d, but there are only %d task slots now", asked, dataset.slots)
        free, has_grown, rest, was_unreachable = math.inf, False, 0.0, False
        while not boosting.progress.is_done:
            rounds = boosting.progress.rounds
            launch = _Launch(boosting, int(min(boosting.wanted, _slots_to_count_on(boosting), free)), rest)
            try:
                free, has_grown = launch.run(), True
                boosting.note_success()
            except TooFew as error:
                logger.info("%s, so they are launched again without the others", error)
                # Other jobs took the slots that the scouts had found, and may do so every time.
                free, has_grown, rest = launch.came, False, max(2 * rest, REST) if has_grown else rest
            except LinkLost as error:
                # A worker that has just died is unreachable too, but not twice.
                if isinstance(error, Unreachable) and (was_unreachable or not (rounds or launch.came)):
                    raise
                was_unreachable = isinstance(error, Unreachable) and boosting.progress.rounds == rounds
                if isinstance(error, OtherRows):
                    dataset.check_unchanged()
                boosting.note_failure(error, rounds)
            else:
                was_unreachable = False


def _patience(boosting: Boosting, workers: int) -> float:
    """For how long so many workers wait for one more."""
    return max(min(boosting.options.timeout, _LEAST_PATIENCE), boosting.seconds_left / workers / 20)


def _slots_to_count_on(boosting: Boosting) -> int:
    """A large table is not crammed into a few survivors before the others have had time to come back."""
    slots, most = boosting.dataset.slots, boosting.dataset.most_slots
    return most if 2 * slots < most and _patience(boosting, slots) > _LEAST_PATIENCE else slots


class _Launch:
    """One job of ordinary tasks. Each is a worker, and carries its own partition of the blocks."""

    def __init__(self, boosting: Boosting, workers: int, rest: float) -> None:
        """For `rest` seconds, it does not look for more workers."""
        self._rest = rest
        self._boosting, self._dataset, self._workers = boosting, boosting.dataset, workers
        self._network = Network.new(boosting.options.ports, boosting.options.timeout)
        self._last_check = time.monotonic()
        self.came = 0

    def run(self) -> int:
        """It returns when the fit is done, or when it pays to go on with more workers: with their number."""
        settings = cluster.context_of(self._dataset.spark).getConf()
        hosts = settings.get("spark.driver.host"), settings.get("spark.driver.bindAddress")
        with Messenger(COORDINATOR, self._network, *hosts) as messenger:
            self._coordinator = Coordinator(messenger, range(self._workers))
            self._job = self._start(messenger.address)
            scouts = Scouts(self._boosting, self._network, messenger.address, self._coordinator, self._rest)
            # Pending tasks are cancelled before the workers leave, or they would take the workers' slots.
            try:
                with closing(scouts):
                    workers = self._serve(scouts)
            except BaseException as error:
                # Workers also vanish when the job is cancelled, and Spark's account of it is the better one.
                has_failed = type(error) is LinkLost and self._job.has_ended(within=0.2)
                self._job.end()
                if has_failed:
                    self._raise_failure()
                raise
        self._job.end(_GRACE)
        return workers

    def _start(self, address: str) -> BackgroundJob:
        boosting, dataset = self._boosting, self._dataset
        assignment = Assignment(boosting.plan, boosting.progress, boosting.binner.info.fingerprint)
        task = partial(_task, assignment, self._network, address)
        stage = records.transform(dataset.blocks(boosting.binner, self._workers), task, whole=True)
        description = f"boosting on {self._workers} resident workers"
        return BackgroundJob(dataset.jobs, description, partial(records.collect, stage))

    def _serve(self, scouts: Scouts) -> int:
        boosting, workers = self._boosting, self._workers
        try:
            self._coordinator.meet(workers, partial(_patience, boosting), self._watch_arrival)
        finally:
            self.came = self.came or self._coordinator.arrived
        boosting.announce(workers, "because the executors can reach the driver")
        first_round, first_heard = boosting.progress.rounds, math.inf
        for report in self._coordinator.reports(self._watch_job):
            boosting.progress.record(report)
            boosting.on_report(report)
            if boosting.progress.is_stopped:  # the workers leave when their links close
                break
            now = time.monotonic()
            first_heard = min(first_heard, now)
            boosting.note_pace(boosting.progress.rounds - first_round, now - first_heard, workers)
            if more := scouts.worth_taking(now - first_heard):
                logger.info("%d more task slot(s) are free after round %d", more, boosting.progress.rounds)
                return workers + more
        return workers

    def _watch_job(self) -> None:
        if self._job.has_ended():
            self._raise_failure()
            # Spark runs no task at all on a shuffle that turns out to be empty.
            raise LinkLost("the job failed") if self._job.failure else OtherRows("no rows arrived")

    def _watch_arrival(self) -> None:
        self._watch_job()
        if time.monotonic() - self._last_check < _SECONDS_BETWEEN_CHECKS:
            return
        self._last_check = time.monotonic()
        if (slots := _slots_to_count_on(self._boosting)) < self._workers:
            self.came = slots
            raise TooFew("an executor was lost while the workers were starting")
        if not self._coordinator.arrived and self._job.stall.seconds() > self._dataset.jobs.allowance:
            self._dataset.jobs.allowance *= 10  # the binning may only have been slow
            raise LinkLost("no worker called the driver")

    def _raise_failure(self) -> None:
        if self._job.failure is None:
            for record in self._job.result:
                raise failures.rebuild(to_text(record["failure"]))
        elif is_cancellation(self._job.failure):
            raise self._job.failure from None


def _task(
    assignment: Assignment, network: Network, address: str, stored: Iterator[Arrays]
) -> Iterator[Arrays]:
    partition = tasks.context().partitionId()
    try:
        if tasks.is_repeated():
            stand_by(network, address, {"repeats": np.array(partition)})
            return
        with Messenger(partition, network, tasks.own_host()) as messenger:
            messenger.connect({COORDINATOR: address})
            hold = partial(holding.carried, assignment, stored)
            work(assignment, messenger, [partition], hold, tasks.cpus())
    except (Unreachable, OSError) as error:
        yield {"failure": from_text(failures.describe(Unreachable(str(error))))}
