"""Gives identical rows keys of their own, so that subsampling draws them independently.

The shuffle brings all copies of a row to one partition, where they are numbered as they come. Their order
cannot matter, since nothing tells them apart.
"""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from sparkgb.core.base import hashing
from sparkgb.core.base.jit import kernel
from sparkgb.core.base.packing import Arrays, pack, unpack_all

ROWS_AT_A_TIME = 2**19

_ROW_BYTES = 16


def numbered(stored: Iterable[Arrays], folder: str | None = None) -> Iterator[Arrays]:
    """One partition's blocks. Those that have keys wait in `folder` until all have come."""
    with tempfile.TemporaryFile(dir=folder) as waiting, tempfile.TemporaryFile(dir=folder) as rows:
        for block in stored:
            if "keys" not in block:
                yield block
                continue
            waiting.write(pack(block, with_length=True))
            # A key sees no query, and only the first digits of a weight. The hash makes a collision harmless.
            weights = hashing.mix(block["weight"].view(np.uint64)) if "weight" in block else np.uint64(0)
            whole = block["keys"] + weights + block.get("group", np.uint64(0))
            rows.write(np.stack([whole, block["hashes"].astype(np.uint64)], axis=1).data)
        rows.flush()
        _number_all(rows, rows.tell() // _ROW_BYTES)
        waiting.seek(0)
        rows.seek(0)
        for block in unpack_all(waiting):
            copies = np.frombuffer(rows.read(_ROW_BYTES * len(block["keys"])), np.uint64)[1::2]
            yield block | {"keys": hashing.derive(block["keys"], copies)}


def _number_all(file: IO[bytes], rows: int) -> None:
    """To bound memory, each pass over the file counts one share of all possible keys."""
    shares = -(-rows // ROWS_AT_A_TIME)
    for share in range(shares):
        table = np.zeros((2 << (min(rows, ROWS_AT_A_TIME) - 1).bit_length(), 3), np.uint64)
        for start in range(0, rows, ROWS_AT_A_TIME):
            size = min(ROWS_AT_A_TIME, rows - start)
            mapped = mmap.mmap(file.fileno(), _ROW_BYTES * size, offset=_ROW_BYTES * start)
            _number(np.frombuffer(mapped, np.uint64).reshape(-1, 2), share, shares, table)


@kernel
def _number(rows: np.ndarray, share: int, shares: int, table: np.ndarray) -> None:
    """A row is two words, and its number replaces the second. `table` has those words and a count."""
    mask = np.uint64(len(table) - 1)
    for row in range(len(rows)):
        first, second = rows[row, 0], rows[row, 1]
        if np.int64(first >> np.uint64(40)) * shares >> 24 == share:
            slot = first & mask
            while table[slot, 2] and (table[slot, 0] != first or table[slot, 1] != second):
                slot = (slot + np.uint64(1)) & mask
            table[slot, 0], table[slot, 1], rows[row, 1] = first, second, table[slot, 2]
            table[slot, 2] += np.uint64(1)
