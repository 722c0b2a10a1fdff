"""Importances that are measured on a DataFrame."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkgb.core import exact
from sparkgb.core.base.errors import InputError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.boost.metrics.metric import Validation
from sparkgb.core.boost.metrics.registry import metric_for
from sparkgb.core.data.raw_blocks import Source
from sparkgb.core.data.roles import GROUP, LABEL, WEIGHT
from sparkgb.core.model.booster import Booster
from sparkgb.engines.spark import records
from sparkgb.ml.explaining.sums import Shuffling, sum_shap_sizes

_ANSWER_BYTES = 8 * 2**20  # of one task in one job


def by_shap(booster: Booster, rows: DataFrame, source: Source) -> dict[str, float]:
    """`rows` has the columns that `source` describes, here and below."""
    explainer = booster.explainer
    *sums, weight = _total(rows, partial(sum_shap_sizes, explainer, source))["sums"]
    if not weight.any():
        raise InputError("there are no rows to explain")
    return _ranked(
        booster, explainer.used.tolist(), [exact.as_float(own, exact.as_fraction(weight)) for own in sums]
    )


def by_permutation(
    booster: Booster, loss: Callable[[], Objective], rows: DataFrame, source: Source, name: str, seed: int
) -> dict[str, float]:
    kind, cutoff = metric_for(name, booster.task)
    weight = rows.agg(F.sum(F.abs(WEIGHT)) if WEIGHT in source.names else F.count("*")).collect()[0][0]
    if not weight:
        raise InputError("there are no rows to evaluate")
    classes, label = booster.class_labels, source.names[LABEL]
    kind.check_classes([1] * len(classes.present) if classes else [], label)
    objective: Any = loss() if name == "loss" else None
    validation = Validation(
        objective, booster.readout, label, booster.start[0], 0.0, exact.integer_scale(weight)
    )
    metric, shuffled = kind(validation, cutoff), _in_random_order(rows, source, seed)
    used = sorted({feature for own in booster.predictor.sources for feature in own})
    size, losses = max(_ANSWER_BYTES // metric.new_sums().nbytes, 1), []
    for start in range(0, len(used), size):
        task = Shuffling(booster.predictor, classes, metric, used[start : start + size], source, seed)
        total = _total(shuffled, task)
        usual, *others = (metric.result(own, exact.as_fraction(total["weight"])) for own in total["sums"])
        losses += [usual - other if metric.higher_is_better else other - usual for other in others]
    return _ranked(booster, used, losses)


def _in_random_order(rows: DataFrame, source: Source, seed: int) -> DataFrame:
    """A table is often sorted or partitioned by a feature, which shuffling within a task would not undo."""
    if GROUP in source.names:
        return rows.repartition(GROUP).sortWithinPartitions(F.xxhash64(GROUP), GROUP, LABEL)
    return rows.withColumn("draw", F.rand(seed)).repartition("draw").sortWithinPartitions("draw").drop("draw")


def _total(rows: DataFrame, task: Callable[[records.Batches], Iterable[Arrays]]) -> Arrays:
    parts = [*records.collect(records.make(rows, task, whole=True))] or [*task(iter(()))]
    return {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}


def _ranked(booster: Booster, features: list[int], values: list[float]) -> dict[str, float]:
    ranked = sorted(zip(features, values, strict=True), key=lambda item: -item[1])
    return {booster.schema.name(feature): value for feature, value in ranked}
