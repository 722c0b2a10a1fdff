"""Features that a model derives from columns with many categories: the mean label and the count of each.

A value is kept only as its *level*, which is the number of its bin. A training row gets the level that the
rows outside its fold give, and so never sees its own label.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkgb.core.data.features import Features, Text
from sparkgb.core.data.row_keys import Dealer, word_hashes

STATISTIC_FOLDS = 4
MOST_LEVELS = 255
GROUP_BITS = 53  # of a word's hash, by which its category is known


def groups_of(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - GROUP_BITS)).astype(np.int64)


def word_groups(words: pa.LargeStringArray) -> np.ndarray:
    """By code, so the last is that of a missing value."""
    return groups_of(word_hashes(words))


def positions(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Of each key among the sorted `known` ones, or -1."""
    found = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    return np.where(known[found] == keys, found, -1)


class Vocabulary(NamedTuple):
    """A column's categories. Word i has the code i, and a missing value the code after the last.

    Words are found by their hashes, since Arrow would index millions of them again for every batch.
    """

    words: pa.LargeStringArray | None  # workers need none
    groups: np.ndarray  # sorted
    codes: np.ndarray  # of each group

    @staticmethod
    def of(words: pa.LargeStringArray) -> "Vocabulary":
        groups = word_groups(words)
        codes = np.argsort(groups, kind="stable").astype(np.int32)
        return Vocabulary(words, groups[codes], codes)

    def of_groups(self, groups: np.ndarray) -> np.ndarray:
        """Their codes, or -1."""
        found = positions(self.groups, groups)
        return np.where(found < 0, -1, self.codes[found])

    def of_rows(self, column: Text) -> np.ndarray:
        return self.of_groups(word_groups(column.words))[column.codes]


class Table(NamedTuple):
    """The statistics of one column or of a pair."""

    columns: tuple[int, ...]
    keys: np.ndarray  # sorted; see `Statistics.keys`
    # uint8; (keys, and then any other) x (each fold left out, and then none) x (the means, and the count)
    levels: np.ndarray


class OwnBins(NamedTuple):
    """The categories that trees may also split on directly."""

    least_rows: int
    most: int


@dataclass(frozen=True, eq=False)
class Statistics:
    """Trees know the derived features, table by table, by the numbers that follow the input's."""

    dealer: Dealer
    own_bins: dict[int, OwnBins]  # by ID column
    vocabularies: dict[int, Vocabulary] = field(default_factory=dict)
    tables: tuple[Table, ...] = ()

    @cached_property
    def sources(self) -> list[tuple[int, ...]]:
        """The columns behind each derived feature."""
        return [table.columns for table in self.tables for _ in range(table.levels.shape[2])]

    def keys(self, features: Features, wanted: Iterable[tuple[int, ...]]) -> Iterator[np.ndarray]:
        """For each column or pair, each row's codes as the digits of one number; -1 if one is unknown."""
        codes: dict[int, np.ndarray] = {}
        for columns in wanted:
            keys = np.zeros(features.rows, np.int64)
            for column in columns:
                known = self.vocabularies[column]
                if column not in codes:
                    codes[column] = known.of_rows(features.text[column])
                keys = np.where((keys < 0) | (codes[column] < 0), -1, keys * len(known.codes) + codes[column])
            yield keys

    def levels(self, features: Features, folds: np.ndarray | None = None) -> np.ndarray:
        """As derived features x rows. Only training rows have `folds`."""
        found = [np.zeros((0, features.rows), np.uint8)]
        all_keys = self.keys(features, (table.columns for table in self.tables))
        for table, keys in zip(self.tables, all_keys, strict=True):
            found.append(table.levels[positions(table.keys, keys), -1 if folds is None else folds].T)
        return np.concatenate(found)

    def for_workers(self) -> "Statistics":
        return replace(
            self, vocabularies={at: own._replace(words=None) for at, own in self.vocabularies.items()}
        )

    def for_scoring(self, derived: np.ndarray) -> "Statistics":
        """Only these of the derived features, counted from 0, and nothing of the folds."""
        tables, first = [], 0
        for table in self.tables:
            own = derived[(first <= derived) & (derived < first + table.levels.shape[2])] - first
            first += table.levels.shape[2]
            if len(own):
                tables.append(table._replace(levels=table.levels[:, -1:, own]))
        return self.with_tables(tables).for_workers()

    def emptied(self) -> "Statistics":
        """The same derived features, of no category."""
        nothing = Vocabulary.of(pa.array([], pa.large_string()))
        tables = (
            Table(own.columns, np.zeros(1, np.int64), own.levels[-1:].repeat(2, 0)) for own in self.tables
        )
        return replace(self, vocabularies=dict.fromkeys(self.vocabularies, nothing), tables=tuple(tables))

    def with_tables(self, tables: Iterable[Table]) -> "Statistics":
        """These tables, and the vocabularies that they need."""
        tables = tuple(tables)
        columns = sorted({column for table in tables for column in table.columns})
        return replace(self, tables=tables, vocabularies={at: self.vocabularies[at] for at in columns})
