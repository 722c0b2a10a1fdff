"""Paths on any file system that Spark can reach, and replacing one without losing the old contents."""

import copy
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from sparkgb.core.base.errors import InputError
from sparkgb.engines.spark.cluster import context_of


class Location:
    """A file or folder, through Hadoop's FileSystem. It needs a classic session."""

    def __init__(self, spark: SparkSession, path: str) -> None:
        self._spark = spark
        hadoop = context_of(spark)._jvm.org.apache.hadoop.fs
        given = hadoop.Path(path)
        self._files = given.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
        self._path = self._files.makeQualified(given)
        if self._path.toUri().getScheme() == "file":
            # Follow links, so that two names for one folder compare equal.
            self._path = hadoop.Path("file:" + os.path.realpath(self._path.toUri().getPath()))
            # The raw file system leaves no checksum file that would go stale when a user edits ours.
            self._files = hadoop.FileSystem.getLocal(self._files.getConf()).getRawFileSystem()
        self.uri: str = self._path.toString()
        self.name: str = self._path.getName()

    def __str__(self) -> str:
        return self.uri.removeprefix("file:")

    def __truediv__(self, name: str) -> "Location":
        return Location(self._spark, f"{self.uri}/{name}")

    def entry(self, name: str) -> "Location":
        """As `/`, but a link stands for itself, so that deleting it harms nothing outside this folder."""
        entry = copy.copy(self)
        entry._path = self._path.suffix(f"/{name}")
        entry.uri, entry.name = entry._path.toString(), entry._path.getName()
        return entry

    def exists(self) -> bool:
        return self._files.exists(self._path)

    def matches_anything(self) -> bool:
        """Whether the path exists, taken as a glob as Spark's readers take it."""
        return bool(self._files.globStatus(self._path))

    def glob(self, pattern: str) -> list["Location"]:
        hadoop = context_of(self._spark)._jvm.org.apache.hadoop.fs
        found = self._files.globStatus(hadoop.Path(f"{escape_glob(self.uri)}/{pattern}"))
        return [Location(self._spark, status.getPath().toString()) for status in found or ()]

    def is_folder(self) -> bool:
        return self._files.isDirectory(self._path)

    def names(self) -> list[str]:
        return sorted(status.getPath().getName() for status in self._files.listStatus(self._path))

    def paths(self) -> list[str]:
        """Of the files in this folder and all below it, relative to it."""
        found = []
        for status in self._files.listStatus(self._path):
            name = status.getPath().getName()
            found += (
                [f"{name}/{path}" for path in self.entry(name).paths()] if status.isDirectory() else [name]
            )
        return sorted(found)

    def is_vacant(self) -> bool:
        """Whether writing here would destroy nothing."""
        return not self.exists() or (self.is_folder() and not self.names())

    def holds(self, other: "Location") -> bool:
        return f"{other.uri}/".startswith(f"{self.uri.rstrip('/')}/")

    def beside(self, purpose: str) -> "Location":
        return Location(self._spark, f"{self.uri}.{purpose}-{uuid.uuid4().hex[:8]}")

    def make_folder(self) -> None:
        if not self._files.mkdirs(self._path):
            raise OSError(f"cannot create {self}")

    def read_text(self) -> str:
        stream = self._files.open(self._path)
        try:
            reader = context_of(self._spark)._jvm.org.apache.commons.io.IOUtils
            return bytes(reader.toByteArray(stream)).decode(errors="replace")
        finally:
            stream.close()

    def first_line(self, is_zipped: bool) -> str | None:
        java, stream = context_of(self._spark)._jvm.java, self._files.open(self._path)
        try:
            if is_zipped:
                stream = java.util.zip.GZIPInputStream(stream)
            return java.io.BufferedReader(java.io.InputStreamReader(stream, "UTF-8")).readLine()
        finally:
            stream.close()

    def write_text(self, text: str) -> None:
        stream = self._files.create(self._path)
        try:
            stream.write(bytearray(text.encode()))
        finally:
            stream.close()

    def move_to(self, target: "Location") -> None:
        if not self._files.rename(self._path, target._path):
            raise OSError(f"cannot move {self} to {target}")

    def delete(self) -> None:
        self._files.delete(self._path, True)


def refuse_overlap(target: Location, inputs: Iterable[Location]) -> None:
    for source in inputs:
        if target.holds(source) or source.holds(target):
            raise InputError(f"{target} overlaps the input {source}; write somewhere else")


@contextmanager
def staging_folder(target: Location) -> Iterator[Location]:
    """A scratch folder next to `target`. Made before the work, it also shows that we can write there."""
    folder = target.beside("incomplete")
    folder.make_folder()
    try:
        yield folder
    finally:
        folder.delete()


def move_into_place(finished: Location, target: Location) -> None:
    """Give `finished` the name `target`. What was there is deleted only once that has worked.

    On an object store a rename copies each file and then deletes it, and can stop anywhere.
    """
    previous = target.beside("previous")
    is_cleared = False
    try:
        if target.exists():
            target.move_to(previous)
        is_cleared = True
        finished.move_to(target)
    except BaseException as failure:
        try:
            if is_cleared:
                target.delete()
            _put_back(previous, target)
        except Exception:
            if previous.exists():
                raise OSError(
                    f"cannot replace {target}; to restore it, copy the files of {previous} over it"
                ) from failure
        raise
    previous.delete()


def _put_back(moved: Location, home: Location) -> None:
    """A file that is still at home is the original, and its copy may be cut short."""
    if not moved.exists():
        return
    if not home.exists():
        moved.move_to(home)
        return
    if moved.is_folder():
        for name in moved.names():
            _put_back(moved.entry(name), home.entry(name))
    moved.delete()


def is_local(spark: SparkSession, path: str) -> bool:
    """Whether a classic session takes `path` for one on the machine's own disk. It opens no file system."""
    hadoop = context_of(spark)._jvm.org.apache.hadoop.fs
    default = hadoop.FileSystem.getDefaultUri(spark._jsparkSession.sessionState().newHadoopConf())
    return (hadoop.Path(path).toUri().getScheme() or default.getScheme()) == "file"


def escape_glob(path: str) -> str:
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def remove_folder(spark: SparkSession, path: str) -> None:
    """Where only Spark's own writer has the credentials, that can still empty a folder."""
    try:
        remove(spark, path)
    except Exception:
        spark.sql("SELECT '' WHERE false").write.mode("overwrite").text(path)


def remove(spark: SparkSession, path: str) -> None:
    """Delete a file or folder by the call that Spark ML makes before it overwrites one."""
    if context := context_of(spark):
        remover = context._jvm.org.apache.spark.ml.util.FileSystemOverwrite()
        remover.handleOverwrite(path, True, spark._jsparkSession)
        return
    from pyspark.ml.connect.serialize import serialize
    from pyspark.ml.util import ML_CONNECT_HELPER_ID
    from pyspark.sql.connect.proto import Command

    # PySpark's own wrapper sends this to the thread's active session, which may be another one or none.
    command = Command()
    call = command.ml_command.fetch
    call.obj_ref.id = ML_CONNECT_HELPER_ID
    call.methods.add(method="handleOverwrite", args=serialize(spark.client, path, True))
    spark.client.execute_command(command)
