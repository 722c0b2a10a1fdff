"""The passes that find the statistics of ID columns and of pairs. See docs/algorithm.md."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgb.core.binned.requests import Reducer, Together
from sparkgb.core.data.raw_blocks import RawBlock
from sparkgb.core.data.row_keys import Dealer, word_hashes
from sparkgb.core.model.statistics import STATISTIC_FOLDS, Statistics, Table, Vocabulary, groups_of
from sparkgb.core.prepare.bin_finding import MAX_CATEGORIES, RARE_BELOW
from sparkgb.core.prepare.categories import Counts
from sparkgb.core.prepare.ids.label_sums import LabelSums
from sparkgb.core.prepare.ids.out_of_fold import Fitted, OutOfFold
from sparkgb.core.prepare.ids.repeats import Repeats, tally_repeats
from sparkgb.core.prepare.ids.tally import Cells, Keyed, Tally

MOST_CATEGORIES = 2**23  # of all columns; the others count as unseen
MOST_MEANS = 8  # the heaviest classes

_FEWEST_CATEGORIES = 64
_WELL_KNOWN_ROWS = 1000  # of a category, for which trees need no help
_MOST_PAIRS = 64  # that are tried
_MOST_PAIR_FEATURES = 64
_PASS_BYTES = 48 * 2**20
_MOST_PASSES = 64
_WORD_BYTES = 24  # as a rule


def is_id_column(counts: Counts, rows: int, row_weight: float) -> bool:
    """Whether a tenth of the rows are in categories that are too rare, or too many, for bins of their own."""
    weights = counts.most_frequent(MAX_CATEGORIES).weights
    known = int(weights[weights >= _WELL_KNOWN_ROWS * row_weight].sum())
    whole = int(counts.weights.sum()) if counts.is_exact else rows * row_weight
    return (len(counts.words) >= _FEWEST_CATEGORIES or not counts.is_exact) and known < 0.9 * whole


class StatisticsFinder:
    def __init__(self, rows: Reducer, labels: LabelSums) -> None:
        tally = tally_repeats()
        answers = rows.reduce(Together(tally, labels))
        self._rows, self._labels = rows, labels.finish(answers[1])
        self._repeats = Repeats.of(tally.finish(answers[0])[0])
        self._dealer = self._repeats.dealer

    def find(self, ids: list[int], partners: list[int], has_other_features: bool) -> Statistics:
        """Pairs are made of the `partners`, which may include `ids`."""
        columns = sorted({*ids, *partners})
        first = dict(zip(columns, self._tally_columns(dict.fromkeys(columns, 0)), strict=True))
        singles = {column: OutOfFold(cells, self._labels) for column, cells in first.items()}
        tests = {column: own.test() for column, own in singles.items()}
        least_rows = {column: self._least_rows(singles[column], has_other_features) for column in ids}
        fitted = {column: singles[column].fitted(tests[column][0]) for column in ids if tests[column][1]}
        vocabularies = {column: _vocabulary([cells.words]) for column, cells in first.items()}
        found = Statistics(self._dealer, least_rows, vocabularies)
        smoothings = {column: tests[column][0] for column in partners if first[column].is_whole}
        pairs = self._pair_tables(found, singles, smoothings)
        tables = []
        for column, parts in self._all_parts(first, fitted).items():
            words, groups, found_levels = zip(*parts, strict=True)
            vocabularies[column] = _vocabulary(words)
            codes = vocabularies[column].of_groups(np.concatenate(groups))
            levels = np.concatenate([*(own[:-1] for own in found_levels), found_levels[0][-1:]])
            order = np.argsort(codes)
            tables.append(Table((column,), codes[order].astype(np.int64), levels[np.append(order, -1)]))
        return found.with_tables([*tables, *pairs])

    def _least_rows(self, single: OutOfFold, has_other_features: bool) -> int | None:
        """Trees that split on the categories themselves take each copy of a row for new evidence."""
        if self._repeats.has_copies and has_other_features:
            return None
        return 2 if single.is_blind else RARE_BELOW

    def _all_parts(self, first: dict[int, Cells], fitted: dict[int, Fitted]) -> dict[int, list[tuple]]:
        """For each pass over a column's categories: its words, its groups and their levels."""
        parts: dict[int, list[tuple]] = {column: [] for column in fitted}
        latest = {column: first[column] for column in fitted}
        for _ in range(_MOST_PASSES):
            starts = {}
            for column, cells in latest.items():
                own = OutOfFold(cells, self._labels)
                parts[column].append((cells.words, own.groups, own.levels(fitted[column])))
                if not cells.is_whole:
                    starts[column] = cells.stop
            if not starts or sum(len(part[1]) for own in parts.values() for part in own) >= MOST_CATEGORIES:
                break
            latest = dict(zip(starts, self._tally_columns(starts), strict=True))
        return parts

    def _pair_tables(
        self, found: Statistics, singles: dict[int, OutOfFold], smoothings: dict[int, float]
    ) -> list[Table]:
        """Those that save the most, of the pairs that fit one pass and tell more than their columns do."""
        pairs = _pairs_to_try(
            {column: len(singles[column].groups) for column in smoothings}, found.least_rows
        )
        if not pairs:
            return []
        keys_of = partial(_by_pairs, found.for_workers(), pairs)
        tested = []
        for pair, cells in zip(pairs, self._tally(keys_of, [0] * len(pairs), 0), strict=True):
            if not cells.is_whole:
                continue
            own, known = OutOfFold(cells, self._labels), []
            if len(own.groups) == max(len(singles[column].groups) for column in pair):
                continue  # one column decides the other
            digits = np.divmod(cells.groups, len(found.vocabularies[pair[1]].codes))
            for column, codes in zip(pair, digits, strict=True):
                vocabulary = found.vocabularies[column]
                groups = vocabulary.groups[np.argsort(vocabulary.codes)][codes]
                known.append(singles[column].means(groups, cells.parts, smoothings[column]))
            smoothing, saving = own.test(known)
            if saving:
                tested.append((-saving, Table(pair, own.groups, own.levels(own.fitted(smoothing)))))
        best = sorted(tested, key=lambda test: test[0])[: _MOST_PAIR_FEATURES // self._labels.width]
        return sorted((table for _, table in best), key=lambda table: table.columns)

    def _tally_columns(self, starts: dict[int, int]) -> list[Cells]:
        return self._tally(partial(_by_columns, self._dealer, list(starts)), [*starts.values()], _WORD_BYTES)

    def _tally(
        self, keys_of: Callable[[RawBlock], Iterator[Keyed]], starts: list[int], word_bytes: int
    ) -> list[Cells]:
        labels = self._labels
        cell_bytes = (8 + 8 * labels.width + word_bytes) * len(starts)
        limit = max(_PASS_BYTES // cell_bytes, 64 * STATISTIC_FOLDS)
        size = min(limit, labels.rows) * cell_bytes + 4096 * len(starts)
        return self._rows.reduce(Tally(keys_of, labels.integers, labels.width, starts, limit, size))


def _pairs_to_try(categories: dict[int, int], ids: Collection[int]) -> list[tuple[int, int]]:
    """Those with an ID column, since trees soon learn any other. The most categories go first."""
    widest = sorted((at for at in categories if categories[at] > 1), key=lambda at: -categories[at])
    pairs = ((first, second) for stop, second in enumerate(widest) for first in widest[:stop])
    return [
        (min(pair), max(pair))
        for pair in islice((x for x in pairs if x[0] in ids or x[1] in ids), _MOST_PAIRS)
    ]


def _vocabulary(parts: Sequence[pa.LargeStringArray]) -> Vocabulary:
    words = pa.concat_arrays(list(parts))
    return Vocabulary.of(words.take(pc.sort_indices(words)))


def _by_columns(dealer: Dealer, columns: list[int], raw: RawBlock) -> Iterator[Keyed]:
    folds = dealer.folds(raw.features, raw.label, STATISTIC_FOLDS)
    for column in map(raw.features.text.__getitem__, columns):
        yield Keyed(groups_of(word_hashes(column.words))[column.codes], folds, column)


def _by_pairs(statistics: Statistics, pairs: list[tuple[int, int]], raw: RawBlock) -> Iterator[Keyed]:
    folds = statistics.dealer.folds(raw.features, raw.label, STATISTIC_FOLDS)
    return (Keyed(keys, folds) for keys in statistics.keys(raw.features, pairs))
