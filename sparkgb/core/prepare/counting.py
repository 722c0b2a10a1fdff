"""The first pass over the rows: how many there are, and what later passes must find again."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import InputError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.requests import Request
from sparkgb.core.data.features import Sparse, check_sizes
from sparkgb.core.data.raw_blocks import RawBlock, Source
from sparkgb.core.data.roles import LABEL, VALIDATION, WEIGHT


class NoRowsError(InputError):
    """The validation rows are none of the rows, or all."""


@dataclass(frozen=True)
class DataInfo:
    """Counts and sums are over the training rows, unless their name says otherwise."""

    fingerprint: tuple[int, int]  # of all rows
    rows: int
    validation_rows: int
    width: int
    stored_values: int  # of all rows; a sparse row stores fewer than `width`
    has_sparse: bool
    weight: Fraction
    validation_weight: Fraction
    weight_scale: float  # turns any row's weight into an integer
    label_mean: float  # this and the next two are for regression
    least_label: float  # of all rows
    greatest_label: float

    @property
    def size(self) -> int:
        """The stored values, with an allowance for what else a row takes."""
        return self.stored_values + 16 * (self.rows + self.validation_rows)

    @property
    def row_weight(self) -> float:
        """The mean weight. Defaults count in this unit, so that the weights' own does not matter."""
        return float(self.weight / self.rows)


@dataclass
class CountRows(Request[DataInfo]):
    source: Source
    description = "reading the rows"

    def compute(self, blocks: Iterable[RawBlock]) -> Arrays:
        total = _nothing()
        for raw in blocks:
            part, rows, numbers = _nothing(), raw.features.rows, raw.features.numbers
            weight = np.ones(rows) if raw.weight is None else raw.weight
            part["fingerprint"] = raw.fingerprint
            part["rows"][int(raw.is_validation)] = rows
            exact.add_to_sum(part["weights"][int(raw.is_validation)], weight)
            part["stored"][:] = (len(numbers.values), 1) if isinstance(numbers, Sparse) else (numbers.size, 0)
            part["least"][0] = part["greatest"][0] = raw.features.width
            if isinstance(raw.label, np.ndarray):
                part["least"][1], part["greatest"][1] = raw.label.min(), raw.label.max()
                if not raw.is_validation:
                    exact.add_to_sum(part["labels"], raw.label * weight)
            total = self.merge(total, part)
        return total

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        extremes = {"least": np.minimum, "greatest": np.maximum}
        return {name: extremes.get(name, np.add)(first[name], second[name]) for name in first}

    def finish(self, answer: Arrays) -> DataInfo:
        names = self.source.names
        rows, validation_rows = answer["rows"].tolist()
        if validation_rows and not rows:
            raise NoRowsError(f"validation column {names[VALIDATION]!r} leaves no rows to train on")
        if not rows and WEIGHT in names:
            raise InputError(
                f"there are no rows to train on, or all are zero in weight column {names[WEIGHT]!r}"
            )
        if not rows:
            raise InputError(f"there are no rows to train on: label column {names[LABEL]!r} is empty")
        if VALIDATION in names and not validation_rows:
            raise NoRowsError(f"validation column {names[VALIDATION]!r} is true for no row")
        if rows + validation_rows > exact.MAX_ROWS:
            raise InputError(f"there are {rows + validation_rows:,} rows; the limit is {exact.MAX_ROWS:,}")
        narrowest, least_label = answer["least"].tolist()
        width, greatest_label = answer["greatest"].tolist()
        check_sizes(int(narrowest), int(width), int(width), names["features"])
        weight, validation_weight = map(exact.as_fraction, answer["weights"])
        if not Fraction(1e-100) < weight + validation_weight < Fraction(1e100):
            raise InputError(f"weight column {names[WEIGHT]!r} must add up to between 1e-100 and 1e100")
        label_mean = exact.as_float(answer["labels"], weight)
        return DataInfo(
            fingerprint=tuple(answer["fingerprint"].tolist()),
            rows=rows,
            validation_rows=validation_rows,
            width=int(width),
            stored_values=int(answer["stored"][0]),
            has_sparse=bool(answer["stored"][1]),
            weight=weight,
            validation_weight=validation_weight,
            weight_scale=exact.integer_scale(float(weight + validation_weight)) if WEIGHT in names else 1.0,
            label_mean=least_label if least_label == greatest_label else label_mean,
            least_label=least_label,
            greatest_label=greatest_label,
        )


def _nothing() -> Arrays:
    return {
        "fingerprint": np.zeros(2, np.int64),
        "rows": np.zeros(2, np.int64),  # training, validation
        "weights": np.stack([exact.new_sum(), exact.new_sum()]),
        "labels": exact.new_sum(),
        "stored": np.zeros(2, np.int64),  # values, sparse raw blocks
        "least": np.full(2, np.inf),  # width, label
        "greatest": np.full(2, -np.inf),
    }
