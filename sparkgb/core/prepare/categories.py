"""Exact global counts of categories, in memory that does not grow with their number.

A column with at most TRACKED categories is counted in one pass. Beyond that, the Misra-Gries rule drops
counts but never a category that has more than 1 / (TRACKED + 1) of the weight; a second pass counts the
survivors exactly, and only those above that share are kept. So the result is the same for any partitioning.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgb.core.base.packing import Arrays, from_words, to_words
from sparkgb.core.data.features import Text

TRACKED = 2**16
COUNTS_BYTES = 32 * TRACKED


class Counts(NamedTuple):
    words: pa.LargeStringArray
    weights: np.ndarray  # int64
    rows: np.ndarray
    is_exact: bool = True

    @staticmethod
    def of(column: Text, weights: np.ndarray, rows: np.ndarray | int = 1) -> "Counts":
        totals = np.zeros((2, len(column.words) + 1), np.int64)  # the last place takes the code -1
        np.add.at(totals[0], column.codes, weights)
        np.add.at(totals[1], column.codes, rows)
        return Counts(column.words, totals[0, :-1], totals[1, :-1]).where(totals[0, :-1] > 0)

    def where(self, kept: np.ndarray) -> "Counts":
        return Counts(self.words.filter(pa.array(kept)), self.weights[kept], self.rows[kept], self.is_exact)

    def among(self, words: pa.Array) -> "Counts":
        return self.where(pc.is_in(self.words, value_set=words).to_numpy(zero_copy_only=False))

    def plus(self, other: "Counts") -> "Counts":
        encoded = pa.concat_arrays([self.words, other.words]).dictionary_encode()
        column = Text(encoded.indices.to_numpy(), encoded.dictionary)
        total = Counts.of(
            column, np.concatenate([self.weights, other.weights]), np.concatenate([self.rows, other.rows])
        )
        if len(total.words) <= TRACKED:
            return total._replace(is_exact=self.is_exact and other.is_exact)
        weights = total.weights - np.partition(total.weights, -TRACKED - 1)[-TRACKED - 1]
        return total._replace(weights=weights, is_exact=False).where(weights > 0)

    def most_frequent(self, limit: int) -> "Counts":
        """Heaviest first, with ties broken by bytes."""
        table = pa.table({"weight": self.weights, "word": self.words})
        order = pc.sort_indices(table, [("weight", "descending"), ("word", "ascending")])[:limit]
        places = order.to_numpy()
        return Counts(self.words.take(order), self.weights[places], self.rows[places], self.is_exact)

    def with_bins(self, least_rows: int, limit: int) -> "Counts":
        """By rows, since one heavy row is no evidence about its category."""
        return self.where(self.rows >= least_rows).most_frequent(limit)

    def to_arrays(self) -> Arrays:
        return {
            "weights": self.weights,
            "rows": self.rows,
            "is_exact": np.array(self.is_exact),
            **from_words(self.words),
        }

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Counts":
        return Counts(to_words(arrays), arrays["weights"], arrays["rows"], bool(arrays["is_exact"]))

    @staticmethod
    def empty() -> "Counts":
        return Counts(pa.array([], pa.large_string()), *np.zeros((2, 0), np.int64))
