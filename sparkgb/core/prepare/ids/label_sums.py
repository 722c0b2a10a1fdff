"""What is added up for each category: the rows' weight, and their labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sparkgb.core import exact
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.requests import Request
from sparkgb.core.data.features import Text
from sparkgb.core.data.raw_blocks import RawBlock

_LARGEST_OFFSET = 200.0


@dataclass
class LabelSums(Request["LabelSums"]):
    """A row has a weight, and then a weighted value for each mean. The request settles the last fields."""

    classes: list[str]  # those whose shares are the means; none for regression
    link: str
    centre: float  # near the labels, so that their sums keep their precision
    rows: int
    scales: np.ndarray | None = None  # that turn the values into integers
    totals: np.ndarray | None = None
    description = "summing the labels"

    @property
    def width(self) -> int:
        return 1 + max(len(self.classes), 1)

    def integers(self, raw: RawBlock) -> np.ndarray:
        """As rows x width."""
        return np.rint(self._values(raw).T * self.scales).astype(np.int64)

    def centred(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From sums of `integers`: the weight in rows of mean weight, and the labels less their mean."""
        assert self.totals is not None
        sums = sums / self.scales / (self.totals[0] / self.rows)
        return sums[..., :1], sums[..., 1:] - sums[..., :1] * (self.totals[1:] / self.totals[0])

    def compute(self, blocks: Iterable[RawBlock]) -> Arrays:
        totals, sizes = np.zeros((2, self.width, len(exact.new_sum())), np.int64)
        for raw in blocks:
            for place, values in enumerate(() if raw.is_validation else self._values(raw)):
                exact.add_to_sum(totals[place], values)
                exact.add_to_sum(sizes[place], np.abs(values))
        return {"totals": totals, "sizes": sizes}

    def finish(self, answer: Arrays) -> "LabelSums":
        scales = [exact.integer_scale(exact.as_float(size)) for size in answer["sizes"]]
        return replace(
            self, scales=np.array(scales), totals=np.array([*map(exact.as_float, answer["totals"])])
        )

    def _values(self, raw: RawBlock) -> np.ndarray:
        weight, label = np.ones(raw.features.rows) if raw.weight is None else raw.weight, raw.label
        if isinstance(label, Text):
            places = label.recode(pa.array(self.classes, pa.large_string()))
            return np.stack([weight, *(weight * (places == place) for place in range(len(self.classes)))])
        if raw.offset is not None and self.link == "log":  # the mean is then a rate for each unit of exposure
            exposure = exact.exp(np.clip(raw.offset, -_LARGEST_OFFSET, _LARGEST_OFFSET))
            return np.stack([weight * exposure, weight * label])
        offset = raw.offset if raw.offset is not None and self.link == "identity" else 0.0
        return np.stack([weight, weight * (label - self.centre - offset)])
