"""Files that a fit keeps on its executors' disks from one job to the next, one for each partition.

Any task of an executor can use them, and nothing breaks if they are lost: the driver checks what each job
saw. A file's name starts with a version, which rises with every job. A task takes a file by renaming it, and
gives it the next version only when it is done. So no two tasks of a job use one file, and one that a dead
task left half changed is never used again.
"""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from sparkgb.engines.spark import tasks

_PREFIX = "sparkgb-cache-"
_ABANDONED_AFTER = 24 * 3600  # seconds


@dataclass(frozen=True)
class DiskCache:
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    version: int = 0

    def after_a_job(self) -> "DiskCache":
        return replace(self, version=self.version + 1)

    def emptied(self) -> "DiskCache":
        """At a version that no file has, however far the last job came."""
        return replace(self, version=self.version + 2)

    def partitions(self) -> list[int]:
        """Those that this executor has, and that no task has taken yet. Older versions are deleted."""
        found = []
        with suppress(FileNotFoundError):
            for file in self._folder.iterdir():
                version, _, rest = file.name.partition("-")
                if int(version) < self.version:
                    file.unlink(missing_ok=True)
                elif int(version) == self.version and rest.isdecimal():
                    found.append(int(rest))
        return sorted(found)

    @contextmanager
    def created(self, partition: int) -> Iterator[IO[bytes]]:
        if not self._folder.exists():
            self._remove_abandoned()
            self._folder.mkdir(0o700, exist_ok=True)
        self.partitions()
        with self._in_use(self._path(uuid.uuid4().hex + ".new"), "x+b", partition) as file:
            yield file

    @contextmanager
    def taken(self, partition: int) -> Iterator[IO[bytes] | None]:
        """None if the file is not here, or another task was first."""
        try:
            own = self._path(partition).rename(self._path(f"{partition}.taken"))
        except FileNotFoundError:
            yield None
            return
        with self._in_use(own, "r+b", partition) as file:
            yield file

    def claim(self, word: str) -> bool:
        """True for only the first task of this executor that claims the word at this version."""
        try:
            self._path(word).touch(exist_ok=False)
        except (FileExistsError, FileNotFoundError):
            return False
        return True

    def is_claimed(self, word: str) -> bool:
        return self._path(word).exists()

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def _in_use(self, path: Path, mode: str, partition: int) -> Iterator[IO[bytes]]:
        with path.open(mode) as file:
            yield file
        with suppress(FileNotFoundError):  # the fit has gone on without this task
            path.replace(self.after_a_job()._path(partition))

    def _path(self, name: object) -> Path:
        return self._folder / f"{self.version}-{name}"

    @property
    def _folder(self) -> Path:
        return Path(tasks.scratch_folder(int(self.name, 16)), _PREFIX + self.name)

    def _remove_abandoned(self) -> None:
        """An executor may outlive a client that died, and serve others for weeks."""
        for other in self._folder.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > _ABANDONED_AFTER:
                    shutil.rmtree(other)
