"""Rows that are held by this process, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.block_file import BlockFile, FiledBlock
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.requests import Request, Result
from sparkgb.core.binned.round_trees import Ensemble

IN_MEMORY_BYTES = 96 * 2**20
RESIDENT_BYTES = 224 * 2**20  # in memory, or mapped for good


def spilled(blocks: Iterable[Block], file: BlockFile) -> list[Block | FiledBlock]:
    """The first blocks as they are, and the rest in the file."""
    held: list[Block | FiledBlock] = []
    size = 0
    for block in blocks:
        size += block.nbytes
        held.append(block if size <= IN_MEMORY_BYTES else file.add(block))
    return held


class HeldBlocks:
    """Raw or binned blocks. With helpers, each thread takes the next block when it is free."""

    batch_bytes = 4 * 2**20  # larger answers would leave the CPU's cache between their steps

    def __init__(self, parts: Sequence[Any], helpers: Executor | None = None, threads: int = 1) -> None:
        self._parts, self._helpers, self._threads = parts, helpers, min(threads, len(parts))
        self._model: Ensemble | None = None
        self._rounds = 0
        sizes = accumulate(getattr(part, "nbytes", 0) for part in parts)
        self._is_resident = [size <= RESIDENT_BYTES for size in sizes]

    @property
    def is_resident(self) -> bool:
        return all(self._is_resident)

    @property
    def fingerprint(self) -> np.ndarray:
        return sum((part.fingerprint for part in self._parts), np.zeros(2, np.int64))

    def broadcast(self, model: Ensemble) -> None:
        self._model, self._rounds = model, len(model)

    def compute(self, request: Request[Any]) -> Arrays:
        queue = zip(self._parts, self._is_resident, strict=True)
        if self._helpers is None:
            return request.compute(self._current(queue))
        others = [
            self._helpers.submit(request.compute, self._current(queue)) for _ in range(self._threads - 1)
        ]
        own = request.compute(self._current(queue))
        return reduce(request.merge, (other.result() for other in others), own)

    def reduce(self, request: Request[Result]) -> Result:
        return request.finish(self.compute(request))

    def _current(self, queue: Iterator[tuple[Any, bool]]) -> Iterator[Block]:
        for part, is_resident in queue:
            block = part.open() if isinstance(part, FiledBlock) else part
            if self._model is not None and block.rounds != self._rounds:
                block.catch_up(self._model)
            yield block
            if isinstance(part, FiledBlock) and not is_resident:
                part.close()
