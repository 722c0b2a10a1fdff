"""What is added up for each category: the rows' weight, and their labels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa

from sparkgb.core import exact
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.requests import Reducer, Request
from sparkgb.core.data.features import Text
from sparkgb.core.data.raw_blocks import RawBlock
from sparkgb.core.prepare import sketch
from sparkgb.core.prepare.counting import DataInfo
from sparkgb.core.prepare.sketch import Sketch

_LARGEST_OFFSET = 200.0
_FAR_OUT = 100  # times the labels' mean distance from their mean
_BUCKETS = 2**12


@dataclass
class LabelSums(Request["LabelSums"]):
    """A row has a weight, and then a weighted value for each mean. The request settles the last fields."""

    classes: list[str]  # those whose shares are the means; none for regression
    link: str
    centre: float  # near the labels, so that their sums keep their precision
    rows: int
    bounds: tuple[float, float] = (-math.inf, math.inf)
    totals: np.ndarray | None = None
    sizes: np.ndarray | None = None  # the totals of the absolute values
    description = "summing the labels"

    @property
    def width(self) -> int:
        return 1 + max(len(self.classes), 1)

    def integers(self, raw: RawBlock) -> np.ndarray:
        """As rows x width."""
        values = np.rint(self._values(raw).T * self._scales).astype(np.int64)
        values[:, 0] = np.maximum(values[:, 0], 1)
        return values

    def centred(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From sums of `integers`: the weight in rows, and the labels less their mean, in no unit."""
        assert self.totals is not None and self.sizes is not None
        sums = sums / self._scales
        shares = sums[..., :1] / self.totals[0]
        labels = (sums[..., 1:] - shares * self.totals[1:]) / (self.sizes[1:].max() or 1.0)
        return shares * self.rows, labels * self.rows

    def compute(self, blocks: Iterable[RawBlock]) -> Arrays:
        totals, sizes = np.zeros((2, self.width, len(exact.new_sum())), np.int64)
        for raw in blocks:
            for place, values in enumerate(() if raw.is_validation else self._values(raw)):
                exact.add_to_sum(totals[place], values)
                exact.add_to_sum(sizes[place], np.abs(values))
        return {"totals": totals, "sizes": sizes}

    def finish(self, answer: Arrays) -> "LabelSums":
        totals, sizes = (np.array([*map(exact.as_float, answer[name])]) for name in ("totals", "sizes"))
        return replace(self, totals=totals, sizes=sizes)

    @property
    def _scales(self) -> np.ndarray:
        assert self.sizes is not None
        return np.array([*map(exact.integer_scale, self.sizes)])

    def _values(self, raw: RawBlock) -> np.ndarray:
        weight = np.ones(raw.features.rows) if raw.weight is None else raw.weight
        if isinstance(raw.label, Text):
            places = raw.label.recode(pa.array(self.classes, pa.large_string()))
            return np.stack([weight, *(weight * (places == place) for place in range(len(self.classes)))])
        label = np.clip(raw.label, *self.bounds)
        if raw.offset is not None and self.link == "log":  # the mean is then a rate for each unit of exposure
            exposure = exact.exp(np.clip(raw.offset, -_LARGEST_OFFSET, _LARGEST_OFFSET))
            return np.stack([weight * exposure, weight * label])
        offset = raw.offset if raw.offset is not None and self.link == "identity" else 0.0
        return np.stack([weight, weight * (label - self.centre - offset)])


def label_sums(rows: Reducer, info: DataInfo, classes: list[str], link: str) -> LabelSums:
    """Gross outliers would drown all else, so they are clipped. The loss still sees them as they are."""
    found = rows.reduce(LabelSums(classes, link, info.label_mean, info.rows))
    assert found.sizes is not None
    farthest = max(info.greatest_label - info.label_mean, info.label_mean - info.least_label)
    if classes or farthest <= _FAR_OUT * found.sizes[1] / float(info.weight):
        return found
    low, high = rows.reduce(_UsualLabels())
    if low == high:
        return found
    margin = 10 * (high - low)
    return rows.reduce(replace(found, centre=low / 2 + high / 2, bounds=(low - margin, high + margin)))


class _UsualLabels(Request[tuple[float, float]]):
    """A range that holds all but a hundredth of the rows at each end."""

    description, answer_bytes = LabelSums.description, 4096 + _BUCKETS * sketch.BUCKET_BYTES

    def compute(self, blocks: Iterable[RawBlock]) -> Arrays:
        labels = (raw.label for raw in blocks if not raw.is_validation and isinstance(raw.label, np.ndarray))
        return reduce(self.merge, map(_summary, labels), Sketch.empty()._asdict())

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return sketch.merge(Sketch.from_arrays(first), Sketch.from_arrays(second), _BUCKETS)._asdict()

    def finish(self, answer: Arrays) -> tuple[float, float]:
        rows = np.cumsum(answer["weight"])
        first, last = np.searchsorted(rows, np.array([0.01, 0.99]) * rows[-1])
        return float(sketch.to_values(answer["low"])[first]), float(sketch.to_values(answer["high"])[last])


def _summary(label: np.ndarray) -> Arrays:
    group, ones = np.zeros(len(label), np.int32), np.ones(len(label), np.int64)
    return sketch.summarise(group, sketch.to_keys(label), ones, _BUCKETS)._asdict()
