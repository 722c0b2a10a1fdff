"""Blocks in a file. Each is mapped only while in use, since mapped pages count as a process's memory."""

import mmap
import os
from collections.abc import Iterable
from typing import IO

import numpy as np

from sparkgb.core.base.packing import Arrays, by_prefix, pack, unpack, with_prefix
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.layout import Layout


class FiledBlock:
    """Its large arrays change in the file itself, and its small `state` is kept here in between."""

    def __init__(self, file: IO[bytes], layout: Layout, start: int, size: int, state: Arrays) -> None:
        self._file, self._layout = file, layout
        self.start, self.nbytes, self.state = start, size, state
        self.fingerprint = state["facts"][:2]
        self._block: Block | None = None

    def open(self) -> Block:
        if self._block is None:
            mapped = mmap.mmap(self._file.fileno(), self.nbytes, offset=self.start)
            self._block = Block(unpack(np.frombuffer(mapped, np.uint8)) | self.state, self._layout)
        return self._block

    def close(self) -> None:
        if self._block is not None:
            self.state, self._block = self._block.state(), None


class BlockFile:
    """The blocks one after another, and after `save` an index of them and its length."""

    def __init__(self, file: IO[bytes], layout: Layout) -> None:
        """`file` is empty, or was saved. The caller closes it."""
        self._file, self._layout = file, layout
        self.blocks: list[FiledBlock] = []
        if file.seek(0, os.SEEK_END):
            file.seek(-8, os.SEEK_END)
            length = int.from_bytes(file.read(), "little")
            file.seek(-8 - length, os.SEEK_END)
            for state in by_prefix(unpack(bytearray(file.read(length)))).values():
                start, size = state.pop("place").tolist()
                self.blocks.append(FiledBlock(file, layout, start, size, state))

    def add(self, block: Block) -> FiledBlock:
        """The block must have its working arrays already, or they would be lost whenever it is closed."""
        start = self._file.seek(self._end)
        size = self._file.write(pack(block.to_arrays()))
        self._file.flush()
        self.blocks.append(FiledBlock(self._file, self._layout, start, size, block.state()))
        return self.blocks[-1]

    def save(self, others: Iterable[Block] = ()) -> None:
        """Let another process carry on with these blocks, and with `others` that were in memory."""
        for other in others:
            self.add(other)
        index: Arrays = {}
        for number, block in enumerate(self.blocks):
            block.close()
            index |= with_prefix(str(number), {**block.state, "place": np.array([block.start, block.nbytes])})
        self._file.seek(self._end)
        length = self._file.write(pack(index))
        self._file.write(length.to_bytes(8, "little"))
        self._file.truncate()

    @property
    def _end(self) -> int:
        end = self.blocks[-1].start + self.blocks[-1].nbytes if self.blocks else 0
        return end + -end % mmap.ALLOCATIONGRANULARITY
