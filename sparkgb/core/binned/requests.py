"""The seam between the algorithm and the engines.

The algorithm learns about the rows only by `rows.reduce(request)`. An engine places the rows and runs the
request's parts; it knows no loss and no split rule.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from functools import reduce
from typing import Any, Generic, Protocol, TypeVar

from sparkgb.core.base.packing import Arrays, by_prefix, with_prefix
from sparkgb.core.binned.round_trees import Ensemble

Result = TypeVar("Result")


class Request(ABC, Generic[Result]):
    """A question about all rows whose result does not depend on how they are split into workers."""

    description: str
    answer_bytes = 4096  # a bound on one answer's size, so that an engine can plan its merging
    # Where a pass is dear, an engine may answer the likely next request in the same one. It then knows the
    # real request by its key: equal keys mean equal answers, for as long as F stays the same.
    likely_next: "Request[Any] | None" = None
    key: Hashable = None

    @abstractmethod
    def compute(self, blocks: Iterable[Any]) -> Arrays:
        """One worker's answer. Its blocks are raw while preparing and binned after, and can be read once."""

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        """Combine two answers exactly. `first` may be overwritten."""
        for name, array in second.items():
            first[name] += array
        return first

    def add(self, answer: Arrays, part: Any) -> Arrays:
        """The answer with one more block in it. `answer` may be overwritten."""
        return self.merge(answer, self.compute([part]))

    @abstractmethod
    def finish(self, answer: Arrays) -> Result:
        """The result, from the answer for all rows."""


class Together(Request[list[Arrays]]):
    """Several requests in one pass. The result is their answers, for each to finish."""

    def __init__(self, *requests: Request[Any]) -> None:
        self._requests = requests
        self.description = requests[0].description
        self.answer_bytes = sum(request.answer_bytes for request in requests)

    def compute(self, blocks: Iterable[Any]) -> Arrays:
        return reduce(self.add, blocks, self._joined(request.compute([]) for request in self._requests))

    def add(self, answer: Arrays, part: Any) -> Arrays:
        both = zip(self._requests, self.finish(answer), strict=True)
        return self._joined(request.add(own, part) for request, own in both)

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        all_three = zip(self._requests, self.finish(first), self.finish(second), strict=True)
        return self._joined(request.merge(one, other) for request, one, other in all_three)

    def finish(self, answer: Arrays) -> list[Arrays]:
        groups = by_prefix(answer)
        return [groups[str(place)] for place in range(len(self._requests))]

    @staticmethod
    def _joined(answers: Iterable[Arrays]) -> Arrays:
        whole: Arrays = {}
        for place, answer in enumerate(answers):
            whole |= with_prefix(str(place), answer)
        return whole


class SlicedRequest(Request[Result]):
    """A request whose answer can be cut into slices, each merged and searched by a different worker."""

    @abstractmethod
    def cut(self, answer: Arrays, held: range, wanted: range, slices: int) -> Arrays:
        """From an answer that covers the slices `held` out of `slices`, the part that covers `wanted`."""

    @abstractmethod
    def search(self, answer: Arrays, held: range, slices: int) -> Arrays:
        """The best that these slices offer. A worker is given the same slices for a whole fit."""

    @abstractmethod
    def better(self, first: Arrays, second: Arrays) -> Arrays:
        """The best of two searches."""

    @abstractmethod
    def conclude(self, best: Arrays) -> Result:
        """The result, from the best of all searches."""

    def finish(self, answer: Arrays) -> Result:
        return self.conclude(self.search(answer, range(1), 1))


class Reducer(Protocol):
    def reduce(self, request: Request[Result]) -> Result:
        """Run `compute` on every worker, `merge` the answers and `finish`."""


class Rows(Reducer, Protocol):
    """Binned rows, wherever they live."""

    batch_bytes: int  # the most of an answer that is worth asking for at once

    def broadcast(self, model: Ensemble) -> None:
        """Hand F_m to every worker: later requests see its scores."""
