"""Memory that two workers of one Linux host both map, for messages that a socket would copy many times."""

import mmap
import os
import uuid
from contextlib import suppress

import numpy as np

SIZE = 8 * 2**20


class SharedMemory:
    """It has no file, so it goes with its processes however they end. Only its owner writes to it."""

    def __init__(self) -> None:
        name = f"sparkgb-{uuid.uuid4().hex}"
        self._file = os.fdopen(os.memfd_create(name), "r+b")
        self._file.truncate(SIZE)
        self.bytes = np.frombuffer(mmap.mmap(self._file.fileno(), SIZE), np.uint8)
        self.address = f"/proc/{os.getpid()}/fd/{self._file.fileno()} {name}".encode()

    def close(self) -> None:
        self._file.close()


def attach(address: bytes) -> np.ndarray | None:
    """Another process's memory, or None if this one cannot see it, as from another container."""
    path, name = address.decode().split()
    with suppress(OSError):
        if name in os.readlink(path):
            with open(path, "rb") as file:
                return np.frombuffer(mmap.mmap(file.fileno(), SIZE, access=mmap.ACCESS_READ), np.uint8)
    return None
