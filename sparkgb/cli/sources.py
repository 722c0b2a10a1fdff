"""Find out what `--data` names, and read it."""

import logging
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from urllib.parse import unquote

from pyspark.errors import ParseException
from pyspark.ml.feature import VectorSlicer
from pyspark.sql import DataFrame, SparkSession

from sparkgb.cli.csv_rows import Dialect, read_rows
from sparkgb.cli.csv_types import Notation, apply_types
from sparkgb.core.base.errors import InputError
from sparkgb.engines.spark.files import Location
from sparkgb.ml.columns import column

log = logging.getLogger("sparkgb")

FORMATS = ("parquet", "csv", "libsvm", "table")
FORMAT_OF_SUFFIX = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "csv",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
}


class Source:
    """A data set, opened but not yet typed: a CSV file's columns are all text in `rows`."""

    def __init__(self, spark: SparkSession, data: str, format: str | None, dialect: Dialect) -> None:
        self._spark, self._data = spark, data
        if format == "table" or (format is None and _names_table(spark, data)):
            self.format = "table"
            self.rows = spark.table(data)
            self.locations = _folders_of(spark, self.rows.inputFiles())
            return
        listing = _list_files(spark, data)
        files = listing.inputFiles()
        self.format = format or _format_of(data, files)
        self.locations = [Location(spark, data)]
        if not self.locations[0].exists():
            self.locations = [Location(spark, unquote(file)) for file in files]
        if self.format == "csv":
            own_columns = ("path", "modificationTime", "length", "content")
            folder_columns = [name for name in listing.columns if name not in own_columns]
            self.rows = read_rows(spark, data, dialect, folder_columns)
        else:
            self.rows = spark.read.format(self.format).load(data)

    def require(self, names: list[str]) -> None:
        columns = self.rows.columns
        for name in names:
            if name not in columns:
                shown = ", ".join(columns[:20]) + (", ..." if len(columns) > 20 else "")
                raise InputError(f"{self._data} has no column {name!r}; its columns are {shown}")

    def shape_libsvm(self, label: str, features: str, width: int | None = None) -> None:
        """Name LIBSVM's two columns, and give the vectors a model's width, which the file does not record."""
        found = self.rows.schema["features"].metadata["numFeatures"]
        if width is not None and found < width:
            self.rows = self._spark.read.format("libsvm").load(self._data, numFeatures=width)
        elif width is not None and found > width:
            log.warning("features above %d did not occur in training and are ignored", width)
            slicer = VectorSlicer(inputCol="features", outputCol="known", indices=list(range(width)))
            self.rows = slicer.transform(self.rows).select("label", "known")
        self.rows = self.rows.toDF(label, features)

    def typed(self, kinds: Mapping[str, str | None], notation: Notation) -> DataFrame:
        """The rows, with CSV columns converted to `kinds`. Other formats bring their own types."""
        return apply_types(self.rows, kinds, notation) if self.format == "csv" else self.rows

    def cast_to_text(self, names: list[str]) -> None:
        self.require(names)
        self.rows = self.rows.withColumns({name: column(name).cast("string") for name in names})


def _names_table(spark: SparkSession, data: str) -> bool:
    if not re.fullmatch(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`))*", data):
        return False
    if "`" not in data and Location(spark, data).exists():
        return False
    try:
        return spark.catalog.tableExists(data)
    except ParseException:
        return False


def _folders_of(spark: SparkSession, files: list[str]) -> list[Location]:
    return [Location(spark, folder) for folder in sorted({unquote(f).rpartition("/")[0] for f in files})]


def _list_files(spark: SparkSession, data: str) -> DataFrame:
    location = Location(spark, data)
    if not location.matches_anything():
        raise InputError(f"there is no file, folder or table {data}")
    if (location / "_delta_log").exists():
        raise InputError(f"{data} is a Delta table, whose files include old rows; pass its table name")
    listing = spark.read.format("binaryFile").load(data)
    everything = spark.read.format("binaryFile").load(data, recursiveFileLookup=True).inputFiles()
    if not everything:
        raise InputError(f"{data} has no data files (Spark skips names that start with . or _)")
    if skipped := set(everything) - set(listing.inputFiles()):
        raise InputError(
            f"Spark would skip {unquote(min(skipped))}, which is in a subfolder; "
            "name the files with a pattern such as 'folder/*/*.csv'"
        )
    return listing


def _format_of(data: str, files: list[str]) -> str:
    def by_name(path: str) -> str | None:
        return FORMAT_OF_SUFFIX.get(PurePosixPath(re.sub(r"\.(gz|bz2)$", "", path.lower())).suffix)

    formats = {by_name(file) or by_name(data) for file in files}
    if len(formats) > 1:
        raise InputError(f"{data} holds files of several kinds; pick some with a pattern like 'folder/*.csv'")
    found = formats.pop()
    if found is None:
        raise InputError(f"cannot tell the format of {data} from its name; pass --format parquet|csv|libsvm")
    return found
