"""Arithmetic that gives the same bits on every CPU and in every order of the rows."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from sparkgb.core.base.jit import inline, kernel

MAX_ROWS = 2**35  # rows that the limbs of an exact sum have room for

_LIMB_BITS = 28
_LIMBS = 2046 // _LIMB_BITS + 4
_LN2_HIGH = 0.6931471803691238  # ends in enough zero bits that a multiple of it is exact
_LN2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding this rounds to a whole number, which is left in the low bits
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(2, 14))
_LOG_SERIES = tuple(2 / n for n in range(3, 27, 2))
_RUN = 2048  # values whose 51-bit parts add up within an int64


def exp(x: ArrayLike) -> np.ndarray:
    """e**x to about an ulp. The C library's differs between CPUs with and without FMA."""
    return _applied(_exp, x)


def log(x: ArrayLike) -> np.ndarray:
    """The natural logarithm, to about an ulp."""
    return _applied(_log, x)


def new_sum() -> np.ndarray:
    """An exact sum of floats, as integer limbs: two of them merge by `+`."""
    return np.zeros(_LIMBS + 1, np.int64)


def add_to_sum(limbs: np.ndarray, values: np.ndarray) -> None:
    _accumulate(as_doubles(values).reshape(-1), limbs)


def add_to_sums(limbs: np.ndarray, values: np.ndarray, ends: np.ndarray) -> None:
    """Sum i takes the values from ends[i] to ends[i + 1]."""
    _accumulate_runs(as_doubles(values), ends, limbs)


def total(values: np.ndarray) -> float:
    """The exact sum, rounded once."""
    limbs = new_sum()
    add_to_sum(limbs, values)
    return as_float(limbs)


def is_finite(limbs: np.ndarray) -> bool:
    return not limbs[_LIMBS]


def as_fraction(limbs: np.ndarray) -> Fraction:
    """The sum of the finite terms."""
    return Fraction(_as_whole(limbs), 2**1075)


def as_float(limbs: np.ndarray, divisor: Fraction | int = 1) -> float:
    """The sum over `divisor`, rounded once; NaN if a term or the result is not finite."""
    try:
        return (
            _as_whole(limbs) * divisor.denominator / (divisor.numerator << 1075)
            if is_finite(limbs)
            else math.nan
        )
    except OverflowError:
        return math.nan


def _as_whole(limbs: np.ndarray) -> int:
    return sum([limbs.item(place) << (_LIMB_BITS * place) for place in limbs[:_LIMBS].nonzero()[0].tolist()])


def integer_scale(total: float) -> float:
    """The power of two that takes terms whose sizes add up to `total` into a sum below 2**62."""
    return math.ldexp(1.0, min(62 - math.frexp(total)[1], 1000))


def integer_weights(weight: np.ndarray | None, rows: int, scale: float) -> np.ndarray:
    """Weights as positive integers, so that their sums are exact."""
    if weight is None:
        return np.ones(rows, np.int64)
    return np.maximum(np.rint(weight * scale).astype(np.int64), 1)


def as_doubles(x: ArrayLike) -> np.ndarray:
    """In the one form that kernels are compiled for: contiguous and writable."""
    values = np.asarray(x, np.float64, order="C")
    return values if values.flags.writeable else values.copy()


def _applied(function: Callable[[np.ndarray, np.ndarray], None], x: ArrayLike) -> np.ndarray:
    values = as_doubles(x)
    results = np.empty(values.shape)
    function(values.reshape(-1), results.reshape(-1))
    return results


@inline
def _polynomial(c: tuple[float, ...], x: float) -> float:
    """Of twelve terms, in Estrin's order, whose steps need not wait for each other as Horner's do."""
    x2 = x * x
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * x2
    middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * x2
    high = (c[8] + c[9] * x) + (c[10] + c[11] * x) * x2
    return low + (middle + high * (x2 * x2)) * (x2 * x2)


@inline
def exp_of(x: float) -> float:
    """`exp` for kernels."""
    x = -746.0 if x < -746.0 else 710.0 if x > 710.0 else x
    rounded = x * 1.4426950408889634 + _ROUNDER
    twos = rounded - _ROUNDER
    rest = (x - twos * _LN2_HIGH) - twos * _LN2_LOW
    series = 1.0 + (rest + rest * rest * _polynomial(_EXP_SERIES, rest))
    power = np.float64(rounded).view(np.int64) - np.float64(_ROUNDER).view(np.int64)
    half = power >> 1  # in two steps, since 2**power itself may be out of range
    series *= np.int64((half + 1023) << 52).view(np.float64)
    return series * np.int64((power - half + 1023) << 52).view(np.float64)


@kernel
def _exp(values: np.ndarray, results: np.ndarray) -> None:
    for i in range(len(values)):
        results[i] = exp_of(values[i])


@inline
def log_of(x: float) -> float:
    """`log` for kernels."""
    is_tiny = x < 1e-300
    bits = np.float64(x * 2.0**64 if is_tiny else x).view(np.int64)
    power = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa between sqrt(1/2) and sqrt(2)
    mantissa = np.int64(bits - (power << 52)).view(np.float64)
    twos = np.float64(np.int32(power)) - (64.0 if is_tiny else 0.0)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = _polynomial(_LOG_SERIES, square)
    result = twos * _LN2_HIGH + (2.0 * ratio + (ratio * square * series + twos * _LN2_LOW))
    special = -np.inf if x == 0.0 else np.inf if x == np.inf else np.nan
    return result if (x > 0.0) & (x < np.inf) else special


@kernel
def _log(values: np.ndarray, results: np.ndarray) -> None:
    for i in range(len(values)):
        results[i] = log_of(values[i])


@inline
def _bits(value: float) -> np.int64:
    return np.float64(value).view(np.int64)


@inline
def _add_whole(limbs: np.ndarray, whole: int, power: int) -> None:
    """Add whole x 2**(power - 1075)."""
    place, shift = power // _LIMB_BITS, power % _LIMB_BITS
    mask, sign, size = (1 << _LIMB_BITS) - 1, (whole >> 63) | 1, abs(whole)
    limbs[place] += sign * ((size & (mask >> shift)) << shift)
    size >>= _LIMB_BITS - shift
    for higher in range(1, 4):
        limbs[place + higher] += sign * (size & mask)
        size >>= _LIMB_BITS


@kernel
def _accumulate(values: np.ndarray, limbs: np.ndarray) -> None:
    for start in range(0, len(values), _RUN):
        run = values[start : start + _RUN]
        largest = 0
        for i in range(len(run)):
            largest = max(largest, _bits(run[i]) & (2**63 - 1))
        # Adding a large constant cuts a value into two whole parts, in a loop that vectorises. That is exact
        # unless the run holds sizes that are very far apart.
        top = min(max(largest >> 52, 128), 2000)
        coarse = np.int64((top + 2) << 52 | 1 << 51).view(np.float64)
        fine, high, low, lost = coarse * 2.0**-52, 0, 0, 0
        for i in range(len(run)):
            high += _bits(run[i] + coarse) - _bits(coarse)
            rest = run[i] - ((run[i] + coarse) - coarse)
            low += _bits(rest + fine) - _bits(fine)
            lost |= _bits(abs(rest - ((rest + fine) - fine)))
        if not lost and largest >> 52 <= top:
            _add_whole(limbs, high, top + 2)
            _add_whole(limbs, low, top - 50)
            continue
        for i in range(len(run)):
            word = _bits(run[i])
            exponent = (word >> 52) & 2047
            mantissa = (word & ((1 << 52) - 1)) | (min(exponent, 1) << 52)
            if exponent == 2047:
                limbs[_LIMBS] = 1
            else:
                _add_whole(limbs, -mantissa if word < 0 else mantissa, max(exponent, 1))


@kernel
def _accumulate_runs(values: np.ndarray, ends: np.ndarray, limbs: np.ndarray) -> None:
    for run in range(len(limbs)):
        _accumulate(values[ends[run] : ends[run + 1]], limbs[run])


def sum_of_rows(matrix: np.ndarray) -> np.ndarray:
    """Added in order: the order of `np.sum` depends on the shape."""
    total = matrix[0].copy()
    for row in matrix[1:]:
        total += row
    return total
