"""What the evaluators' tasks do with their rows. It runs in workers, and so leaves pyspark.ml alone."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sparkgb.core import exact
from sparkgb.core.base.errors import InputError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.boost.ranking.queries import Ranking, check_grades
from sparkgb.core.boost.survival.concordance import concordance
from sparkgb.core.data.raw_blocks import Source, finite, read_censor, read_group, read_weight
from sparkgb.core.data.roles import GROUP, LABEL, WEIGHT, Targets

PREDICTION = "prediction"

Columns = dict[str, pa.Array]


def sum_queries(
    metrics: list[tuple[Any, int]], source: Source, batches: Iterable[pa.RecordBatch]
) -> Iterator[Arrays]:
    """Exact sums over queries of their weight, and of each weighted metric. The rows are sorted by query."""
    sums = np.tile(exact.new_sum(), (1 + len(metrics), 1))
    for columns in whole_queries(batches, source):
        label, predicted, weight, kept = _read(columns, source)
        if not len(label):
            continue
        check_grades(label.min(), label.max(), source.names[LABEL])
        is_first = np.diff(read_group(columns, GROUP, source).codes[kept], prepend=-1) != 0
        if np.diff(weight)[~is_first[1:]].any():
            raise InputError(f"weight column {source.names[WEIGHT]!r} varies within a query")
        ranking = Ranking(
            Targets(label, query_starts=np.append(np.flatnonzero(is_first), len(label))), predicted
        )
        for limbs, values in zip(
            sums, [1.0, *(kind.of(ranking, cutoff) for kind, cutoff in metrics)], strict=True
        ):
            exact.add_to_sum(limbs, values * weight[is_first])
    yield {"sums": sums}


def concordance_of(source: Source, batches: Iterable[pa.RecordBatch]) -> Iterator[Arrays]:
    if found := [batch for batch in batches if len(batch)]:
        columns = _joined(found)
        time, predicted, weight, kept = _read(columns, source)
        if time.min(initial=0) < 0:
            raise InputError(f"label column {source.names[LABEL]!r} has the negative time {time.min():g}")
        yield {"value": np.array(concordance(time, read_censor(columns, source)[kept], predicted, weight))}


def _read(columns: Columns, source: Source) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The label, the prediction and the weight of the rows whose weight is not 0, and which those are."""
    label, predicted = finite(columns, LABEL, source), finite(columns, PREDICTION, source)
    weight = read_weight(columns, WEIGHT, source) if WEIGHT in columns else np.ones(len(label))
    return label[weight > 0], predicted[weight > 0], weight[weight > 0], weight > 0


def whole_queries(batches: Iterable[pa.RecordBatch], source: Source) -> Iterator[Columns]:
    """From rows that are sorted by query."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        codes = read_group({GROUP: batch[GROUP]}, GROUP, source).codes
        last = int(np.argmax(codes == codes[-1]))  # this query may go on in the next batch
        if last or (waiting and waiting[-1][GROUP][-1] != batch[GROUP][0]):
            yield _joined([*waiting, batch.slice(0, last)])
            waiting = []
        waiting.append(batch.slice(last))
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[pa.RecordBatch]) -> Columns:
    table = pa.Table.from_batches(batches)
    return {name: table[name].combine_chunks() for name in table.column_names}
