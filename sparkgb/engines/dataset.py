"""A fit's input, read once and kept on the executors' disks as raw blocks. Both engines start from here."""

import math
from collections.abc import Iterator
from functools import partial

from pyspark import StorageLevel
from pyspark.sql import DataFrame

from sparkgb.core.base.errors import InputChangedError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.requests import Request, Result, Together
from sparkgb.core.data.raw_blocks import RawBlock, Source, read_raw_blocks
from sparkgb.core.data.schema import Schema
from sparkgb.core.prepare.bin_finding import SketchFeatures
from sparkgb.core.prepare.counting import CountRows
from sparkgb.core.prepare.preparation import Binner, Prepared, prepare
from sparkgb.engines.options import Options
from sparkgb.engines.spark import records, storage
from sparkgb.engines.spark.cluster import context_of
from sparkgb.engines.spark.jobs import Jobs
from sparkgb.engines.spark.passes import Seen, aggregate, merge_answers, passing_through

_LEAST_TASK_VALUES = 2**20
_BLOCKS_PER_PARTITION = 64  # at least, so that the shuffle deals out even shares


class Dataset:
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
        self.answer_budget = min(options.memory_mb * 2**20 // 4, 256 * 2**20)
        self._source, self._schema, self._label_kind = source, schema, label_kind
        self._prepared: dict[int, Prepared] = {}
        # Sketches are large, and Spark Connect does not tell how many there would be to merge.
        is_classic = context_of(self.spark) is not None
        counting = CountRows(source)
        sketching = SketchFeatures.first(source, max_bins) if is_classic else None
        request = Together(counting, sketching) if sketching else Together(counting)
        stored = records.make(frame, partial(_to_raw_blocks, source, request))
        self._stored = storage.keep(stored, StorageLevel.DISK_ONLY, self.jobs)

        def read() -> tuple[Arrays | None, Seen]:
            answers = self._stored.frame.where("is_last")
            count = (
                self._stored.frame._jdf.queryExecution().toRdd().getNumPartitions() if is_classic else None
            )
            return merge_answers(answers, count, request, self.answer_budget)

        try:
            # This runs the user's own query, which may take any time.
            answer, seen = self.jobs.run(request.description, read, may_be_slow=True)
            answers = request.finish(request.compute([]) if answer is None else answer)
            self.info = counting.finish(answers[0])
        except BaseException:
            self.close()
            raise
        self._summaries = {max_bins: sketching.finish(answers[1])} if sketching else {}
        self._size = self.info.stored_values + 16 * (self.info.rows + self.info.validation_rows)
        self.partitions = min(seen.partitions, math.ceil(self._size / _LEAST_TASK_VALUES))
        self._raw_blocks = self._stored.frame.where("NOT is_last").coalesce(self.partitions)

    def close(self) -> None:
        self._stored.release()

    def prepared(self, max_bins: int) -> Prepared:
        if max_bins not in self._prepared:
            first = self._summaries.get(max_bins)
            found = prepare(self, self._source, self.info, self._schema, self._label_kind, max_bins, first)
            self._prepared[max_bins] = found
        return self._prepared[max_bins]

    def reduce(self, request: Request[Result]) -> Result:
        load = partial(map, RawBlock.from_arrays)
        job = partial(aggregate, self._raw_blocks, self.partitions, load, request, self.answer_budget)
        answer, seen = self.jobs.run(request.description, job)
        if answer is None or seen.fingerprint != self.info.fingerprint:
            raise InputChangedError
        return request.finish(answer)

    def check_unchanged(self) -> None:
        """Raises InputChangedError if the raw blocks, as Spark has kept or recomputed them, have changed."""
        self.reduce(CountRows(self._source))

    def blocks(self, binner: Binner, partitions: int) -> DataFrame:
        """A new plan each time, so that nothing of an earlier shuffle is used again."""
        most_rows = self.info.fingerprint[0] // (partitions * _BLOCKS_PER_PARTITION)
        return records.transform(self._raw_blocks, partial(_to_blocks, binner, most_rows)).repartition(
            partitions
        )

    def useful_tasks(self, binner: Binner, task_bytes: int) -> int:
        """The number of tasks that have about `task_bytes` of work each."""
        return math.ceil(self._size * binner.scores / task_bytes)


def _to_raw_blocks(source: Source, request: Together, batches: records.Batches) -> Iterator[Arrays]:
    return passing_through(request, read_raw_blocks(batches, source))


def _to_blocks(binner: Binner, most_rows: int, stored: Iterator[Arrays]) -> Iterator[Arrays]:
    return (block for arrays in stored for block in binner.blocks(RawBlock.from_arrays(arrays), most_rows))
