"""Split CSV files into rows of text, and refuse any file in which a row could be lost or misaligned.

Spark's reader alone would pad short rows, cut long ones, let an unclosed quote swallow the rest of a
file, and take every file's columns to be in the first file's order.
"""

import csv
import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from sparkgb.cli.failure import root_cause
from sparkgb.core.base.errors import InputError

log = logging.getLogger("sparkgb")

DELIMITERS = ",\t;|"
QUOTE_STYLES = ("doubled", "backslash", "none")
SAMPLE_LINES = 50
REPLACEMENT_CHARACTER = "\ufffd"
RAGGED = "_ragged"
QUOTE_ADVICE = (
    'fix the file, or pass --quotes backslash if it writes \\" for a quote, '
    "or --quotes none if its quotes are plain text"
)


@dataclass(frozen=True)
class Dialect:
    encoding: str = "utf-8"
    delimiter: str | None = None
    quotes: str = "doubled"

    @property
    def is_utf8(self) -> bool:
        return self.encoding.lower() in ("utf-8", "utf8")


def read_rows(spark: SparkSession, path: str, dialect: Dialect, folder_columns: list[str]) -> DataFrame:
    """Every data row as strings. `folder_columns` are those of `key=value` folders under `path`."""
    lines = _read_lines(spark, path, dialect)
    sample = lines.take(SAMPLE_LINES)
    if any(line.undecodable for line in sample):
        raise _undecodable(path, dialect)
    delimiter, width = _find_layout([line.text for line in sample], path, dialect)
    spans_lines = _check_lines(lines, delimiter, dialect)

    fields = [f"_field{position}" for position in range(width)]
    schema = StructType([StructField(name, StringType()) for name in [*fields, RAGGED, *folder_columns]])
    rows = spark.read.csv(
        path,
        schema=schema,
        sep=delimiter,
        encoding="UTF-8" if dialect.is_utf8 else dialect.encoding,
        quote="" if dialect.quotes == "none" else '"',
        escape="\\" if dialect.quotes == "backslash" else '"',
        unescapedQuoteHandling="RAISE_ERROR",
        # One task reads a whole file in this mode, so it is used only where lines cannot be.
        multiLine=spans_lines or not dialect.is_utf8,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        mode="PERMISSIVE",
        columnNameOfCorruptRecord=RAGGED,
    ).toDF(*fields, RAGGED, *(f"_folder{position}" for position in range(len(folder_columns))))

    # A long row keeps only its first fields, so those being empty does not make it blank.
    has_surplus = F.coalesce(F.col(RAGGED).rlike(rf'[^\s"{_pattern(delimiter)}]'), F.lit(False))
    is_blank = (F.concat_ws("", *fields) == "") & ~has_surplus
    try:
        header = list(rows.where(~is_blank).select(*fields).take(1)[0])
        is_header = F.array(*fields).eqNullSafe(F.array(*(F.lit(name).cast("string") for name in header)))
        _check_rows(rows, fields, is_blank, is_header)
    except Exception as error:
        if "Unescaped quote" not in root_cause(error):
            raise
        raise InputError(f"{path} has a stray quote inside a quoted value; {QUOTE_ADVICE}") from error
    data = rows.where(~is_blank & ~is_header).drop(RAGGED)
    return _name_columns(data, [*header, *folder_columns], path)


def _read_lines(spark: SparkSession, path: str, dialect: Dialect) -> DataFrame:
    if dialect.is_utf8:
        lines = spark.read.schema("_line string").text(path)
        # These are still the file's bytes: take out the replacement characters that it really has.
        suspect = F.replace(F.col("_line"), F.lit(REPLACEMENT_CHARACTER), F.lit(""))
    else:
        # Only the CSV reader decodes other encodings; with no quote or real delimiter it yields lines.
        lines = spark.read.csv(
            path, schema="_line string", sep="\x1f", quote="", encoding=dialect.encoding, multiLine=True
        )
        suspect = F.col("_line")
    return lines.select(
        F.coalesce("_line", F.lit("")).alias("text"),
        suspect.rlike(rf"[{REPLACEMENT_CHARACTER}\x00]").alias("undecodable"),
        F.input_file_name().alias("file"),
    )


def _find_layout(sample: list[str], path: str, dialect: Dialect) -> tuple[str, int]:
    """The delimiter and the number of columns, from the first lines."""
    widths = {mark: _row_widths(sample, mark, dialect) for mark in dialect.delimiter or DELIMITERS}
    if not all(widths.values()):
        raise InputError(f"{path} is empty")
    in_header = [mark for mark, rows in widths.items() if rows[0] > 1]
    if not in_header:
        mark = next(iter(widths))
        if any(min(rows[-3:]) > 1 for rows in widths.values()):
            first = next(line for line in sample if line.strip())
            raise InputError(
                f"{path} starts with {shorten(first)}, which is not a header for the rows below it; "
                "remove the lines above the column names, or pass --delimiter"
            )
        return mark, 1
    fitting = [mark for mark in in_header if len(set(widths[mark])) == 1] or in_header
    if len(fitting) > 1:
        choices = " or ".join(map(repr, fitting))
        raise InputError(f"the columns of {path} could be separated by {choices}; pass --delimiter")
    return fitting[0], widths[fitting[0]][0]


def _row_widths(sample: list[str], delimiter: str, dialect: Dialect) -> list[int]:
    rows = csv.reader(
        sample,
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if dialect.quotes == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if dialect.quotes == "backslash" else None,
        skipinitialspace=True,
    )
    widths = []
    # The csv module stops at a very long value. The rows before it are enough.
    with suppress(csv.Error):
        for row in rows:
            if "".join(row).strip(DELIMITERS + ' "'):
                widths.append(len(row))
    return widths


def _check_lines(lines: DataFrame, delimiter: str, dialect: Dialect) -> bool:
    """Check decoding and quotes in every file, and tell whether any value runs over a line break."""
    text = F.col("text")
    if dialect.quotes == "backslash":
        text = F.regexp_replace(text, r"\\.", "")
    elif dialect.quotes == "none":
        text = F.lit("")
    mark = _pattern(delimiter)
    field = rf' *+(?:(?:"[^"]*+")++ *+|(?!")[^{mark}]*+)'
    is_whole_row = ~text.contains('"') | text.rlike(rf"\A{field}(?:{mark}{field})*+\z")
    quote_count = F.length(text) - F.length(F.translate(text, '"', ""))

    files = lines.groupBy("file").agg(
        F.max("undecodable").alias("undecodable"),
        F.max(~is_whole_row).alias("spans_lines"),
        (F.sum(quote_count) % 2 == 1).alias("odd_quotes"),
    )
    notable = files.where(F.col("undecodable") | F.col("spans_lines")).orderBy("file").collect()
    for file in notable:
        if file.undecodable:
            raise _undecodable(_readable(file.file), dialect)
        if file.odd_quotes:
            raise InputError(f"{_readable(file.file)} has a quote that is never closed; {QUOTE_ADVICE}")
    return bool(notable)


def _check_rows(rows: DataFrame, fields: list[str], is_blank: Column, is_header: Column) -> None:
    kind = (
        F.when(is_blank, F.when(F.col(RAGGED).isNull(), "blank").otherwise("nothing"))
        .when(F.col(RAGGED).isNotNull(), "ragged")
        .when(is_header, "header")
        .otherwise("data")
    )
    marked = rows.select(F.input_file_name().alias("file"), kind.alias("kind"), *fields)
    counts = {(file, kind): n for file, kind, n in marked.groupBy("file", "kind").count().collect()}
    for file, found in sorted(counts):
        if found in ("data", "ragged") and (file, "header") not in counts:
            raise InputError(f"{_readable(file)} does not have the same header as the other files")
        if found == "ragged":
            example = marked.where((F.col("file") == file) & (F.col("kind") == "ragged")).take(1)[0]
            start = ", ".join(value or "" for value in example[2:]).rstrip(", ")
            raise InputError(
                f"{_readable(file)} has {counts[file, found]} row(s) with more or fewer values than the "
                f"{len(fields)} in its first line, such as {shorten(start)}; the first line must name "
                "the columns, and a value that holds the delimiter needs quotes"
            )
    blank = sum(n for (_, found), n in counts.items() if found == "blank")
    repeated = sum(n - 1 for (_, found), n in counts.items() if found == "header")
    if blank:
        log.warning("skipped %d row(s) with no values", blank)
    if repeated:
        log.warning("skipped %d row(s) that repeat the header", repeated)


def _name_columns(data: DataFrame, header: list[str | None], path: str) -> DataFrame:
    """Apply the header. Spreadsheets save columns with neither name nor values, which are dropped."""
    names = {field: (name or "").strip() for field, name in zip(data.columns, header, strict=True)}
    unnamed = [field for field, name in names.items() if not name]
    counts = data.select(*map(F.count, unnamed)).take(1)[0] if unnamed else ()
    for field, count in zip(unnamed, counts, strict=True):
        if count:
            names[field] = f"_c{data.columns.index(field)}"
            log.warning("a column of %s has no name and is called %s", path, names[field])
        else:
            del names[field]
    for name, count in Counter(name.lower() for name in names.values()).items():
        if count > 1:
            raise InputError(f"the first line of {path} must name each column once, but repeats {name!r}")
    return data.select(*(F.col(field).alias(name) for field, name in names.items()))


def _undecodable(path: str, dialect: Dialect) -> InputError:
    return InputError(
        f"{path} is not {dialect.encoding} text; pass --encoding, such as windows-1252 or utf-16"
    )


def _pattern(character: str) -> str:
    return rf"\x{{{ord(character):x}}}"


def _readable(uri: str) -> str:
    return unquote(uri).removeprefix("file://")


def shorten(text: str, limit: int = 60) -> str:
    return repr(text if len(text) <= limit else text[:limit] + "...")
