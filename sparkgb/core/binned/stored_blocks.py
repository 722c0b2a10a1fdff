"""Binned rows in the form in which they are shuffled: named arrays.

Those are "dense", "ends" and "entries" (see BinnedRows), "label" (doubles, or classes as narrow integers),
and where they are used "weight", "censor", "scores", the "keys" for subsampling and the "hashes" of the
bins. The "facts" are the fingerprint of the rows, whether they are for validation, and the number of rounds
in the scores (-1 before F_0). Rows that are still to be dealt out by key also have the "raw_keys" that the
fingerprint sums. Rows of queries have their "group", the keys that break "ties" in it, and the columns'
"names" for messages.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from sparkgb.core.base import hashing
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.data.features import take_runs

_BY_ROW = ("dense", "label", "weight", "censor", "keys", "raw_keys", "hashes", "group", "ties")
_ROW_AXES = dict.fromkeys(_BY_ROW, 0) | {"scores": 1}


def joined(stored: Iterable[Arrays], limit: int, more_for_a_row: int = 0) -> Iterator[Arrays]:
    """Blocks of about `limit` bytes, if each row is to take that many more."""
    waiting: dict[tuple, tuple[list[Arrays], int]] = {}
    for arrays in stored:
        kind = (*arrays["facts"][2:].tolist(), len(arrays["ends"]) > 0)
        parts, size = waiting.pop(kind, ([], 0))
        parts.append(arrays)
        size += arrays["dense"].nbytes + arrays["entries"].nbytes + more_for_a_row * len(arrays["label"])
        if size >= limit:
            yield _join(parts)
        else:
            waiting[kind] = parts, size
    for parts, _ in waiting.values():
        yield _join(parts)


def by_fold(block: Arrays) -> Arrays:
    """Bring each fold's rows together, with their "fold_starts" in place of the hashes, if there are any."""
    if "hashes" not in block:
        return {**block, "fold_starts": np.zeros(0, np.int64)}
    folds = (block.pop("hashes") // (2**32 // FOLDS)).astype(np.uint8)
    starts = np.concatenate([[0], np.cumsum(np.bincount(folds, minlength=FOLDS))])
    block |= take(block, np.argsort(folds, kind="stable")) | {"fold_starts": starts}
    return block


def by_key(block: Arrays, partitions: int) -> Iterator[tuple[int, Arrays]]:
    """Its rows for each partition, such that identical ones meet, and so do those of a query."""
    keys = block.get("group", block.get("keys", block["raw_keys"]))
    for partition, part in split(block, hashing.mix(keys) % np.uint64(partitions)):
        if "group" not in part:  # a query's rows are split once more
            del part["raw_keys"]
        yield partition, part


def split(block: Arrays, places: np.ndarray) -> Iterator[tuple[int, Arrays]]:
    """The rows of each place, with a fingerprint of their own."""
    order = np.argsort(places.astype(np.min_scalar_type(places.max())), kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(places[order])) + 1):
        part = take(block, rows)
        part["facts"] = np.array([len(rows), part["raw_keys"].view(np.int64).sum(), *block["facts"][2:]])
        yield int(places[rows[0]]), part


def take(block: Arrays, rows: np.ndarray) -> Arrays:
    taken = block | {name: block[name].take(rows, axis) for name, axis in _ROW_AXES.items() if name in block}
    if len(block["ends"]):
        taken["ends"], entries = take_runs(block["ends"], rows)
        taken["entries"] = block["entries"][entries]
    return taken


def _join(parts: list[Arrays]) -> Arrays:
    """It empties `parts`, so that the rows are not held twice."""
    first, axes = parts[0], _ROW_AXES | {"entries": 0}
    whole = first | {
        name: np.concatenate([part[name] for part in parts], axes[name]) for name in axes if name in first
    }
    before = np.cumsum([0, *(len(part["entries"]) for part in parts[:-1])])
    ends = [part["ends"][1:] + entries for part, entries in zip(parts, before, strict=True)]
    whole["ends"] = np.concatenate([first["ends"][:1], *ends])
    whole["facts"] = np.concatenate(
        [np.sum([part["facts"][:2] for part in parts], axis=0), first["facts"][2:]]
    )
    parts.clear()
    return whole
