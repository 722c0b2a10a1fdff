"""Hashes that are the same on every machine: of numbers, of words, and from one key to the next."""

import numpy as np

from sparkgb.core.base.jit import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(z: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, on uint64."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def derive(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """New keys that are independent of the old ones and of those for another salt."""
    salts = np.array([salt % 2**64], np.uint64) if isinstance(salt, int) else salt.astype(np.uint64)
    return mix(keys + mix(salts + _GOLDEN))


def seed_key(*numbers: int) -> np.ndarray:
    key = np.zeros(1, np.uint64)
    for number in numbers:
        key = derive_all(key, np.array([number % 2**64], np.uint64))[0]
    return key


def derive_all(keys: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """As `derive`, for each key and each salt. On a few keys it is many times faster."""
    derived = np.empty((len(keys), len(salts)), np.uint64)
    _derive_all(keys, salts.astype(np.uint64), derived)
    return derived


_mix = inline(mix)


@kernel
def _derive_all(keys: np.ndarray, salts: np.ndarray, derived: np.ndarray) -> None:
    for key in range(len(keys)):
        for salt in range(len(salts)):
            derived[key, salt] = _mix(keys[key] + _mix(salts[salt] + _GOLDEN))


@inline
def _hash_number(value: float, place: int) -> np.uint64:
    bits = np.float64(np.nan if value != value else value).view(np.uint64)
    hashed = _mix(_mix(bits) + np.uint64(place + 1) * _GOLDEN)
    return np.uint64(0) if value == 0.0 else hashed


@kernel
def add_dense(numbers: np.ndarray, first_place: int, keys: np.ndarray) -> None:
    """Add to each row's key the hashes of its column of `numbers`, which is features x rows.

    A sum needs no order and zero hashes to zero, so a sparse row gets the key of its dense twin.
    """
    for feature in range(numbers.shape[0]):
        for row in range(numbers.shape[1]):
            keys[row] += _hash_number(numbers[feature, row], first_place + feature)


@kernel
def add_sparse(ends: np.ndarray, indices: np.ndarray, values: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        for entry in range(ends[row], ends[row + 1]):
            keys[row] += _hash_number(values[entry], np.int64(indices[entry]))


@kernel
def hash_words(ends: np.ndarray, letters: np.ndarray, hashes: np.ndarray) -> None:
    for word in range(len(ends) - 1):
        hashes[word] = _GOLDEN
        for letter in range(ends[word], ends[word + 1]):
            hashes[word] = _mix(hashes[word] + letters[letter])


@kernel
def count_limits_passed(
    keys: np.ndarray, round_key: np.uint64, limits: np.ndarray, counts: np.ndarray
) -> None:
    """Draw a number in [0, 1) from each key, and count the limits that it reaches."""
    for row in range(len(keys)):
        uniform = np.int64(_mix(keys[row] ^ round_key) >> np.uint64(11)) * 2.0**-53
        count = 0
        for limit in limits:
            count += uniform >= limit
        counts[row] = count
