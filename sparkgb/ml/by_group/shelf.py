"""Gets packed Boosters to the executors, so that a worker has only a few of them in memory at a time."""

from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from pyspark.sql import SparkSession

from sparkgb.core.base.packing import Arrays
from sparkgb.engines.spark.cluster import context_of
from sparkgb.engines.spark.shipping import LARGEST_IN_A_PLAN, shipped
from sparkgb.ml.by_group.packed import size_of

BOX_BYTES = 2 * LARGEST_IN_A_PLAN

Box = dict[int, Arrays]  # Boosters by their places


class Shelf:
    """The Boosters lie on each executor's disk, in boxes. Ask for them in order, as only one box is open."""

    def __init__(self, spark: SparkSession, boosters: list[Arrays]) -> None:
        ends = np.cumsum([size_of(own) for own in boosters])
        self._box_of = np.unique(ends // BOX_BYTES, return_inverse=True)[1]
        runs = groupby(range(len(boosters)), self._box_of.__getitem__)
        boxes = [{place: boosters[place] for place in places} for _, places in runs]
        self._open = boxes[0] if len(boxes) == 1 else {}
        self._openers = [] if self._open else [_sent(spark, box) for box in boxes]

    def __getitem__(self, place: int) -> Arrays:
        if place not in self._open:
            self._open = copy(
                self._openers[self._box_of[place]]
            )()  # a shipped function keeps what it has read
        return self._open[place]


def _sent(spark: SparkSession, box: Box) -> Callable[[], Box]:
    context = context_of(spark)
    return partial(_taken, context.broadcast(box)) if context else shipped(spark, partial(dict, box))


def _taken(broadcast: Any) -> Box:
    box = broadcast.value
    if getattr(broadcast, "_path", None):  # an encrypted one has no file to be read again
        vars(broadcast).pop("_value", None)  # or the worker keeps it
    return box
