"""Finds the checkpoints that release 0.1 wrote for fits that subsample.

A checkpoint knows its fit by the sum of the rows' keys. In such a fit, 0.1 hashed each row's number among its
copies into its key.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from sparkgb.core.base import hashing
from sparkgb.core.base.packing import Arrays
from sparkgb.core.data.raw_blocks import Source, read_raw_blocks
from sparkgb.core.data.roles import ROLES
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.spark import records


def former_fingerprint(dataset: Dataset) -> tuple[int, int]:
    """It reads the input again."""
    source = dataset.source
    place = dataset.info.width + len(source.categorical) + len(source.names.keys() & ROLES)
    counts = dataset.frame.mapInArrow(partial(_keys, source), "key long").groupBy("key").count()
    sums = records.make(counts, partial(_sum_of_numbered, place), whole=True)
    found = dataset.jobs.run("matching a checkpoint", partial(records.collect, sums), may_be_slow=True)
    return dataset.info.fingerprint[0], int(np.sum([part["sum"] for part in found], dtype=np.int64))


def _keys(source: Source, batches: records.Batches) -> records.Batches:
    for raw in read_raw_blocks(batches, source):
        yield pa.record_batch([raw.keys.view(np.int64)], ["key"])


def _sum_of_numbered(place: int, batches: records.Batches) -> Iterator[Arrays]:
    total = np.zeros(1, np.uint64)
    for batch in batches:
        sums, counts = _unmixed(batch["key"].to_numpy().view(np.uint64)), batch["count"].to_numpy()
        ends = np.cumsum(counts)
        for start in range(0, int(counts.sum()), 2**20):
            rows = np.arange(start, min(start + 2**20, ends[-1]))
            owners = np.searchsorted(ends, rows, side="right")
            numbered = sums[owners]
            hashing.add_dense((rows - (ends - counts)[owners] + 1.0)[None], place, numbered)
            total += hashing.mix(numbered).sum()
    yield {"sum": total.view(np.int64)}


def _unmixed(z: np.ndarray) -> np.ndarray:
    """Undoes `hashing.mix`."""
    for shift, factor in ((31, 0x94D049BB133111EB), (27, 0xBF58476D1CE4E5B9), (30, 1)):
        z = (z ^ z >> np.uint64(shift) ^ z >> np.uint64(2 * shift)) * np.uint64(pow(factor, -1, 2**64))
    return z
