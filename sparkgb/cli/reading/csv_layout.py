"""Find a CSV file's dialect and header from its first lines. DuckDB proposes them, and needs no Spark."""

import csv
import io
import re
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import mode
from typing import Any

from sparkgb.cli.failure import shorten
from sparkgb.core.base.errors import InputError

DELIMITERS = ",\t;|"
QUOTE_STYLES = ("doubled", "backslash", "none")
MISSING_WORDS = ("", "na", "n/a", "#n/a", "null", "nan")
Rows = list[list[str]]


@dataclass(frozen=True)
class Dialect:
    """What is None is found from the file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    quotes: str | None = None
    header: bool | None = None

    def split(self, lines: list[str]) -> Rows:
        """The rows that hold any value."""
        csv.field_size_limit(2**31 - 1)
        rows = csv.reader(
            (line + "\n" for line in lines),
            delimiter=self.delimiter or ",",
            quoting=csv.QUOTE_NONE if self.quotes == "none" else csv.QUOTE_MINIMAL,
            escapechar="\\" if self.quotes == "backslash" else None,
            skipinitialspace=True,
        )
        return [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    titles: Rows  # above the header
    header: list[str]  # a name or "" for each column
    opens_file: bool = False  # whether the header is the very first line
    advice: str = ""  # for a user who misses a column


def find_layout(lines: list[str], given: Dialect, path: str, expected: Collection[str] = ()) -> Layout:
    """`expected` are the columns of a model, which settle whether a line is the header."""
    if not given.split(lines):
        raise InputError(f"{path} is empty")
    dialect, titles, (first, *below) = _find_table(lines, given, path)
    width = mode(map(len, below or [first]))
    first = _aligned(first, below, lines[-1]) or first
    verdict = _first_row_is([first, *below])
    has_header = given.header
    if has_header is None and expected and set(expected) <= set(first):
        has_header = True
    elif has_header is None and expected and all(re.fullmatch(r"_c\d+", name) for name in expected):
        has_header = verdict == "header" or (verdict == "unknown" and bool(titles))
    if has_header is False:
        return Layout(replace(dialect, header=False), [], [""] * width)
    if has_header is None and verdict == "data":
        above = f", and {shorten(' '.join(titles[-1]))} above it does not name each column" if titles else ""
        raise InputError(
            f"the first row of {path}, {shorten(', '.join(first))}, looks like data{above}; pass --no-header "
            "to call the columns _c0, _c1 and so on, or --header if these are their names"
        )
    is_sure = has_header or (verdict == "header" and not any(map(_is_number, first)))
    advice = "" if is_sure else "; if its first line is data, pass --no-header"
    return Layout(
        replace(dialect, header=True), titles, first, bool(dialect.split(lines[:1])) and not titles, advice
    )


def _find_table(lines: list[str], given: Dialect, path: str) -> tuple[Dialect, Rows, Rows]:
    """The dialect, the titles and the table. DuckDB's own count of lines to skip can take in data."""
    for start in range(1 if given.header is False else min(len(lines), 30)):
        dialect = _sniff_dialect("\n".join(lines[start:]), given)
        rows = dialect.split(lines[start:])
        if rows and _starts_table(rows, lines[-1]) and (not start or len(rows[min(1, len(rows) - 1)]) > 1):
            for other in "" if given.delimiter else sorted(set(DELIMITERS) - {dialect.delimiter}):
                widths = set(map(len, replace(dialect, delimiter=other).split(lines[start:])))
                if len(widths) == 1 and widths != {1}:
                    if len(set(map(len, rows))) > 1:
                        return _find_table(lines, replace(given, delimiter=other), path)
                    choices = f"{dialect.delimiter!r} or {other!r}"
                    raise InputError(
                        f"the columns of {path} could be separated by {choices}; pass --delimiter"
                    )
            return dialect, dialect.split(lines[:start]), rows
    # One column, or rows of all lengths, which the reader goes on to refuse.
    dialect = replace(given, delimiter=given.delimiter or max(DELIMITERS, key="".join(lines[:2]).count))
    return dialect, [], dialect.split(lines)


def _sniff_dialect(text: str, given: Dialect) -> Dialect:
    # Quoted values are masked, since the sample may end inside one.
    masked = re.sub(r'(?<![^,;|\s])"(?:[^"]|"")*+"', "x", text)
    delimiter = given.delimiter or _sniff(masked, "quote='', ignore_errors=true")["Delimiter"]
    is_escaped = '\\"' in text and _sniff(text, "quote='\"', ignore_errors=true")["Escape"] == "\\"
    quotes = given.quotes or ("backslash" if is_escaped else "doubled")
    return replace(given, delimiter=delimiter, quotes=quotes)


def _starts_table(rows: Rows, last_line: str) -> bool:
    first = _aligned(rows[0], rows[1:], last_line)
    if not first or len(first) == 1:
        return False
    # A title may be as wide as the table. It shows by the columns that it leaves unnamed, or by a date.
    used = [name for place, name in enumerate(first) if any(any(row[place : place + 1]) for row in rows)]
    names = used[next((place for place, name in enumerate(used) if name), 0) :]
    if 2 * names.count("") >= len(names):
        return False
    if len(rows) < 3 or (all(names) and not re.search(r"\b\d+\b", " ".join(names))):
        return True
    return any(map(_is_number, rows[1])) or (len(rows[1]) > 1 and _first_row_is(rows[1:]) != "header")


def _aligned(first: list[str], below: Rows, last_line: str) -> list[str] | None:
    """`first` with a cell for each column of the rows below, if it fits them."""
    surplus = mode(map(len, [first, *below])) - len(first)
    if surplus == 1 and len(first) > 1:
        if not any(row[-1] for row in below):
            return [*first, ""]
        # R's write.table leaves out the cell above its row names.
        if last_line.startswith('"') or all(row[0] == str(n) for n, row in enumerate(below, 1)):
            return ["", *first]
    return None if surplus else first


def _first_row_is(rows: Rows) -> str:
    """One of "header", "data" and, above nothing but text, "unknown"."""
    first, *below = rows
    below = [row for row in below if len(row) == len(first) and row != first]
    if not below:
        return "unknown"
    text = io.StringIO()
    csv.writer(text).writerows(
        ["" if cell.lower() in MISSING_WORDS else cell.replace(",", ".") for cell in row]
        for row in [first, *below]
    )
    found = _sniff(text.getvalue(), "delim=',', skip=0, auto_type_candidates=['DOUBLE', 'TIMESTAMP']")
    if found["HasHeader"] and any(column["type"] != "VARCHAR" for column in found["Columns"]):
        return "header"
    numbers = [cell for cell in first if _is_number(cell)]
    # Years, or the numbers that pandas gives to the columns of a matrix, are names.
    origin = int(numbers[0]) if len(numbers) > 1 and re.fullmatch(r"0|(19|20)\d\d", numbers[0]) else None
    if origin is not None and numbers == [str(origin + step) for step in range(len(numbers))]:
        return "unknown"
    recurring = sum(any(cell == row[place] != "" for row in below) for place, cell in enumerate(first))
    is_typed = not found["HasHeader"] and any(re.match(r"[-+.]?\d", cell) for cell in first)
    return "data" if is_typed or 2 * recurring > max(len(first), 2) else "unknown"


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+", cell))


def _sniff(text: str, options: str) -> dict[str, Any]:
    import duckdb  # here, so that other formats can be read without it

    with (
        tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as file,
        duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database,
    ):
        print(text, file=file, end="", flush=True)
        query = f"FROM sniff_csv(?, comment='', max_line_size={4 * len(text) + 2**21}, {options})"
        try:
            found = database.execute(query, [file.name])
        except duckdb.InvalidInputException:  # no dialect fits, and the reader will say which row does not
            return {"Delimiter": ",", "Escape": "", "HasHeader": True, "Columns": []}
        return dict(zip((column[0] for column in found.description), found.fetchall()[0], strict=True))
