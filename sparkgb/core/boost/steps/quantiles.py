"""Exact weighted quantiles over all workers. Any number of groups share the same few passes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.requests import Reducer, Request
from sparkgb.core.prepare import sketch
from sparkgb.core.prepare.sketch import Sketch

Weighted = tuple[
    np.ndarray, np.ndarray, np.ndarray
]  # each value's group (int32), the values, their integer weights
Values = Callable[[Any], Weighted]  # from a training block, raw or binned


@dataclass
class _SketchGroups(Request[Sketch]):
    values: Values
    groups: int
    within: Sketch | None
    description = "quantiles"

    def __post_init__(self) -> None:
        self.limit = min(max(2**16 // self.groups, 64), 4096)
        self.answer_bytes = self.groups * self.limit * sketch.BUCKET_BYTES

    def compute(self, blocks: Iterable[Any]) -> Arrays:
        total = Sketch.empty()
        for block in blocks:
            if not block.is_validation:
                group, values, weight = self.values(block)
                keys = sketch.to_keys(values + 0.0)
                if self.within is None:
                    part = sketch.summarise(group, keys, weight, self.limit)
                else:
                    part = sketch.summarise_within(self.within, group, keys, weight, self.limit)
                total = sketch.merge(total, part, self.limit)
        return total._asdict()

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return sketch.merge(Sketch.from_arrays(first), Sketch.from_arrays(second), self.limit)._asdict()

    def finish(self, answer: Arrays) -> Sketch:
        return Sketch.from_arrays(answer)


def for_each_level(values: Values, count: int, block: Any) -> Weighted:
    """The values of one group, as that many groups."""
    _, own, weights = values(block)
    return np.arange(count, dtype=np.int32).repeat(len(own)), np.tile(own, count), np.tile(weights, count)


def quantiles(rows: Reducer, values: Values, levels: Sequence[float]) -> np.ndarray:
    """Each group's quantile (0 for an empty group). Where it falls between two values, their mean."""
    groups = len(levels)
    result = np.zeros(groups)
    slack = np.zeros(groups, np.int64)  # so that rounding in the weights' unit breaks no tie
    shares = {level: Fraction(str(level)) for level in set(levels)}  # so that 0.9 of ten rows is nine rows
    within: Sketch | None = None
    targets: list[Fraction] = []  # the weight that is still to be passed inside each open bucket
    while within is None or targets:
        summary = rows.reduce(_SketchGroups(values, groups if within is None else len(targets), within))
        names, starts, sizes = np.unique(summary.group, return_index=True, return_counts=True)
        owners = names if within is None else within.group[names]
        low, high = sketch.to_values(summary.low), sketch.to_values(summary.high)
        open_buckets, open_owners, open_targets = [], [], []
        for name, owner, start, size in zip(names, owners, starts, sizes, strict=True):
            passed = np.cumsum(summary.weight[start : start + size])
            target = shares[levels[owner]] * int(passed[-1]) if within is None else targets[name]
            if within is None:
                slack[owner] = int(passed[-1]) >> 42
            place = int(np.searchsorted(passed, -(-target // 1) - int(slack[owner])))
            bucket = start + place
            if abs(target - int(passed[place])) <= slack[owner] and place + 1 < size:
                result[owner] = high[bucket] / 2 + low[bucket + 1] / 2
            elif low[bucket] == high[bucket]:
                result[owner] = low[bucket]
            else:
                open_buckets.append(bucket)
                open_owners.append(owner)
                open_targets.append(target - int(passed[place] - summary.weight[bucket]))
        within = summary.take(np.array(open_buckets, np.int64))._replace(
            group=np.array(open_owners, np.int32)
        )
        targets = open_targets
    return result
