"""The prepare phase, which both engines share: from raw chunks to what is known about them, and to blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparkgb.core import hashing
from sparkgb.core.binning import Binning
from sparkgb.core.blocks import BLOCK_BYTES, working_bytes
from sparkgb.core.categories import Counts
from sparkgb.core.census import Census
from sparkgb.core.chunks import Chunk, Source
from sparkgb.core.classes import Classes
from sparkgb.core.errors import InputChangedError
from sparkgb.core.features import Text
from sparkgb.core.packing import Arrays
from sparkgb.core.predictor import Predictor
from sparkgb.core.requests import Reducer
from sparkgb.core.schema import Schema
from sparkgb.core.survey import Findings, take_survey


@dataclass(frozen=True)
class Prepared:
    """It depends on the rows and on maxBins alone, so a grid of fits can share it."""

    source: Source
    schema: Schema
    census: Census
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
    chunks: Reducer,
    source: Source,
    census: Census,
    schema: Schema,
    label_kind: str,
    max_bins: int,
    first: Findings | None = None,
) -> Prepared:
    binning, labels, validation_labels = take_survey(chunks, source, census, max_bins, first)
    classes = None
    if source.has_classes:
        classes = Classes.of(labels, label_kind, source.names["label"], source.declared_classes)
    return Prepared(
        source, replace(schema, width=census.width), census, binning, classes, labels, validation_labels
    )


@dataclass(frozen=True)
class Binner:
    """Turns chunks into the stored form of blocks."""

    binning: Binning
    width: int
    classes: Classes | None
    scores: int
    earlier: Predictor | None  # a model that is carried on; its trees need not split at these bins' edges
    keeps_keys: bool
    row_weight: float

    def blocks(self, chunk: Chunk, most_rows: int = BLOCK_BYTES) -> Iterator[Arrays]:
        if chunk.features.width != self.width:
            raise InputChangedError
        size = max(min(BLOCK_BYTES // working_bytes(self.scores), most_rows), 256)
        if len(chunk.keys) <= size:
            yield self._block(chunk)
            return
        for rows in np.array_split(np.arange(len(chunk.keys)), -(-len(chunk.keys) // size)):
            yield self._block(chunk.take(rows, chunk.is_validation))

    def _block(self, chunk: Chunk) -> Arrays:
        label, weight = chunk.label, chunk.weight
        if isinstance(label, Text):
            assert self.classes is not None
            label = self.classes.encode(label)
            is_known = label < len(self.classes.present)
            if chunk.is_validation:  # no model predicts a class that it never saw, so such rows do not count
                label, weight = label * is_known, is_known * (1.0 if weight is None else weight)
            elif not is_known.all():
                raise InputChangedError
            label = label.astype(np.min_scalar_type(len(self.classes.present)))
        block = self.binning.apply(chunk.features)._asdict()
        block |= {"label": label, "facts": np.array([*chunk.fingerprint, chunk.is_validation, -1])}
        if weight is not None:
            block["weight"] = weight
        if self.keeps_keys:
            block["keys"] = chunk.keys
            if chunk.unweighted_keys is not None and chunk.weight is not None:
                block["keys"] = hashing.with_weights(chunk.unweighted_keys, chunk.weight / self.row_weight)
        if self.earlier is not None:
            block["scores"] = self.earlier.scores(chunk.features, chunk.offset)
        elif chunk.offset is not None:
            block["scores"] = chunk.offset.reshape(1, -1)
        return block
