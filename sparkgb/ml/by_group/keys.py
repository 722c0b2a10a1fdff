"""Groups' keys. They leave the JVM as text, which neither pandas nor a time zone can change."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkgb.core.base.errors import InputError
from sparkgb.ml import columns
from sparkgb.ml.columns import Field

Key = Any  # the value of one column, or a tuple for several

KEY = "key"  # the column of spelt keys, beside those that a Source describes

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# By kind of column: its Spark types, and how its text is read.
_KINDS: dict[str, tuple[Any, Callable[[str], Any]]] = {
    "text": ((T.StringType, T.CharType, T.VarcharType), str),
    "integer": (T.IntegralType, int),
    "decimal": (T.DecimalType, Decimal),
    "float": ((T.FloatType, T.DoubleType), float),
    "boolean": (T.BooleanType, "true".__eq__),
    "date": (T.DateType, date.fromisoformat),
    "timestamp": (T.TimestampType, lambda micros: _EPOCH + timedelta(microseconds=int(micros))),
    "timestamp_ntz": (T.TimestampNTZType, datetime.fromisoformat),
    "binary": (T.BinaryType, bytes.fromhex),
}
_NUMBERS = {"integer", "decimal", "float"}  # Python takes equal ones for the same key


@dataclass(frozen=True)
class Keys:
    """A key is *spelt* as a JSON list with a string for each column."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]

    @staticmethod
    def of(frame: DataFrame, names: tuple[str, ...]) -> "Keys":
        return Keys(names, tuple(map(_kind, columns.find_all(frame, names, "group"))))

    def for_scoring(self, frame: DataFrame) -> "Keys":
        given = Keys.of(frame, self.names)
        for name, before, now in zip(self.names, self.kinds, given.kinds, strict=True):
            if before != now and not {before, now} <= _NUMBERS:
                raise InputError(f"group column {name!r} is of type {now}, but was of type {before} in fit")
        return given

    def texts(self, frame: DataFrame) -> Column:
        return F.array(*map(_as_text, columns.find_all(frame, self.names, "group")))

    def spelt(self, frame: DataFrame) -> Column:
        return F.to_json(self.texts(frame))

    def read(self, spelt: str) -> Key:
        """The key. A column without a value has None."""
        texts = zip(self.kinds, json.loads(spelt), strict=True)
        values = tuple(None if text is None else _KINDS[kind][1](text) for kind, text in texts)
        return values if len(values) > 1 else values[0]

    def check_whole(self, spelt: str) -> None:
        for name, kind, text in zip(self.names, self.kinds, json.loads(spelt), strict=True):
            if text is None:
                raise InputError(f"group column {name!r} has a null{' or NaN' * (kind == 'float')} value")

    def given(self, values: Sequence[Any]) -> Key:
        """The key that a user means. A timestamp without a zone is local, as in Spark's rows."""
        if len(values) == 1 and isinstance(values[0], tuple | list):
            values = values[0]
        if len(values) != len(self.names):
            raise InputError(f"a group's key needs a value for each of {', '.join(self.names)}")
        key = tuple(
            value.astimezone(UTC) if kind == "timestamp" and isinstance(value, datetime) else value
            for kind, value in zip(self.kinds, values, strict=True)
        )
        key = tuple(bytes(value) if isinstance(value, bytearray) else value for value in key)
        return key if len(key) > 1 else key[0]

    def title(self, key: Key) -> str:
        """Such as "store='a', day=2024-01-31"."""
        values = zip(self.names, key if len(self.names) > 1 else [key], strict=True)
        return ", ".join(f"{name}={repr(own) if isinstance(own, str) else own}" for name, own in values)


def _kind(field: Field) -> str:
    for kind, (types, _) in _KINDS.items():
        if isinstance(field.dataType, types):
            return kind
    raise InputError(f"group column {field.name!r} has the unusable type {field.dataType.simpleString()}")


def _as_text(field: Field) -> Column:
    kind, value = _kind(field), field.column
    if kind == "float":
        value = F.when(~F.isnan(value), value.cast("double") + 0.0)  # so that -0.0 is 0.0
    if kind == "timestamp":
        value = F.unix_micros(value)
    return F.hex(value) if kind == "binary" else value.cast("string")
