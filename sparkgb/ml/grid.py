"""Several fits of one DataFrame, which read and bin it once."""

import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame

from sparkgb.engines.compiling import compiling_ahead
from sparkgb.engines.dataset import Dataset
from sparkgb.ml import columns
from sparkgb.ml.columns import Inputs


class Grid(Iterator[tuple[int, Any]]):
    """Hands out fitted models to any number of threads. An input goes after the last fit that uses it."""

    def __init__(self, frame: DataFrame, estimators: list[Any]) -> None:
        for estimator in estimators:
            estimator._check(frame)
        self._frame = frame
        self._waiting = [(index, own, own._inputs(frame)) for index, own in enumerate(estimators)]
        self._users: Counter[Inputs] = Counter()
        self._datasets: dict[Inputs, Dataset] = {}
        self._lock, self._reading = threading.Lock(), threading.Lock()
        weakref.finalize(self, _close_all, self._datasets).atexit = False  # if the caller stops early

    def __next__(self) -> tuple[int, Any]:
        with self._lock:
            if not self._waiting:
                raise StopIteration
            index, estimator, inputs = self._waiting.pop(0)
            self._users[inputs] += 1
        model = None
        try:
            model = estimator._train(self._frame, lambda: self._dataset(inputs, estimator))
            return index, model
        finally:
            with self._lock:
                self._users[inputs] -= 1
                is_wanted = model is not None and any(other == inputs for *_, other in self._waiting)
                if not is_wanted and not self._users[inputs] and inputs in self._datasets:
                    self._datasets.pop(inputs).close()

    def _dataset(self, inputs: Inputs, estimator: Any) -> Dataset:
        with self._reading:
            if inputs not in self._datasets:
                described = columns.for_training(self._frame, inputs)
                with compiling_ahead(self._frame.sparkSession):
                    self._datasets[inputs] = Dataset(*described, estimator.getMaxBins(), estimator._options())
            return self._datasets[inputs]


def _close_all(datasets: dict[Inputs, Dataset]) -> None:
    for dataset in datasets.values():
        dataset.close()
