"""The little that saves and checkpoints need of a file system, and a local one that needs no JVM."""

import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

PARTS = "part-*"  # as Spark's writer names its files

logger = logging.getLogger("sparkgb")


class Folder(Protocol):
    """Names are relative to the folder. There is no rename, since Spark Connect has none."""

    def names(self, subfolder: str = "") -> list[str]:
        """What is directly inside: nothing if it is absent, and NotADirectoryError if it is a file."""

    def read(self, *subfolders: str) -> dict[str, str]:
        """The text of each part, by name. `subfolders` are globs, and either one or all at the top."""

    def add(self, subfolder: str, line: str) -> None:
        """Write one more part, under a new name. A failure may leave some or all of it."""

    def remove(self, name: str) -> None:
        """Delete a file or a whole folder, if it is there."""


def new_part_name() -> str:
    return f"part-00000-{uuid.uuid4().hex}.txt"


@contextmanager
def tidying(place: object) -> Iterator[None]:
    """Files that cannot be removed must not cost the caller its finished work."""
    try:
        yield
    except Exception as error:
        logger.warning("files that are no longer needed stay in %s: %s", place, str(error).partition("\n")[0])


class LocalFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)

    def __str__(self) -> str:
        return str(self._path)

    def names(self, subfolder: str = "") -> list[str]:
        try:
            return sorted(os.listdir(self._path / subfolder))
        except FileNotFoundError:
            return []

    def read(self, *subfolders: str) -> dict[str, str]:
        found = {}
        for subfolder in subfolders:
            with suppress(FileNotFoundError):  # another writer may be removing its files
                for file in self._path.glob(f"{subfolder}/{PARTS}"):
                    with suppress(FileNotFoundError, IsADirectoryError):
                        text = file.read_text("utf-8", errors="replace")
                        found[file.relative_to(self._path).as_posix()] = text.removesuffix("\n")
        return found

    def add(self, subfolder: str, line: str) -> None:
        part = self._path / subfolder / new_part_name()
        part.parent.mkdir(parents=True, exist_ok=True)
        hidden = part.with_name(f"_{part.name}")
        with hidden.open("w", encoding="utf-8") as file:
            file.write(line + "\n")
            file.flush()
            os.fsync(file.fileno())  # the caller may go on to delete the only other copy
        hidden.rename(part)

    def remove(self, name: str) -> None:
        path = self._path / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
