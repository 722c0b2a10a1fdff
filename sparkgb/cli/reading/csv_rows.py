"""Split CSV files into rows of text, and refuse any file in which a row could be lost or misaligned.

Spark's reader alone would pad short rows, cut long ones, let an unclosed quote swallow the rest of a
file, and take every file's columns to be in the first file's order.
"""

import logging
import re
from collections import Counter
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from sparkgb.cli.failure import root_cause, shorten
from sparkgb.cli.reading.csv_layout import Dialect, Layout
from sparkgb.cli.reading.row_order import FILE, PLACE, ROW, with_place
from sparkgb.core.base.errors import InputError

log = logging.getLogger("sparkgb")

SAMPLE_LINES = 100
RAGGED = "_ragged"
PADDING = ' \t\r\n\xa0\ufeff"\\'  # left out when rows are compared, since readers differ on it
QUOTE_ADVICE = (
    'fix the file, or pass --quotes backslash if it writes \\" for a quote, '
    "or --quotes none if its quotes are plain text"
)


def first_lines(spark: SparkSession, path: str, encoding: str) -> list[str]:
    """Of one of the files."""
    sample = _read_lines(spark, path, encoding).take(SAMPLE_LINES)
    if any(line.undecodable for line in sample):
        raise _undecodable(path, encoding)
    return [line.text.lstrip("\ufeff") for line in sample if line.file == sample[0].file]


def read_rows(spark: SparkSession, path: str, layout: Layout, folder_columns: list[str]) -> DataFrame:
    """Every data row as strings, with its PLACE. `folder_columns` are those of `key=value` folders."""
    dialect, width = layout.dialect, len(layout.header)
    fields = [f"_field{position}" for position in range(width)]
    reader = spark.read.schema(
        StructType([StructField(name, StringType()) for name in [*fields, RAGGED, *folder_columns]])
    ).options(
        sep=dialect.delimiter,
        encoding=dialect.encoding,
        quote="" if dialect.quotes == "none" else '"',
        escape="\\" if dialect.quotes == "backslash" else '"',
        unescapedQuoteHandling="RAISE_ERROR",
        # One task reads a whole file in this mode, so it is used only where lines cannot be.
        multiLine=_check_lines(spark, path, dialect) or not _is_utf8(dialect.encoding),
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        columnNameOfCorruptRecord=RAGGED,
    )

    def read(header: bool) -> DataFrame:
        # The cells travel as one array: Spark's optimiser takes 2^n steps for a filter on n renamed columns.
        cells = F.array(*fields, *(F.col(f"`{name}`") for name in folder_columns)).alias("cells")
        rows = with_place(reader.csv(path, header=header)).select(cells, RAGGED, PLACE)
        text = F.concat_ws("\x1f", F.slice("cells", 1, width))
        # A long row keeps only its first cells, so those being empty does not make it blank.
        surplus = F.col(RAGGED).rlike(rf'[^\s"{_pattern(dialect)}]')
        rows = rows.withColumn("text", text).withColumn("key", F.translate("text", PADDING, ""))
        return rows.where(F.col("text").rlike(rf"[^\x1f{_escaped(PADDING)}]") | surplus)

    header = "\x1f".join(filter(None, layout.header)).translate(str.maketrans("", "", PADDING))
    try:
        titles = _find_titles(read(False), header, len(layout.titles)) if layout.titles else []
        rows = read(False).where(~F.col("key").isin(titles)) if titles else read(False)
        _check_rows(rows, header, width)
    except Exception as error:
        if "Unescaped quote" not in root_cause(error):
            raise
        raise InputError(f"{path} has a stray quote inside a quoted value; {QUOTE_ADVICE}") from error
    if header and layout.opens_file and (width == 1 or not re.search(r"[^\W\d]", header)):
        rows = read(True)  # a row of data could equal this header
    elif header:
        rows = rows.where(~_has_key(header))
    return _name_columns(rows, [*layout.header, *folder_columns], path)


def _has_key(key: str) -> Column:
    """Making a row's key costs more than parsing it, so its first letters rule most rows out."""
    start = "".join(f"[{_escaped(PADDING)}]*+{_escaped(letter)}" for letter in key[:16])
    return F.when(F.col("text").rlike(rf"\A{start}"), F.col("key") == key).otherwise(False)


def _read_lines(spark: SparkSession, path: str, encoding: str) -> DataFrame:
    if _is_utf8(encoding):
        lines = spark.read.schema("_line string").text(path)
        # These are still the file's bytes: take out the replacement characters that it really has.
        suspect = F.replace(F.col("_line"), F.lit("\ufffd"), F.lit(""))
    else:
        # Only the CSV reader decodes other encodings; with no quote or real delimiter it yields lines.
        lines = spark.read.csv(path, "_line string", sep="\x1f", quote="", encoding=encoding, multiLine=True)
        suspect = F.col("_line")
    return lines.select(
        F.coalesce("_line", F.lit("")).alias("text"),
        suspect.rlike(r"[\ufffd\x00]").alias("undecodable"),
        F.input_file_name().alias("file"),
    )


def _check_lines(spark: SparkSession, path: str, dialect: Dialect) -> bool:
    """Check decoding and quotes in every file, and tell whether any value runs over a line break."""
    text = F.lit("") if dialect.quotes == "none" else F.col("text")
    if dialect.quotes == "backslash":
        text = F.regexp_replace(text, r"\\.", "")
    mark = _pattern(dialect)
    field = rf' *+(?:(?:"[^"]*+")++ *+|(?!")[^{mark}]*+)'
    is_whole_row = ~text.contains('"') | text.rlike(rf"\A{field}(?:{mark}{field})*+\z")
    quote_count = F.octet_length(text) - F.octet_length(F.replace(text, F.lit('"'), F.lit("")))
    files = _read_lines(spark, path, dialect.encoding).groupBy("file")
    found = files.agg(F.max("undecodable"), F.max(~is_whole_row), F.sum(quote_count)).collect()
    for file, undecodable, spans_lines, quotes in sorted(found):
        if undecodable:
            raise _undecodable(readable(file), dialect.encoding)
        if spans_lines and quotes % 2:
            raise InputError(f"{readable(file)} has a quote that is never closed; {QUOTE_ADVICE}")
    return any(spans_lines for _, _, spans_lines, _ in found)


def _find_titles(rows: DataFrame, header: str, most: int) -> list[str]:
    """The keys of the rows above the header. Each file may have a title of its own."""
    line = F.row_number().over(Window.partitionBy(FILE).orderBy(PLACE))
    tops = rows.select(F.col(FILE), line.alias("line"), "key").where(F.col("line") <= most + 1).collect()
    starts = {top.file: top.line for top in sorted(tops, reverse=True) if top.key == header}
    titles = [top.key for top in tops if top.line < starts.get(top.file, 0)]
    if rows.where(F.col("key").isin(titles)).count() > len(titles):
        raise InputError("a line above the header occurs again among the rows; delete the titles")
    if titles:
        log.info("skipped %d line(s) above the header", len(titles))
    return titles


def _check_rows(rows: DataFrame, header: str, width: int) -> None:
    is_header = _has_key(header) & F.lit(bool(header))
    is_ragged = F.col(RAGGED).isNotNull() & ~is_header
    files = rows.groupBy(FILE).agg(F.min_by(is_header, ROW), F.count_if(is_ragged))
    for file, has_header, ragged in sorted(files.collect()):
        if header and not has_header:
            raise InputError(f"{readable(file)} does not start with the same header as the other files")
        if ragged:
            cells = rows.where(is_ragged & (F.col(FILE) == file)).take(1)[0].cells[:width]
            raise InputError(
                f"{readable(file)} has {ragged} row(s) with more or fewer values than its {width} column(s), "
                f"such as {shorten(', '.join(cell or '' for cell in cells).rstrip(', '))}; "
                "a value that holds the delimiter needs quotes"
            )


def _name_columns(rows: DataFrame, header: list[str], path: str) -> DataFrame:
    names = {place: name or f"_c{place}" for place, name in enumerate(header)}
    if any(header) and (unnamed := [place for place, name in enumerate(header) if not name]):
        # Spreadsheets save columns with neither name nor values.
        counts = rows.select(*(F.count(F.col("cells")[place]) for place in unnamed)).collect()[0]
        names = {
            place: name for place, name in names.items() if header[place] or counts[unnamed.index(place)]
        }
    for name, count in Counter(name.lower() for name in names.values()).items():
        if count > 1:
            raise InputError(
                f"the header of {path} must name each column once, but repeats {name!r}; "
                "if that line is data, pass --no-header"
            )
    return rows.select(*(F.col("cells")[place].alias(name) for place, name in names.items()), PLACE)


def _undecodable(path: str, encoding: str) -> InputError:
    return InputError(f"{path} is not {encoding} text; pass --encoding, such as windows-1252 or utf-16")


def _is_utf8(encoding: str) -> bool:
    return encoding.lower() in ("utf-8", "utf8")


def _pattern(dialect: Dialect) -> str:
    return _escaped(dialect.delimiter or ",")


def _escaped(text: str) -> str:
    return "".join(rf"\x{{{ord(letter):x}}}" for letter in text)


def readable(uri: str) -> str:
    return re.sub("^file:(//)?", "", unquote(uri))
