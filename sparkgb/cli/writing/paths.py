"""Scores in one CSV file, or in a folder."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

from pyspark.sql import DataFrame, DataFrameWriter

from sparkgb.cli.failure import describe
from sparkgb.cli.locations import ServerLocation
from sparkgb.cli.models import PREDICTED_LABEL, param, points_of
from sparkgb.cli.reading.row_order import PLACE
from sparkgb.cli.writing.output import CSV_OPTIONS, Output, partitioned
from sparkgb.core.base.folders import tidying
from sparkgb.engines.spark.files import Location, move_into_place, staging_folder

MARKER, SUCCESS = "_SCORES-", "_SUCCESS"
LAST_COLUMNS = ("predictionCol", "predictedLabelCol", "leafCol", "contributionsCol", "reasonsCol")


class _AtPath(Output):
    def __init__(self, target: Location, overwrite: bool) -> None:
        super().__init__(str(target), overwrite)
        self._target = target

    def _locations(self) -> list[Location]:
        return [self._target]

    def _is_vacant(self) -> bool:
        return self._target.is_vacant()


class OneFile(_AtPath):
    as_csv = True

    def __init__(self, target: Location, overwrite: bool, model: Any, suffix: str) -> None:
        super().__init__(target, overwrite)
        self._model, self._is_zipped = model, suffix.endswith(".gz")
        self._delimiter = "\t" if suffix.startswith(".tsv") else ","

    def write(self, rows: DataFrame) -> None:
        writer = rows.repartition(1).sortWithinPartitions(PLACE).drop(PLACE).write.options(**CSV_OPTIONS)
        with staging_folder(self._target) as staging:
            folder = staging / "scores"
            writer.csv(folder.uri, sep=self._delimiter, compression="gzip" if self._is_zipped else None)
            self.check()
            part = next(name for name in folder.names() if name.startswith("part-"))
            move_into_place(folder / part, self._target)

    def _holds_only_scores(self) -> bool:
        """Whether the file is empty, or its header ends as those that `score` writes."""
        if self._target.is_folder():
            return _is_folder_of_scores(self._target)
        header = self._target.first_line(self._is_zipped)
        ours = {"prediction", PREDICTED_LABEL, *(param(self._model, name) for name in LAST_COLUMNS)}
        names = [name.strip('"') for name in re.split("[,\t]", header or "")]
        vectors = "|".join(map(re.escape, {"quantiles", "survival", *points_of(self._model)}))
        while len(names) > 1 and re.fullmatch(rf"(?:{vectors})_\d[\d.e+-]*", names[-1]):
            names.pop()
        return header is None or names[-1] in ours


class Folder(_AtPath):
    def __init__(self, target: Location, overwrite: bool, as_csv: bool, partition_by: Sequence[str]) -> None:
        super().__init__(target, overwrite)
        self.as_csv, self._partition_by = as_csv, partition_by

    def write(self, rows: DataFrame) -> None:
        writer = self._writer(rows)
        with staging_folder(self._target) as staging:
            finished = staging / "scores"
            writer.save(finished.uri)
            (finished / _marker(finished.paths())).write_text("")
            self.check()
            move_into_place(finished, self._target)

    def _holds_only_scores(self) -> bool:
        return _is_folder_of_scores(self._target)

    def _writer(self, rows: DataFrame) -> DataFrameWriter:
        writer = partitioned(rows, self._partition_by)
        return writer.format("csv").options(**CSV_OPTIONS) if self.as_csv else writer.format("parquet")


class ServerFolder(Folder):
    """Spark Connect cannot rename, so the new files join the old ones, which are then removed one by one."""

    _target: ServerLocation

    def write(self, rows: DataFrame) -> None:
        target, writer = self._target, self._writer(rows)
        self.check()
        old = target.paths()
        if old:
            target.check_removable()
        writer.mode("append").save(target.uri)
        try:
            for path in old:
                (target / path).delete()
        except Exception as error:
            raise OSError(
                f"{target} has all the new scores, but old ones such as {path} cannot be removed: "
                f"{describe(error)}"
            ) from error
        (target / _marker(target.paths())).write_text("")
        if old:
            with tidying(target):
                (target / _marker(old)).delete()

    def _holds_only_scores(self) -> bool:
        return self._target.is_folder() and _is_marked(self._target)


def _is_folder_of_scores(folder: Location) -> bool:
    """Any other folder may be too large to list in depth."""
    has_marker = folder.is_folder() and any(name.startswith(MARKER) for name in folder.names())
    return has_marker and _is_marked(folder)


def _is_marked(folder: Location) -> bool:
    paths = folder.paths()
    return any((folder / _marker(paths, has_success)).exists() for has_success in (True, False))


def _marker(paths: Iterable[str], has_success: bool = True) -> str:
    """The name of an empty file that vouches for a folder of scores, until any other file is added to it.

    Spark Connect does not list SUCCESS, which is taken to be there.
    """
    passed_over = re.compile(rf"\A{MARKER}|\A{SUCCESS}\Z|(?:\A|/)(?:\._|\.DS_Store)|\.crc\Z")
    listed = [path for path in paths if not passed_over.search(path)] + [SUCCESS] * has_success
    return MARKER + hashlib.sha256("/".join(sorted(listed)).encode()).hexdigest()[:16]
