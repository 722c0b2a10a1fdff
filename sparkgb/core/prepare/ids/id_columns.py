"""Which columns are ID columns, and the passes that find their statistics. See docs/algorithm.md."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgb.core.binned.requests import Reducer
from sparkgb.core.data.raw_blocks import RawBlock
from sparkgb.core.data.row_keys import Dealer
from sparkgb.core.model.statistics import STATISTIC_FOLDS, Statistics, Table, Vocabulary, word_groups
from sparkgb.core.prepare.categories import Counts
from sparkgb.core.prepare.ids.label_sums import LabelSums
from sparkgb.core.prepare.ids.out_of_fold import OutOfFold, Tested
from sparkgb.core.prepare.ids.tally import ALL_GROUPS, Cells, Keyed, Tally

MOST_CATEGORIES = 2**23  # of all columns; the others count as unseen

_FEWEST_CATEGORIES, _MANY_CATEGORIES = 64, 255
_WELL_KNOWN_ROWS = 1000  # of a category, for which trees need no help
_MOST_PAIRS = 64  # that are tried
_MOST_PAIR_FEATURES = 64
_FEWEST_PAIR_VALUES = 1000  # trees learn fewer more exactly from the columns, given ten rows for each
_MOST_PAIR_VALUES = 2**22
_PASS_BYTES = 32 * 2**20
_MOST_PASSES = 64
_WORD_BYTES = 24  # as a rule
_SCATTER = 0x9E3779B97F4A7C15 >> 11 | 1  # makes a pair's keys look random, and can be undone

Columns = tuple[int, ...]  # one, or a pair
KeysOf = Callable[[list[Columns], RawBlock], Iterator[Keyed]]

logger = logging.getLogger("sparkgb")


def is_id_column(counts: Counts) -> bool:
    """Whether it has very many categories, or fairly many of which the rare ones hold a tenth of the rows."""
    if len(counts.words) > _MANY_CATEGORIES or not counts.is_exact:
        return True
    rare = counts.rows[counts.rows < _WELL_KNOWN_ROWS]
    return len(counts.words) >= _FEWEST_CATEGORIES and 10 * int(rare.sum()) > int(counts.rows.sum())


class _Part(NamedTuple):
    """What one pass found of a column or pair."""

    words: pa.LargeStringArray
    groups: np.ndarray
    levels: np.ndarray


class StatisticsFinder:
    def __init__(self, rows: Reducer, labels: LabelSums, dealer: Dealer, columns: list[int]) -> None:
        """It makes the first pass over these columns."""
        self._rows, self._labels, self._dealer = rows, labels, dealer
        first = self._tally(partial(_by_columns, dealer), {(column,): 0 for column in columns})
        self.tests = {column: OutOfFold(first[column,], labels).test() for column in columns}

    def of_columns(self, ids: list[int]) -> tuple[dict[int, Vocabulary], list[Table]]:
        useful: dict[Columns, Tested] = {(at,): self.tests[at] for at in ids if self.tests[at].saving}
        vocabularies, tables = {}, []
        for columns, parts in self._completed(partial(_by_columns, self._dealer), useful).items():
            known = vocabularies[columns[0]] = _vocabulary([part.words for part in parts])
            tables.append(_table(columns, known.of_groups, parts))
        return vocabularies, tables

    def of_pairs(self, is_wanted: Callable[[Columns], bool]) -> tuple[dict[int, Vocabulary], list[Table]]:
        """Those that save the most, of the pairs that tell more than their two columns do."""
        singles = {column: test.sample for column, test in self.tests.items()}
        whole = [at for at, own in singles.items() if own.cells.is_whole and len(own.groups) > 1]
        whole.sort(key=lambda at: (not self.tests[at].saving, -len(singles[at].groups)))
        pairs = (
            tuple(sorted((first, second))) for stop, second in enumerate(whole) for first in whole[:stop]
        )
        tried = list(islice(filter(is_wanted, pairs), _MOST_PAIRS))
        vocabularies = {at: _vocabulary([singles[at].cells.words]) for at in sorted(set().union(*tried))}
        keys_of = partial(_by_pairs, Statistics(self._dealer, {}, vocabularies).for_workers())
        first = self._tally(keys_of, dict.fromkeys(tried, 0))
        tests = {pair: self._test_pair(pair, cells, vocabularies) for pair, cells in first.items()}
        useful: dict[Columns, Tested] = {}
        room = _MOST_PAIR_VALUES
        for pair in sorted(tests, key=lambda pair: -tests[pair].saving / first[pair].share):
            values = len(tests[pair].sample.groups) / first[pair].share
            if (
                tests[pair].saving
                and values <= room
                and len(useful) < _MOST_PAIR_FEATURES // self._labels.width
            ):
                useful[pair], room = tests[pair], room - int(values)
        completed = self._completed(keys_of, useful)
        return vocabularies, [_table(pair, _unscattered, completed[pair]) for pair in sorted(useful)]

    def _test_pair(self, pair: Columns, cells: Cells, vocabularies: dict[int, Vocabulary]) -> Tested:
        own, known = OutOfFold(cells, self._labels), []
        is_nested = len(own.groups) == max(len(self.tests[at].sample.groups) for at in pair)
        is_plain = len(own.groups) < min(_FEWEST_PAIR_VALUES, self._labels.rows / 10)
        if cells.is_whole and (is_nested or is_plain):
            return Tested(own, 1.0, 0.0)
        digits = np.divmod(_unscattered(cells.groups), len(vocabularies[pair[1]].codes))
        for column, codes in zip(pair, digits, strict=True):
            groups = vocabularies[column].groups[np.argsort(vocabularies[column].codes)][codes]
            single = self.tests[column]
            known.append(single.sample.means(groups, cells.parts, single.smoothing))
        return own.test(known)

    def _completed(self, keys_of: KeysOf, tests: dict[Columns, Tested]) -> dict[Columns, list[_Part]]:
        """With further passes for the categories that the first had no room for."""
        fitted = {columns: test.sample.fitted(test.smoothing) for columns, test in tests.items()}
        parts: dict[Columns, list[_Part]] = {columns: [] for columns in tests}
        latest = {columns: test.sample for columns, test in tests.items()}
        while latest:
            for columns, own in latest.items():
                parts[columns].append(_Part(own.cells.words, own.groups, own.levels(fitted[columns])))
            starts = {columns: own.cells.stop for columns, own in latest.items() if not own.cells.is_whole}
            found = sum(len(part.groups) for own in parts.values() for part in own)
            if starts and (found >= MOST_CATEGORIES or max(map(len, parts.values())) == _MOST_PASSES):
                logger.warning("only %d categories get statistics, and the others count as unseen", found)
                break
            latest = {
                at: OutOfFold(cells, self._labels) for at, cells in self._tally(keys_of, starts).items()
            }
        return parts

    def _tally(self, keys_of: KeysOf, starts: dict[Columns, int]) -> dict[Columns, Cells]:
        if not starts:
            return {}
        labels = self._labels
        cell_bytes = sum(8 + 8 * labels.width + _WORD_BYTES * (len(columns) == 1) for columns in starts)
        limit = max(_PASS_BYTES // cell_bytes, 128 * STATISTIC_FOLDS)
        size = min(limit, labels.rows) * cell_bytes + 4096 * len(starts)
        tally = Tally(
            partial(keys_of, [*starts]), labels.integers, labels.width, [*starts.values()], limit, size
        )
        return dict(zip(starts, self._rows.reduce(tally), strict=True))


def _vocabulary(parts: Sequence[pa.LargeStringArray]) -> Vocabulary:
    words = pa.concat_arrays(list(parts))
    return Vocabulary.of(words.take(pc.sort_indices(words)))


def _table(columns: Columns, to_keys: Callable[[np.ndarray], np.ndarray], parts: list[_Part]) -> Table:
    keys = to_keys(np.concatenate([part.groups for part in parts])).astype(np.int64)
    levels = np.concatenate([*(part.levels[:-1] for part in parts), parts[0].levels[-1:]])
    order = np.argsort(keys)
    return Table(columns, keys[order], levels[np.append(order, -1)])


def _by_columns(dealer: Dealer, listed: list[Columns], raw: RawBlock) -> Iterator[Keyed]:
    folds = raw.folds(dealer, STATISTIC_FOLDS)
    for column in (raw.features.text[at] for (at,) in listed):
        yield Keyed(word_groups(column.words)[column.codes], folds, column)


def _by_pairs(statistics: Statistics, pairs: list[Columns], raw: RawBlock) -> Iterator[Keyed]:
    folds = raw.folds(statistics.dealer, STATISTIC_FOLDS)
    return (Keyed(keys * _SCATTER % ALL_GROUPS, folds) for keys in statistics.keys(raw.features, pairs))


def _unscattered(groups: np.ndarray) -> np.ndarray:
    return groups * pow(_SCATTER, -1, ALL_GROUPS) % ALL_GROUPS
