"""Hashes that are the same on every machine: of numbers, of words, and from one key to the next."""

import numpy as np

from sparkgb.core.base.jit import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LARGEST = np.uint64(2**64 - 1)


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
    _derive_in_turn(key, np.array([number % 2**64 for number in numbers], np.uint64))
    return key


def keep_drawn(
    key: np.ndarray, owners: np.ndarray, columns: np.ndarray, count: int, flags: np.ndarray
) -> None:
    """Of these columns of each owner's row of `flags`, leave `count` set: those with the least hashes."""
    _keep_drawn(key, owners, columns, count, flags, np.empty(len(columns), np.uint64))


_mix = inline(mix)


@inline
def _derive(key: np.uint64, salt: np.uint64) -> np.uint64:
    return _mix(key + _mix(salt + _GOLDEN))


@kernel
def _derive_in_turn(key: np.ndarray, salts: np.ndarray) -> None:
    for place in range(len(salts)):
        key[0] = _derive(key[0], salts[place])


@kernel
def _keep_drawn(
    key: np.ndarray, owners: np.ndarray, columns: np.ndarray, count: int, flags: np.ndarray, draws: np.ndarray
) -> None:
    for row in range(len(owners)):
        own, own_key = flags[row], _derive(key[0], np.uint64(owners[row]))
        for at in range(len(draws)):
            draws[at] = _derive(own_key, np.uint64(at)) if own[columns[at]] else _LARGEST
        # The draws are spread evenly, so a few halvings find a limit that just so many are within.
        low, high = np.uint64(0), _LARGEST
        while low < high:
            middle, within = low + ((high - low) >> np.uint64(1)), 0
            for at in range(len(draws)):
                within += draws[at] <= middle
            low = low if within > count else middle + np.uint64(within < count)
            high = high if within < count else middle
        for at in range(len(draws)):
            own[columns[at]] &= draws[at] <= high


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
