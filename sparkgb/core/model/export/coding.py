"""A model's categories as integer codes, and its statistics as tables over those codes."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkgb.core.data.features import spelling
from sparkgb.core.data.schema import TEXT
from sparkgb.core.model.export.plain_trees import MISSING, plain_trees
from sparkgb.core.model.model_format import ModelData
from sparkgb.core.model.statistics import Statistics, Table, word_groups

LONG = 2**53  # from where doubles skip whole numbers


@dataclass(frozen=True)
class Categories:
    """A missing value has the code 0. Then come the words that splits name, and then all others."""

    words: list[str]
    unnamed: int  # the first code that is in no split's set
    is_text: bool  # or else the words spell numbers

    missing = 0

    @property
    def unseen(self) -> int:
        return len(self.words) + 1

    @property
    def count(self) -> int:
        return len(self.words) + 2

    @cached_property
    def codes(self) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.words, 1)}

    @cached_property
    def doubles(self) -> dict[float, int]:
        """The code of each double that has one. 0.1 has two: its own, and that of the nearest float32."""
        found = {}
        for word, code in self.codes.items():
            number = float(word)
            for own in (number, float(np.float32(number))) if abs(number) < 2**24 else (number,):
                if spelling(own) == word:
                    found[own] = code
        return found

    def members(self, words: tuple[str, ...]) -> np.ndarray:
        """Whether each code is in a split's set. The last entry is for all codes from `unnamed` on."""
        found = np.zeros(self.unnamed + 1, bool)
        found[[self.missing if word == MISSING else self.codes[word] for word in words]] = True
        return found

    @property
    def are_whole(self) -> bool:
        return not self.is_text and all(word.removeprefix("-").isdecimal() for word in self.words)

    @property
    def are_long_ids(self) -> bool:
        return self.are_whole and any(abs(int(word)) >= LONG for word in self.words)


class Lookup(NamedTuple):
    """The statistics of a column or a pair that trees split on."""

    columns: tuple[int, ...]
    features: list[int]  # the numbers by which trees know them
    keys: np.ndarray  # a code, or the first code x the second column's count of codes + the second code
    levels: np.ndarray  # (keys, and then any other) x features


class Coding:
    """The plain trees, and of the features only those that they use."""

    def __init__(self, model: ModelData) -> None:
        schema, statistics = model.schema, model.statistics
        self.trees, self.masked = plain_trees(model)
        trees = [tree for own in self.trees for tree in own]
        used = np.setdiff1d(np.concatenate([[-1], *(tree.feature for tree in trees)]), [-1, *self.masked])
        derived = used[used >= schema.width]
        named = defaultdict[int, set[str]](set)
        for tree in trees:
            for node, words in tree.categories.items():
                named[int(tree.feature[node])].update(words)
        self.numeric: list[int] = [own for own in used[used < schema.width].tolist() if own not in named]
        scoring = statistics.for_scoring(derived - schema.width) if statistics else None
        self.categories: dict[int, Categories] = {}
        for column in sorted({*named, *(scoring.vocabularies if scoring else ())}):
            first = sorted(named[column] - {MISSING})
            others = (
                _words_of(statistics, column)
                if statistics and scoring and column in scoring.vocabularies
                else []
            )
            is_text = schema.kinds is not None and schema.kinds[column] == TEXT
            self.categories[column] = Categories(list(dict.fromkeys(first + others)), len(first) + 1, is_text)
        self.lookups = self._lookups(scoring, derived.tolist()) if scoring else []

    def _lookups(self, statistics: Statistics, features: list[int]) -> list[Lookup]:
        new_codes = {}
        for column, vocabulary in statistics.vocabularies.items():
            old = vocabulary.of_groups(
                word_groups(pa.array(self.categories[column].words, pa.large_string()))
            )
            old = np.roll(old, 1)  # which brings the missing value to the front
            new_codes[column] = np.zeros(len(vocabulary.codes), np.int64)
            new_codes[column][old[old >= 0]] = np.flatnonzero(old >= 0)
        lookups = []
        for table in statistics.tables:
            count = table.levels.shape[2]
            lookups.append(self._lookup(table, features[:count], new_codes))
            features = features[count:]
        return lookups

    def _lookup(self, table: Table, features: list[int], new_codes: dict[int, np.ndarray]) -> Lookup:
        levels, recodes = table.levels[:, -1], [new_codes[column] for column in table.columns]
        kept = np.flatnonzero((levels[:-1] != levels[-1]).any(axis=1))
        old = np.unravel_index(table.keys[kept], [len(own) for own in recodes])
        new = tuple(own[codes] for own, codes in zip(recodes, old, strict=True))
        keys = np.ravel_multi_index(new, [self.categories[column].count for column in table.columns])
        return Lookup(table.columns, features, keys, levels[np.append(kept, -1)])


def as_bits(members: np.ndarray) -> np.ndarray:
    """In words of 32 bits, from the lowest bit of the first."""
    packed = np.packbits(members, bitorder="little").tobytes()
    return np.frombuffer(packed + bytes(-len(packed) % 4), "<u4")


def _words_of(statistics: Statistics, column: int) -> list[str]:
    words = statistics.vocabularies[column].words
    assert words is not None
    return words.to_pylist()
