"""From raw blocks to the stored form of binned blocks."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sparkgb.core.base.errors import InputChangedError
from sparkgb.core.base.packing import Arrays, from_text
from sparkgb.core.binned.binning import Binning
from sparkgb.core.binned.blocks import BLOCK_BYTES, working_bytes
from sparkgb.core.data.classes import Classes
from sparkgb.core.data.features import Features, Text
from sparkgb.core.data.raw_blocks import RawBlock
from sparkgb.core.data.roles import GROUP
from sparkgb.core.data.row_keys import with_weights
from sparkgb.core.model.predictor import Predictor
from sparkgb.core.model.statistics import STATISTIC_FOLDS, Statistics
from sparkgb.core.prepare.counting import DataInfo
from sparkgb.core.prepare.row_views import View


@dataclass(frozen=True, eq=False)
class Binner:
    views: tuple[View, ...]
    info: DataInfo  # of the rows that those leave
    statistics: Statistics | None
    binning: Binning
    classes: Classes | None
    scores: int
    earlier: Predictor | None  # a model that is carried on; its trees need not split at these bins' edges
    keeps_keys: bool
    has_folds: bool
    names: dict[str, str]  # of the columns, by role

    @property
    def is_dealt(self) -> bool:
        """Whether some rows must meet in one partition: copies of a row, or the rows of a query."""
        return self.keeps_keys or GROUP in self.names

    @property
    def size(self) -> int:
        """About the values in all binned rows, times the trees of a round: a measure of a round's work."""
        return (self.info.size + self.derived * self.info.fingerprint[0]) * self.scores

    def blocks(self, stored: RawBlock, most_rows: int = BLOCK_BYTES) -> Iterator[Arrays]:
        if stored.features.width != self.info.width:
            raise InputChangedError
        size = max(min(BLOCK_BYTES // max(working_bytes(self.scores), 8 * self.derived), most_rows), 256)
        seen: Iterable[RawBlock] = [stored]
        for view in self.views:
            seen = chain.from_iterable(map(view.blocks, seen))
        for raw in seen:
            if len(raw.keys) <= size:
                yield self._block(raw)
                continue
            for rows in np.array_split(np.arange(len(raw.keys)), -(-len(raw.keys) // size)):
                yield self._block(raw.take(rows, raw.is_validation))

    @property
    def derived(self) -> int:
        return len(self.statistics.sources) if self.statistics else 0

    def _with_statistics(self, raw: RawBlock) -> Features:
        if not (own := self.statistics) or not own.tables:
            return raw.features
        folds = None if raw.is_validation else raw.folds(own.dealer, STATISTIC_FOLDS)
        return raw.features.extended(own.levels(raw.features, folds))

    def _block(self, raw: RawBlock) -> Arrays:
        label, weight = raw.label, raw.weight
        if isinstance(label, Text):
            assert self.classes is not None
            label = self.classes.encode(label)
            is_known = label < len(self.classes.present)
            if raw.is_validation:  # no model predicts a class that it never saw, so such rows do not count
                label, weight = label * is_known, is_known * (1.0 if weight is None else weight)
            elif not is_known.all():
                raise InputChangedError
            label = label.astype(np.min_scalar_type(len(self.classes.present)))
        features = self._with_statistics(raw)
        if raw.group is not None and self.info.has_sparse:  # a query's rows will share a block, and its form
            features = features.as_sparse()
        bins, hashes = self.binning.apply(features)
        block = {
            **bins._asdict(),
            "label": label,
            "facts": np.array([*raw.fingerprint, raw.is_validation, -1]),
        }
        if (self.keeps_keys or self.has_folds) and not raw.is_validation:
            block["hashes"] = hashes
        if weight is not None:
            block["weight"] = weight
        keys = raw.keys if raw.plain_keys is None else raw.plain_keys
        if raw.censor is not None:
            block["censor"] = raw.censor
        if raw.group is not None:
            block |= {"group": raw.group, "ties": keys, "names": from_text(json.dumps(self.names))}
        if self.is_dealt:
            block["raw_keys"] = raw.keys
        if self.keeps_keys and not raw.is_validation:
            block["keys"] = (
                keys if raw.weight is None else with_weights(keys, raw.weight / self.info.row_weight)
            )
        if self.earlier is not None:
            block["scores"] = self.earlier.scores(features, raw.offset)
        elif raw.offset is not None:
            block["scores"] = np.tile(raw.offset, (self.scores, 1))
        return block
