"""Compiles the usual kernels while a first fit reads its rows.

In local mode the workers share the driver's compile cache, so they need not each compile for themselves.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.training import train
from sparkgb.engines.spark.cluster import context_of

_once = threading.Lock()  # never released


@contextmanager
def compiling_ahead(spark: SparkSession) -> Iterator[None]:
    context = context_of(spark)
    if context is None or not context.master.startswith("local") or not _once.acquire(blocking=False):
        yield
        return
    thread = threading.Thread(target=fit_made_up_rows, name="sparkgb-compiling")
    thread.start()
    try:
        yield
    finally:
        thread.join()


def fit_made_up_rows() -> None:
    """Two levels deep, so that rows are moved between nodes, and wide enough for nodes to draw features."""
    x = np.arange(200.0)
    table = pa.table({f"x{shift}": x + shift for shift in range(9)} | {"label": x // 50 % 2})
    train(LocalEngine([table], has_classes=True), Settings(loss="logistic", rounds=1, max_depth=2))
