"""Brings the workers of one launch together, and hears of their rounds. It needs no Spark.

A task says "hello" with its address and the partitions that it can hold. Those that get partitions are sent
the "team". The first of them sends a "report" for each round, and each ends with "done" or a "failure". All
leave when the coordinator closes its links.
"""

import json
import time
from collections.abc import Callable, Collection, Iterator

from sparkgb.core.base.packing import Arrays, from_text, to_text
from sparkgb.core.boost.progress import Report
from sparkgb.engines.resident import failures
from sparkgb.engines.resident.failures import LinkLost, TooFew
from sparkgb.engines.resident.messaging import Messenger

Watch = Callable[[], None]  # called again and again while we wait; it may raise


class Coordinator:
    def __init__(self, messenger: Messenger, partitions: Collection[int]) -> None:
        self._messenger, self._partitions = messenger, partitions
        self._addresses: dict[int, str] = {}
        self._offers: dict[int, list[int]] = {}
        self._last_arrival = 0.0
        self._done: set[int] = set()
        self.team: dict[int, list[int]] = {}  # each worker's partitions
        self.scouts: set[int] = set()

    @property
    def arrived(self) -> int:
        return len(self._offers)

    def meet(self, expected: int, patience: Callable[[int], float], watch: Watch) -> None:
        """Tasks may never all run at once, so n of them wait only `patience(n)` seconds for one more."""
        while self._is_waiting(expected, patience):
            watch()
            self._listen()
        self.team = self._shares()
        if not self.team:
            raise TooFew(f"only {self.arrived} of {expected} workers got a task slot")
        addresses = {worker: self._addresses[worker] for worker in self.team}
        self._messenger.connect(addresses)
        team = [[worker, addresses[worker], partitions] for worker, partitions in self.team.items()]
        for worker in self.team:
            self._messenger.send(worker, {"team": from_text(json.dumps(team))})

    def reports(self, watch: Watch) -> Iterator[Report]:
        while self._done < self.team.keys():
            watch()
            if report := self._listen():
                yield report

    def _is_waiting(self, expected: int, patience: Callable[[int], float]) -> bool:
        if self._offers and time.monotonic() - self._last_arrival > patience(self.arrived):
            return False
        return self.arrived < expected or len(self._shares()) < expected

    def _shares(self) -> dict[int, list[int]]:
        """Each partition goes to the least loaded worker that offers it. Empty if one has no taker."""
        takers: dict[int, list[int]] = {partition: [] for partition in self._partitions}
        for worker, offered in self._offers.items():
            for partition in takers.keys() & offered:
                takers[partition].append(worker)
        shares: dict[int, list[int]] = {}
        for partition, workers in takers.items() if all(takers.values()) else ():
            chosen = min(workers, key=lambda worker: len(shares.get(worker, ())))
            shares.setdefault(chosen, []).append(partition)
        return shares

    def _listen(self) -> Report | None:
        sender, message = self._messenger.receive_any() or (0, Arrays())
        if "failure" in message:
            raise failures.rebuild(to_text(message["failure"]))
        if "hello" in message and not self.team:
            self._addresses[sender], self._offers[sender] = json.loads(to_text(message["hello"]))
            self._last_arrival = time.monotonic()
        elif "repeats" in message and int(message["repeats"]) not in self.team:
            raise LinkLost("a worker was lost while they were starting")
        elif "scout" in message:
            self.scouts.add(sender)
        elif "done" in message:
            self._done.add(sender)
        return Report.from_arrays(message) if "report" in message else None
