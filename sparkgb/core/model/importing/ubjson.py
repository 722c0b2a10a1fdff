"""Reads Universal Binary JSON, as far as XGBoost writes it."""

import io
from typing import Any

import numpy as np

from sparkgb.core.base.documents import require

_NUMBERS = {b"i": "i1", b"U": "u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def is_object(data: bytes) -> bool:
    return data[:1] == b"{" and data[1:2] in _NUMBERS


def loads(data: bytes) -> Any:
    stream = io.BytesIO(data)
    return _value(stream, _take(stream, 1))


def _take(stream: io.BytesIO, size: int) -> bytes:
    data = stream.read(size)
    require(len(data) == size, "length")
    return data


def _numbers(stream: io.BytesIO, marker: bytes, count: int = 1) -> list[Any]:
    require(marker in _NUMBERS, "type of a value")
    kind = np.dtype(_NUMBERS[marker])
    return np.frombuffer(_take(stream, count * kind.itemsize), kind).tolist()


def _length(stream: io.BytesIO) -> int:
    return _numbers(stream, _take(stream, 1))[0]


def _value(stream: io.BytesIO, marker: bytes) -> Any:
    if marker == b"{":
        found = {}
        while (marker := _take(stream, 1)) != b"}":
            key = _take(stream, _numbers(stream, marker)[0]).decode()
            found[key] = _value(stream, _take(stream, 1))
        return found
    if marker == b"[":
        return _array(stream)
    if marker == b"S":
        return _take(stream, _length(stream)).decode()
    return _CONSTANTS[marker] if marker in _CONSTANTS else _numbers(stream, marker)[0]


def _array(stream: io.BytesIO) -> list[Any]:
    """XGBoost gives every array its length, and one of numbers also their type."""
    marker, kind = _take(stream, 1), None
    if marker == b"$":
        kind, marker = _take(stream, 1), _take(stream, 1)
    require(marker == b"#", "array")
    count = _length(stream)
    return _numbers(stream, kind, count) if kind else [_value(stream, _take(stream, 1)) for _ in range(count)]
