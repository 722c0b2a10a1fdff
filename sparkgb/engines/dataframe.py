"""The `dataframe` engine: the loop runs on the driver, and each request is an ordinary Spark job.

`reduce` is a transform in which each partition computes its pseudo-residuals and its histograms, followed by
their aggregation. `broadcast` hands out F_m, as the trees that the partitions' scores still lack.
"""

import math
import sys
from collections.abc import Hashable
from typing import Any

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.blocks import RowShape
from sparkgb.core.binned.requests import Request, Result, Together
from sparkgb.core.binned.round_trees import Ensemble
from sparkgb.core.prepare.binner import Binner
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.placement import Placement

_MOST_FORESEEN_BYTES = 4 * 2**20  # beyond this, a wrong guess costs more than a job
_LEAST_TASK_BYTES = 4 * 2**20
_MOST_TASK_BYTES = 2**30


class DataFrameRows:
    batch_bytes = sys.maxsize  # since each request costs a job

    def __init__(self, placement: Placement, partitions: int, shape: RowShape) -> None:
        self._placement, self._partitions, self._shape = placement, partitions, shape
        self._model: Ensemble | None = None
        self._foreseen: dict[Hashable, Arrays] = {}  # answers by key

    def broadcast(self, model: Ensemble) -> None:
        self._model, self._foreseen = model, {}

    def reduce(self, request: Request[Result]) -> Result:
        if request.key in self._foreseen:
            return request.finish(self._foreseen.pop(request.key))
        guess = request.likely_next
        if guess is None or guess.answer_bytes > _MOST_FORESEEN_BYTES:
            return request.finish(self._answer(request))
        both = Together(request, guess)
        answer, self._foreseen[guess.key] = both.finish(self._answer(both))
        return request.finish(answer)

    def _answer(self, request: Request[Any]) -> Arrays:
        assert self._model is not None
        self._placement.arrange(self._partitions, self._shape, self._model.start)
        return self._placement.answer(
            f"round {len(self._model) + 1}, {request.description}", request, self._model
        )


def partition_count(dataset: Dataset, binner: Binner) -> int:
    """Whole waves of tasks that are neither tiny nor huge."""
    slots = dataset.slots
    waves = math.ceil(dataset.useful_tasks(binner, _MOST_TASK_BYTES) / slots)
    return min(dataset.useful_tasks(binner, _LEAST_TASK_BYTES), waves * slots)
