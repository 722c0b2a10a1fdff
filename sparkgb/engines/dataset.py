"""A fit's input, read once and kept on the executors' disks as raw blocks. Both engines start from here."""

import logging
import math
import threading
from collections.abc import Callable, Iterator
from functools import partial

from pyspark.sql import DataFrame

from sparkgb.core.base.errors import InputChangedError
from sparkgb.core.base.packing import Arrays, pack, unpack_all
from sparkgb.core.binned import stored_blocks
from sparkgb.core.binned.blocks import BLOCK_BYTES, working_bytes
from sparkgb.core.binned.requests import Request, Result, Together
from sparkgb.core.data.raw_blocks import RawBlock, Source, read_raw_blocks
from sparkgb.core.data.schema import Schema
from sparkgb.core.prepare.binner import Binner
from sparkgb.core.prepare.counting import CountRows
from sparkgb.core.prepare.preparation import FirstPass, Prepared, prepare
from sparkgb.engines.options import Options
from sparkgb.engines.spark import cluster, records, storage, tasks
from sparkgb.engines.spark.disk_cache import DiskCache
from sparkgb.engines.spark.jobs import Jobs
from sparkgb.engines.spark.passes import Seen, aggregate, merge_answers, merged_into, passing_through

_LEAST_TASK_VALUES = 2**20
_BLOCKS_PER_PARTITION = 64  # at least, so that the shuffle deals out even shares
_DEALT_BYTES = 2**18  # for each partition at a time, where rows are dealt out by their keys

Read = Callable[[Iterator[Arrays]], Iterator[Arrays]]  # from a task's records to raw blocks in stored form

logger = logging.getLogger("sparkgb")


class Dataset:
    """Where Spark keeps nothing for us, the raw blocks go into a disk cache of our own. If a job does not
    find them all there, it and all later ones read the input again."""

    def __init__(
        self,
        frame: DataFrame,
        source: Source,
        schema: Schema,
        label_kind: str,
        max_bins: int,
        options: Options,
    ) -> None:
        """`frame` has the columns that `source` describes. Call `close` when done."""
        self.spark = frame.sparkSession
        self.jobs = Jobs(self.spark, options.timeout)
        self.answer_budget = min(options.memory_mb * 2**20 // 2, 256 * 2**20)
        self.frame, self.source, self._schema, self._label_kind = frame, source, schema, label_kind
        self._prepared: dict[int, Prepared] = {}
        self._kept: storage.Kept | None = None
        self._cache: DiskCache | None = None
        self._is_cache_whole = False
        self._lock = threading.Lock()  # a grid's fits share a dataset
        self._slots = self.most_slots = 1
        request = FirstPass(source, max_bins)
        try:
            stored, answers, tasks_run = self._read(frame, request)
            self.info, summary = request.results(answers)
            self._summaries = {max_bins: summary}
            self._partitions = min(tasks_run, math.ceil(self.info.size / _LEAST_TASK_VALUES))
            self._raw_blocks = stored.where("NOT is_last").coalesce(self._partitions)
            if self._partitions > self._slots:  # the waiting tasks may have brought executors
                self.count_slots()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._kept:
            self._kept.release()
        if self._cache:
            storage.clear(self._cache, records.tokens(self.spark, self.slots), self.jobs)
        storage.let_executors_go(self.spark)

    @property
    def can_keep(self) -> bool:
        return self._kept is not None

    @property
    def slots(self) -> int:
        """Over Spark Connect, where counting them is a job, as they were last counted."""
        return self.count_slots() if cluster.context_of(self.spark) else self._slots

    def count_slots(self) -> int:
        """At least one, since a task that waits brings an executor."""
        count = partial(cluster.slots, self.spark)
        is_free = cluster.context_of(self.spark) is not None
        self._slots = max(count() if is_free else self.jobs.run("counting the task slots", count), 1)
        self.most_slots = max(self.most_slots, self._slots)
        return self._slots

    def prepared(self, max_bins: int) -> Prepared:
        if max_bins not in self._prepared:
            first = self._summaries.get(max_bins)
            found = prepare(self, self.source, self.info, self._schema, self._label_kind, max_bins, first)
            self._prepared[max_bins] = found
        return self._prepared[max_bins]

    def reduce(self, request: Request[Result]) -> Result:
        while True:
            was_cached = self._is_cache_whole
            frame, count, read = self._stored()
            job = partial(aggregate, frame, count, partial(_as_raw_blocks, read), request, self.answer_budget)
            answer, seen = self.jobs.run(request.description, job)
            if answer is not None and seen.fingerprint == self.info.fingerprint:
                return request.finish(answer)
            if not was_cached:
                raise InputChangedError
            self._give_up_cache()

    def check_unchanged(self) -> None:
        """After a job saw other rows. Raises InputChangedError if that is because the input has changed."""
        self.reduce(CountRows(self.source))

    def blocks(self, binner: Binner, partitions: int) -> DataFrame:
        """A new plan each time, so that nothing of an earlier shuffle is used again. Run it only once.

        The shuffle moves whole blocks, unless some rows must meet.
        """
        frame, _, read = self._stored()
        if binner.is_dealt:
            return records.dealt(frame, partial(_to_blocks_by_key, binner, partitions, read), partitions)
        most_rows = binner.info.fingerprint[0] // (partitions * _BLOCKS_PER_PARTITION)
        return records.transform(frame, partial(_to_blocks, binner, most_rows, read)).repartition(partitions)

    def useful_tasks(self, binner: Binner, task_bytes: int) -> int:
        """The number of tasks that have about `task_bytes` of work each."""
        return math.ceil(binner.size / task_bytes)

    def _read(self, frame: DataFrame, request: Together) -> tuple[DataFrame, list[Arrays], int]:
        """The records, the request's answers, and the number of tasks. The user's query may take any time."""
        most_tasks = cluster.reading_tasks(frame, self.count_slots())
        reading, frame = partial(_to_raw_blocks, self.source, request), frame.coalesce(most_tasks)
        stored = records.make(frame, reading)
        self._kept = storage.keep(stored, self.jobs, may_be_slow=True)
        if self._kept:
            stored, answers = self._kept.frame, self._kept.frame.where("is_last")
        else:
            self._cache, self._is_cache_whole = DiskCache(), True
            answers = records.make(frame, partial(_caching, self._next_cache(), reading))

        def read() -> tuple[Arrays | None, Seen]:
            count, found = cluster.partitions(answers), answers  # which plans the query only once
            if count is None and most_tasks * request.answer_bytes > self.answer_budget:
                count, found = self._slots, merged_into(self._slots, answers, request)
            return merge_answers(found, count or most_tasks, request, self.answer_budget)

        answer, seen = self.jobs.run(request.description, read, may_be_slow=True)
        return stored, request.finish(request.compute([]) if answer is None else answer), seen.tasks

    def _stored(self) -> tuple[DataFrame, int, Read]:
        if self._is_cache_whole:
            return records.tokens(self.spark, self.slots), self.slots, partial(_cached, self._next_cache())
        return self._raw_blocks, self._partitions, iter

    def _next_cache(self) -> DiskCache:
        with self._lock:
            assert self._cache is not None
            cache, self._cache = self._cache, self._cache.after_a_job()
        return cache

    def _give_up_cache(self) -> None:
        self._is_cache_whole = False
        logger.warning(
            "persist is refused and the executors did not keep the rows, so the input is read again; "
            "to avoid that, set the environment variable %s to a folder",
            storage.TEMP_PATH,
        )


def _to_raw_blocks(source: Source, request: Together, batches: records.Batches) -> Iterator[Arrays]:
    return passing_through(request, read_raw_blocks(batches, source))


def _caching(
    cache: DiskCache, reading: Callable[[records.Batches], Iterator[Arrays]], batches: records.Batches
) -> Iterator[Arrays]:
    """Only the last record, which is the answer, goes back to Spark."""
    with cache.created(tasks.context().partitionId()) as file:
        found = reading(batches)
        last = next(found)
        for following in found:
            file.write(pack(last, with_length=True))
            last = following
    yield last


def _cached(cache: DiskCache, _: Iterator[Arrays]) -> Iterator[Arrays]:
    for partition in cache.partitions():
        with cache.taken(partition) as file:
            yield from unpack_all(file) if file else ()


def _as_raw_blocks(read: Read, stored: Iterator[Arrays]) -> Iterator[tuple[int, RawBlock]]:
    return ((0, RawBlock.from_arrays(arrays)) for arrays in read(stored))


def _to_blocks(binner: Binner, most_rows: int, read: Read, stored: Iterator[Arrays]) -> Iterator[Arrays]:
    for _, raw in _as_raw_blocks(read, stored):
        yield from binner.blocks(raw, most_rows)


def _to_blocks_by_key(
    binner: Binner, partitions: int, read: Read, stored: Iterator[Arrays]
) -> Iterator[tuple[int, Arrays]]:
    blocks = _to_blocks(binner, BLOCK_BYTES, read, stored)
    limit = min(partitions * _DEALT_BYTES, BLOCK_BYTES)
    for block in stored_blocks.joined(blocks, limit, working_bytes(binner.scores)):
        yield from stored_blocks.by_key(block, partitions)
