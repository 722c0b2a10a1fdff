"""Merges the workers' answers among themselves, in about log2(workers) steps.

The first power of two of the workers form a hypercube. Each of the others hands its answer to one of those
and gets the result back. Histograms are reduced by recursive halving, so that every worker ends with the sums
for a slice of the features and searches only that; then just the best splits go round.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.held_blocks import HeldBlocks
from sparkgb.core.binned.requests import Request, Result, SlicedRequest
from sparkgb.core.binned.round_trees import Ensemble
from sparkgb.engines.resident.messaging import Messenger

Combine = Callable[[Arrays, Arrays], Arrays]


class Group:
    """All workers' rows, as one of the workers sees them."""

    def __init__(self, messenger: Messenger | None, team: Sequence[int]) -> None:
        """`team` lists the workers' names. A worker that is alone needs no messenger."""
        self.rank = rank = team.index(messenger.name) if messenger else 0
        self._blocks, self.batch_bytes = HeldBlocks([]), 0
        self._messenger, self._team = messenger, team
        self._cube = 1 << len(team).bit_length() - 1
        self._is_extra = rank >= self._cube
        self._twins = [rank ^ self._cube] if rank ^ self._cube < len(team) else []
        distances = [self._cube >> step for step in range(1, self._cube.bit_length())]
        self._neighbours = [] if self._is_extra else [rank ^ distance for distance in distances]
        self.peers = [team[peer] for peer in self._twins + self._neighbours]

    def hold(self, blocks: HeldBlocks) -> tuple[int, ...]:
        """It returns the fingerprint of all workers' blocks."""
        *fingerprint, spilling = self.total(np.append(blocks.fingerprint, not blocks.is_resident)).tolist()
        # A request costs more where it maps blocks anew, or where many workers must hear of it.
        self.batch_bytes = sys.maxsize if spilling else blocks.batch_bytes * max(len(self._team) // 2, 1)
        self._blocks = blocks
        return tuple(fingerprint)

    def broadcast(self, model: Ensemble) -> None:
        """Every worker runs the loop and so has F_m already."""
        self._blocks.broadcast(model)

    def reduce(self, request: Request[Result]) -> Result:
        answer = self._blocks.compute(request)
        if not isinstance(request, SlicedRequest):
            return request.finish(self._merged(answer, request.merge, request.merge))
        search = partial(self._search_own_slice, request)
        return request.conclude(self._merged(answer, request.merge, request.better, search))

    def total(self, numbers: np.ndarray) -> np.ndarray:
        def add(first: Arrays, second: Arrays) -> Arrays:
            return {"numbers": first["numbers"] + second["numbers"]}

        return self._merged({"numbers": numbers}, add, add)["numbers"]

    def _merged(
        self, value: Arrays, merge: Combine, share: Combine, search: Callable[[Arrays], Arrays] = dict
    ) -> Arrays:
        """`merge` takes in a twin's value. What `search` makes of that goes round the cube by `share`."""
        if self._is_extra:
            self._send(self._twins[0], value)
            return self._receive(self._twins[0])
        for twin in self._twins:
            value = merge(value, self._receive(twin))
        value = search(value)
        for neighbour in self._neighbours:
            self._send(neighbour, value)
            value = share(value, self._receive(neighbour))
        for twin in self._twins:
            self._send(twin, value)
        return value

    def _search_own_slice(self, request: SlicedRequest[Result], answer: Arrays) -> Arrays:
        held = range(self._cube)
        for neighbour in self._neighbours:
            halves = held[: len(held) // 2], held[len(held) // 2 :]
            kept, given = halves if self.rank < neighbour else halves[::-1]
            self._send(neighbour, request.cut(answer, held, given, self._cube))
            answer = request.merge(request.cut(answer, held, kept, self._cube), self._receive(neighbour))
            held = kept
        return request.search(answer, held, self._cube)

    def _send(self, rank: int, value: Arrays) -> None:
        assert self._messenger is not None
        self._messenger.send(self._team[rank], value)

    def _receive(self, rank: int) -> Arrays:
        assert self._messenger is not None
        return self._messenger.receive(self._team[rank])
