"""Integer sums by key, in bounded memory and with the same result for any partitioning.

A key is a group in its high bits and a part in its low bits, such as a category and a fold. The sums for one
key are a *cell*. Where there are too many cells, those of the lowest groups are kept. If groups are hashes,
that is a random sample of them, and another pass can go on where it ends.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgb.core.base.packing import Arrays, by_prefix, from_words, to_words, with_prefix
from sparkgb.core.binned.requests import Request
from sparkgb.core.data.features import Text
from sparkgb.core.data.raw_blocks import RawBlock
from sparkgb.core.model.statistics import GROUP_BITS, word_groups

PART_BITS = 63 - GROUP_BITS
ALL_GROUPS = 2**GROUP_BITS
NO_WORDS = pa.array([], pa.large_string())

_LEAST_WAITING = 2**14  # rows that are gathered before they are sorted


class Keyed(NamedTuple):
    """A block's rows, for one tally."""

    groups: np.ndarray
    parts: np.ndarray
    column: Text | None = None  # if the groups are the hashes of its words, which are then collected too


class Cells(NamedTuple):
    keys: np.ndarray
    sums: np.ndarray  # cells x values
    words: pa.LargeStringArray
    stop: int  # the first group that is left out

    @property
    def groups(self) -> np.ndarray:
        return self.keys >> PART_BITS

    @property
    def parts(self) -> np.ndarray:
        return self.keys & (2**PART_BITS - 1)

    @property
    def share(self) -> float:
        """Of all groups, if those are hashes and the tally began with the first."""
        return self.stop / ALL_GROUPS

    @property
    def is_whole(self) -> bool:
        return self.stop == ALL_GROUPS


@dataclass
class Tally(Request[list[Cells]]):
    """Several tallies of the training rows' values, each from its own first group on."""

    keys_of: Callable[[RawBlock], Iterator[Keyed]]
    values_of: Callable[[RawBlock], np.ndarray]  # int64, rows x width
    width: int
    starts: Sequence[int]
    limit: int  # cells for each tally
    answer_bytes: int
    description = "counting categories"

    def compute(self, blocks: Iterable[RawBlock]) -> Arrays:
        nothing = Cells(np.zeros(0, np.int64), np.zeros((0, self.width), np.int64), NO_WORDS, ALL_GROUPS)
        waiting = [[nothing] for _ in self.starts]  # what is summed so far, and then single rows
        for raw in blocks:
            if raw.is_validation:
                continue
            values = self.values_of(raw)
            for own, start, keyed in zip(waiting, self.starts, self.keys_of(raw), strict=True):
                own.append(_between(keyed, values, start, own[0].stop))
                if sum(len(more.keys) for more in own[1:]) > max(len(own[0].keys) // 2, _LEAST_WAITING):
                    own[:] = [self._summed(own)]
        return _to_arrays(map(self._summed, waiting))

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return _to_arrays(map(self._summed, zip(self.finish(first), self.finish(second), strict=True)))

    def finish(self, answer: Arrays) -> list[Cells]:
        found = by_prefix(answer)
        parts = (found[str(place)] for place in range(len(self.starts)))
        return [Cells(own["keys"], own["sums"], to_words(own), int(own["stop"])) for own in parts]

    def _summed(self, parts: Sequence[Cells]) -> Cells:
        if len(parts) == 1:
            return parts[0]
        keys, stop = np.concatenate([part.keys for part in parts]), min(part.stop for part in parts)
        order = np.argsort(keys)
        keys = keys[order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        sums = np.add.reduceat(np.concatenate([part.sums for part in parts])[order], firsts)
        keys = keys[firsts]
        if len(keys) > self.limit:
            stop = min(stop, int(keys[self.limit]) >> PART_BITS)
        kept = keys >> PART_BITS < stop
        words = pc.unique(pa.concat_arrays([part.words for part in parts]))
        words = words.filter(pa.array(word_groups(words)[:-1] < stop))
        return Cells(keys[kept], sums[kept], words, stop)


def sums_by(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and the sum of the integer values of each."""
    distinct, places = np.unique(keys, return_inverse=True)
    sums = np.zeros(len(distinct), np.int64)
    np.add.at(sums, places, values)
    return distinct, sums


def _between(keyed: Keyed, values: np.ndarray, start: int, stop: int) -> Cells:
    rows, words = np.flatnonzero((start <= keyed.groups) & (keyed.groups < stop)), NO_WORDS
    if keyed.column is not None:
        is_used = np.zeros(len(keyed.column.words) + 1, bool)
        is_used[keyed.column.codes[rows]] = True
        words = keyed.column.words.filter(pa.array(is_used[:-1]))
    return Cells(keyed.groups[rows] << PART_BITS | keyed.parts[rows], values[rows], words, stop)


def _to_arrays(tallies: Iterable[Cells]) -> Arrays:
    arrays: Arrays = {}
    for place, (keys, sums, words, stop) in enumerate(tallies):
        own = {"keys": keys, "sums": sums, "stop": np.array(stop), **from_words(words)}
        arrays |= with_prefix(str(place), own)
    return arrays
