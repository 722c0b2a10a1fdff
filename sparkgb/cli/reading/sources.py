"""Find out what `--data` names, and read it."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePosixPath
from urllib.parse import unquote

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import FloatType, NumericType

from sparkgb.cli.locations import files_at, folders_of, locate
from sparkgb.cli.reading.csv_layout import Dialect, Layout, find_layout
from sparkgb.cli.reading.csv_rows import first_lines, read_rows
from sparkgb.cli.reading.csv_totals import refuse_totals
from sparkgb.cli.reading.csv_types import Notation, apply_types
from sparkgb.cli.reading.frames import with_columns
from sparkgb.cli.reading.libsvm import QUERY, Libsvm, Numbering
from sparkgb.cli.reading.parquet import read_parquet
from sparkgb.cli.reading.row_order import PLACE, with_place
from sparkgb.core.base.errors import InputError
from sparkgb.ml.columns import column

FORMAT_OF_SUFFIX = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "csv",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".svmlight": "libsvm",
}

# Row numbers as pandas, Dask and R name them, also after a file was read and saved again.
ROW_NUMBERS = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__|\.\.\.1|row\.?names")
ORIGINAL, KEPT = "_sparkgb_original", "_sparkgb_kept"


class Source:
    """A data set, opened but not yet typed: a CSV file's columns are all text in `rows`."""

    def __init__(
        self,
        spark: SparkSession,
        data: str,
        format: str | None,
        dialect: Dialect,
        expected: Collection[str] = (),
        usual: Dialect | None = None,
    ) -> None:
        """`expected` are a model's columns, and `usual` is the dialect of the file that it was trained on."""
        self.name = data
        self.layout: Layout | None = None
        self.numbering: Numbering | None = None
        self.columns: list[str] = []  # of a LIBSVM file, only once it is shaped
        if format == "table" or (format is None and _names_table(spark, data)):
            self.format = "table"
            self.locations = folders_of(spark, spark.table(data).inputFiles())
            self._open(with_place(spark.table(data)))
            return
        listing = _list_files(spark, data)
        files, location = listing.inputFiles(), locate(spark, data)
        self.format = format or _format_of(data, files)
        self.locations = [location] if location.exists() else files_at(spark, files)
        if self.format == "csv":
            lines = first_lines(spark, data, dialect.encoding)
            if usual and expected and any(set(expected) <= set(row) for row in usual.split(lines)):
                delimiter, quotes = dialect.delimiter or usual.delimiter, dialect.quotes or usual.quotes
                dialect = replace(dialect, delimiter=delimiter, quotes=quotes)
            self.layout = find_layout(lines, dialect, data, expected)
            own_columns = ("path", "modificationTime", "length", "content")
            folder_columns = [name for name in listing.columns if name not in own_columns]
            self._open(read_rows(spark, data, self.layout, folder_columns))
        elif self.format == "libsvm":
            self._libsvm = Libsvm(spark, data)
        else:
            self._open(read_parquet(spark, data, files, data if location.is_folder() else None))

    def _open(self, frame: DataFrame) -> None:
        self.columns = [name for name in frame.columns if name != PLACE]
        self.frame = frame.withColumn(ORIGINAL, F.struct(*map(column, self.columns)))

    def shape_libsvm(self, label: str, features: str, first: int | None, trained: Numbering | None) -> None:
        """Name LIBSVM's columns, and number the features as the model does."""
        self.numbering = self._libsvm.numbering(first, trained)
        frame = self._libsvm.rows(label, features, self.numbering, whole=ORIGINAL)
        self.columns = [name for name in frame.columns if name not in (PLACE, ORIGINAL)]
        original = (column(ORIGINAL if name == features else name).alias(name) for name in self.columns)
        self.frame = frame.withColumn(ORIGINAL, F.struct(*original))

    @property
    def rows(self) -> DataFrame:
        """`frame` without our own columns: PLACE, and ORIGINAL, which keeps each row as it was read."""
        return self.frame.drop(PLACE, ORIGINAL)

    @property
    def bookkeeping(self) -> list[str]:
        """The columns that a writer added for its own use."""
        header = self.layout.header if self.layout and self.layout.dialect.header else []
        unnamed = [f"_c{place}" for place, _ in enumerate(takewhile(lambda name: not name, header))]
        own = [QUERY] if self.format == "libsvm" else unnamed
        return [name for name in self.columns if name in own or ROW_NUMBERS.fullmatch(name)]

    def has(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.columns)

    def name_of(self, asked: str) -> str:
        """That of a column which may differ in case, as Spark would match it."""
        if asked in self.columns:
            return asked
        alike = [name for name in self.columns if name.lower() == asked.lower()]
        if len(alike) != 1:
            shown = ", ".join(self.columns[:20]) + (", ..." if len(self.columns) > 20 else "")
            advice = self.layout.advice if self.layout else ""
            raise InputError(f"{self.name} has no column {asked!r}; its columns are {shown}{advice}")
        return alike[0]

    def require(self, names: Iterable[str]) -> None:
        """Each column takes the name that is asked for."""
        for name in names:
            if (found := self.name_of(name)) != name:
                self.frame = self.frame.withColumnRenamed(found, name)
                self.columns[self.columns.index(found)] = name

    def cast_to_text(self, names: list[str]) -> None:
        self.require(names)
        self.frame = with_columns(self.frame, {name: column(name).cast("string") for name in names})

    def blank_missing(self, name: str, notation: Notation, keep: Collection[str] = ()) -> None:
        """Read NA and NaN as null, even in a CSV column that turns out to be text."""
        if self.format == "csv":
            is_value = column(name).isin(*keep) | ~notation.is_missing(F.trim(column(name)))
            self.frame = self.frame.withColumn(name, F.when(is_value, column(name)))
        elif dict(self.frame.dtypes)[name] in ("float", "double"):
            self.frame = self.frame.withColumn(name, F.when(~F.isnan(column(name)), column(name)))

    def select_rows(
        self, where: str | None, kinds: Mapping[str, str | None], notation: Notation, keep_last_row: bool
    ) -> None:
        """Apply --where, and refuse what is left if it is empty or ends in totals."""
        marked = self._mark(where, kinds, notation) if where else self.frame.withColumn(KEPT, F.lit(True))
        if self.format == "csv" and not keep_last_row:
            refuse_totals(marked, self.columns, KEPT, notation)
        self.frame = marked.where(KEPT).drop(KEPT)
        if self.frame.select(PLACE).isEmpty():
            raise InputError(f"{self.name} has no rows" + (" that meet --where" if where else ""))

    def _mark(self, where: str, kinds: Mapping[str, str | None], notation: Notation) -> DataFrame:
        """Add KEPT. The condition sees typed values, but the rows that it keeps decide the final types."""
        typed = self.frame.withColumn(KEPT, F.struct(*map(column, self.columns)))
        for name in self.columns:
            if re.search(rf"(?<!\w){re.escape(name.replace('`', '``'))}(?!\w)", where, re.IGNORECASE):
                try:
                    typed = self.convert(typed, {name: kinds.get(name)}, notation)
                except InputError:
                    if not re.search("['\"]", where):  # else it may be there to leave out the odd value
                        raise
        try:
            condition = typed.select(F.expr(where)).schema[0].dataType.simpleString()
            if condition != "boolean":
                raise InputError(f"--where must be true or false for each row, but {where!r} is {condition}")
            untyped = (F.col(KEPT)[name].alias(name) for name in self.columns)
            return typed.select(*untyped, PLACE, ORIGINAL, F.expr(where).alias(KEPT))
        except (AnalysisException, ParseException) as error:
            raise InputError(f"--where {where!r}: {str(error).strip().splitlines()[0]}") from error

    def typed(self, kinds: Mapping[str, str | None], notation: Notation) -> DataFrame:
        return self.convert(self.rows, kinds, notation)

    def convert(self, frame: DataFrame, kinds: Mapping[str, str | None], notation: Notation) -> DataFrame:
        """Give CSV columns their `kinds`. Other formats bring their own types, but may spell a gap -999."""
        if self.format == "csv":
            return apply_types(frame, kinds, notation)
        blanked = {}
        for field in frame.schema:
            if notation.missing_numbers and field.name in kinds and isinstance(field.dataType, NumericType):
                precision = "float" if isinstance(field.dataType, FloatType) else "double"
                gaps = [F.lit(number).cast(precision) for number in notation.missing_numbers]
                blanked[field.name] = F.when(~column(field.name).isin(gaps), column(field.name))
        return with_columns(frame, blanked)


def table_parts(name: str) -> list[str]:
    """Those of a name such as sales.`north east`, or none if it cannot name a table."""
    part = r"\w+|`(?:[^`]|``)+`"
    found = re.findall(part, name) if re.fullmatch(rf"(?:{part})(?:\.(?:{part}))*", name) else []
    return [own[1:-1].replace("``", "`") if own[0] == "`" else own for own in found]


def _names_table(spark: SparkSession, data: str) -> bool:
    if not table_parts(data):
        return False
    if "`" not in data and locate(spark, data).exists():
        return False
    try:
        return spark.catalog.tableExists(data)
    except ParseException:
        return False


def _list_files(spark: SparkSession, data: str) -> DataFrame:
    location = locate(spark, data)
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
