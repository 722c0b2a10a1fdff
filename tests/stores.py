"""Stand-ins for a remote store, and for one that fails."""

import uuid
from contextlib import contextmanager

from sparkgb.core.base.folders import LocalFolder
from tests.frames import setting


@contextmanager
def mounted(spark, folder):
    """A URI for `folder` on a Hadoop file system other than the local one."""
    table = f"store{uuid.uuid4().hex}"  # Hadoop caches a file system under this name
    with setting(spark, f"fs.viewfs.mounttable.{table}.link./bucket", folder.as_uri()):
        yield f"viewfs://{table}/bucket"


class Outage(OSError):
    pass


class Faults:
    """Breaks the `step`-th change to any LocalFolder: "before" it, "halfway" or "after" it.

    If the fault `lasts`, every later change fails too, as when the process is killed.
    """

    def __init__(self, patch, step, when, lasts):
        self._left, self._when, self._lasts = step, when, lasts
        self.has_struck = False
        add, remove = LocalFolder.add, LocalFolder.remove

        def add_half(folder, subfolder, line):
            add(folder, subfolder, line[: len(line) // 2])

        def remove_half(folder, name):
            for file in sorted((folder._path / name).rglob("part-*"))[::2]:
                file.unlink()

        patch.setattr(LocalFolder, "add", self.breaking(add, add_half))
        patch.setattr(LocalFolder, "remove", self.breaking(remove, remove_half))

    def breaking(self, change, half=lambda *_: None):
        def broken(*arguments):
            self._left -= 1
            if self._left == -1:
                self.has_struck = True
                {"before": lambda *_: None, "halfway": half, "after": change}[self._when](*arguments)
            elif not (self.has_struck and self._lasts):
                return change(*arguments)
            raise Outage("the store is down")

        return broken
