"""Reads what a user hands to a Booster: a matrix by position, or a pandas or Arrow table by name."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.features import Features, Sparse, as_numbers, from_columns, from_numbers, kind_of
from sparkgb.core.data.names import Names, paths
from sparkgb.core.data.schema import BOOLEAN, DATE, NUMBER, TEXT, TIMESTAMP, Schema


class Reading(NamedTuple):
    features: Features
    # When clocks go back, a time without a zone stands for two moments. By feature: the rows with the later.
    alternatives: dict[int, Features]


def read(x: Any, schema: Schema) -> Reading:
    if isinstance(x, Features):
        return Reading(x, {})
    if type(x).__module__.startswith("pyspark.") and hasattr(x, "columns"):
        raise InputError("a Booster takes local data; use model.transform for a Spark DataFrame")
    if hasattr(x, "tocsr"):
        _check_shape(x.shape, schema)
        rows = x.tocsr(copy=True)
        rows.sum_duplicates()
        sparse = Sparse(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data.astype(float))
        return _from_numbers(sparse, schema)
    if hasattr(x, "columns"):
        return _from_table(_Table(x), schema)
    if isinstance(x, np.ma.MaskedArray):
        x = np.ma.filled(x.astype(float if x.dtype.kind in "biuf" else object), np.nan)
    matrix = x if isinstance(x, np.ndarray) else np.array(x, dtype=object)
    _check_shape(matrix.shape, schema)
    is_plain = schema.kinds is None or (not schema.categorical and {NUMBER, BOOLEAN}.issuperset(schema.kinds))
    if matrix.dtype.kind in "biuf" and is_plain:
        floats = np.asarray(matrix, np.float32 if matrix.dtype == np.float32 else np.float64)
        return Reading(from_numbers(floats.T, schema.width, schema.categorical), {})
    return _from_columns(list(np.asarray(matrix).T), schema)


def with_names(x: Any, schema: Schema) -> Any:
    """Rows that name their values, as a table. Anything else stays as it is."""
    if isinstance(x, np.ndarray) and x.dtype.names:
        return pa.table({name: x[name] for name in x.dtype.names})
    if isinstance(x, Mapping) and not is_record(x):
        if len(set(map(len, x.values()))) > 1:
            raise InputError("the columns must all have the same length")
        return _Columns(x)
    x = [x] if isinstance(x, Mapping) else x
    if not isinstance(x, list | tuple) or not x or (first := _named(x[0])) is None:
        return x
    rows, zoned = list(map(_named, x)), {schema.name(feature).lower() for feature in schema.time_zones}
    if any(row is None or row.keys() != first.keys() for row in rows):
        raise InputError("the rows must all have the same names")
    columns = {name: [row[name] for row in rows if row] for name in first}
    for name in first:
        if str(name).lower() in zoned:
            columns[name] = list(map(as_moment, columns[name]))
    return _Columns(columns)


def is_record(x: Any) -> bool:
    """Whether it is a dict of one row's values, and not one of columns."""
    if not isinstance(x, Mapping):
        return False
    if x.keys() == {"features"} and np.ndim(x["features"]) == 1:
        return not any(hasattr(value, "__len__") for value in x["features"][:1])
    return not x or not all(
        hasattr(own, "__len__") and not isinstance(own, str | Mapping) for own in x.values()
    )


class _Columns:
    """A table of lists. Only those that a model reads are ever converted."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self.columns, self._by_name = list(columns), columns

    def __getitem__(self, name: Any) -> Any:
        return self._by_name[name]

    def __len__(self) -> int:
        return len(self._by_name[self.columns[0]]) if self.columns else 0


def as_moment(value: Any) -> Any:
    """PySpark takes and gives a plain datetime in this process's zone, and a pandas one in the session's."""
    return value.astimezone(UTC) if type(value) is datetime else value


def _named(row: Any) -> dict[Any, Any] | None:
    """From Spark's Row, a named tuple, a dict or a pandas Series."""
    if hasattr(row, "__fields__"):
        return row.asDict(True)
    if hasattr(row, "_asdict"):
        return row._asdict()
    return dict(row.items()) if hasattr(row, "items") else None


def column_of(x: Any, name: str, role: str) -> pa.Array | None:
    """None if `x` has no such column, or is no table."""
    column = _Table(x).find(name, role) if hasattr(x, "columns") else None
    return None if column is None else _to_arrow(column, name)


def read_offsets(x: Any, name: str) -> np.ndarray:
    if (array := column_of(x, name, "offset")) is None:
        raise InputError(
            f"offset column {name!r} is missing; the model was trained with it, so pass offset=, or offset=0"
        )
    if kind_of(array.type, name) not in (NUMBER, BOOLEAN, None):
        raise InputError(f"offset column {name!r} is of type {array.type}, but must be numeric")
    offsets = as_numbers(array)
    if not np.isfinite(offsets).all():
        raise InputError(f"offset column {name!r} has a null, NaN or infinite value")
    return offsets


class _Table:
    def __init__(self, table: Any) -> None:
        self._table, self.rows = table, len(table)
        self._is_arrow = isinstance(table, pa.Table | pa.RecordBatch)
        self.labels = list(table.schema.names if self._is_arrow else table.columns)
        self._names = Names(map(str, self.labels))

    def column(self, place: int) -> Any:
        if self._is_arrow:
            return self._table.column(place)
        return self._table.iloc[:, place] if hasattr(self._table, "iloc") else self._table[self.labels[place]]

    def find(self, name: str, role: str = "feature") -> Any:
        for first, *inner in paths(name):
            place = self._names.find(first, role)
            column = None if place is None else self.column(place)
            for part in inner:
                column = None if column is None else _field_of(column, part, name)
            if column is not None:
                return column
        return None


def _field_of(column: Any, part: str, name: str) -> pa.Array | None:
    if hasattr(column, "iloc"):  # without Arrow, toPandas gives a struct as Rows
        column = [value.asDict(True) if hasattr(value, "asDict") else value for value in column]
    array = _to_arrow(column, name)
    if pa.types.is_null(array.type):
        return array
    place = Names(field.name for field in array.type).find(part) if pa.types.is_struct(array.type) else None
    return None if place is None else array.flatten()[place]


def _from_table(table: _Table, schema: Schema) -> Reading:
    names = [schema.name(feature) for feature in range(schema.width)] if len(table.labels) else []
    columns = [table.find(name) for name in names]
    absent = [name for name, column in zip(names, columns, strict=True) if column is None]
    if names and not absent:
        return _from_columns(columns, schema)
    if schema.kinds is None and (vectors := _vectors_of(table, schema)) is not None:
        return _from_numbers(vectors, schema)
    is_unnamed = schema.names is None or table.labels == list(range(len(table.labels)))
    if not is_unnamed:
        raise InputError(f"feature column {absent[0]!r} is missing")
    _check_shape((table.rows, len(table.labels)), schema)
    return _from_columns([table.column(place) for place in range(schema.width)], schema)


def _vectors_of(table: _Table, schema: Schema) -> Sparse | None:
    """Spark's vectors or arrays, as toPandas gives them, in the only column or the one called "features"."""
    column = table.column(0) if len(table.labels) == 1 else table.find("features")
    if column is None or not table.rows:
        return None
    values = column.to_pylist() if hasattr(column, "to_pylist") else list(column)
    if not any(hasattr(value, "toArray") or isinstance(value, list | np.ndarray) for value in values):
        return None
    if any(not hasattr(value, "__len__") or len(value) != schema.width for value in values):
        raise InputError(f"the column of vectors has a null, or one whose size is not {schema.width:,}")
    indices = [getattr(value, "indices", np.arange(schema.width)) for value in values]
    entries = np.concatenate([np.asarray(getattr(value, "values", value), float) for value in values])
    return Sparse(np.cumsum([0, *map(len, indices)]), np.concatenate(indices).astype(np.int32), entries)


def _check_shape(shape: tuple[int, ...], schema: Schema) -> None:
    if len(shape) != 2 or shape[1] != schema.width:
        raise InputError(f"the model needs a matrix with {schema.width:,} columns, not of shape {shape}")


def _from_numbers(numbers: np.ndarray | Sparse, schema: Schema) -> Reading:
    for feature in range(len(schema.kinds or ())):
        schema.check_kind(feature, NUMBER, schema.name(feature))
    return Reading(from_numbers(numbers, schema.width, schema.categorical), {})


def _from_columns(columns: Sequence[Any], schema: Schema) -> Reading:
    if all(
        _is_sparse(column) and column.dtype.kind in "biuf" and column.sparse.fill_value == 0
        for column in columns
    ):
        return _from_numbers(_joined_sparse(columns), schema)
    arrays, later, plain = {}, {}, {}
    for feature, column in enumerate(columns):
        name, kind = schema.name(feature), schema.kinds[feature] if schema.kinds else NUMBER
        is_one_number = type(column) is list and len(column) == 1 and type(column[0]) in (float, int)
        if is_one_number and kind == NUMBER and feature not in schema.categorical:
            plain[feature] = float(column[0])  # a record's numbers, for which Arrow's calls are the main cost
            continue
        array = _to_arrow(column, name)
        if kind in (DATE, TIMESTAMP) and array.null_count < len(array) and kind_of(array.type, name) == TEXT:
            array = _parsed_times(array, name)
        schema.check_kind(feature, kind_of(array.type, name) if array.null_count < len(array) else None, name)
        if schema.kinds and feature in schema.categorical and pa.types.is_floating(array.type):
            _check_exact(array, name)
        zone = schema.time_zones.get(feature, "UTC")
        if zone != "UTC" and pa.types.is_timestamp(array.type) and array.type.tz is None:
            array, other = (_in_zone(array, zone, first) for first in (True, False))
            if other != array:
                later[feature] = other
        arrays[feature] = array
    grouped = {tuple(plain): pa.array([list(plain.values())])} if plain else {}
    alternatives = {
        feature: from_columns(arrays | {feature: other}, schema.categorical, grouped)
        for feature, other in later.items()
    }
    return Reading(from_columns(arrays, schema.categorical, grouped), alternatives)


def _parsed_times(texts: pa.Array, name: str) -> pa.Array:
    """JSON has no type for them."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.timestamp("us", zone))
    raise InputError(f"column {name!r} is of type text, and not all ISO dates or times such as 2024-01-31")


def _is_sparse(column: Any) -> bool:
    return hasattr(getattr(column, "array", None), "sp_index")


def _joined_sparse(columns: Sequence[Any]) -> Sparse:
    rows = [column.array.sp_index.to_int_index().indices for column in columns]
    features = np.repeat(np.arange(len(columns), dtype=np.int32), list(map(len, rows)))
    values = np.concatenate([column.array.sp_values for column in columns]).astype(float)
    row_of_entries = np.concatenate(rows)
    order = np.argsort(row_of_entries, kind="stable")
    ends = np.searchsorted(row_of_entries[order], np.arange(len(columns[0]) + 1))
    return Sparse(ends, features[order], values[order])


def _to_arrow(column: Any, name: str) -> pa.Array:
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        try:
            column = pa.array(column.sparse.to_dense() if _is_sparse(column) else column, from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"column {name!r} mixes types, or has one that is unusable: {error}") from None
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _check_exact(codes: pa.Array, name: str) -> None:
    """pandas turns integers into floats when one is missing, which rounds long identifiers."""
    sizes = np.abs(as_numbers(codes))
    if ((sizes >= 2**53) & (sizes <= 2**63)).any():
        raise InputError(
            f"categorical column {name!r} holds floats too large to be exact; pass it as integers (Int64)"
        )


def _in_zone(times: pa.Array, zone: str, is_first: bool) -> pa.Array:
    """Undoes what toPandas does, and so with pandas' own rules."""
    local = times.to_pandas().dt
    return pa.array(
        local.tz_localize(zone, np.full(len(times), is_first), "shift_forward").dt.tz_convert("UTC")
    )
