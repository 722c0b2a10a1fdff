"""The tasks of a timed launch. One of them coordinates, and returns the reports."""

import json
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from sparkgb.core.base.errors import SparkGBError
from sparkgb.core.base.packing import Arrays, from_text, to_text
from sparkgb.core.binned.requests import Request
from sparkgb.core.boost.progress import Report
from sparkgb.engines.placement import Placed
from sparkgb.engines.resident import failures, holding
from sparkgb.engines.resident.coordinator import Coordinator
from sparkgb.engines.resident.failures import LinkLost, Unreachable
from sparkgb.engines.resident.messaging import COORDINATOR, Messenger, Network, host_and_port
from sparkgb.engines.resident.reduction import Group
from sparkgb.engines.resident.worker import Assignment, run_rounds, work
from sparkgb.engines.spark import tasks

_LEADS, _HAS_ENDED = "leads", "ended"


class Meeting(NamedTuple):
    network: Network
    address: str | None  # the task that manages to listen here coordinates
    partitions: list[int]
    expected: int  # workers; one needs no link
    patience: float


@dataclass
class FindAddress(Request[str | None]):
    """A free port on an executor that holds rows, or None if tasks may not listen."""

    ports: range | None
    description = "placing the rows"

    def compute(self, blocks: Iterable[Any]) -> Arrays:
        address = ""
        if sum(1 for _ in blocks):
            with suppress(Exception), Messenger(0, Network.new(self.ports, 1), tasks.own_host()) as messenger:
                address = messenger.address
        return {"address": from_text(address)}

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return first if len(first["address"]) else second

    def finish(self, answer: Arrays) -> str | None:
        return to_text(answer["address"]) or None


@dataclass
class Outcome:
    workers: int = 0  # that took part, or that came if they were too few
    reports: list[Report] = field(default_factory=list)
    seconds: float = 0.0  # from the first report to the last
    failure: Exception | None = None
    unreachable: bool = False  # whether any task found no coordinator
    _first_heard: float = 0.0

    def hear(self, report: Report) -> None:
        self._first_heard = self._first_heard or time.monotonic()
        self.seconds = time.monotonic() - self._first_heard
        self.reports.append(report)

    def to_records(self) -> Iterator[Arrays]:
        yield from (report.to_arrays() for report in self.reports)
        failure = self.failure and failures.describe(self.failure)
        yield {"outcome": from_text(json.dumps([self.workers, self.seconds, failure]))}

    @staticmethod
    def of(found: Iterable[Arrays], if_none: LinkLost) -> "Outcome":
        """From the records of all tasks. If several coordinated, each by itself, the furthest counts."""
        outcomes, reports, words = [], [], set[str]()
        for record in found:
            words |= record.keys()
            if "report" in record:
                reports.append(Report.from_arrays(record))
            elif "outcome" in record:
                workers, seconds, failure = json.loads(to_text(record["outcome"]))
                outcomes.append(Outcome(workers, reports, seconds, failure and failures.rebuild(failure)))
                reports = []
        cause = LinkLost("a worker died") if "repeated" in words else if_none
        outcome = max(outcomes, key=lambda one: len(one.reports), default=Outcome(failure=cause))
        outcome.unreachable = "unreachable" in words
        return outcome


def boost_carried(assignment: Assignment, placed: Placed, stored: Iterator[Arrays]) -> Iterator[Arrays]:
    """One task for all rows. It needs no link, and nothing of an earlier job."""
    return _alone(assignment, holding.carried_and_cached(assignment, placed, stored)).to_records()


def boost_cached(
    assignment: Assignment, placed: Placed, meeting: Meeting, longest: float, _: Iterator[Arrays]
) -> Iterator[Arrays]:
    """One of the tasks that look for the cached rows. The launch should take at most `longest` seconds."""
    if tasks.is_repeated():
        tasks.wait_for_first_attempt(longest)
        yield {"repeated": from_text("")}
        return
    cache = placed.cache
    offered = cache.partitions()
    if not offered or cache.is_claimed(_HAS_ENDED):  # this task came to the wrong executor, or too late
        return
    is_first, outcome = cache.claim(_LEADS), None
    if meeting.expected > 1:
        try:
            outcome = _linked(assignment, placed, meeting, offered, may_lead=is_first)
        except (Unreachable, OSError):
            yield {"unreachable": from_text("")}
        cache.claim(_HAS_ENDED)
    if outcome is None and is_first and cache.partitions() == sorted(meeting.partitions):
        outcome = _alone(assignment, holding.cached(placed, offered))
    if outcome is not None:
        yield from outcome.to_records()


def _linked(
    assignment: Assignment, placed: Placed, meeting: Meeting, offered: list[int], may_lead: bool
) -> Outcome | None:
    """Only the task that coordinates has an outcome."""
    assert meeting.address is not None
    host, (meeting_host, port) = tasks.own_host(), host_and_port(meeting.address)
    has_left, leading = threading.Event(), None
    with ThreadPoolExecutor(1) as thread:
        if may_lead and host == meeting_host:
            with suppress(Unreachable):  # another executor of this host was first
                inbox = Messenger(COORDINATOR, meeting.network._replace(ports=[port]), host)
                leading = thread.submit(_coordinate, inbox, meeting, has_left)
        try:
            _await_listener(host=meeting_host, port=port, seconds=meeting.patience)
            # On the coordinator's port, should that be free again, a worker would wait for word from itself.
            ports = meeting.network.ports and [other for other in meeting.network.ports if other != port]
            with Messenger(
                tasks.context().partitionId(), meeting.network._replace(ports=ports), host
            ) as messenger:
                messenger.connect({COORDINATOR: meeting.address})
                work(assignment, messenger, offered, partial(holding.cached, placed), tasks.cpus())
        finally:
            has_left.set()
    return leading.result() if leading else None


def _coordinate(messenger: Messenger, meeting: Meeting, has_left: threading.Event) -> Outcome:
    def watch() -> None:
        if has_left.is_set():
            raise LinkLost("the coordinator's own task has left")

    outcome, coordinator = Outcome(), Coordinator(messenger, meeting.partitions)
    with messenger:
        try:
            coordinator.meet(meeting.expected, lambda _: meeting.patience, watch)
            for report in coordinator.reports(watch):
                outcome.hear(report)
        except (LinkLost, SparkGBError) as error:
            outcome.failure = error
    outcome.workers = len(coordinator.team) or coordinator.arrived
    return outcome


def _await_listener(host: str, port: int, seconds: float) -> None:
    """A link is tried only once, and the coordinator's task may start after this one."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            socket.create_connection((host, port), seconds).close()
            return
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _alone(assignment: Assignment, held: AbstractContextManager[holding.Held]) -> Outcome:
    outcome = Outcome(workers=1)
    try:
        with held as blocks:
            run_rounds(assignment, Group(None, [0]), blocks, tasks.cpus(), outcome.hear)
    except Exception as error:
        outcome.failure = error
    return outcome
