"""A `Folder` on any file system that Spark can reach. Whichever process writes to it also reads from it."""

import re
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from os.path import commonprefix
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from sparkgb.core.base.errors import InputError
from sparkgb.core.base.folders import PARTS, Folder, LocalFolder, new_part_name
from sparkgb.engines.spark import files
from sparkgb.engines.spark.cluster import context_of


def for_saves(spark: SparkSession, path: str) -> Folder:
    """Through Spark's own reader and writer, which may hold credentials that Hadoop's FileSystem lacks."""
    return _on_the_driver(spark, path) or SparkFolder(spark, path)


def for_checkpoints(spark: SparkSession, path: str) -> Folder:
    """With no job if the driver may write there itself, since the resident engine may hold every slot."""
    if local := _on_the_driver(spark, path):
        return local
    if context_of(spark) is not None:
        with suppress(Exception):  # any fault but a lack of credentials shows again in Spark's writer
            folder, trial = HadoopFolder(spark, path), f"_trial-{uuid.uuid4().hex}"
            folder.add(trial, "")
            folder.remove(trial)
            return folder
    return SparkFolder(spark, path, files.remove_folder)


def _on_the_driver(spark: SparkSession, path: str) -> LocalFolder | None:
    """A local path needs no credentials, and a cluster's executors would each write it to their own disk."""
    if not path:
        raise InputError("the path is empty")
    if context_of(spark) is None or not files.is_local(spark, path):
        return None
    return LocalFolder(str(files.Location(spark, path)))


class SparkFolder:
    def __init__(
        self, spark: SparkSession, path: str, remove: Callable[[SparkSession, str], None] = files.remove
    ) -> None:
        self._spark, self._path, self._remove = spark, path, remove

    def __str__(self) -> str:
        return self._path

    def names(self, subfolder: str = "") -> list[str]:
        """Spark does not list empty folders, or names that start with a dot or an underscore."""
        found = self._files_under(subfolder)
        if not found:
            return []
        # Spark gives full URIs, and only the server knows how much of them a relative path stands for.
        steps = [unquote(uri).split("/") for uri in found]
        for depth in range(min(len(commonprefix(steps)), len(steps[0]) - 1), 0, -1):
            rest = [step for step in [subfolder, *steps[0][depth:]] if step]
            if self._files_under("/".join(rest)) == found[:1]:
                names = {path[depth] for path in steps}
                is_sparks_output = not subfolder and any(name.startswith("part-") for name in names)
                return sorted(names | {"_SUCCESS"} if is_sparks_output else names)
        raise NotADirectoryError(self._child(subfolder))

    def read(self, *subfolders: str) -> dict[str, str]:
        pattern = subfolders[0] if len(subfolders) == 1 else "{" + ",".join(subfolders) + "}"
        try:
            return self._read(f"{pattern}/{PARTS}", skip_damaged=False)
        except Exception as error:
            if _is_absent(error):
                return {}
            if "ChecksumException" not in str(error):
                raise
        # One file that was cut short must not hide the whole ones.
        return self._read(f"{pattern}/{PARTS}", skip_damaged=True)

    def add(self, subfolder: str, line: str) -> None:
        context = context_of(self._spark)
        # From a list, a classic session makes as many partitions as it has cores.
        rows = context.parallelize([(line,)], 1) if context else [(line,)]
        frame = self._spark.createDataFrame(rows, "value string").coalesce(1)
        frame.write.mode("append").text(self._child(subfolder), compression="none")

    def remove(self, name: str) -> None:
        self._remove(self._spark, self._child(name))

    def _child(self, name: str) -> str:
        return f"{self._path.rstrip('/')}/{name}" if name else self._path

    def _files_under(self, name: str) -> list[str]:
        return files_under(self._spark, files.escape_glob(self._child(name))) or []

    def _read(self, pattern: str, skip_damaged: bool) -> dict[str, str]:
        # Another writer may be removing its files meanwhile.
        glob = f"{files.escape_glob(self._path)}/{pattern}"
        rows = text_of(self._spark, glob, ignoreMissingFiles=True, ignoreCorruptFiles=skip_damaged)
        lines = defaultdict(list)
        for uri, line in rows.select("_metadata.file_path", "value").collect():
            lines[_last_steps(unquote(uri), pattern)].append(line)
        return {name: "\n".join(found) for name, found in lines.items()}


def files_under(spark: SparkSession, glob: str) -> list[str] | None:
    """Their URIs, or None if nothing matches."""
    try:
        return sorted(text_of(spark, glob).inputFiles())
    except AnalysisException as error:
        if _is_absent(error):
            return None
        raise


def text_of(spark: SparkSession, glob: str, **options: bool) -> DataFrame:
    # Given one path, Spark 4 looks there for a stream's log, and prints a stack trace if it is a glob.
    # A recursive lookup takes each file once.
    return spark.read.options(recursiveFileLookup=True, **options).text([glob, glob])


class HadoopFolder:
    """Read and written by the driver of a classic session."""

    def __init__(self, spark: SparkSession, path: str) -> None:
        self._root = files.Location(spark, path)

    def __str__(self) -> str:
        return str(self._root)

    def names(self, subfolder: str = "") -> list[str]:
        folder = self._root / subfolder
        if not folder.exists():
            return []
        if not folder.is_folder():
            raise NotADirectoryError(str(folder))
        return folder.names()

    def read(self, *subfolders: str) -> dict[str, str]:
        found = {}
        for pattern in (f"{subfolder}/{PARTS}" for subfolder in subfolders):
            for file in self._root.glob(pattern):
                try:
                    found[_last_steps(file.uri, pattern)] = file.read_text().removesuffix("\n")
                except Exception as error:
                    if not re.search("FileNotFoundException|ChecksumException", str(error)):
                        raise
        return found

    def add(self, subfolder: str, line: str) -> None:
        name = new_part_name()
        hidden = self._root / f"{subfolder}/_{name}"
        hidden.write_text(line + "\n")
        hidden.move_to(self._root / f"{subfolder}/{name}")

    def remove(self, name: str) -> None:
        (self._root / name).delete()


def _last_steps(uri: str, pattern: str) -> str:
    return "/".join(uri.split("/")[-1 - pattern.count("/") :])


def _is_absent(error: Exception) -> bool:
    return isinstance(error, AnalysisException) and "PATH_NOT_FOUND" in str(error)
