"""How a fit's ID columns reach the trees: as statistics, and as bins for their frequent categories."""

from sparkgb.core.binned.binning import Binning
from sparkgb.core.binned.layout import MAX_BINS
from sparkgb.core.data.schema import Problem
from sparkgb.core.model.statistics import OwnBins, Statistics
from sparkgb.core.prepare.bin_finding import MAX_CATEGORIES, RARE_BELOW
from sparkgb.core.prepare.edges import with_levels
from sparkgb.core.prepare.ids.id_columns import StatisticsFinder
from sparkgb.core.prepare.ids.label_sums import label_sums
from sparkgb.core.prepare.ids.out_of_fold import Tested
from sparkgb.core.prepare.ids.repeats import Repeats
from sparkgb.core.prepare.preparation import Prepared

_MOST_MEANS = 8  # of an ID column: for the heaviest classes


def statistics_of(prepared: Prepared, link: str, with_pairs: bool, problem: Problem) -> Statistics | None:
    """None if there is no ID column."""
    key = link, with_pairs, problem.interactions
    if prepared.ids and key not in prepared.statistics:
        prepared.statistics[key] = _find(prepared, link, with_pairs, problem)
    return prepared.statistics.get(key)


def binning_with(prepared: Prepared, statistics: Statistics, problem: Problem) -> Binning:
    categories = dict(prepared.binning.categories)
    for column, (least_rows, most) in statistics.own_bins.items():
        limit = max(most, prepared.max_bins) if most else 0
        categories[column] = prepared.categories[column].with_bins(least_rows, limit).words.to_pylist()
    tops = [top for table in statistics.tables for top in table.levels.max(axis=(0, 1)).tolist()]
    levels = {
        prepared.schema.width + place: top + 1
        for place, (top, columns) in enumerate(zip(tops, statistics.sources, strict=True))
        if top and problem.lets_interact(columns)
    }
    return with_levels(prepared.binning, levels, {at: own for at, own in sorted(categories.items()) if own})


def _find(prepared: Prepared, link: str, with_pairs: bool, problem: Problem) -> Statistics:
    def is_wanted(pair: tuple[int, ...]) -> bool:
        """Trees soon learn a pair without an ID column by themselves."""
        return with_pairs and not set(ids).isdisjoint(pair) and problem.lets_interact(pair)

    rows, ids, repeats = prepared.rows, prepared.ids, prepared.repeats
    classes = prepared.labels.most_frequent(_MOST_MEANS).words.to_pylist()
    if prepared.classes and len(classes) == 2:
        classes = prepared.classes.words.to_pylist()[1:]
    labels = label_sums(rows, prepared.info, classes, link)
    finder = StatisticsFinder(rows, labels, repeats.dealer, [*prepared.categories] if with_pairs else ids)
    own_bins = {column: _own_bins(finder.tests[column], repeats) for column in ids}
    (known, singles), (paired, pairs) = finder.of_columns(ids), finder.of_pairs(is_wanted)
    return Statistics(repeats.dealer, own_bins, paired | known).with_tables([*singles, *pairs])


def _own_bins(test: Tested, repeats: Repeats) -> OwnBins:
    """Trees that split on the categories themselves take each copy of a row for new evidence."""
    decides_the_rest = test.sample.is_blind and repeats.has_many_twins  # and so can have no statistics
    if decides_the_rest and (repeats.may_be_a_lookup or not repeats.has_copies):
        return OwnBins(2, MAX_BINS - 1)
    return OwnBins(RARE_BELOW, MAX_CATEGORIES if test.saving or not repeats.has_copies else 0)
