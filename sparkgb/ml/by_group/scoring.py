"""Sends each row of a batch to its group's trees. It runs in workers, and so leaves pyspark.ml alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from sparkgb.core.base.packing import Arrays
from sparkgb.core.data.classes import Label
from sparkgb.core.data.raw_blocks import Source
from sparkgb.core.model.shap import Explainer
from sparkgb.ml.by_group.keys import KEY, Key, Keys
from sparkgb.ml.by_group.packed import unpack_booster
from sparkgb.ml.by_group.shelf import Shelf
from sparkgb.ml.outputs import Columns, Outputs


class Finder:
    """Each row's place among the groups that have a model, or -1."""

    def __init__(self, keys: Keys, known: list[Key]) -> None:
        self._keys, self._places = keys, {key: place for place, key in enumerate(known)}

    def __call__(self, columns: Columns) -> Columns:
        encoded = columns[KEY].dictionary_encode()
        places = [self._places.get(self._keys.read(spelt), -1) for spelt in encoded.dictionary.to_pylist()]
        return {"group": pa.array(places, pa.int64()).take(encoded.indices)}


class ByGroup:
    """For each row, what a method of Outputs gives with its group's Booster. Other rows get blanks."""

    def __init__(
        self,
        finder: Finder,
        boosters: Shelf,
        room: int,
        outputs_of: Callable[[Arrays], Outputs],
        compute: partial,
        blank: Columns,
    ) -> None:
        """`compute` is the method, as one group's model calls it. `room` groups are kept ready to predict."""
        self._finder, self._boosters, self._outputs_of, self._blank = finder, boosters, outputs_of, blank
        self._method, self._arguments, self._keywords = compute.func.__name__, compute.args, compute.keywords
        self._ready: dict[int, Outputs] = {}
        self._room = room

    def __call__(self, columns: Columns) -> Columns:
        groups = self._finder(columns)["group"].to_numpy()
        order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
        inputs = {name: column.take(order) for name, column in columns.items() if name != KEY}
        parts, ordered = [self._blank], groups[order]
        for start, stop in pairwise(np.flatnonzero(np.diff(ordered, prepend=-1, append=-1)).tolist()):
            compute = getattr(self._outputs(int(ordered[start])), self._method)
            own = {name: column.slice(start, stop - start) for name, column in inputs.items()}
            parts.append(compute(*self._arguments, own, **self._keywords))
        back = np.zeros(len(groups), np.int64)
        back[order] = np.arange(1, len(order) + 1)
        return {name: pa.concat_arrays([part[name] for part in parts]).take(back) for name in self._blank}

    def _outputs(self, group: int) -> Outputs:
        """Once the room is full, only the latest gives way, since every batch asks in the same order."""
        if group not in self._ready:
            if len(self._ready) == self._room:
                self._ready.popitem()
            self._ready[group] = self._outputs_of(self._boosters[group])
        return self._ready[group]


class GroupOutputs(Outputs):
    """It sets aside the arguments that were made from another group's trees."""

    def __init__(self, source: Source, all_classes: list[Label], packed: Arrays) -> None:
        booster = unpack_booster(packed)
        # Without ML metadata, each group's vectors may have a size of their own.
        super().__init__(booster, source if source.match else replace(source, width=booster.schema.width))
        self._packed = packed  # a fifth of the size of its trees
        self._places = pa.array([all_classes.index(label) for label in booster.classes or ()], pa.int64())

    def predictions(self, thresholds: list[float] | None, columns: Columns) -> Columns:
        """A class's "place" counts among all groups' classes, where `predictedLabelCol` looks it up."""
        found = super().predictions(thresholds, columns)
        return found | {"place": self._places.take(found["place"])}

    def leaves(self, numbers: np.ndarray, columns: Columns) -> Columns:
        return super().leaves(self._leaf_numbers, columns)

    def contributions(self, explainer: Explainer, as_sparse: bool, columns: Columns) -> Columns:
        return super().contributions(self._explainer, as_sparse, columns)

    def reasons(self, explainer: Explainer, count: int, columns: Columns) -> Columns:
        return super().reasons(self._explainer, count, columns)

    @cached_property
    def _leaf_numbers(self) -> np.ndarray:
        trees = unpack_booster(self._packed).trees
        return np.concatenate([np.zeros(0), *(tree.leaf_numbers() for tree in trees)])

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(unpack_booster(self._packed).trees, self._predictor)
