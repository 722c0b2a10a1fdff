"""How a worker comes by its blocks: its task carries them, or its executor has them cached."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.arrival import arrived
from sparkgb.core.binned.block_file import BlockFile, FiledBlock
from sparkgb.core.binned.blocks import BLOCK_BYTES, Block, joined
from sparkgb.core.binned.held_blocks import spilled
from sparkgb.engines.placement import Placed
from sparkgb.engines.resident.failures import TooFew
from sparkgb.engines.resident.worker import Assignment
from sparkgb.engines.spark import tasks

Held = list[Block | FiledBlock]


@contextmanager
def carried(assignment: Assignment, stored: Iterable[Arrays], partitions: list[int]) -> Iterator[Held]:
    """The file has no name, so that it goes with the process however that ends."""
    with tempfile.TemporaryFile(dir=tasks.scratch_folder(partitions[0])) as file:
        yield spilled(_joined(assignment, stored), BlockFile(file, assignment.plan.rules.layout))


@contextmanager
def carried_and_cached(assignment: Assignment, placed: Placed, stored: Iterable[Arrays]) -> Iterator[Held]:
    with placed.cache.created(0) as file:
        filed = BlockFile(file, placed.layout)
        blocks = spilled(_joined(assignment, stored), filed)
        yield blocks
        if not assignment.progress.is_done:
            filed.save(block for block in blocks if isinstance(block, Block))
    if assignment.progress.is_done:
        placed.cache.remove()


@contextmanager
def cached(placed: Placed, partitions: list[int]) -> Iterator[Held]:
    with ExitStack() as stack:
        files = [stack.enter_context(placed.cache.taken(partition)) for partition in partitions]
        if not all(files):
            raise TooFew("some of the cached rows are gone")
        filed = [BlockFile(file, placed.layout) for file in files if file]
        yield [block for one in filed for block in one.blocks]
        for one in filed:
            one.save()


def _joined(assignment: Assignment, stored: Iterable[Arrays]) -> Iterator[Block]:
    plan = assignment.plan
    limit = BLOCK_BYTES // min(tasks.cpus(), 4)  # threads take a block at a time, and should end together
    stored = arrived(stored, tasks.scratch_folder(tasks.context().partitionId()))
    return joined(stored, plan.rules.layout, plan.gradients.row_shape, limit)
