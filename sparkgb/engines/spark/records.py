"""Named arrays as the rows of a DataFrame.

A record is one row, so that a shuffle keeps it whole, but it is an array of small segments, which are
exploded on their way to Python. Spark makes Arrow batches of 10,000 rows, and so many whole records would not
fit.
"""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from sparkgb.core.base import errors
from sparkgb.core.base.packing import Arrays, from_text, pack, to_text, unpack
from sparkgb.engines.spark import tasks
from sparkgb.engines.spark.shipping import shipped

# `is_last` marks the last record of its partition, and `route` leads it through the shuffle of `dealt`. As
# text, the schema would be parsed again for every job.
SCHEMA = T.StructType().add("segments", T.ArrayType(T.BinaryType()))
SCHEMA = SCHEMA.add("is_last", T.BooleanType()).add("route", T.IntegerType())

_ROUTE = "route"
_SEGMENT_BYTES = 1024
_WHOLE_SEGMENT_BYTES = 8 * 2**20  # a row must fit a message of Spark Connect
_SPOOL_BYTES = 16 * 2**20

Batches = Iterator[pa.RecordBatch]


def make(frame: DataFrame, function: Callable[[Batches], Iterable[Arrays]], whole: bool = False) -> DataFrame:
    """Records from any DataFrame. `whole` records are in few segments, for the driver to collect."""
    return frame.mapInArrow(partial(_task, shipped(frame.sparkSession, function), whole), SCHEMA)


def transform(
    frame: DataFrame, function: Callable[[Iterator[Arrays]], Iterable[Arrays]], whole: bool = False
) -> DataFrame:
    """Records from each partition's records."""
    segments = frame if frame.columns == ["segment"] else frame.selectExpr("explode(segments) AS segment")
    return make(segments, partial(_after_reading, function), whole)


def dealt(
    frame: DataFrame, function: Callable[[Iterator[Arrays]], Iterable[tuple[int, Arrays]]], partitions: int
) -> DataFrame:
    """As `transform`, for a function that gives each record after the partition that it is to go to."""
    return by_route(transform(frame, partial(_with_routes, function, routes(partitions))), partitions)


def by_route(frame: DataFrame, partitions: int) -> DataFrame:
    return frame.repartition(partitions, _ROUTE)


def routes(partitions: int) -> list[int]:
    """For each partition, an integer that Spark's hash (Murmur3, with the seed 42) sends there."""

    def rotated(z: np.ndarray, bits: int) -> np.ndarray:
        return z << np.uint32(bits) | z >> np.uint32(32 - bits)

    z = np.arange(32 * partitions, dtype=np.uint32) * np.uint32(0xCC9E2D51)
    z = rotated(z, 15) * np.uint32(0x1B873593)
    z = (rotated(z ^ np.uint32(42), 13) * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        z = (z ^ z >> np.uint32(shift)) * np.uint32(factor)
    found = np.zeros(partitions, np.int64)
    found[z.view(np.int32) % partitions] = np.arange(len(z))
    return found.tolist()


def tokens(spark: SparkSession, count: int) -> DataFrame:
    """No records, in this many partitions: the input of tasks that find their work on their executor."""
    return as_tokens(spark.range(0, count, 1, count))


def as_tokens(frame: DataFrame) -> DataFrame:
    return frame.selectExpr("X'' AS segment")


def collect(frame: DataFrame) -> Iterator[Arrays]:
    rows = frame.collect()
    return _from_stream(np.frombuffer(b"".join(row.segments), np.uint8) for row in rows)


def _from_stream(pieces: Iterable[np.ndarray]) -> Iterator[Arrays]:
    """The segments are one stream of bytes, in which each record follows its length."""
    record, filled = np.zeros(0, np.uint8), 0
    for stream in pieces:
        while len(stream):
            if filled == len(record):
                record, filled = np.empty(int.from_bytes(stream[:8], "little"), np.uint8), 0
                stream = stream[8:]
            size = min(len(stream), len(record) - filled)
            record[filled : filled + size], stream = stream[:size], stream[size:]
            filled += size
            if filled == len(record):
                yield _checked(unpack(record))


def _to_batch(data: bytes, segment_bytes: int, is_last: bool, route: int) -> pa.RecordBatch:
    ends = np.append(np.arange(0, len(data), segment_bytes), len(data)).astype(np.int32)
    segments = pa.Array.from_buffers(
        pa.binary(), len(ends) - 1, [None, pa.py_buffer(ends), pa.py_buffer(data)]
    )
    record = pa.ListArray.from_arrays([0, len(segments)], segments)
    return pa.record_batch([record, pa.array([is_last]), pa.array([route], pa.int32())], SCHEMA.names)


def _bytes_of(segments: pa.Array) -> np.ndarray:
    _, offsets, data = segments.buffers()
    ends = np.frombuffer(offsets, np.int64 if pa.types.is_large_binary(segments.type) else np.int32)
    return np.frombuffer(data, np.uint8)[ends[segments.offset] : ends[segments.offset + len(segments)]]


def _after_reading(
    function: Callable[[Iterator[Arrays]], Iterable[Arrays]], batches: Batches
) -> Iterable[Arrays]:
    return function(_from_stream(_bytes_of(batch.column(0)) for batch in batches if len(batch)))


def _with_routes(
    function: Callable[[Iterator[Arrays]], Iterable[tuple[int, Arrays]]],
    known: list[int],
    stored: Iterator[Arrays],
) -> Iterator[Arrays]:
    return (arrays | {_ROUTE: np.array(known[partition])} for partition, arrays in function(stored))


def _task(function: Callable[[Batches], Iterable[Arrays]], whole: bool, batches: Batches) -> Batches:
    """Results wait on disk until the input is read.

    With megabytes flowing both ways, the socket to the JVM can overfill and lose its acknowledgements, and
    then both ends wait for ever. Our own errors travel as records: raised, they would be retried and buried.
    """
    tasks.hurry_the_link()
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=tasks.scratch_folder(os.getpid())) as spool:
        try:
            sizes = [
                (int(arrays.pop(_ROUTE, 0)), spool.write(pack(arrays, squeeze=whole, with_length=True)))
                for arrays in function(batches)
            ]
        except errors.SparkGBError as error:
            spool.seek(0)
            sizes = [(0, spool.write(pack({"error": from_text(errors.describe(error))}, with_length=True)))]
        for _ in batches:  # Spark discards a Python worker that leaves its input unread
            pass
        spool.seek(0)
        for number, (route, size) in enumerate(sizes, 1):
            is_last = number == len(sizes)
            if not whole:
                yield _to_batch(spool.read(size), _SEGMENT_BYTES, is_last, route)
                continue
            for start in range(0, size, _WHOLE_SEGMENT_BYTES):
                data = spool.read(min(size - start, _WHOLE_SEGMENT_BYTES))
                yield _to_batch(data, _WHOLE_SEGMENT_BYTES, is_last, route)
    tasks.spare_the_collector()


def _checked(arrays: Arrays) -> Arrays:
    if "error" in arrays:
        raise errors.rebuild(to_text(arrays["error"]))
    return arrays
