"""What kernels need of the CPU, and Numba has no words for. Without the compiler, the plain functions run.

Kernels in other files have these compiled in: after changing one, delete the __pycache__ folders.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload

COPY_BYTES = 32

_LINE_BYTES = 64
_PAIR = ir.VectorType(ir.IntType(64), 2)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """It starts on a cache line. A vector that straddles two takes about twice as long to load or store."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _LINE_BYTES, np.uint8)
    return room[-room.ctypes.data % _LINE_BYTES :][:size].view(dtype).reshape(shape)


def add_pair(array: np.ndarray, at: Any, first: int, second: int) -> None:
    """Add to two neighbouring int64s, in one 128-bit addition. `at` is a flat index."""
    array.reshape(-1)[int(at) : int(at) + 2] += (first, second)


def copy_pair(source: np.ndarray, at: Any, target: np.ndarray, to: Any) -> None:
    """Copy two neighbouring int64s, in one move."""
    target.reshape(-1)[int(to) :][:2] = source.reshape(-1)[int(at) :][:2]


def subtract_pair(array: np.ndarray, at: Any, parts: np.ndarray, part: Any, to: Any) -> None:
    """Take two neighbours of `parts` from two of `array`, and write what is left at `to` in `array`."""
    flat = array.reshape(-1)
    flat[int(to) :][:2] = flat[int(at) :][:2] - parts.reshape(-1)[int(part) :][:2]


def prefetch(array: np.ndarray, at: Any) -> None:
    """Ask the CPU to fetch an item into its cache. The flat index `at` may lie outside the array."""


def copy_bytes(source: np.ndarray, at: Any, target: np.ndarray, to: Any) -> None:
    """Copy COPY_BYTES from one flat index to another, in one move."""
    found = source.reshape(-1)[int(at) :].view(np.uint8)[:COPY_BYTES]
    target.reshape(-1)[int(to) :].view(np.uint8)[:COPY_BYTES] = found


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, place: int, kind: Any) -> Any:
    """To the item that an array and the index after it name."""
    data = context.make_array(signature.args[place])(context, builder, arguments[place]).data
    return builder.bitcast(builder.gep(data, [arguments[place + 1]]), kind.as_pointer())


@intrinsic
def _add_pair(_: Any, array: Any, at: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.Constant(_PAIR, ir.Undefined)
        for place in range(2):
            pair = builder.insert_element(pair, arguments[2 + place], ir.IntType(32)(place))
        target = _pointer(context, builder, signature, arguments, 0, _PAIR)
        builder.store(builder.add(builder.load(target, align=8), pair), target, align=8)

    return numba.void(array, numba.uint64, numba.int64, numba.int64), generate


@intrinsic
def _copy_pair(_: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start, end = (_pointer(context, builder, signature, arguments, place, _PAIR) for place in (0, 2))
        builder.store(builder.load(start, align=8), end, align=8)

    return numba.void(source, numba.uint64, target, numba.uint64), generate


@intrinsic
def _subtract_pair(_: Any, array: Any, at: Any, parts: Any, part: Any, to: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        whole, taken = (_pointer(context, builder, signature, arguments, place, _PAIR) for place in (0, 2))
        target = _pointer(context, builder, signature, (arguments[0], arguments[4]), 0, _PAIR)
        builder.store(
            builder.sub(builder.load(whole, align=8), builder.load(taken, align=8)), target, align=8
        )

    return numba.void(array, numba.uint64, parts, numba.uint64, numba.uint64), generate


@intrinsic
def _prefetch(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, target = ir.IntType(32), _pointer(context, builder, signature, arguments, 0, ir.IntType(8))
        shape = ir.FunctionType(ir.VoidType(), [target.type, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [target.type], shape)
        builder.call(hint, [target, word(0), word(3), word(1)])  # to read, into every cache, as data

    return numba.void(array, numba.uint64), generate


@intrinsic
def _copy_bytes(_: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.IntType(8), COPY_BYTES)
        start, end = (_pointer(context, builder, signature, arguments, place, vector) for place in (0, 2))
        builder.store(builder.load(start, align=1), end, align=1)

    return numba.void(source, numba.uint64, target, numba.uint64), generate


overload(add_pair, strict=False, inline="always")(lambda *_: lambda a, at, x, y: _add_pair(a, at, x, y))
overload(copy_pair, strict=False, inline="always")(lambda *_: lambda a, at, b, to: _copy_pair(a, at, b, to))
overload(subtract_pair, strict=False, inline="always")(
    lambda *_: lambda a, at, b, part, to: _subtract_pair(a, at, b, part, to)
)
overload(prefetch, strict=False, inline="always")(lambda *_: lambda array, at: _prefetch(array, at))
overload(copy_bytes, strict=False, inline="always")(lambda *_: lambda a, at, b, to: _copy_bytes(a, at, b, to))
