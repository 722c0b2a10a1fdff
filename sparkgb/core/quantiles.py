"""Exact weighted quantiles over all shards. Any number of groups share the same few passes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from sparkgb.core import cells
from sparkgb.core.blocks import Block
from sparkgb.core.cells import Cells
from sparkgb.core.packing import Arrays
from sparkgb.core.requests import Reducer, Request

# From a training block: each value's group (int32), the values, and their integer weights.
Values = Callable[[Block], tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass
class _Summarise(Request[Cells]):
    values: Values
    groups: int
    within: Cells | None
    description = "quantiles"

    def __post_init__(self) -> None:
        self.limit = min(max(2**16 // self.groups, 64), 4096)
        self.answer_bytes = self.groups * self.limit * cells.CELL_BYTES

    def compute(self, shard: Iterable[Block]) -> Arrays:
        total = Cells.empty()
        for block in shard:
            if not block.is_validation:
                group, values, weight = self.values(block)
                keys = cells.to_keys(values + 0.0)
                if self.within is None:
                    part = cells.summarise(group, keys, weight, self.limit)
                else:
                    part = cells.summarise_within(self.within, group, keys, weight, self.limit)
                total = cells.merge(total, part, self.limit)
        return total._asdict()

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return cells.merge(Cells.from_arrays(first), Cells.from_arrays(second), self.limit)._asdict()

    def finish(self, answer: Arrays) -> Cells:
        return Cells.from_arrays(answer)


def quantiles(rows: Reducer, values: Values, groups: int, level: float) -> np.ndarray:
    """Each group's quantile (0 for an empty group). Where it falls between two values, their mean."""
    result = np.zeros(groups)
    slack = np.zeros(groups, np.int64)  # so that rounding in the weights' unit breaks no tie
    share = Fraction(str(level))  # so that 0.9 of ten rows is nine rows
    within: Cells | None = None
    targets: list[Fraction] = []  # the weight that is still to be passed inside each open cell
    while within is None or targets:
        summary = rows.reduce(_Summarise(values, groups if within is None else len(targets), within))
        names, starts, sizes = np.unique(summary.group, return_index=True, return_counts=True)
        owners = names if within is None else within.group[names]
        low, high = cells.to_values(summary.low), cells.to_values(summary.high)
        open_cells, open_owners, open_targets = [], [], []
        for name, owner, start, size in zip(names, owners, starts, sizes, strict=True):
            passed = np.cumsum(summary.weight[start : start + size])
            target = share * int(passed[-1]) if within is None else targets[name]
            if within is None:
                slack[owner] = int(passed[-1]) >> 42
            place = int(np.searchsorted(passed, -(-target // 1) - int(slack[owner])))
            cell = start + place
            if abs(target - int(passed[place])) <= slack[owner] and place + 1 < size:
                result[owner] = high[cell] / 2 + low[cell + 1] / 2
            elif low[cell] == high[cell]:
                result[owner] = low[cell]
            else:
                open_cells.append(cell)
                open_owners.append(owner)
                open_targets.append(target - int(passed[place] - summary.weight[cell]))
        within = summary.take(np.array(open_cells, np.int64))._replace(group=np.array(open_owners, np.int32))
        targets = open_targets
    return result
