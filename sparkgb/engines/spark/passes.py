"""One request as one Spark job: every partition computes its answer, and the answers are merged."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import DataFrame

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.requests import Request
from sparkgb.engines.spark import records

# From a task's records to its raw or binned blocks, each after the number of its partition.
Load = Callable[[Iterator[Arrays]], Iterable[tuple[int, Any]]]

_FAN_IN = 64


class Seen(NamedTuple):
    """What a pass went over."""

    fingerprint: tuple[int, int]
    tasks: int
    rows: dict[int, int]  # by partition

    def plus(self, other: "Seen") -> "Seen":
        """With what was seen of other partitions."""
        fingerprint = np.array([self.fingerprint, other.fingerprint], np.int64).sum(axis=0)
        return Seen(tuple(fingerprint.tolist()), self.tasks + other.tasks, self.rows | other.rows)


def aggregate(
    frame: DataFrame, tasks: int, load: Load, request: Request[Any], budget: int
) -> tuple[Arrays | None, Seen]:
    is_direct = tasks <= max(budget // request.answer_bytes, 1)
    answers = records.transform(frame, partial(_answer, load, request), whole=is_direct)
    return merge_answers(answers, tasks, request, budget)


def merge_answers(
    answers: DataFrame, count: int, request: Request[Any], budget: int
) -> tuple[Arrays | None, Seen]:
    """The driver gets at most `budget` bytes of answers, or one answer. There is none without a task."""
    direct = max(budget // request.answer_bytes, 1)
    while count > direct:
        count = max(count // _FAN_IN, direct)
        answers = merged_into(count, answers, request, whole=count <= direct)
    total = next(_merged(request, records.collect(answers)), None)
    if total is None:
        return None, Seen((0, 0), 0, {})
    seen, rows = total.pop("seen"), dict[int, int]()
    for partition, more, _ in seen[seen[:, 1] > 0].tolist():
        rows[partition] = rows.get(partition, 0) + more
    return total, Seen(tuple(seen[:, 1:].sum(axis=0).tolist()), int(total.pop("tasks")[0]), rows)


def merged_into(count: int, answers: DataFrame, request: Request[Any], whole: bool = False) -> DataFrame:
    return records.transform(answers.repartition(count), partial(_merged, request), whole)


def passing_through(request: Request[Any], parts: Iterable[Any]) -> Iterator[Arrays]:
    """The parts as records, and last their answer, for `merge_answers`."""
    answer, seen = request.compute([]), np.zeros(2, np.int64)
    for part in parts:
        answer = request.add(answer, part)
        seen += part.fingerprint
        yield part.to_arrays()
    yield _with_seen(answer, {0: seen})


def _answer(load: Load, request: Request[Any], stored: Iterator[Arrays]) -> Iterator[Arrays]:
    seen: dict[int, np.ndarray] = {}

    def counted() -> Iterator[Any]:
        for partition, part in load(stored):
            seen[partition] = part.fingerprint + seen.get(partition, 0)
            yield part

    yield _with_seen(request.compute(counted()), seen)


def _with_seen(answer: Arrays, fingerprints: dict[int, np.ndarray]) -> Arrays:
    seen = np.array([[partition, *found] for partition, found in fingerprints.items()], np.int64)
    return {**answer, "seen": seen.reshape(-1, 3), "tasks": np.ones(1, np.int64)}


def _merged(request: Request[Any], answers: Iterator[Arrays]) -> Iterator[Arrays]:
    def merge(first: Arrays, second: Arrays) -> Arrays:
        seen = np.concatenate([first.pop("seen"), second.pop("seen")])
        tasks = first.pop("tasks") + second.pop("tasks")
        return {**request.merge(first, second), "seen": seen, "tasks": tasks}

    if (first := next(answers, None)) is not None:
        yield reduce(merge, answers, first)
