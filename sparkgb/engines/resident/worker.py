"""One task of the `resident` engine: it keeps its rows and runs the whole loop, in step with the others."""

import json
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkgb.core.base.packing import from_text, to_text
from sparkgb.core.binned.held_blocks import HeldBlocks
from sparkgb.core.boost.loop import Plan, boost
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.engines.resident import failures
from sparkgb.engines.resident.failures import LinkLost, OtherRows, PeerUnreachable, Unreachable
from sparkgb.engines.resident.messaging import COORDINATOR, Messenger
from sparkgb.engines.resident.reduction import Group

Hold = Callable[[list[int]], AbstractContextManager[Sequence[Any]]]  # gives the blocks of these partitions


@dataclass(frozen=True)
class Assignment:
    """The launch pauses after the round in which its `seconds` are up, or after `last_round`."""

    plan: Plan
    progress: Progress
    fingerprint: tuple[int, int]
    seconds: float = math.inf
    last_round: float = math.inf


class _Pause(Exception):
    pass


def work(assignment: Assignment, messenger: Messenger, offered: list[int], hold: Hold, threads: int) -> None:
    """`messenger` is linked to the coordinator, which is told of all that happens."""

    def tell_coordinator(report: Report) -> None:
        messenger.check_links()  # a lone worker waits for nobody, and would not notice otherwise
        if group.rank == 0:
            messenger.send(COORDINATOR, report.to_arrays())

    try:
        messenger.send(COORDINATOR, {"hello": from_text(json.dumps([messenger.address, offered]))})
        team = json.loads(to_text(messenger.receive(COORDINATOR)["team"]))
        group = Group(messenger, [worker for worker, *_ in team])
        try:
            messenger.connect({worker: address for worker, address, _ in team if worker in group.peers})
        except Unreachable as error:
            raise PeerUnreachable(str(error)) from None
        with hold(team[group.rank][2]) as blocks:
            run_rounds(assignment, group, blocks, threads, tell_coordinator)
        last_word = {"done": np.zeros(0)}
    except Exception as error:
        last_word = {"failure": from_text(failures.describe(error))}
    with suppress(LinkLost):
        messenger.send(COORDINATOR, last_word)
    messenger.wait_until_closed(COORDINATOR)  # leaving earlier would look to the others like a death


def run_rounds(
    assignment: Assignment,
    group: Group,
    blocks: Sequence[Any],
    threads: int,
    on_report: Callable[[Report], None],
) -> None:
    progress, deadline = assignment.progress, math.inf

    def after_round(report: Report) -> None:
        nonlocal deadline
        on_report(report)
        if report.trees is None:
            deadline = time.monotonic() + assignment.seconds
        elif deadline < math.inf:
            # The workers' clocks differ, so they vote.
            is_due = time.monotonic() > deadline or progress.rounds >= assignment.last_round
            if group.total(np.array([is_due], np.int64))[0]:
                raise _Pause

    with ThreadPoolExecutor(threads) as helpers, suppress(_Pause):
        if group.hold(HeldBlocks(blocks, helpers, threads)) != assignment.fingerprint:
            raise OtherRows("the workers did not get the rows that were read")
        boost(group, assignment.plan, progress, after_round)
