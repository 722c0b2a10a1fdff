"""Brings the rows of each query together in one block, in an order that depends on their values alone.

The shuffle has brought them to one partition, in any number of pieces.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.base.packing import Arrays, pack, to_text, unpack, unpack_all
from sparkgb.core.binned import stored_blocks
from sparkgb.core.binned.blocks import BLOCK_BYTES, working_bytes
from sparkgb.core.data.roles import GROUP, VALIDATION, WEIGHT

MOST_QUERY_ROWS = 2**21


def gathered(
    stored: Iterable[Arrays], folder: str | None = None, limit: int = BLOCK_BYTES
) -> Iterator[Arrays]:
    """One partition's blocks. Those that have queries wait in `folder`, and come in `limit` bytes or so."""
    with tempfile.TemporaryFile(dir=folder) as waiting, tempfile.TemporaryFile(dir=folder) as dealt:
        rows = 0
        for block in stored:
            if "group" in block:
                waiting.write(pack(block, with_length=True))
                rows += len(block["group"])
            else:
                yield block
        shares: list[list[tuple[int, int]]] = [
            [] for _ in range(0, waiting.tell() + working_bytes(1) * rows, limit)
        ]
        waiting.seek(0)
        for block in stored_blocks.joined(unpack_all(waiting), limit):
            for share, part in stored_blocks.split(block, block["group"] % np.uint64(len(shares))):
                shares[share].append((dealt.tell(), dealt.write(pack(part))))
        for places in shares:
            if sum(size for _, size in places) > 2 * limit:
                _check_sizes(_read(dealt, places))
            kinds = list(map(_in_order, stored_blocks.joined(_read(dealt, places), 2**62)))
            _check_queries(kinds)
            yield from kinds


def _read(file: IO[bytes], places: list[tuple[int, int]]) -> Iterator[Arrays]:
    for start, size in places:
        file.seek(start)
        yield unpack(bytearray(file.read(size)))


def _in_order(block: Arrays) -> Arrays:
    """By label within a query, and then by key, so that tied scores get the same order anywhere."""
    order = np.argsort(block.get("keys", block["ties"]))
    order = order[np.lexsort((block["label"][order], block["group"][order]))]
    spent = ("ties", "raw_keys", "hashes")  # the last would have the rows sorted by fold
    return stored_blocks.take({name: own for name, own in block.items() if name not in spent}, order)


def _check_sizes(parts: Iterable[Arrays]) -> None:
    """Before the rows are in memory."""
    sizes: Counter[int] = Counter()
    for part in parts:
        sizes.update(dict(zip(*np.unique(part["group"], return_counts=True), strict=True)))
        if max(sizes.values()) > MOST_QUERY_ROWS:
            raise InputError(
                f"{_column(part, GROUP)} has a query beyond the limit of {MOST_QUERY_ROWS:,} rows"
            )


def _check_queries(kinds: list[Arrays]) -> None:
    """`kinds` has the training rows, the validation rows, or both."""
    if len(kinds) > 1 and np.isin(kinds[0]["group"], kinds[1]["group"]).any():
        raise InputError(
            f"{_column(kinds[0], VALIDATION)} cuts through a query of {_column(kinds[0], GROUP)}; "
            "hold out whole queries"
        )
    for block in kinds:
        if "weight" in block and np.diff(block["weight"])[np.diff(block["group"]) == 0].any():
            raise InputError(
                f"{_column(block, WEIGHT)} varies within a query of {_column(block, GROUP)}; "
                "a weight is for a whole query"
            )


def _column(block: Arrays, role: str) -> str:
    return f"{role} column {json.loads(to_text(block['names']))[role]!r}"
