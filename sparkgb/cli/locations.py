"""Paths in any session. Over Spark Connect they are the server's, and only Spark's own calls reach them."""

import re
import uuid
from contextlib import nullcontext
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from sparkgb.cli.failure import describe
from sparkgb.core.base.errors import InputError
from sparkgb.core.base.folders import tidying
from sparkgb.engines.spark import files, folders
from sparkgb.engines.spark.cluster import context_of
from sparkgb.engines.spark.files import Location, escape_glob


def locate(spark: SparkSession, path: str) -> Location:
    return Location(spark, path) if context_of(spark) else ServerLocation(spark, _qualified(spark, path))


def folders_of(spark: SparkSession, uris: list[str]) -> list[Location]:
    """Of files as `inputFiles` gives them."""
    return _known(spark, {unquote(uri).rpartition("/")[0] for uri in uris})


def files_at(spark: SparkSession, uris: list[str]) -> list[Location]:
    return _known(spark, set(map(unquote, uris)))


class ServerLocation(Location):
    """It sees no empty folders, and lists no names that start with a dot or an underscore.

    Spark cannot name a file, so text is written as a folder of one part.
    """

    def __init__(self, spark: SparkSession, uri: str) -> None:
        self._spark, self.uri = spark, _plain(uri)
        self.name = self.uri.rpartition("/")[2]

    def __truediv__(self, name: str) -> Location:
        return ServerLocation(self._spark, f"{self.uri}/{name}")

    def entry(self, name: str) -> Location:
        return self / name

    def exists(self) -> bool:
        return self._listed(escape_glob(self.uri)) is not None

    def matches_anything(self) -> bool:
        return self._listed(self.uri) is not None

    def is_folder(self) -> bool:
        return self._listed(escape_glob(self.uri)) not in (None, [self.uri])

    def names(self) -> list[str]:
        return sorted({path.partition("/")[0] for path in self.paths()})

    def paths(self) -> list[str]:
        return [uri.removeprefix(f"{self.uri}/") for uri in self._listed(escape_glob(self.uri)) or ()]

    def read_text(self) -> str:
        rows = folders.text_of(self._spark, escape_glob(self.uri), wholetext=True).collect()
        return "".join(row.value for row in rows)

    def write_text(self, text: str) -> None:
        folders.SparkFolder(self._spark, self.uri).add("", text.removesuffix("\n"))

    def move_to(self, target: Location) -> None:
        """Only of text, which is copied."""
        target.write_text(self.read_text())
        with tidying(self) if self.name.startswith("_") else nullcontext():  # a hidden one does no harm
            self.delete()

    def check_removable(self) -> None:
        """Some servers refuse to delete. Ask before anything is changed."""
        try:
            (self / f"_absent-{uuid.uuid4().hex}").delete()
        except Exception as error:
            raise InputError(
                f"cannot replace {self}, since the server does not delete: {describe(error)}"
            ) from error

    def delete(self) -> None:
        files.remove(self._spark, self.uri)

    def _listed(self, glob: str) -> list[str] | None:
        found = folders.files_under(self._spark, glob)
        return found and [_plain(unquote(uri)) for uri in found]


def _known(spark: SparkSession, uris: set[str]) -> list[Location]:
    kind = Location if context_of(spark) else ServerLocation
    return [kind(spark, uri) for uri in sorted(uris)]


def _qualified(spark: SparkSession, path: str) -> str:
    """The server gives the full URI of a path only when it fails to find it."""
    if not path:
        raise InputError("the path is empty")
    absent = f"/absent-{uuid.uuid4().hex}"
    try:
        spark.read.text(escape_glob(path) + absent).inputFiles()
    except AnalysisException as error:
        if found := re.search(f"Path does not exist: (.*){absent}", str(error)):
            return re.sub(r"\\(.)", r"\1", found[1])
        raise
    raise InputError(f"the server cannot tell where {path} is")


def _plain(uri: str) -> str:
    """As Hadoop spells it."""
    return re.sub(r"\A(\w+):///", r"\1:/", uri)
