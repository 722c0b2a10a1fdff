"""Merges the workers' answers among themselves, in about log2(workers) steps.

The first power of two of the workers form a hypercube. Each of the others hands its answer to one of those
and gets the result back. Histograms are reduced by recursive halving, so that every worker ends with the sums
for a slice of the features and searches only that; then just the best splits go round.
"""

from collections.abc import Callable

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.held_blocks import HeldBlocks
from sparkgb.core.binned.requests import Request, Result, SlicedRequest
from sparkgb.core.binned.round_trees import Ensemble
from sparkgb.engines.resident.messaging import Messenger


class Group:
    """All workers' rows, as one of the workers sees them."""

    def __init__(self, messenger: Messenger, workers: int, blocks: HeldBlocks) -> None:
        self._messenger, self._blocks = messenger, blocks
        rank = messenger.rank
        self._cube = 1 << workers.bit_length() - 1
        self._is_extra = rank >= self._cube
        self._twins = [rank ^ self._cube] if rank ^ self._cube < workers else []
        distances = [self._cube >> step for step in range(1, self._cube.bit_length())]
        self._neighbours = [] if self._is_extra else [rank ^ distance for distance in distances]
        self.peers = self._twins + self._neighbours

    def broadcast(self, model: Ensemble) -> None:
        """Every worker runs the loop and so has F_m already."""
        self._blocks.broadcast(model)

    def reduce(self, request: Request[Result]) -> Result:
        messenger, answer = self._messenger, self._blocks.compute(request)
        if self._is_extra:
            messenger.send(self._twins[0], answer)
            answer = messenger.receive(self._twins[0])
        else:
            for twin in self._twins:
                answer = request.merge(answer, messenger.receive(twin))
            if isinstance(request, SlicedRequest):
                answer = self._share(self._search_own_slice(request, answer), request.better)
            else:
                answer = self._share(answer, request.merge)
            for twin in self._twins:
                messenger.send(twin, answer)
        return request.conclude(answer) if isinstance(request, SlicedRequest) else request.finish(answer)

    def _search_own_slice(self, request: SlicedRequest[Result], answer: Arrays) -> Arrays:
        held = range(self._cube)
        for neighbour in self._neighbours:
            halves = held[: len(held) // 2], held[len(held) // 2 :]
            kept, given = halves if self._messenger.rank < neighbour else halves[::-1]
            self._messenger.send(neighbour, request.cut(answer, held, given, self._cube))
            answer = request.merge(
                request.cut(answer, held, kept, self._cube), self._messenger.receive(neighbour)
            )
            held = kept
        return request.search(answer, held, self._cube)

    def _share(self, value: Arrays, combine: Callable[[Arrays, Arrays], Arrays]) -> Arrays:
        for neighbour in self._neighbours:
            self._messenger.send(neighbour, value)
            value = combine(value, self._messenger.receive(neighbour))
        return value
