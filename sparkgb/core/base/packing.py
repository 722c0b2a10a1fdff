"""Named arrays as bytes: the one format in which rows and answers leave a process."""

import json
import math
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from sparkgb.core.base.jit import kernel

Arrays = dict[str, np.ndarray]

_SQUEEZE_FROM = 1024  # words; below this the zeros are not worth looking for


def pack(arrays: Arrays, squeeze: bool = False, with_length: bool = False) -> bytes:
    """With `squeeze`, zeros are left out of large integer arrays, as histograms have many empty bins.

    `with_length` puts the result's length before it, for use in a stream.
    """
    header = []
    parts: list[bytes | memoryview] = []
    for name, array in arrays.items():
        flat = np.ascontiguousarray(array).reshape(-1)
        squeezed = squeeze and array.dtype == np.int64 and array.size >= _SQUEEZE_FROM
        if squeezed:
            words = np.empty(flat.size + flat.size // 64 + 2, np.int64)
            flat = words[: _squeeze(flat, words)]
        header.append((name, array.dtype.str, array.shape, flat.size, squeezed))
        parts += [flat.view(np.uint8).data, bytes(-flat.nbytes % 8)]
    parts.insert(0, _header(header))
    return b"".join([sum(map(len, parts)).to_bytes(8, "little"), *parts] if with_length else parts)


def pack_into(room: np.ndarray, arrays: Arrays) -> int:
    """What `pack` returns, with one copy. It gives the size, or 0 if the bytes of `room` are too few."""
    header = _header([(name, x.dtype.str, x.shape, x.size, False) for name, x in arrays.items()])
    size = len(header) + sum(array.nbytes + -array.nbytes % 8 for array in arrays.values())
    if size > len(room):
        return 0
    room[: len(header)] = np.frombuffer(header, np.uint8)
    for name, place in unpack(room).items():
        place[...] = arrays[name]
    return size


def _header(described: list) -> bytes:
    text = json.dumps(described).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def unpack(data: bytearray | np.ndarray) -> Arrays:
    """The arrays, as views of `data` where they can be. It must be writable, or kernels compile twice."""
    start = 8 + int.from_bytes(data[:8], "little")
    arrays = {}
    for name, dtype, shape, size, squeezed in json.loads(bytes(data[8:start])):
        flat = np.frombuffer(data, dtype, size, start)
        start += flat.nbytes + -flat.nbytes % 8
        if squeezed:
            words, flat = flat, np.empty(math.prod(shape), np.int64)
            _expand(words, flat)
        arrays[name] = flat.reshape(shape)
    return arrays


def unpack_all(file: IO[bytes]) -> Iterator[Arrays]:
    """The rest of a file whose contents were packed `with_length`."""
    while length := file.read(8):
        data = np.empty(int.from_bytes(length, "little"), np.uint8)
        file.readinto(data)  # type: ignore[attr-defined]
        yield unpack(data)


def with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def by_prefix(arrays: Arrays) -> dict[str, Arrays]:
    """Undoes `with_prefix`, for all prefixes at once. Names without a prefix are left out."""
    groups: dict[str, Arrays] = {}
    for full_name, array in arrays.items():
        prefix, dot, name = full_name.partition(".")
        if dot:
            groups.setdefault(prefix, {})[name] = array
    return groups


def from_text(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(errors="replace"), np.uint8)


def to_text(array: np.ndarray) -> str:
    return array.tobytes().decode()


def from_words(words: pa.LargeStringArray) -> Arrays:
    if not len(words):
        return {"ends": np.zeros(1, np.int64), "letters": np.zeros(0, np.uint8)}
    _, offsets, letters = words.buffers()
    ends = np.frombuffer(offsets, np.int64, len(words) + 1, 8 * words.offset)
    return {"ends": ends - ends[0], "letters": np.frombuffer(letters, np.uint8)[ends[0] : ends[-1]].copy()}


def to_words(arrays: Arrays) -> pa.LargeStringArray:
    buffers = [None, pa.py_buffer(arrays["ends"]), pa.py_buffer(arrays["letters"])]
    return pa.Array.from_buffers(pa.large_string(), len(arrays["ends"]) - 1, buffers)


@kernel
def _squeeze(values: np.ndarray, words: np.ndarray) -> int:
    """Each 64 values become a word of flags and then those that are not zero. One spare word ends it."""
    used = 0
    for start in range(0, len(values), 64):
        flags, flags_at = 0, used
        used += 1
        for i in range(min(64, len(values) - start)):
            value = values[np.uint64(start + i)]
            words[np.uint64(used)] = value
            flags |= int(value != 0) << i
            used += value != 0
        words[flags_at] = flags
    words[used] = 0
    return used + 1


@kernel
def _expand(words: np.ndarray, values: np.ndarray) -> None:
    used = 0
    for start in range(0, len(values), 64):
        flags = words[used]
        used += 1
        for i in range(min(64, len(values) - start)):
            is_set = (flags >> i) & 1
            values[np.uint64(start + i)] = words[np.uint64(used)] * is_set
            used += is_set
