"""From raw blocks to what is known about their rows, and on to binned blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparkgb.core.base.errors import InputChangedError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.binning import Binning
from sparkgb.core.binned.blocks import BLOCK_BYTES, working_bytes
from sparkgb.core.binned.requests import Reducer
from sparkgb.core.data.classes import Classes, check_class_count
from sparkgb.core.data.features import Text
from sparkgb.core.data.raw_blocks import RawBlock, Source
from sparkgb.core.data.roles import LABEL
from sparkgb.core.data.row_keys import with_weights
from sparkgb.core.data.schema import Schema
from sparkgb.core.model.predictor import Predictor
from sparkgb.core.prepare.bin_finding import FeatureSummary, find_bins
from sparkgb.core.prepare.categories import Counts
from sparkgb.core.prepare.counting import DataInfo


@dataclass(frozen=True)
class Prepared:
    """It depends on the rows and on maxBins alone, so a grid of fits can share it."""

    source: Source
    schema: Schema
    info: DataInfo
    binning: Binning
    classes: Classes | None
    labels: Counts
    validation_labels: Counts

    def class_weights(self, classes: Classes, is_validation: bool = False) -> list[int]:
        """The integer weight of each of the classes that have scores."""
        counts = self.validation_labels if is_validation else self.labels
        by_word = dict(zip(counts.words.to_pylist(), counts.weights.tolist(), strict=True))
        return [by_word.get(word, 0) for word in classes.words.to_pylist()]


def prepare(
    raw_blocks: Reducer,
    source: Source,
    info: DataInfo,
    schema: Schema,
    label_kind: str,
    max_bins: int,
    first: FeatureSummary | None = None,
) -> Prepared:
    binning, labels, validation_labels = find_bins(raw_blocks, source, info, max_bins, first)
    classes = None
    if source.has_classes:
        check_class_count(len(labels.words) if labels.is_exact else math.inf, source.names[LABEL])
        classes = Classes.of(
            labels.words.to_pylist(), label_kind, source.names[LABEL], source.declared_classes
        )
    return Prepared(
        source, replace(schema, width=info.width), info, binning, classes, labels, validation_labels
    )


@dataclass(frozen=True)
class Binner:
    """Turns raw blocks into the stored form of blocks."""

    binning: Binning
    width: int
    classes: Classes | None
    scores: int
    earlier: Predictor | None  # a model that is carried on; its trees need not split at these bins' edges
    keeps_keys: bool
    has_folds: bool
    row_weight: float

    def blocks(self, raw: RawBlock, most_rows: int = BLOCK_BYTES) -> Iterator[Arrays]:
        if raw.features.width != self.width:
            raise InputChangedError
        size = max(min(BLOCK_BYTES // working_bytes(self.scores), most_rows), 256)
        if len(raw.keys) <= size:
            yield self._block(raw)
            return
        for rows in np.array_split(np.arange(len(raw.keys)), -(-len(raw.keys) // size)):
            yield self._block(raw.take(rows, raw.is_validation))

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
        bins, hashes = self.binning.apply(raw.features)
        block = {
            **bins._asdict(),
            "label": label,
            "facts": np.array([*raw.fingerprint, raw.is_validation, -1]),
        }
        if (self.keeps_keys or self.has_folds) and not raw.is_validation:
            block["hashes"] = hashes
        if weight is not None:
            block["weight"] = weight
        if self.keeps_keys:
            block["raw_keys"] = raw.keys
        if self.keeps_keys and not raw.is_validation:
            block["keys"] = raw.keys
            if raw.unweighted_keys is not None and raw.weight is not None:
                block["keys"] = with_weights(raw.unweighted_keys, raw.weight / self.row_weight)
        if self.earlier is not None:
            block["scores"] = self.earlier.scores(raw.features, raw.offset)
        elif raw.offset is not None:
            block["scores"] = raw.offset.reshape(1, -1)
        return block
