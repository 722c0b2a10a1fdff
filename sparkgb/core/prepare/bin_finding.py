"""The passes that find the bin edges, the categories and the classes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import InputChangedError
from sparkgb.core.base.packing import Arrays, by_prefix, with_prefix
from sparkgb.core.binned.binning import Binning
from sparkgb.core.binned.requests import Reducer, Request
from sparkgb.core.data.features import Sparse, Text
from sparkgb.core.data.raw_blocks import LABEL_PLACE, RawBlock, Source
from sparkgb.core.data.roles import WEIGHT
from sparkgb.core.prepare import sketch
from sparkgb.core.prepare.categories import COUNTS_BYTES, TRACKED, Counts
from sparkgb.core.prepare.counting import DataInfo
from sparkgb.core.prepare.edges import choose_bins
from sparkgb.core.prepare.sketch import Sketch

MAX_CATEGORIES = 8191  # kept for a column, unless maxBins is greater
RARE_BELOW = 10  # rows; in a column with more categories than maxBins, rarer ones count as missing

_VALIDATION_LABEL = -2
_BUCKET_BUDGET = 2**19


class FoundBins(NamedTuple):
    binning: Binning
    categories: dict[int, Counts]  # integer weights, by categorical feature
    labels: Counts  # integer weights by class, and empty for regression
    validation_labels: Counts


class FeatureSummary(NamedTuple):
    buckets: Sketch  # of the values that are neither zero nor missing, since sparse rows leave zeros out
    missing: np.ndarray  # weight by feature
    weight: np.ndarray  # of all training rows
    counts: dict[int, Counts]


@dataclass
class SketchFeatures(Request[FeatureSummary]):
    width: int
    weight_scale: float
    limit: int  # buckets for each feature
    answer_bytes: int = 0
    within: Sketch | None = None  # after the first pass, look only into these buckets
    recount: dict[int, Counts] | None = None  # and only at these categories
    description = "finding the bins"

    @staticmethod
    def first(source: Source, max_bins: int, info: DataInfo | None = None) -> "SketchFeatures | None":
        """The first pass. It needs no `info` if the width is known and there are no weights to scale."""
        width = info.width if info else source.width
        if width is None or (info is None and WEIGHT in source.names):
            return None
        limit = max(min(_BUCKET_BUDGET // width, 16 * max_bins), 2 * max_bins, 64)
        most_buckets = min(width * limit, info.stored_values if info else math.inf)
        size = int(most_buckets) * sketch.BUCKET_BYTES + len(source.categorical) * COUNTS_BYTES + 8 * width
        return SketchFeatures(width, info.weight_scale if info else 1.0, limit, size + 2**16)

    def compute(self, blocks: Iterable[RawBlock]) -> Arrays:
        nothing = FeatureSummary(Sketch.empty(), np.zeros(self.width, np.int64), np.zeros(1, np.int64), {})
        return reduce(self.add, blocks, _to_arrays(nothing))

    def add(self, answer: Arrays, part: RawBlock) -> Arrays:
        if part.features.width != self.width:
            raise InputChangedError
        total = self.finish(answer)
        return _to_arrays(self._plus(total, self._look_at(part, total.buckets)))

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return _to_arrays(self._plus(self.finish(first), self.finish(second)))

    def finish(self, answer: Arrays) -> FeatureSummary:
        counts = {int(place): Counts.from_arrays(part) for place, part in by_prefix(answer).items()}
        return FeatureSummary(Sketch.from_arrays(answer), answer["missing"], answer["total"], counts)

    def _plus(self, first: FeatureSummary, second: FeatureSummary) -> FeatureSummary:
        counts = dict(first.counts)
        for place, more in second.counts.items():
            counts[place] = counts.get(place, Counts.empty()).plus(more)
        merged = sketch.merge(first.buckets, second.buckets, self.limit)
        return FeatureSummary(merged, first.missing + second.missing, first.weight + second.weight, counts)

    def _look_at(self, raw: RawBlock, known: Sketch) -> FeatureSummary:
        """Values that fall into the `known` buckets may be added to those, and are then left out here."""
        weight = exact.integer_weights(raw.weight, raw.features.rows, self.weight_scale)
        missing = np.zeros(self.width, np.int64)
        columns = raw.categorical_columns()
        if raw.is_validation:
            columns = {_VALIDATION_LABEL: raw.label} if isinstance(raw.label, Text) else {}
        wanted = columns.keys() if self.recount is None else columns.keys() & self.recount.keys()
        counts = {place: Counts.of(columns[place], weight) for place in wanted}
        if self.recount is not None:
            counts = {place: found.among(self.recount[place].words) for place, found in counts.items()}
        if raw.is_validation:
            return FeatureSummary(Sketch.empty(), missing, np.zeros(1, np.int64), counts)
        return FeatureSummary(
            self._buckets_of(raw, weight, missing, known), missing, weight.sum(keepdims=True), counts
        )

    def _buckets_of(self, raw: RawBlock, weight: np.ndarray, missing: np.ndarray, known: Sketch) -> Sketch:
        numbers = raw.features.numbers
        is_sorted = False
        if isinstance(numbers, Sparse):
            group, values, weight = numbers.indices, numbers.values, weight[numbers.row_of_entries()]
        elif self.within is None and len(known.group):
            features, rows = np.divmod(known.absorb(numbers, weight, missing), len(weight))
            group, values, weight = features.astype(np.int32), numbers[features, rows], weight[rows]
        else:
            wanted = np.arange(len(numbers)) if self.within is None else np.unique(self.within.group)
            matrix = numbers[wanted]
            is_sorted = raw.weight is None and self.within is None
            if is_sorted:  # equal weights need not follow their values, which is several times faster
                matrix.sort(axis=1)
            group = np.repeat(wanted.astype(np.int32), matrix.shape[1])
            values, weight = matrix.reshape(-1), np.tile(weight, len(wanted))
        is_missing = np.isnan(values)
        np.add.at(missing, group[is_missing], weight[is_missing])
        kept = (values != 0) & ~is_missing
        if not kept.all():
            group, values, weight = group[kept], values[kept], weight[kept]
        if self.within is None:
            return sketch.summarise(group, sketch.to_keys(values), weight, self.limit, is_sorted)
        return sketch.summarise_within(self.within, group, sketch.to_keys(values), weight, self.limit)


def _to_arrays(summary: FeatureSummary) -> Arrays:
    arrays = {**summary.buckets._asdict(), "missing": summary.missing, "total": summary.weight}
    for place, counts in summary.counts.items():
        arrays |= with_prefix(str(place), counts.to_arrays())
    return arrays


def find_bins(
    rows: Reducer, source: Source, info: DataInfo, max_bins: int, first: FeatureSummary | None
) -> FoundBins:
    """`first` is the result of the first pass, if that has been made already."""
    request = SketchFeatures.first(source, max_bins, info)
    assert request is not None
    summary, missing, (weight,), counts = first or rows.reduce(request)
    is_numeric = np.ones(info.width, bool)
    is_numeric[list(source.categorical)] = False
    summary = summary.take(is_numeric[summary.group])
    nonzero = np.zeros(info.width, np.int64)
    np.add.at(nonzero, summary.group, summary.weight)

    recount = {place: found for place, found in counts.items() if not found.is_exact and place >= 0}
    while (is_coarse := _too_coarse(summary, nonzero, max_bins)).any() or recount:
        coarse = summary.take(is_coarse)
        finer_limit = min(max(_BUCKET_BUDGET // max(len(coarse.group), 1), 16), request.limit)
        finer = rows.reduce(replace(request, limit=finer_limit, within=coarse, recount=recount))
        summary = _sorted_union(
            summary.take(~is_coarse), finer.buckets._replace(group=coarse.group[finer.buckets.group])
        )
        for place in recount:
            found = finer.counts[place]
            counts[place] = found.where(found.weights > weight // (TRACKED + 1))._replace(is_exact=False)
        recount = {}

    zeros = np.where(is_numeric & (nonzero + missing > 0), weight - nonzero - missing, 0)
    group = np.flatnonzero(zeros).astype(np.int32)
    key = np.zeros(len(group), np.int64)
    summary = _sorted_union(summary, Sketch(group, key, key, zeros[group], key.astype(np.uint8)))
    categories = {place: _kept(counts[place], weight, max_bins) for place in source.categorical}
    categories = {place: words for place, words in categories.items() if words}
    labels = (counts.get(place, Counts.empty()) for place in (LABEL_PLACE, _VALIDATION_LABEL))
    binning = choose_bins(summary, is_numeric & (missing > 0), categories, max_bins)
    return FoundBins(binning, {place: counts[place] for place in source.categorical}, *labels)


def _too_coarse(summary: Sketch, nonzero: np.ndarray, max_bins: int) -> np.ndarray:
    """Buckets that hold several values and enough weight for two bins."""
    return (summary.low < summary.high) & (
        summary.weight > nonzero[summary.group] * min(2 / max_bins, 1 / 16)
    )


def _sorted_union(first: Sketch, second: Sketch) -> Sketch:
    both, order = first.joined(second)
    return both.take(order)


def _kept(counts: Counts, weight: int, max_bins: int) -> list[str]:
    """The categories that get a bin; none if the column cannot split."""
    has_room = len(counts.words) <= max_bins and counts.is_exact
    counts = counts.with_bins(1 if has_room else RARE_BELOW, max(max_bins, MAX_CATEGORIES))
    return [] if len(counts.words) == 1 and counts.weights[0] == weight else counts.words.to_pylist()
