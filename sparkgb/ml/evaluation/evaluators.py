"""Spark ML evaluators for rankings and for survival times."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self, Unpack

from pyspark.ml.evaluation import Evaluator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkgb.core import exact
from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.metrics.registry import metric_named
from sparkgb.core.data.raw_blocks import Source
from sparkgb.core.data.roles import CENSOR, GROUP, LABEL, WEIGHT
from sparkgb.engines.spark import records
from sparkgb.ml import columns
from sparkgb.ml.evaluation.measuring import PREDICTION, concordance_of, sum_queries
from sparkgb.ml.params.base import spelt_out
from sparkgb.ml.params.checks import RANKING_METRICS
from sparkgb.ml.params.generated import (
    EvaluatorAccessors,
    EvaluatorKeywords,
    RankingEvaluatorAccessors,
    RankingEvaluatorKeywords,
    SurvivalEvaluatorAccessors,
    SurvivalEvaluatorKeywords,
)
from sparkgb.ml.persistence import Saved

MOST_COMPARED = 2**21  # rows, beyond which the concordance is that of a sample


class RankingKeywords(EvaluatorKeywords, RankingEvaluatorKeywords):
    pass


class ConcordanceKeywords(EvaluatorKeywords, SurvivalEvaluatorKeywords):
    pass


class _Evaluator(Evaluator, EvaluatorAccessors, Saved):
    def _rows(self, frame: DataFrame, role: str, name: str | None) -> tuple[DataFrame, Source]:
        """With the columns named after their roles."""
        if not name:
            raise InputError(f"{type(self).__name__} needs {role}Col")
        roles = {LABEL: self.getLabelCol(), PREDICTION: self.getPredictionCol(), WEIGHT: self.getWeightCol()}
        selected, source = columns.with_roles(
            frame, {}, Source({}, False, 0, (), False), roles | {role: name}
        )
        return frame.select(*(value.alias(own) for own, value in selected.items())), source


class RankingEvaluator(_Evaluator, RankingEvaluatorAccessors):
    """The mean NDCG@k or MAP@k over queries, from a score and a grade of relevance for each row."""

    @spelt_out
    def __init__(self, **params: Unpack[RankingKeywords]) -> None:
        super().__init__()
        self._set(**params)

    @spelt_out
    def setParams(self, **params: Unpack[RankingKeywords]) -> Self:
        return self._set(**params)

    def _evaluate(self, dataset: DataFrame) -> float:
        name = self.getMetricName()
        name = f"{RANKING_METRICS[name]}@{self.getK()}" if name in RANKING_METRICS else name
        return self._measure(dataset, [name])[name]

    def _measure(self, frame: DataFrame, names: Sequence[str]) -> dict[str, float]:
        rows, source = self._rows(frame, GROUP, self.getGroupCol())
        in_order = rows.repartition(GROUP).sortWithinPartitions(GROUP, LABEL)
        task = partial(sum_queries, list(map(metric_named, names)), source)
        parts = [part["sums"] for part in records.collect(records.make(in_order, task, whole=True))]
        if not any(part.any() for part in parts):
            raise InputError("there are no rows to evaluate")
        weight, *totals = sum(parts[1:], parts[0])
        return {
            name: exact.as_float(own, exact.as_fraction(weight))
            for name, own in zip(names, totals, strict=True)
        }


class SurvivalEvaluator(_Evaluator, SurvivalEvaluatorAccessors):
    """Harrell's concordance between predicted times and true ones, of which some may be censored."""

    @spelt_out
    def __init__(self, **params: Unpack[ConcordanceKeywords]) -> None:
        super().__init__()
        self._set(**params)

    @spelt_out
    def setParams(self, **params: Unpack[ConcordanceKeywords]) -> Self:
        return self._set(**params)

    def _evaluate(self, dataset: DataFrame) -> float:
        rows, source = self._rows(dataset, CENSOR, self.getCensorCol())
        # Rows with a null come first, so that a sample cannot hide them.
        is_whole = F.greatest(*(F.col(name).isNull() for name in rows.columns)) == F.lit(False)
        sample = rows.orderBy(is_whole, F.xxhash64(*rows.columns)).limit(MOST_COMPARED).coalesce(1)
        found = list(records.collect(records.make(sample, partial(concordance_of, source), whole=True)))
        if not found or math.isnan(value := found[0]["value"].item()):
            raise InputError(
                f"censor column {self.getCensorCol()!r} marks no event that another row outlived"
            )
        return value
