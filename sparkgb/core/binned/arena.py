"""Memory for rows that stay in a worker. Past a budget it is disk, since Python memory is scarce."""

import math
import mmap
import os
import tempfile
import threading

import numpy as np
from numpy.typing import DTypeLike

IN_MEMORY_BYTES = 96 * 2**20

_SEGMENT_BYTES = 128 * 2**20


class Arena:
    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._used = 0
        self._segment = np.zeros(0, np.uint8)
        self._lock = threading.Lock()

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        with self._lock:
            self._used += size
            if self._used <= IN_MEMORY_BYTES:
                return np.empty(shape, dtype)
            if size > len(self._segment):
                self._segment = self._map(max(size, _SEGMENT_BYTES))
            taken, self._segment = self._segment[:size], self._segment[size + -size % 64 :]
        return taken.view(dtype).reshape(shape)

    def _map(self, size: int) -> np.ndarray:
        """The file has no name, so that it goes with the process however that ends."""
        with tempfile.TemporaryFile(dir=self._folder) as file:
            if hasattr(os, "posix_fallocate"):  # a full disk is then an error here, and not a crash later
                os.posix_fallocate(file.fileno(), 0, size)
            file.truncate(size)
            return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)
