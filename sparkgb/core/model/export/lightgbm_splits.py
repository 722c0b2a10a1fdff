"""The splits that LightGBM spells otherwise. Those on categories and on their statistics become sets.

There a category is its place in a list, a set's members go left, and missing and unseen values go right.
"""

from typing import NamedTuple

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.model.export.coding import Categories, Coding, as_bits
from sparkgb.core.model.model_format import ModelData
from sparkgb.core.model.trees import Tree

_ZERO = float(np.float32(1e-35))  # LightGBM reads any number up to this size as 0
_OWN_CODES = 2**16  # whole numbers below this are their own places, so that a plain matrix can hold them


class Set(NamedTuple):
    feature: int
    bits: str  # as 32-bit words
    length: int  # in words
    is_swapped: bool  # whether its members go right in our tree


class Splits:
    def __init__(self, model: ModelData, coding: Coding) -> None:
        self._schema, self._coding = model.schema, coding
        self.values: dict[int, list] = {}  # by feature: LightGBM's list of categories
        self._codes: dict[int, np.ndarray] = {}  # our code for each of those
        for feature, categories in self._coding.categories.items():
            codes = self._listed(feature, categories)
            self.values[feature], self._codes[feature] = list(codes), np.array(list(codes.values()), np.int64)
        self._levels: dict[
            int, tuple[int, np.ndarray]
        ] = {}  # by statistic: its column, and each code's level
        for lookup in self._coding.lookups:
            if len(lookup.columns) > 1:
                names = " x ".join(repr(model.schema.name(column)) for column in lookup.columns)
                raise InputError(
                    f"LightGBM cannot hold the statistics of the pair {names}; "
                    "set categoryStatistics='columns'"
                )
            (column,) = lookup.columns
            levels = lookup.levels[-1:].repeat(self._coding.categories[column].count, axis=0)
            levels[lookup.keys] = lookup.levels[:-1]
            self._levels |= {own: (column, levels[:, place]) for place, own in enumerate(lookup.features)}
        self.zeroed: dict[int, int] = {}  # the input's feature behind each copy in which 0 is missing
        for copy, (feature, (low, high)) in coding.masked.items():
            if not -_ZERO <= low <= 0 <= high <= _ZERO:
                raise InputError(
                    f"LightGBM cannot take {high:g} for a missing value, as the imported model does; "
                    "fit that with missing=nan"
                )
            self.zeroed[copy] = feature
        self._known: dict[tuple[int, float], Set] = {}

    def sets_of(self, tree: Tree) -> dict[int, Set]:
        """By node."""
        found = {}
        for node in np.flatnonzero(np.isin(tree.feature, list(self._levels))).tolist():
            if (key := (int(tree.feature[node]), float(tree.threshold[node]))) not in self._known:
                column, levels = self._levels[key[0]]
                self._known[key] = self._set(column, levels <= key[1])
            found[node] = self._known[key]
        for node, words in tree.categories.items():
            categories = self._coding.categories[feature := int(tree.feature[node])]
            members = np.pad(categories.members(words), (0, categories.count - categories.unnamed - 1))
            found[node] = self._set(feature, members != tree.missing_left[node])
        return dict(sorted(found.items()))

    def _set(self, feature: int, goes_left: np.ndarray) -> Set:
        """From the way that each of our codes goes."""
        categories = self._coding.categories[feature]
        is_swapped = bool(goes_left[categories.unseen])
        if goes_left[categories.missing] != is_swapped:
            raise InputError(
                f"LightGBM cannot tell missing values of {self._schema.name(feature)!r} from unseen ones, as "
                "the model does; fill them before the fit, or with statistics set categoryStatistics='none'"
            )
        words = np.trim_zeros(as_bits(goes_left[self._codes[feature]] != is_swapped), "b").tolist() or [0]
        return Set(feature, " ".join(map(str, words)), len(words), is_swapped)

    def _listed(self, feature: int, categories: Categories) -> dict:
        """Our code for each value in LightGBM's list."""
        if categories.is_text:
            return categories.codes
        if all(word.isdecimal() and int(word) < _OWN_CODES for word in categories.words):
            places = range(max(map(int, categories.words), default=0) + 1)
            return {place: categories.codes.get(str(place), categories.unseen) for place in places}
        if self._schema.kinds is None:
            raise InputError(
                f"LightGBM reads a matrix's categories as places from 0 to {_OWN_CODES - 1:,}, and slot "
                f"{self._schema.name(feature)!r} has others; index it, or leave it out of categoricalCols"
            )
        if categories.are_whole:
            return {int(word): code for word, code in categories.codes.items()}
        return categories.doubles
