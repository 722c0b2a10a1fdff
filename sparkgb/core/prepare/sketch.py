"""A quantile sketch of weighted values that has a bounded size and gives the same result in any order.

Values are grouped (by feature, or by leaf). Within a group, values whose sortable bits agree once the lowest
`shift` are dropped share a bucket, which keeps their exact weight, least and greatest. `shift` is the
smallest that leaves at most `limit` buckets, so the summary depends on the multiset of values alone. A bucket
that is too coarse becomes a group of its own in another pass.
"""

from typing import NamedTuple

import numpy as np

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.base.packing import Arrays

BUCKET_BYTES = 29


class Sketch(NamedTuple):
    """In order of (group, low)."""

    group: np.ndarray  # int32
    low: np.ndarray  # int64 keys: see `to_keys`
    high: np.ndarray
    weight: np.ndarray  # int64
    shift: np.ndarray  # uint8

    @staticmethod
    def empty(size: int = 0) -> "Sketch":
        return Sketch(
            *(np.empty(size, dtype) for dtype in (np.int32, np.int64, np.int64, np.int64, np.uint8))
        )

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Sketch":
        return Sketch(*(arrays[name] for name in Sketch._fields))

    def take(self, which: np.ndarray) -> "Sketch":
        return Sketch(*(column[which] for column in self))

    def joined(self, other: "Sketch") -> tuple["Sketch", np.ndarray]:
        """Both sets of buckets end to end, and the order that sorts them."""
        both = Sketch(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))
        order = np.empty(len(both.group), np.int64)
        _interleave(both.group, both.low, len(self.group), order)
        return both, order

    def locate(self, group: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The index of the bucket that holds each value, or -1."""
        found = np.empty(len(keys), np.int32)
        _locate(self.group, self.low, self.high, group, keys, found)
        return found

    def absorb(self, matrix: np.ndarray, weight: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """Add groups x rows of values to the buckets that they fall into, which needs no sorting.

        Zeros are passed over, and a NaN's weight goes to `missing`. It returns the others' flat indices.
        """
        starts = np.searchsorted(self.group, np.arange(len(matrix) + 1, dtype=np.int32))
        table = np.empty(8 * int(np.diff(starts).max()) + 2, np.int32)
        left_over = np.empty(matrix.size, np.int64)
        return left_over[: _absorb(self, starts, matrix, weight, table, missing, left_over)]


def to_keys(values: np.ndarray) -> np.ndarray:
    """Integers that sort as the doubles do."""
    return _flip_negatives(np.ascontiguousarray(values).view(np.int64))


def to_values(keys: np.ndarray) -> np.ndarray:
    return _flip_negatives(keys).view(np.float64)


def _flip_negatives(bits: np.ndarray) -> np.ndarray:
    flipped = bits >> 63
    flipped &= 2**63 - 1
    flipped ^= bits
    return flipped


def summarise(
    group: np.ndarray, keys: np.ndarray, weight: np.ndarray, limit: int, is_sorted: bool = False
) -> Sketch:
    if is_sorted or not len(keys):
        order = np.arange(len(keys))
    else:
        order = np.argsort(keys)
        narrow_group = group.astype(np.min_scalar_type(group.max()))  # NumPy sorts narrow integers by radix
        order = order[np.argsort(narrow_group[order], kind="stable")]
    return _coarsened(Sketch(group, keys, keys, weight, np.zeros(len(keys), np.uint8)), order, limit)


def summarise_within(
    buckets: Sketch, group: np.ndarray, keys: np.ndarray, weight: np.ndarray, limit: int
) -> Sketch:
    """A finer summary of the values that fall into `buckets`, grouped by the index of their bucket."""
    found = buckets.locate(group, keys)
    inside = found >= 0
    return summarise(found[inside], keys[inside], weight[inside], limit)


def merge(first: Sketch, second: Sketch, limit: int) -> Sketch:
    return _coarsened(*first.joined(second), limit)


def _coarsened(buckets: Sketch, order: np.ndarray, limit: int) -> Sketch:
    result = Sketch.empty(len(order))
    size = _coarsen(buckets, order, limit, np.empty(66, np.int64), result)
    return Sketch(*(column[:size] for column in result))


@kernel
def _coarsen(buckets: Sketch, order: np.ndarray, limit: int, gaps: np.ndarray, result: Sketch) -> int:
    """Join neighbouring buckets, taken in `order`, until no group has more than `limit`.

    One walk over a group counts how many buckets each shift would leave, and a second applies the least that
    fits.
    """
    size = start = 0
    while start < len(order):
        group = buckets.group[order[start]]
        # gaps[b] counts the neighbours whose highest differing bit is b - 1; gaps[0] those that are equal.
        for bits in range(66):
            gaps[bits] = 0
        stop, shift, previous = start, 0, buckets.low[order[start]]
        while stop < len(order) and buckets.group[np.uint64(order[stop])] == group:
            at = np.uint64(order[stop])
            differing = np.uint64(buckets.low[at] ^ previous)
            highest_alone = differing & ~(differing >> np.uint64(1))  # so that the float cannot round up
            exponent = int(np.float64(highest_alone).view(np.int64) >> 52)
            gaps[np.uint64(max(exponent - 1022, 0))] += 1
            shift, previous = max(shift, buckets.shift[at]), buckets.low[at]
            stop += 1
        count = 1
        for bits in range(64, shift, -1):
            count += gaps[bits]
            if count > limit:
                shift = bits
                break
        for position in range(start, stop):
            at = np.uint64(order[position])
            if position == start or buckets.low[at] >> shift != previous:
                result.group[size], result.low[size], result.shift[size] = group, buckets.low[at], shift
                result.high[size], result.weight[size] = buckets.high[at], 0
                previous = buckets.low[at] >> shift
                size += 1
            last = np.uint64(size - 1)
            result.high[last] = max(result.high[last], buckets.high[at])
            result.weight[last] += buckets.weight[at]
        start = stop
    return size


@inline
def _slot(prefix: int, table: np.ndarray, low: np.ndarray, shift: int) -> np.uint64:
    """Where a hash table, whose size is a power of two, has or would have the bucket with this prefix."""
    mask = np.uint64(len(table) - 1)
    slot = (np.uint64(prefix) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) * np.uint64(len(table))
    slot >>= np.uint64(32)
    while table[slot] >= 0 and low[np.uint32(table[slot])] >> shift != prefix:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _absorb(
    buckets: Sketch,
    starts: np.ndarray,
    matrix: np.ndarray,
    weight: np.ndarray,
    scratch: np.ndarray,
    missing: np.ndarray,
    left_over: np.ndarray,
) -> int:
    """`matrix` is groups x rows. A hash table of each group's buckets finds a value's in one step."""
    count, low = 0, buckets.low
    for group in range(len(matrix)):
        start, stop, size = starts[group], starts[group + 1], 2
        while size < 4 * (stop - start):
            size *= 2
        table, shift = scratch[:size], np.int64(buckets.shift[start] if start < stop else 0)
        for slot in range(size):
            table[slot] = -1
        for bucket in range(start, stop):
            table[_slot(low[bucket] >> shift, table, low, shift)] = bucket
        for row in range(matrix.shape[1]):
            value = matrix[group, row]
            if value != value:
                missing[group] += weight[row]
            elif value != 0:
                key = np.float64(value).view(np.int64)
                key ^= (key >> 63) & (2**63 - 1)  # as `to_keys` does
                found = table[_slot(key >> shift, table, low, shift)]
                if found < 0:
                    left_over[count] = group * matrix.shape[1] + row
                    count += 1
                else:
                    at = np.uint32(found)
                    low[at], buckets.high[at] = min(low[at], key), max(buckets.high[at], key)
                    buckets.weight[at] += weight[row]
    return count


@kernel
def _interleave(group: np.ndarray, low: np.ndarray, middle: int, order: np.ndarray) -> None:
    first, second = 0, middle
    for position in range(len(order)):
        if second == len(order) or (
            first < middle
            and (
                group[first] < group[second] or (group[first] == group[second] and low[first] <= low[second])
            )
        ):
            order[position] = first
            first += 1
        else:
            order[position] = second
            second += 1


@kernel
def _locate(
    bucket_group: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    group: np.ndarray,
    keys: np.ndarray,
    found: np.ndarray,
) -> None:
    for i in range(len(keys)):
        start, stop = 0, len(low)
        while start < stop:
            middle = (start + stop) // 2
            if bucket_group[middle] < group[i] or (
                bucket_group[middle] == group[i] and high[middle] < keys[i]
            ):
                start = middle + 1
            else:
                stop = middle
        is_inside = start < len(low) and bucket_group[start] == group[i] and low[start] <= keys[i]
        found[i] = start if is_inside else -1
