"""A fit's binned rows, dealt out to partitions and cached with their scores on the executors' disks.

The first job over them carries the blocks from the JVM to Python, and leaves them in a `DiskCache`. Later
jobs carry only a token for each partition, and their tasks work on the files in place. What is lost of the
cache is carried again, and its scores are rebuilt from the trees.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkgb.core.base.errors import EngineError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.arrival import arrived
from sparkgb.core.binned.block_file import BlockFile
from sparkgb.core.binned.blocks import Block, RowShape, joined
from sparkgb.core.binned.layout import Layout
from sparkgb.core.binned.requests import Request
from sparkgb.core.binned.round_trees import Ensemble
from sparkgb.core.prepare.binner import Binner
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.spark import cluster, records, storage, tasks
from sparkgb.engines.spark.disk_cache import DiskCache
from sparkgb.engines.spark.jobs import ATTEMPTS
from sparkgb.engines.spark.passes import Load, Seen, aggregate


@dataclass(frozen=True)
class Placed:
    """What a task needs to find its blocks."""

    cache: DiskCache
    layout: Layout
    shape: RowShape


class Placement:
    """Call `arrange` first, and `close` when done."""

    def __init__(self, dataset: Dataset, binner: Binner) -> None:
        self._dataset, self.binner = dataset, binner
        self._context = cluster.context_of(dataset.spark)
        self.partitions, self._shape, self._start = 0, RowShape(0), np.zeros(0)
        self._blocks: storage.Kept | None = None
        self._tokens: storage.Kept | None = None
        self._tokens_everywhere = cache(partial(records.tokens, dataset.spark))
        self._cache = DiskCache()
        self._may_have_files = False
        self.cached: dict[int, int] = {}  # rows by partition; all of them or none
        self.cached_rounds = 0
        self.has_missed = False  # whether a job has failed to find the cache whole
        self._misses = 0  # in a row, after which all had to be carried again
        self._jobs_without_cache = 0  # still to come

    def arrange(self, partitions: int, shape: RowShape, start: np.ndarray) -> None:
        """For scores that begin at `start`. What is placed so already stays."""
        if partitions != self.partitions:
            self.forget_blocks()
        if shape != self._shape or not np.array_equal(start, self._start):
            self.forget_cache()
        self.partitions, self._shape, self._start = partitions, shape, start

    def answer(self, description: str, request: Request[Any], model: Ensemble) -> Arrays:
        """The request's answer for all rows at the scores of `model`, by one job if the cache is whole."""
        for _ in range(ATTEMPTS):
            answer = self._from_cache(description, request, model) if self.cached else None
            answer = answer or self._from_blocks(description, request, model)
            if answer is not None:
                return answer
            self.check_rows()
        raise EngineError(f"the stored rows were lost {ATTEMPTS} times in a row")

    def blocks(self) -> DataFrame:
        """The input of one job that carries the blocks."""
        if self._blocks is None:
            frame = self._dataset.blocks(self.binner, self.partitions)
            self._blocks = storage.keep(frame, self._dataset.jobs) if self._dataset.can_keep else None
        if self._blocks and not self._is_persisted and self.binner.is_dealt:
            return records.by_route(self._blocks.frame, self.partitions)  # files are read in other partitions
        return self._blocks.frame if self._blocks else frame

    def tokens(self) -> tuple[DataFrame, int]:
        """The input of a job that works on the cache, and its number of tasks."""
        slots = self._dataset.slots
        if self._is_persisted and self._tokens is None and (self.has_missed or self.partitions < slots):
            # They lie where the blocks do, so Spark sends the tasks there without reading the blocks.
            self._tokens = storage.keep(records.as_tokens(self.blocks()), self._dataset.jobs)
        if self._tokens:
            return self._tokens.frame, self.partitions
        # With a task for every slot, every executor of an idle cluster gets one, and the plan is tiny.
        count = max(self.partitions, slots)
        return self._tokens_everywhere(count), count

    def placed(self) -> Placed:
        """For the next job. Afterwards call `note_cached` if its tasks used the cache, or `forget_cache`."""
        return Placed(self._cache, self.binner.binning.layout, self._shape)

    def note_cached(self, rows: dict[int, int], rounds: int) -> None:
        self.cached, self.cached_rounds, self._cache = rows, rounds, self._cache.after_a_job()
        self._may_have_files = True

    def forget_cache(self, may_have_files: bool = False) -> None:
        self.cached, self.cached_rounds, self._cache = {}, 0, self._cache.emptied()
        self._may_have_files |= may_have_files

    def forget_blocks(self) -> None:
        self.forget_cache()
        for kept in filter(None, (self._tokens, self._blocks)):
            kept.release()
        self._tokens = self._blocks = None

    def check_rows(self) -> None:
        """After a job saw other rows. Recomputed ones may be dealt out otherwise than those that survived."""
        self.forget_blocks()
        self._dataset.check_unchanged()

    def close(self) -> None:
        try:
            if self._may_have_files and storage.is_alive(self._dataset.spark):
                everywhere = self._tokens_everywhere(max(self._dataset.slots, self.partitions))
                storage.clear(self._cache, everywhere, self._dataset.jobs)
        finally:
            self._may_have_files = False
            self.forget_blocks()

    @property
    def _is_persisted(self) -> bool:
        return self._blocks is not None and self._blocks.is_persisted

    def _from_cache(self, description: str, request: Request[Any], model: Ensemble) -> Arrays | None:
        frame, count = self.tokens()
        load = partial(_cached_blocks, self._tokens is not None, self._dataset.jobs.slack)
        answer, seen = self._run(description, frame, count, load, request, model.since(self.cached_rounds))
        missing = sorted(self.cached.keys() - seen.rows.keys())
        is_repairable = self._is_persisted and bool(seen.rows)
        self._misses = self._misses + 1 if missing and not is_repairable else 0
        self.has_missed |= bool(missing)
        if answer is not None and missing and is_repairable:
            lost = self.blocks().where(F.spark_partition_id().isin(missing))
            more, also = self._run(description, lost, count, partial(_carried_blocks, True), request, model)
            answer, seen = answer if more is None else request.merge(answer, more), seen.plus(also)
        elif self._misses > 1:  # perhaps this platform's tasks share no disk, so try ever more rarely
            self._jobs_without_cache = 2**self._misses
        if seen.fingerprint != self.binner.info.fingerprint:
            self.forget_cache()
            return None
        self.note_cached(seen.rows, len(model))
        return answer

    def _from_blocks(self, description: str, request: Request[Any], model: Ensemble) -> Arrays | None:
        caches = not self._jobs_without_cache
        self._jobs_without_cache -= not caches
        self._may_have_files = True
        load = partial(_carried_blocks, caches)
        answer, seen = self._run(description, self.blocks(), self.partitions, load, request, model)
        if seen.fingerprint != self.binner.info.fingerprint:
            return None
        if caches:
            self.note_cached(seen.rows, len(model))
        return answer

    def _run(
        self,
        description: str,
        frame: DataFrame,
        count: int,
        load: Any,
        request: Request[Any],
        model: Ensemble,
    ) -> tuple[Arrays | None, Seen]:
        shared = self._context.broadcast(model) if self._context and model.rounds else model
        current: Load = partial(_current_blocks, partial(load, self.placed()), shared)
        try:
            job = partial(aggregate, frame, count, current, request, self._dataset.answer_budget)
            return self._dataset.jobs.run(description, job)
        finally:
            if shared is not model and storage.is_alive(self._dataset.spark):
                shared.destroy()  # type: ignore[union-attr]


def _current_blocks(load: Load, shared: Any, stored: Iterator[Arrays]) -> Iterator[tuple[int, Block]]:
    model = shared if isinstance(shared, Ensemble) else shared.value
    for partition, block in load(stored):
        block.catch_up(model)
        yield partition, block


def _carried_blocks(caches: bool, placed: Placed, stored: Iterator[Arrays]) -> Iterator[tuple[int, Block]]:
    partition = tasks.context().partitionId()
    blocks = joined(arrived(stored, tasks.scratch_folder(partition)), placed.layout, placed.shape)
    if not caches:
        yield from ((partition, block) for block in blocks)
    elif block := next(blocks, None):  # a task without rows must not replace its partition's file
        with placed.cache.created(partition) as file:
            filed = BlockFile(file, placed.layout)
            while block:
                yield partition, block
                filed.add(block)
                block = next(blocks, None)
            filed.save()


def _cached_blocks(
    has_own_token: bool, patience: float, placed: Placed, _: Iterator[Arrays]
) -> Iterator[tuple[int, Block]]:
    """A task without a token of its own takes whatever partitions its executor has, one after another."""
    tasks.wait_for_first_attempt(patience)
    here = placed.cache.partitions()
    for partition in [tasks.context().partitionId()] if has_own_token else here:
        with placed.cache.taken(partition) as file:
            if file:
                filed = BlockFile(file, placed.layout)
                for block in filed.blocks:
                    yield partition, block.open()
                    block.close()
                filed.save()
