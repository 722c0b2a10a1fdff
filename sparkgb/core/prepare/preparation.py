"""What is known about a fit's rows before they are binned."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.binning import Binning
from sparkgb.core.binned.layout import MAX_BINS
from sparkgb.core.binned.requests import Reducer, Together
from sparkgb.core.data.classes import Classes, check_class_count
from sparkgb.core.data.raw_blocks import Source
from sparkgb.core.data.roles import LABEL
from sparkgb.core.data.schema import Problem, Schema
from sparkgb.core.model.statistics import OwnBins, Statistics
from sparkgb.core.prepare.bin_finding import (
    MAX_CATEGORIES,
    RARE_BELOW,
    FeatureSummary,
    SketchFeatures,
    find_bins,
)
from sparkgb.core.prepare.categories import Counts
from sparkgb.core.prepare.counting import CountRows, DataInfo
from sparkgb.core.prepare.edges import with_levels
from sparkgb.core.prepare.ids.id_columns import StatisticsFinder, is_id_column
from sparkgb.core.prepare.ids.label_sums import label_sums
from sparkgb.core.prepare.ids.out_of_fold import Tested
from sparkgb.core.prepare.ids.repeats import Repeats, find_repeats
from sparkgb.core.prepare.row_views import View, ViewedRows

_MOST_MEANS = 8  # of an ID column: for the heaviest classes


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
    _statistics: dict[tuple, Statistics] = field(default_factory=dict)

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
    def repeats(self) -> Repeats:
        others = sorted(set(range(self.schema.width)).difference(self._ids)) if self._ids else []
        return find_repeats(self.rows, tuple(others))

    def statistics(self, link: str, with_pairs: bool, problem: Problem) -> Statistics | None:
        """None if there is no ID column."""
        key = link, with_pairs, problem.interactions
        if self._ids and key not in self._statistics:
            self._statistics[key] = self._find_statistics(link, with_pairs, problem)
        return self._statistics.get(key)

    def binning_with(self, statistics: Statistics, problem: Problem) -> Binning:
        categories = dict(self.binning.categories)
        for column, (least_rows, most) in statistics.own_bins.items():
            limit = max(most, self.max_bins) if most else 0
            categories[column] = self.categories[column].with_bins(least_rows, limit).words.to_pylist()
        tops = [top for table in statistics.tables for top in table.levels.max(axis=(0, 1)).tolist()]
        levels = {
            self.schema.width + place: top + 1
            for place, (top, columns) in enumerate(zip(tops, statistics.sources, strict=True))
            if top and problem.lets_interact(columns)
        }
        return with_levels(self.binning, levels, {at: own for at, own in sorted(categories.items()) if own})

    @cached_property
    def _ids(self) -> list[int]:
        return [column for column, counts in self.categories.items() if is_id_column(counts)]

    def _find_statistics(self, link: str, with_pairs: bool, problem: Problem) -> Statistics:
        def is_wanted(pair: tuple[int, ...]) -> bool:
            """Trees soon learn a pair without an ID column by themselves."""
            return with_pairs and not set(self._ids).isdisjoint(pair) and problem.lets_interact(pair)

        classes = self.labels.most_frequent(_MOST_MEANS).words.to_pylist()
        if self.classes and len(classes) == 2:
            classes = self.classes.words.to_pylist()[1:]
        labels, dealer = label_sums(self.rows, self.info, classes, link), self.repeats.dealer
        finder = StatisticsFinder(self.rows, labels, dealer, [*self.categories] if with_pairs else self._ids)
        own_bins = {column: self._own_bins(finder.tests[column]) for column in self._ids}
        (known, singles), (paired, pairs) = finder.of_columns(self._ids), finder.of_pairs(is_wanted)
        return Statistics(dealer, own_bins, paired | known).with_tables([*singles, *pairs])

    def _own_bins(self, test: Tested) -> OwnBins:
        """Trees that split on the categories themselves take each copy of a row for new evidence."""
        repeats = self.repeats
        if (
            test.sample.is_blind
            and repeats.has_many_twins
            and (repeats.may_be_a_lookup or not repeats.has_copies)
        ):
            return OwnBins(2, MAX_BINS - 1)  # the ID decides the other features, and so has no statistics
        return OwnBins(RARE_BELOW, MAX_CATEGORIES if test.saving or not repeats.has_copies else 0)


class FirstPass(Together):
    """Counts the rows, and sketches their features too unless that needs the counts."""

    def __init__(self, source: Source, max_bins: int) -> None:
        self._counting, self._sketching = CountRows(source), SketchFeatures.first(source, max_bins)
        super().__init__(self._counting, *([self._sketching] if self._sketching else []))

    def results(self, answers: list[Arrays]) -> tuple[DataInfo, FeatureSummary | None]:
        return self._counting.finish(answers[0]), self._sketching.finish(
            answers[1]
        ) if self._sketching else None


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
