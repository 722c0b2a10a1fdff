"""A whole fit in this process, from Arrow tables. It serves tests, benchmarks and compiling ahead.

The estimators never train a user's rows here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from sparkgb.core.arena import Arena
from sparkgb.core.blocks import joined
from sparkgb.core.booster import Booster
from sparkgb.core.boosting import boost
from sparkgb.core.census import TakeCensus
from sparkgb.core.checkpoint import Resumed
from sparkgb.core.chunks import Source, read_chunks
from sparkgb.core.features import kind_of
from sparkgb.core.fit import Fit
from sparkgb.core.packing import Arrays
from sparkgb.core.preparation import prepare
from sparkgb.core.progress import Progress
from sparkgb.core.requests import Request, Result
from sparkgb.core.schema import NUMBER, TEXT, Schema
from sparkgb.core.settings import Settings
from sparkgb.core.shard import Shard
from sparkgb.core.trees import Ensemble

_ROLES = ("label", "weight", "offset", "validation", "copy")


class LocalRows:
    def __init__(self, shards: Iterable[Iterable[Any]]) -> None:
        self._shards = [Shard(list(parts)) for parts in shards]

    def broadcast(self, model: Ensemble) -> None:
        for shard in self._shards:
            shard.broadcast(model)

    def reduce(self, request: Request[Result]) -> Result:
        return request.finish(reduce(request.merge, (shard.compute(request) for shard in self._shards)))


class LocalData:
    """Each table is a shard. Columns that are not named after a role (see Source) are the features."""

    def __init__(self, tables: Sequence[pa.Table], has_classes: bool, max_bins: int = 255) -> None:
        fields = tables[0].schema
        names = tuple(name for name in fields.names if name not in _ROLES)
        is_vector = names == ("size", "indices", "values")
        schema = Schema(0)
        if not is_vector:
            kinds = tuple(kind_of(fields.field(name).type, name) or NUMBER for name in names)
            schema = Schema(len(names), names, kinds, tuple(np.flatnonzero(np.array(kinds) == TEXT).tolist()))
            zones = {at: getattr(fields.field(name).type, "tz", None) for at, name in enumerate(names)}
            schema = replace(schema, time_zones={at: zone for at, zone in zones.items() if zone})
            renamed = [name if name in _ROLES else f"x{names.index(name)}" for name in fields.names]
            tables = [table.rename_columns(renamed) for table in tables]
        roles = {role: role for role in ("features", *fields.names) if role in ("features", *_ROLES)}
        source = Source(roles, is_vector, schema.width or None, schema.categorical, has_classes)
        self._chunks = [list(read_chunks(table.to_batches(), source)) for table in tables]
        rows = LocalRows(self._chunks)
        label_kind = kind_of(fields.field("label").type, "label") or NUMBER
        self.prepared = prepare(rows, source, rows.reduce(TakeCensus(source)), schema, label_kind, max_bins)

    def stored_blocks(self, fit: Fit) -> list[list[Arrays]]:
        return [[block for chunk in chunks for block in fit.binner.blocks(chunk)] for chunks in self._chunks]

    def rows(self, fit: Fit) -> LocalRows:
        layout = self.prepared.binning.layout
        return LocalRows(
            joined(blocks, layout, fit.binner.scores, Arena()) for blocks in self.stored_blocks(fit)
        )

    def train(self, settings: Settings, resumed: Resumed | None = None) -> tuple[Booster, Progress]:
        def rows_at(score: float) -> LocalRows:
            rows = self.rows(fit)
            rows.broadcast(Ensemble(np.array([score])))
            return rows

        fit = Fit(self.prepared, settings, resumed)
        plan, progress = fit.open(rows_at)
        boost(self.rows(fit), plan, progress, lambda report: None)
        return fit.booster(progress), progress
