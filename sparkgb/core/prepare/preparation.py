"""What is known about a fit's rows before they are binned."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.binning import Binning
from sparkgb.core.binned.requests import Reducer, Together
from sparkgb.core.data.classes import Classes, check_class_count
from sparkgb.core.data.raw_blocks import Source
from sparkgb.core.data.roles import LABEL
from sparkgb.core.data.schema import Schema
from sparkgb.core.model.statistics import Statistics
from sparkgb.core.prepare.bin_finding import (
    FeatureSummary,
    SketchFeatures,
    find_bins,
)
from sparkgb.core.prepare.categories import Counts
from sparkgb.core.prepare.counting import CountRows, DataInfo
from sparkgb.core.prepare.ids.id_columns import is_id_column
from sparkgb.core.prepare.ids.repeats import Repeats, find_repeats
from sparkgb.core.prepare.row_views import View, ViewedRows


@dataclass(frozen=True)
class Prepared:
    """It depends on the rows and on maxBins alone, so a grid of fits can share it."""

    rows: Reducer  # the raw blocks, as the `views` show them
    source: Source
    schema: Schema
    label_kind: str
    max_bins: int
    info: DataInfo
    binning: Binning
    categories: dict[int, Counts]
    classes: Classes | None
    labels: Counts
    validation_labels: Counts
    views: tuple[View, ...] = ()
    statistics: dict[tuple, Statistics] = field(default_factory=dict)  # those that fits have found so far

    def class_totals(self, classes: Classes, is_validation: bool = False) -> list[int]:
        """The integer weight of each of the classes that have scores."""
        counts = self.validation_labels if is_validation else self.labels
        by_word = dict(zip(counts.words.to_pylist(), counts.weights.tolist(), strict=True))
        return [by_word.get(word, 0) for word in classes.words.to_pylist()]

    def viewed(self, view: View) -> "Prepared":
        """The same for the rows that a view shows."""
        rows, source = ViewedRows(self.rows, view), replace(self.source, names=view.names(self.source.names))
        first = FirstPass(replace(source, width=self.info.width), self.max_bins)
        info, summary = first.results(rows.reduce(first))
        found = prepare(rows, source, info, self.schema, self.label_kind, self.max_bins, summary)
        return replace(found, views=(*self.views, view))

    @cached_property
    def ids(self) -> list[int]:
        return [column for column, counts in self.categories.items() if is_id_column(counts)]

    @cached_property
    def repeats(self) -> Repeats:
        others = sorted(set(range(self.schema.width)).difference(self.ids)) if self.ids else []
        return find_repeats(self.rows, tuple(others))


class FirstPass(Together):
    """Counts the rows, and sketches their features too unless that needs the counts."""

    def __init__(self, source: Source, max_bins: int) -> None:
        self._counting, self._sketching = CountRows(source), SketchFeatures.first(source, max_bins)
        super().__init__(self._counting, *([self._sketching] if self._sketching else []))

    def results(self, answers: list[Arrays]) -> tuple[DataInfo, FeatureSummary | None]:
        summary = self._sketching.finish(answers[1]) if self._sketching else None
        return self._counting.finish(answers[0]), summary


def prepare(
    raw_blocks: Reducer,
    source: Source,
    info: DataInfo,
    schema: Schema,
    label_kind: str,
    max_bins: int,
    first: FeatureSummary | None = None,
) -> Prepared:
    binning, categories, labels, held_labels = find_bins(raw_blocks, source, info, max_bins, first)
    classes = None
    if source.has_classes:
        check_class_count(len(labels.words) if labels.is_exact else math.inf, source.names[LABEL])
        classes = Classes.of(
            labels.words.to_pylist(), label_kind, source.names[LABEL], source.declared_classes
        )
    schema = replace(schema, width=info.width)
    return Prepared(
        raw_blocks,
        source,
        schema,
        label_kind,
        max_bins,
        info,
        binning,
        categories,
        classes,
        labels,
        held_labels,
    )
