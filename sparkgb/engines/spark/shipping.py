"""Gets a function to the executors, however large the model in it is.

A classic session broadcasts large functions by itself. Spark Connect puts a function into the plan once for
each use, and a plan must fit a message of 128 MiB. So a large one goes ahead as a file of the session.
"""

import hashlib
import logging
import pickle
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import SparkSession

from sparkgb.engines.spark.cluster import context_of

LARGEST_IN_A_PLAN = 8 * 2**20

logger = logging.getLogger("sparkgb")


def shipped(spark: SparkSession, function: Callable[..., Any]) -> Callable[..., Any]:
    if context_of(spark) is not None:
        return function
    data = cloudpickle.dumps(function)
    if len(data) <= LARGEST_IN_A_PLAN:
        return function
    with tempfile.TemporaryDirectory() as folder:
        # Named after its contents, since the server keeps it until the session ends.
        file = Path(folder, f"sparkgb-{hashlib.sha256(data).hexdigest()[:32]}")
        file.write_bytes(data)
        try:
            spark.addArtifact(str(file), file=True)
        except Exception as error:  # it may still fit the message
            logger.warning("the server takes no files: %s", str(error).partition("\n")[0])
            return function
    return _InFile(file.name)


class _InFile:
    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    @cached_property
    def _function(self) -> Callable[..., Any]:
        from pyspark import SparkFiles

        with open(SparkFiles.get(self._name), "rb") as file:
            return pickle.load(file)
