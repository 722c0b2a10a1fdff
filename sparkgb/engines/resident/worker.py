"""One task of the `resident` engine: it keeps its rows and runs the whole loop, in step with the others.

A worker tells the driver its "address", and gets all "addresses" back. It then sends the "fingerprint" of its
rows, and starts on the driver's word that they add up. Worker 0 sends a "report" for each round. Any worker
may send an "error" or say that a link is "lost". Any later word from the driver ends the launch.
"""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sparkgb.core.base import errors
from sparkgb.core.base.packing import Arrays, from_text, to_text
from sparkgb.core.binned.arena import Arena
from sparkgb.core.binned.blocks import BLOCK_BYTES, joined
from sparkgb.core.binned.held_blocks import HeldBlocks
from sparkgb.core.boost.loop import Plan, boost
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.engines.resident.messaging import DRIVER, LinkLost, Messenger, Network, Unreachable
from sparkgb.engines.resident.reduction import Group


@dataclass(frozen=True)
class Assignment:
    network: Network
    driver_address: str
    workers: int
    plan: Plan
    progress: Progress


def work(
    assignment: Assignment, rank: int, host: str, stored: Iterable[Arrays], threads: int, folder: str | None
) -> None:
    """Raises Unreachable if the links cannot be made. All else is told to the driver."""
    with Messenger(rank, assignment.network, host) as messenger, ThreadPoolExecutor(threads) as helpers:
        messenger.connect({DRIVER: assignment.driver_address})
        try:
            messenger.send(DRIVER, {"address": from_text(messenger.address)})
            plan, arena = assignment.plan, Arena(folder)
            limit = BLOCK_BYTES // min(threads, 4)  # threads take a block at a time, and should end together
            blocks = list(
                joined(stored, plan.rules.layout, len(assignment.progress.model.start), arena, limit)
            )
            group = Group(messenger, assignment.workers, HeldBlocks(blocks, helpers, threads))
            addresses = json.loads(to_text(_expect(messenger, "addresses")))
            messenger.connect({peer: addresses[peer] for peer in group.peers})
            messenger.send(
                DRIVER, {"fingerprint": sum((block.fingerprint for block in blocks), np.zeros(2, np.int64))}
            )
            _expect(messenger, "start")

            def tell_driver(report: Report) -> None:
                messenger.check_links()  # a lone worker waits for nobody, and would not notice otherwise
                if rank == 0:
                    messenger.send(DRIVER, report.to_arrays())

            boost(group, plan, assignment.progress, tell_driver)
            last_word = {}
        except Unreachable:
            raise
        except LinkLost as error:
            last_word = {"lost": from_text(str(error))}
        except errors.SparkGBError as error:
            last_word = {"error": from_text(errors.describe(error))}
        with suppress(LinkLost):
            if last_word:
                messenger.send(DRIVER, last_word)
            messenger.receive(DRIVER)  # leaving earlier would look to the others like a death


def _expect(messenger: Messenger, name: str) -> np.ndarray:
    message = messenger.receive(DRIVER)
    if name not in message:
        raise LinkLost("the driver ended the launch")
    return message[name]
