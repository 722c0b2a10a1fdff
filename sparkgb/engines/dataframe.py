"""The `dataframe` engine: the loop runs on the driver, and each request is an ordinary Spark job.

`reduce` is a transform over the persisted blocks, in which each partition computes its pseudo-residuals and
its histograms, followed by their aggregation. `broadcast` hands out F_m.
"""

import logging
import math
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

from pyspark import StorageLevel
from pyspark.sql import DataFrame

from sparkgb.core.base.errors import EngineError, SparkGBError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.binning import Layout
from sparkgb.core.binned.blocks import Block, joined
from sparkgb.core.binned.requests import Request, Result, Together
from sparkgb.core.binned.round_trees import Ensemble
from sparkgb.core.prepare.preparation import Binner
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.spark import cluster, records, storage
from sparkgb.engines.spark.jobs import ATTEMPTS, is_cancellation
from sparkgb.engines.spark.passes import aggregate

# Rounds between folds. A fold is one more job, but until then every job applies the new trees again.
FOLD_EVERY, FOLD_LARGE_EVERY = 8, 2

_LARGE_TASK_SCORES = 200_000
_MOST_FORESEEN_BYTES = 4 * 2**20  # beyond this, a wrong guess costs more than a job
_LEAST_TASK_BYTES = 4 * 2**20
_MOST_TASK_BYTES = 256 * 2**20

logger = logging.getLogger("sparkgb")


class DataFrameRows:
    """It stores nothing until it is first asked. Call `close` when done."""

    def __init__(self, dataset: Dataset, binner: Binner, workers: int | None) -> None:
        self._dataset, self._binner, self._workers = dataset, binner, workers
        self._context = cluster.context_of(dataset.spark)
        self._partitions = 0
        self._base: storage.Kept | None = None
        self._folded: storage.Kept | None = None  # the blocks with `_folded_rounds` rounds in their scores
        self._folded_rounds = 0
        self._model: Ensemble | None = None
        self._handle: Any = None
        self._foreseen: dict[Hashable, Arrays] = {}  # answers by key

    def broadcast(self, model: Ensemble) -> None:
        self._model, self._foreseen = model, {}
        self._forget_handle()

    def reduce(self, request: Request[Result]) -> Result:
        if request.key in self._foreseen:
            return request.finish(self._foreseen.pop(request.key))
        guess = request.likely_next
        if guess is None or guess.answer_bytes > _MOST_FORESEEN_BYTES:
            return request.finish(self._answer(request))
        both = Together(request, guess)
        answer, self._foreseen[guess.key] = both.finish(self._answer(both))
        return request.finish(answer)

    def close(self) -> None:
        self._forget_folded()
        if self._base is not None:
            self._base.release()
            self._base = None

    def _answer(self, request: Request[Any]) -> Arrays:
        for _ in range(ATTEMPTS):
            try:
                answer = self._try(request)
            except SparkGBError:
                raise
            except Exception as error:
                if is_cancellation(error) or "checkpoint block" not in str(error).lower():
                    raise
                logger.warning(
                    "stored scores were lost with an executor, and are computed again from the trees"
                )
                self._forget_folded()
                continue
            if answer is not None:
                return answer
            # Recomputed rows may come in another order, and then no longer fit the blocks that survived.
            self._dataset.check_unchanged()
            self.close()
        raise EngineError(f"the stored rows were lost {ATTEMPTS} times in a row")

    def _try(self, request: Request[Any]) -> Arrays | None:
        dataset, model = self._dataset, self._model
        assert model is not None
        if self._base is None:
            self._partitions = self._workers or _partition_count(dataset, self._binner)
            blocks = dataset.blocks(self._binner, self._partitions)
            self._base = storage.keep(blocks, StorageLevel.MEMORY_AND_DISK_DESER, dataset.jobs)
        is_large = dataset.info.rows * self._binner.scores > self._partitions * _LARGE_TASK_SCORES
        is_due = len(model) - self._folded_rounds >= (FOLD_LARGE_EVERY if is_large else FOLD_EVERY)
        if is_due and self._base.is_stored:
            folded = storage.detach(
                records.transform(self._frame(), partial(_stored, self._load())), dataset.jobs
            )
            self._forget_folded()
            self._folded, self._folded_rounds = folded, len(model)
        job = partial(
            aggregate, self._frame(), self._partitions, self._load(), request, dataset.answer_budget
        )
        answer, seen = dataset.jobs.run(f"round {len(model) + 1}, {request.description}", job)
        return answer if seen.fingerprint == dataset.info.fingerprint else None

    def _frame(self) -> DataFrame:
        kept = self._folded or self._base
        assert kept is not None
        return kept.frame

    def _load(self) -> partial:
        if self._handle is None and self._model is not None:
            shared = (self._model.since(self._folded_rounds), self._binner.binning.layout)
            self._handle = shared if self._context is None else self._context.broadcast(shared)
        return partial(_current_blocks, self._handle)

    def _forget_handle(self) -> None:
        if self._handle is not None and self._context is not None and self._context._jsc:
            self._handle.destroy()
        self._handle = None

    def _forget_folded(self) -> None:
        self._forget_handle()
        if self._folded is not None:
            self._folded.release()
        self._folded, self._folded_rounds = None, 0


def _partition_count(dataset: Dataset, binner: Binner) -> int:
    """Whole waves of tasks that are neither tiny nor huge."""
    slots = max(dataset.partitions if cluster.scales(dataset.spark) else cluster.slots(dataset.spark), 1)
    waves = math.ceil(dataset.useful_tasks(binner, _MOST_TASK_BYTES) / slots)
    return min(dataset.useful_tasks(binner, _LEAST_TASK_BYTES), waves * slots)


def _current_blocks(handle: Any, stored: Iterator[Arrays]) -> Iterator[Block]:
    shared: tuple[Ensemble, Layout] = handle if isinstance(handle, tuple) else handle.value
    model, layout = shared
    for block in joined(stored, layout, len(model.start), limit=8 * 2**20):
        block.catch_up(model)
        yield block


def _stored(load: partial, stored: Iterator[Arrays]) -> Iterator[Arrays]:
    return (block.to_arrays() for block in load(stored))
