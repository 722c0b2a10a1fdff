"""Fits small groups side by side: each goes whole to one task, which fits its groups one after another."""

import heapq
import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkgb.core.base.errors import InputChangedError, InputError, LossError
from sparkgb.core.base.packing import Arrays, from_text, to_text
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.training import train
from sparkgb.core.data.raw_blocks import Source
from sparkgb.core.data.schema import Schema
from sparkgb.engines.spark import cluster, records, storage
from sparkgb.engines.spark.jobs import Jobs
from sparkgb.ml.by_group.keys import KEY
from sparkgb.ml.by_group.members import Member
from sparkgb.ml.model import TreeModel

ENGINE = "task"  # in a summary

Outcome = Member | str  # a model, or why there is none

_FIT_COST = 2**17  # in values: what a fit takes however few its rows are
_TASK_COST = 2**25  # at most, so that a task is soon repeated, and waiting ones bring executors
_TASKS_PER_SLOT = 2
_COLLECTED_KIB = 2**16  # in one job, which keeps well below spark.driver.maxResultSize

logger = logging.getLogger("sparkgb")


class Group(NamedTuple):
    key: str  # spelt
    rows: int
    size: int  # in values


class LocalFit:
    """An estimator's fit of one group's batches, in a task."""

    def __init__(self, estimator: Any, frame: DataFrame, described: tuple[Source, Schema, str]) -> None:
        """`described` is from `columns.for_training`."""
        self._estimator, self._settings, self._described = estimator, estimator._settings(), described
        self._frame = SimpleNamespace(schema=frame.schema)  # all that can leave the session

    def __call__(self, rows: records.Batches) -> TreeModel:
        started = perf_counter()
        engine = LocalEngine.of_batches(rows, *self._described)
        seconds = {"read": perf_counter() - started}
        return self._estimator._model_of(train(engine, self._settings), ENGINE, seconds, self._frame)


def outcome_of(fit: Callable[[Any], TreeModel], rows: Any) -> Outcome:
    """Only a fault in the group's own rows leaves the other groups to go on."""
    try:
        return Member.of(fit(rows))
    except InputChangedError:
        raise
    except (InputError, LossError) as error:
        return str(error)


def fit_in_tasks(fit: LocalFit, rows: DataFrame, groups: list[Group], jobs: Jobs) -> dict[str, Outcome]:
    """By spelt key. `rows` has the training columns and the key."""
    spark = rows.sparkSession
    places = share_out(groups, jobs.run("counting the task slots", partial(cluster.slots, spark)))
    routes = records.routes(max(places) + 1)
    listed = [(group.key, number, routes[places[number]]) for number, group in enumerate(groups)]
    plan = spark.createDataFrame(listed, f"{KEY} string, number int, route int")
    dealt = records.by_route(rows.join(F.broadcast(plan), KEY).drop(KEY), len(routes))
    results = records.make(dealt.drop("route").sortWithinPartitions("number"), partial(_fit_all, fit))
    outcomes: dict[str, Outcome] = {}
    for arrays in _collect(results, jobs):
        number, count = arrays["group"].tolist()
        if count == groups[number].rows:
            outcome = to_text(arrays["failure"]) if "failure" in arrays else Member.from_arrays(arrays)
            outcomes[groups[number].key] = outcome
    if len(outcomes) < len(groups):
        raise InputChangedError
    return outcomes


def share_out(groups: list[Group], slots: int) -> list[int]:
    """Each group's task. The largest go first, each to the task that has least, which a hash would not do."""
    costs = [group.size + _FIT_COST for group in groups]
    slots = max(slots, 1)
    count = min(len(groups), slots * max(_TASKS_PER_SLOT, math.ceil(sum(costs) / _TASK_COST / slots)))
    loads, places = [(0, task) for task in range(count)], [0] * len(groups)
    for number in sorted(range(len(groups)), key=lambda number: -costs[number]):
        load, places[number] = loads[0]
        heapq.heapreplace(loads, (load + costs[number], places[number]))
    return places


def _collect(results: DataFrame, jobs: Jobs) -> Iterator[Arrays]:
    """The models stay on the executors and come in pieces, unless the platform keeps nothing."""
    run = partial(jobs.run, may_be_slow=True)
    kept = storage.keep(results, jobs, may_be_slow=True)
    if kept is None:
        yield from run("fitting the groups", partial(records.collect, results))
        return
    try:
        segments = run("fitting the groups", kept.frame.selectExpr("sum(size(segments))").collect)[0][0]
        pieces = math.ceil((segments or 0) / _COLLECTED_KIB)
        for piece in range(pieces):
            part = kept.frame.where(f"route % {pieces} = {piece}")
            yield from run("collecting the groups' models", partial(records.collect, part))
    finally:
        kept.release()
        storage.let_executors_go(results.sparkSession)


def _fit_all(fit: LocalFit, batches: records.Batches) -> Iterator[Arrays]:
    level = logger.level
    logger.setLevel(logging.WARNING)  # or autoTune fills the executor's log
    try:
        for number, parts in groupby(_by_group(batches), itemgetter(0)):
            counts: list[int] = []
            own = _counting(map(itemgetter(1), parts), counts)
            outcome = outcome_of(fit, own)
            for _ in own:  # those after a bad row count too
                pass
            found = outcome.to_arrays() if isinstance(outcome, Member) else {"failure": from_text(outcome)}
            yield found | {"group": np.array([number, sum(counts)]), "route": np.array(number)}
    finally:
        logger.setLevel(level)


def _by_group(batches: records.Batches) -> Iterator[tuple[int, pa.RecordBatch]]:
    """The batches, cut where the group changes."""
    for batch in filter(len, batches):
        numbers = batch["number"].to_numpy()
        rows = batch.select([name for name in batch.schema.names if name != "number"])
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]):
            yield int(numbers[start]), rows.slice(start, stop - start)


def _counting(batches: records.Batches, counts: list[int]) -> records.Batches:
    for batch in batches:
        counts.append(len(batch))
        yield batch
