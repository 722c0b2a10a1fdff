"""Finds more workers while a launch runs.

A scout is a task that only calls the driver. While it is pending, an autoscaling cluster adds executors for
it, and when it calls, a slot is known to be free. The next launch takes the scouts' slots.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from sparkgb.core.base.packing import Arrays
from sparkgb.engines.resident.boosting import Boosting
from sparkgb.engines.resident.coordinator import Coordinator
from sparkgb.engines.resident.failures import LinkLost
from sparkgb.engines.resident.messaging import COORDINATOR, Messenger, Network
from sparkgb.engines.spark import cluster, records, tasks
from sparkgb.engines.spark.jobs import BackgroundJob

REST = 60.0  # seconds for which scouts stay away after a search in vain

_LEAST_SECONDS_FOR_A_WORKER = 2.0  # of work that is left, or it is not worth asking for
_MOST_GROWTH = 8  # times the workers, in one step
_LONGEST_HOLD = 10.0  # seconds for which scouts may keep slots idle


class Scouts:
    def __init__(
        self, boosting: Boosting, network: Network, address: str, coordinator: Coordinator, rest: float
    ) -> None:
        self._boosting, self._coordinator = boosting, coordinator
        self._task = partial(_scout, network, address)
        can_grow = not cluster.is_local(boosting.dataset.spark)
        self._most = boosting.wanted if can_grow else min(boosting.wanted, boosting.dataset.slots)
        self._job: BackgroundJob | None = None
        self._sent, self._found, self._found_at = 0, 0, 0.0
        self._rest_until = time.monotonic() + rest

    def worth_taking(self, seconds_timed: float) -> int:
        """How many more workers to launch with now, if any. Call it after each round."""
        boosting, workers, now = self._boosting, len(self._coordinator.team), time.monotonic()
        most = min(
            self._most, _MOST_GROWTH * workers, int(boosting.seconds_left / _LEAST_SECONDS_FOR_A_WORKER)
        )

        def pays(total: int) -> bool:
            return total > workers and boosting.saving(workers, total) > 1 + boosting.relaunch_seconds(total)

        if seconds_timed < 0.5 or now < self._rest_until:
            return 0
        if not pays(most):
            self.close()
            return 0
        if self._job is None:
            self._send(most - workers)
        if len(self._coordinator.scouts) > self._found:
            self._found, self._found_at = len(self._coordinator.scouts), now
        # Executors arrive in batches, and a launch for each would be a waste.
        has_settled = self._found >= self._sent or now - self._found_at > min(boosting.seconds_left / 100, 5)
        if has_settled and pays(workers + self._found):
            return min(self._found, self._sent)
        if self._found and now - self._found_at > _LONGEST_HOLD:
            self.close()
            self._rest_until = now + REST
        return 0

    def close(self) -> None:
        if self._job is not None:
            self._job.end()
        self._job = None

    def _send(self, count: int) -> None:
        dataset = self._boosting.dataset
        self._coordinator.scouts.clear()
        self._sent, self._found = count, 0
        stage = records.transform(records.tokens(dataset.spark, count), self._task)
        self._job = BackgroundJob(dataset.jobs, f"asking for {count} more workers", stage.collect)


def stand_by(network: Network, address: str, message: Arrays) -> None:
    """Send the driver one message, and keep the slot until the launch ends."""
    name = COORDINATOR - 1 - tasks.context().taskAttemptId()  # no worker has it
    with suppress(LinkLost), Messenger(name, network) as messenger:
        messenger.connect({COORDINATOR: address})
        messenger.send(COORDINATOR, message)
        messenger.wait_until_closed(COORDINATOR)


def _scout(network: Network, address: str, _: Iterator[Arrays]) -> Iterator[Arrays]:
    stand_by(network, address, {"scout": np.zeros(0)})
    yield from ()
