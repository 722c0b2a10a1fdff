"""One request as one Spark job: every partition computes its answer, and the answers are merged."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import DataFrame

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.requests import Request
from sparkgb.engines.spark import records

Load = Callable[[Iterator[Arrays]], Iterable[Any]]  # from stored records to raw blocks or blocks

_FAN_IN = 64


class Seen(NamedTuple):
    """What a pass went over."""

    fingerprint: tuple[int, int]
    partitions: int


def aggregate(
    frame: DataFrame, partitions: int, load: Load, request: Request[Any], budget: int
) -> tuple[Arrays | None, Seen]:
    is_direct = partitions <= budget // request.answer_bytes
    answers = records.transform(frame, partial(_answer, load, request), whole=is_direct)
    return merge_answers(answers, partitions, request, budget)


def merge_answers(
    answers: DataFrame, count: int | None, request: Request[Any], budget: int
) -> tuple[Arrays | None, Seen]:
    """The driver gets at most `budget` bytes of answers, or one answer. There is none without a partition."""
    direct = max(budget // request.answer_bytes, 1)
    while count is None or count > direct:
        count = 1 if count is None else max(count // _FAN_IN, direct)
        answers = records.transform(
            answers.repartition(count), partial(_merged, request), whole=count <= direct
        )
    total = next(_merged(request, iter(records.collect(answers))), None)
    rows, keys, partitions = (0, 0, 0) if total is None else total.pop("seen").tolist()
    return total, Seen((rows, keys), partitions)


def passing_through(request: Request[Any], parts: Iterable[Any]) -> Iterator[Arrays]:
    """The parts as records, and last their answer, for `merge_answers`."""
    answer, seen = request.compute([]), np.array([0, 0, 1])
    for part in parts:
        answer = request.add(answer, part)
        seen[:2] += part.fingerprint
        yield part.to_arrays()
    yield {**answer, "seen": seen}


def _answer(load: Load, request: Request[Any], stored: Iterator[Arrays]) -> Iterator[Arrays]:
    seen = np.array([0, 0, 1])

    def counted() -> Iterator[Any]:
        for part in load(stored):
            seen[:2] += part.fingerprint
            yield part

    yield {**request.compute(counted()), "seen": seen}


def _merged(request: Request[Any], answers: Iterator[Arrays]) -> Iterator[Arrays]:
    def merge(first: Arrays, second: Arrays) -> Arrays:
        seen = first.pop("seen") + second.pop("seen")
        return {**request.merge(first, second), "seen": seen}

    if (first := next(answers, None)) is not None:
        yield reduce(merge, answers, first)
