"""Binned rows in the form in which they are shuffled: named arrays.

Those are "dense", "ends" and "entries" (see BinnedRows), "label" (doubles, or classes as narrow integers),
and where they are used "weight", "scores", the "keys" for subsampling and the "hashes" of the bins. The
"facts" are the fingerprint of the rows, whether they are for validation, and the number of rounds in the
scores (-1 before F_0). Rows that are still to be dealt out by key also have the "raw_keys" that the
fingerprint sums.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from sparkgb.core.base import hashing
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.data.features import take_runs

_ROW_AXES = {"dense": 0, "label": 0, "weight": 0, "keys": 0, "raw_keys": 0, "hashes": 0, "scores": 1}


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
    block |= _take(block, np.argsort(folds, kind="stable")) | {"fold_starts": starts}
    return block


def by_key(block: Arrays, partitions: int) -> Iterator[tuple[int, Arrays]]:
    """Its rows for each partition, such that identical ones meet. The "raw_keys" end here."""
    raw_keys = block.pop("raw_keys")
    places = hashing.mix(block.get("keys", raw_keys)) % np.uint64(partitions)
    order = np.argsort(places.astype(np.min_scalar_type(partitions)), kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(places[order])) + 1):
        facts = np.array([len(rows), raw_keys[rows].view(np.int64).sum(), *block["facts"][2:]])
        yield int(places[rows[0]]), {**_take(block, rows), "facts": facts}


def _take(block: Arrays, rows: np.ndarray) -> Arrays:
    taken = block | {name: block[name].take(rows, axis) for name, axis in _ROW_AXES.items() if name in block}
    if len(block["ends"]):
        taken["ends"], entries = take_runs(block["ends"], rows)
        taken["entries"] = block["entries"][entries]
    return taken


def _join(parts: list[Arrays]) -> Arrays:
    """It empties `parts`, so that the rows are not held twice."""
    first, axes = parts[0], _ROW_AXES | {"entries": 0}
    whole = {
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
