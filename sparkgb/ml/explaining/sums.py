"""What the tasks add up for the importances over a DataFrame. It runs in workers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkgb.core import exact
from sparkgb.core.base.packing import Arrays
from sparkgb.core.boost.metrics.metric import Metric
from sparkgb.core.data.classes import Classes
from sparkgb.core.data.features import Text
from sparkgb.core.data.raw_blocks import RawBlock, Source, read_features, read_raw_blocks, read_weight
from sparkgb.core.data.roles import GROUP, LABEL, WEIGHT, Targets
from sparkgb.core.model.predictor import Predictor
from sparkgb.core.model.shap import Explainer
from sparkgb.ml.evaluation.measuring import whole_queries


def sum_shap_sizes(
    explainer: Explainer, source: Source, batches: Iterable[pa.RecordBatch]
) -> Iterator[Arrays]:
    """For each used feature, the weighted sum of its absolute SHAP values. Last comes the weight."""
    sums = np.tile(exact.new_sum(), (len(explainer.used) + 1, 1))
    for batch in filter(len, batches):
        columns, start = dict(zip(batch.schema.names, batch.columns, strict=True)), 0
        weight = read_weight(columns, WEIGHT, source) if WEIGHT in columns else np.ones(len(batch))
        for values in explainer.batches(read_features(columns, source), None):
            sizes = np.abs(values).sum(axis=1).T
            sizes[-1] = 1.0
            weighted = sizes * weight[start : start + len(values)]
            exact.add_to_sums(sums, weighted.reshape(-1), np.arange(len(sums) + 1) * len(values))
            start += len(values)
    yield {"sums": sums}


@dataclass(frozen=True)
class Shuffling:
    """Sums a metric with no feature shuffled, and then with each of `features`.

    The rows come in a random order, so that shuffling some thousands is as good as shuffling all.
    """

    predictor: Predictor
    classes: Classes | None
    metric: Metric
    features: list[int]
    source: Source
    seed: int

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Arrays]:
        sums, weight = np.stack([self.metric.new_sums()] * (1 + len(self.features))), exact.new_sum()
        random = np.random.default_rng(self.seed % 2**63)
        for raw in self._blocks(batches):
            targets = self._targets(raw)
            weights = np.ones(len(raw.keys)) if raw.weight is None else raw.weight
            exact.add_to_sum(
                weight, weights if targets.query_starts is None else weights[targets.query_starts[:-1]]
            )
            self.metric.add(sums[0], targets, self.predictor.scores(raw.features, raw.offset), raw.weight)
            for own, feature in zip(sums[1:], self.features, strict=True):
                with raw.features.reordered(feature, random.permutation(len(raw.keys))):
                    self.metric.add(own, targets, self.predictor.scores(raw.features, raw.offset), raw.weight)
        yield {"sums": sums, "weight": weight}

    def _blocks(self, batches: Iterable[pa.RecordBatch]) -> Iterator[RawBlock]:
        if GROUP not in self.source.names:
            yield from read_raw_blocks(batches, self.source)
            return
        for columns in whole_queries(batches, self.source):
            whole = pa.record_batch(list(columns.values()), list(columns))
            yield from read_raw_blocks([whole], self.source, most_bytes=2**62)

    def _targets(self, raw: RawBlock) -> Targets:
        label, starts = raw.label, None
        if isinstance(label, Text):
            assert self.classes is not None
            label = self.classes.of_rows(label, self.source.names[LABEL])
        if raw.group is not None:
            starts = np.concatenate([[0], np.flatnonzero(np.diff(raw.group)) + 1, [len(label)]])
        return Targets(label, raw.censor, starts)
