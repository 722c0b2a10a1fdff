"""Raw feature values, and how Arrow columns and NumPy matrices become them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.schema import BOOLEAN, DATE, NUMBER, TEXT, TIMESTAMP, check_width

_DENSE_FROM = 0.2  # share of stored entries from which a dense matrix is the faster one


class Text(NamedTuple):
    """A categorical column: row i holds words[codes[i]], or nothing where the code is -1."""

    codes: np.ndarray
    words: pa.LargeStringArray

    def recode(self, known: pa.Array) -> np.ndarray:
        """Each row's position in `known`, or len(known) where it is missing or not there."""
        positions = pc.index_in(self.words, value_set=known).fill_null(len(known))
        return np.append(positions.to_numpy(), len(known))[self.codes]

    def renamed(self, names: dict[str, str]) -> "Text":
        """Words without a new name become missing."""
        codes = self.recode(pa.array(names.keys(), pa.large_string()))
        return Text(np.where(codes < len(names), codes, -1), pa.array(names.values(), pa.large_string()))


class Sparse(NamedTuple):
    """Compressed sparse rows, with each row's indices in order."""

    ends: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    def row_of_entries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.ends) - 1), np.diff(self.ends))

    def take(self, rows: np.ndarray) -> "Sparse":
        ends, entries = take_runs(self.ends, rows)
        return Sparse(ends, self.indices[entries], self.values[entries])

    def with_column(self, index: int, values: np.ndarray) -> "Sparse":
        """With an entry at that index in every row."""
        rows, is_kept = np.arange(len(values)), self.indices != index
        owners, indices = self.row_of_entries()[is_kept], self.indices[is_kept]
        ends = np.searchsorted(owners, np.arange(len(self.ends)))
        at = ends[:-1] + np.bincount(owners[indices < index], minlength=len(rows))
        ends[1:] += rows + 1
        return Sparse(ends, np.insert(indices, at, index), np.insert(self.values[is_kept], at, values))


def take_runs(ends: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For some of the compressed rows that `ends` bounds: their own ends, and the places of their entries."""
    lengths = ends[rows + 1] - ends[rows]
    taken = np.concatenate([[0], np.cumsum(lengths)])
    return taken, np.arange(taken[-1]) + np.repeat(ends[rows] - taken[:-1], lengths)


@dataclass
class Features:
    """Some rows' features. Dense numbers are features x rows, and NaN is missing."""

    rows: int
    width: int
    numbers: np.ndarray | Sparse
    text: dict[int, Text] = field(default_factory=dict)

    def columns(self, features: np.ndarray) -> np.ndarray:
        """The numbers of the given features (in rising order) as a new dense matrix."""
        if not isinstance(self.numbers, Sparse):
            return self.numbers[features]
        matrix = np.zeros((len(features), self.rows))
        if len(features):
            place = np.minimum(np.searchsorted(features, self.numbers.indices), len(features) - 1)
            wanted = features[place] == self.numbers.indices
            matrix[place[wanted], self.numbers.row_of_entries()[wanted]] = self.numbers.values[wanted]
        return matrix

    def column(self, feature: int) -> np.ndarray:
        return self.columns(np.array([feature]))[0]

    @contextmanager
    def replaced(self, feature: int, values: np.ndarray | Text) -> Iterator[None]:
        """Within this, one feature has other values. A wide matrix is not copied for it."""
        numbers, text, before = self.numbers, self.text, self.column(feature)
        if isinstance(values, Text):
            self.text = text | {feature: values}
        elif isinstance(numbers, Sparse):
            self.numbers = numbers.with_column(feature, values)
        else:
            numbers[feature] = values
        try:
            yield
        finally:
            self.numbers, self.text = numbers, text
            if not isinstance(numbers, Sparse):
                numbers[feature] = before

    def reordered(self, feature: int, rows: np.ndarray) -> AbstractContextManager[None]:
        """The same, with the values that the feature has in these rows."""
        text = self.text.get(feature)
        return self.replaced(
            feature, Text(text.codes[rows], text.words) if text else self.column(feature)[rows]
        )

    def take(self, rows: np.ndarray) -> "Features":
        sparse = self.numbers if isinstance(self.numbers, Sparse) else None
        numbers = sparse.take(rows) if sparse else np.take(self.numbers, rows, axis=1)
        text = {feature: Text(codes[rows], words) for feature, (codes, words) in self.text.items()}
        return Features(len(rows), self.width, numbers, text)

    def as_sparse(self) -> "Features":
        if isinstance(self.numbers, Sparse):
            return self
        rows, indices = np.nonzero(self.numbers.T)
        ends = np.searchsorted(rows, np.arange(self.rows + 1))
        return replace(self, numbers=Sparse(ends, indices.astype(np.int32), self.numbers[indices, rows]))

    def extended(self, more: np.ndarray) -> "Features":
        """With further numbers, as features x rows, after our own."""
        width, own = self.width + len(more), self.numbers
        if not isinstance(own, Sparse):
            return Features(self.rows, width, np.concatenate([own, more]), self.text)
        at = np.repeat(own.ends[1:], len(more))
        indices = np.insert(own.indices, at, np.tile(np.arange(self.width, width), self.rows))
        ends = own.ends + len(more) * np.arange(self.rows + 1)
        return Features(
            self.rows, width, Sparse(ends, indices, np.insert(own.values, at, more.T.ravel())), self.text
        )

    def selected(self, places: Sequence[int]) -> "Features":
        """Feature i of the result is our feature places[i]."""
        new_place = np.full(self.width, -1, np.int32)
        new_place[list(places)] = np.arange(len(places))
        text = (
            {new: self.text[old] for new, old in enumerate(places) if old in self.text} if self.text else {}
        )
        if not isinstance(self.numbers, Sparse):
            return Features(self.rows, len(places), self.numbers[list(places)], text)
        rows, indices = self.numbers.row_of_entries(), new_place[self.numbers.indices]
        order = np.lexsort((indices, rows))
        order = order[indices[order] >= 0]
        ends = np.searchsorted(rows[order], np.arange(self.rows + 1))
        return Features(
            self.rows, len(places), Sparse(ends, indices[order], self.numbers.values[order]), text
        )


def kind_of(arrow_type: pa.DataType, name: str) -> str | None:
    """None stands for a column that can only hold nulls."""
    types = pa.types
    if types.is_dictionary(arrow_type):
        return kind_of(arrow_type.value_type, name)
    if types.is_null(arrow_type):
        return None
    if types.is_integer(arrow_type) or types.is_floating(arrow_type) or types.is_decimal(arrow_type):
        return NUMBER
    if str(arrow_type) in ("string", "large_string", "string_view"):
        return TEXT
    for kind, test in ((BOOLEAN, types.is_boolean), (DATE, types.is_date), (TIMESTAMP, types.is_timestamp)):
        if test(arrow_type):
            return kind
    raise InputError(f"column {name!r} is of type {arrow_type}, which cannot be a feature")


def as_numbers(column: pa.Array) -> np.ndarray:
    """Doubles, with NaN for null. Dates and times count seconds from 1970, UTC."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        micros = column.cast(pa.timestamp("us", getattr(column.type, "tz", None)), safe=False)
        return as_numbers(micros.cast(pa.int64())) / 1e6
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # Arrow's direct cast does not round as Spark's does
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def as_text(column: pa.Array) -> Text:
    """Categories. A number is spelt the same whatever its type, so 3 and 3.0 are one category."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if kind_of(column.type, "") in (TEXT, None) or pa.types.is_integer(column.type):
        encoded = column.cast(pa.large_string()).dictionary_encode()
        return Text(encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary)
    if pa.types.is_decimal(column.type) and column.type.scale == 0:
        return as_text(column.cast(pa.large_string()))  # identifiers too long for a double
    encoded = pa.array(as_numbers(column) + 0.0, from_pandas=True).dictionary_encode()
    spelt = pa.array(map(spelling, encoded.dictionary.to_pylist()), pa.large_string()).dictionary_encode()
    return Text(spelt.indices.take(encoded.indices).fill_null(-1).to_numpy(), spelt.dictionary)


def spelling(number: float) -> str:
    """A float32 is spelt with its own few digits, so that 0.1 is one category in either width."""
    if number.is_integer():
        return str(int(number))
    is_narrow = abs(number) < 2**24 and float(np.float32(number)) == number
    return repr(float(str(np.float32(number))) if is_narrow else number)


def from_columns(
    columns: Mapping[int, pa.Array],
    categorical: Sequence[int],
    grouped: Mapping[tuple[int, ...], pa.Array] = {},
) -> Features:
    """Each feature has a column of its own, or is in a group whose column holds a list of numbers a row."""
    rows, width = len([*columns.values(), *grouped.values()][0]), len(columns) + sum(map(len, grouped))
    numbers = np.zeros((width, rows))
    text = {feature: as_text(columns[feature]) for feature in categorical}
    for feature, column in columns.items():
        if feature not in text:
            numbers[feature] = as_numbers(column) if column.null_count < rows else np.nan
    for group, lists in grouped.items():
        numbers[list(group)] = as_numbers(lists.flatten()).reshape(rows, len(group)).T
    return Features(rows, width, numbers, text)


def from_numbers(numbers: np.ndarray | Sparse, width: int, categorical: Sequence[int]) -> Features:
    rows = len(numbers.ends) - 1 if isinstance(numbers, Sparse) else numbers.shape[1]
    features = Features(rows, width, numbers)
    if categorical:
        slots = features.columns(np.array(categorical))
        features.text = {feature: as_text(pa.array(x)) for feature, x in zip(categorical, slots, strict=True)}
    return features


def from_vectors(
    size: pa.Array,
    indices: pa.Array,
    values: pa.Array,
    name: str,
    width: int | None,
    categorical: Sequence[int],
) -> Features:
    """Read Spark's vector fields. A row is dense where `size` is null. `width` is checked if it is known."""
    if values.null_count:
        raise InputError(f"column {name!r} has a null vector")
    lengths = np.diff(values.offsets.to_numpy()).astype(np.int64)
    is_dense = size.is_null().to_numpy(zero_copy_only=False)
    sizes = np.where(is_dense, lengths, size.fill_null(0).to_numpy())
    width = int(sizes[0]) if width is None else width
    check_sizes(int(sizes.min()), int(sizes.max()), width, name)
    entries = as_numbers(values.flatten())
    if categorical and categorical[-1] >= width:
        raise InputError(
            f"categoricalCols: {categorical[-1]} is not a slot of {name!r}, whose size is {width:,}"
        )
    if is_dense.all():
        return from_numbers(entries.reshape(-1, width).T.copy(), width, categorical)
    ends = np.concatenate([[0], np.cumsum(lengths)])
    slots = (np.arange(ends[-1]) - np.repeat(ends[:-1], lengths)).astype(np.int32)
    slots[np.repeat(~is_dense, lengths)] = indices.flatten().to_numpy()
    if len(slots) and not 0 <= slots.min() <= slots.max() < width:
        raise InputError(f"column {name!r} has a sparse vector with an index outside its size of {width:,}")
    sparse = Sparse(ends, slots, entries.copy())
    if len(entries) < _DENSE_FROM * width * len(lengths):
        return from_numbers(sparse, width, categorical)
    matrix = np.zeros((width, len(lengths)))
    matrix[slots, sparse.row_of_entries()] = entries
    return from_numbers(matrix, width, categorical)


def check_sizes(smallest: int, largest: int, width: int, name: str) -> None:
    if smallest != width or largest != width:
        other = smallest if smallest != width else largest
        raise InputError(f"column {name!r} has a vector of size {other:,} where size {width:,} is expected")
    check_width(width, name)
