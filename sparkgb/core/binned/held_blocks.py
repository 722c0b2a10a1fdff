"""Rows that are held by this process."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import reduce
from typing import Any

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.requests import Request, Result
from sparkgb.core.binned.round_trees import Ensemble


class HeldBlocks:
    """Raw or binned blocks in memory. With helpers, each thread takes the next block when it is free."""

    def __init__(self, parts: Sequence[Any], helpers: Executor | None = None, threads: int = 1) -> None:
        self._parts, self._helpers, self._threads = parts, helpers, min(threads, len(parts))
        self._model: Ensemble | None = None

    def broadcast(self, model: Ensemble) -> None:
        self._model = model

    def compute(self, request: Request[Any]) -> Arrays:
        queue = iter(self._parts)
        others = []
        if self._helpers is not None:
            others = [
                self._helpers.submit(request.compute, self._current(queue)) for _ in range(self._threads - 1)
            ]
        own = request.compute(self._current(queue))
        return reduce(request.merge, (other.result() for other in others), own)

    def reduce(self, request: Request[Result]) -> Result:
        return request.finish(self.compute(request))

    def _current(self, queue: Iterator[Block]) -> Iterator[Block]:
        for block in queue:
            if self._model is not None:
                block.catch_up(self._model)
            yield block
