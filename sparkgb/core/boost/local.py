"""An engine in this process. It serves small groups inside their tasks, tests, and compiling ahead.

The estimators never train a user's rows on the driver.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, Self

import numpy as np
import pyarrow as pa

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.arrival import arrived
from sparkgb.core.binned.blocks import RowShape, joined
from sparkgb.core.binned.held_blocks import HeldBlocks
from sparkgb.core.binned.requests import Request, Result
from sparkgb.core.binned.round_trees import Ensemble
from sparkgb.core.binned.stored_blocks import by_key
from sparkgb.core.boost.loop import Plan, boost
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.core.data.features import kind_of
from sparkgb.core.data.raw_blocks import Source, read_raw_blocks
from sparkgb.core.data.roles import LABEL, ROLES
from sparkgb.core.data.schema import NUMBER, TEXT, Schema
from sparkgb.core.prepare.binner import Binner
from sparkgb.core.prepare.counting import CountRows
from sparkgb.core.prepare.preparation import Prepared, prepare


class LocalRows:
    batch_bytes = HeldBlocks.batch_bytes

    def __init__(self, workers: Iterable[Iterable[Any]]) -> None:
        self._workers = [HeldBlocks(list(blocks)) for blocks in workers]

    def broadcast(self, model: Ensemble) -> None:
        for worker in self._workers:
            worker.broadcast(model)

    def reduce(self, request: Request[Result]) -> Result:
        return request.finish(reduce(request.merge, (worker.compute(request) for worker in self._workers)))


class LocalEngine:
    """Each table stands for one worker's rows. Columns that are not named after a role are the features."""

    def __init__(
        self, tables: Sequence[pa.Table], has_classes: bool, categorical: tuple[int, ...] = ()
    ) -> None:
        """`categorical` lists slots of a vector."""
        fields = tables[0].schema
        features = [field for field in fields if field.name not in ROLES]
        is_vector = [field.name for field in features] == ["size", "indices", "values"]
        self._schema = Schema(0, categorical=categorical) if is_vector else _schema_of(features)
        if not is_vector:
            renamed = {field.name: f"x{place}" for place, field in enumerate(features)}
            tables = [
                table.rename_columns([renamed.get(name, name) for name in fields.names]) for table in tables
            ]
        names = {name: name for name in ("features", *fields.names) if name in ("features", *ROLES)}
        self._source = Source(
            names, is_vector, self._schema.width or None, self._schema.categorical, has_classes
        )
        self._label_kind = kind_of(fields.field(LABEL).type, LABEL) or NUMBER
        self._raw_blocks = [list(read_raw_blocks(table.to_batches(), self._source)) for table in tables]

    @classmethod
    def of_batches(
        cls, batches: Iterable[pa.RecordBatch], source: Source, schema: Schema, label_kind: str
    ) -> Self:
        """One worker, whose columns are already described."""
        engine = cls.__new__(cls)
        engine._source, engine._schema, engine._label_kind = source, schema, label_kind
        engine._raw_blocks = [list(read_raw_blocks(batches, source))]
        return engine

    def prepared(self, max_bins: int = 255) -> Prepared:
        rows = LocalRows(self._raw_blocks)
        info = rows.reduce(CountRows(self._source))
        return prepare(rows, self._source, info, self._schema, self._label_kind, max_bins)

    def stored_blocks(self, binner: Binner) -> list[list[Arrays]]:
        """Rows with keys are dealt out anew, as Spark's shuffle would do."""
        stored = [[block for raw in own for block in binner.blocks(raw)] for own in self._raw_blocks]
        if not binner.is_dealt:
            return stored
        dealt = [part for own in stored for block in own for part in by_key(block, len(stored))]
        return [list(arrived(block for to, block in dealt if to == worker)) for worker in range(len(stored))]

    def rows(self, binner: Binner, shape: RowShape) -> LocalRows:
        return LocalRows(joined(own, binner.binning.layout, shape) for own in self.stored_blocks(binner))

    def rows_at(self, binner: Binner, score: float) -> LocalRows:
        rows = self.rows(binner, RowShape(binner.scores))
        rows.broadcast(Ensemble(np.array([score])))
        return rows

    def boost(
        self, binner: Binner, plan: Plan, progress: Progress, on_report: Callable[[Report], None]
    ) -> None:
        boost(self.rows(binner, plan.gradients.row_shape), plan, progress, on_report)

    def side_by_side(self, fits: Sequence[Callable[[Any], Result]], binner: Binner) -> list[Result]:
        return [fit(self) for fit in fits]


def _schema_of(features: list[pa.Field]) -> Schema:
    kinds = tuple(kind_of(field.type, field.name) or NUMBER for field in features)
    zones = {place: getattr(field.type, "tz", None) for place, field in enumerate(features)}
    return Schema(
        width=len(features),
        names=tuple(field.name for field in features),
        kinds=kinds,
        categorical=tuple(place for place, kind in enumerate(kinds) if kind == TEXT),
        time_zones={place: zone for place, zone in zones.items() if zone},
    )
