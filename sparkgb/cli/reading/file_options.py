"""What a model remembers of how its training files were read, and how later files are then read.

It is kept in `model._file_options`, and any key may be absent:

    missing, decimal, thousands, date_format    the Notation
    delimiter, quotes                           tried first, and used if they bring out the model's columns
    text                                        the columns given to --text
    whole                                       the columns that held only whole numbers
    categories                                  by text feature, its values, unless they hardly repeat
    first_index                                 of LIBSVM features
"""

from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkgb.cli.reading.csv_layout import Dialect
from sparkgb.cli.reading.csv_types import Notation, cells_of
from sparkgb.cli.reading.sources import Source
from sparkgb.core.base.errors import InputError

Remembered = dict[str, Any]


def remember(source: Source, notation: Notation, text: list[str], data: DataFrame) -> Remembered:
    found: Remembered = asdict(notation) | {"missing": list(notation.missing), "text": text}
    if notation.thousands == ".":
        found["whole"] = [name for name, kind in data.dtypes if kind == "bigint"]
    if source.layout:
        quotes = source.layout.dialect.quotes
        # Backslashes are found anew in each file.
        found |= {
            "delimiter": source.layout.dialect.delimiter,
            "quotes": quotes if quotes == "none" else None,
        }
    if source.numbering:
        found["first_index"] = source.numbering.first
    return found


def usual_dialect(remembered: Remembered) -> Dialect | None:
    if "delimiter" not in remembered:
        return None
    return Dialect(delimiter=remembered["delimiter"], quotes=remembered["quotes"])


def text_columns(remembered: Remembered, source: Source, options: Namespace) -> list[str]:
    kept = [name for name in remembered.get("text", ()) if source.has(name)]
    return [
        name for name in dict.fromkeys([*kept, *(options.text or ())]) if name not in (options.number or ())
    ]


def merged_notation(remembered: Remembered, options: Namespace) -> Notation:
    """The command line's marks replace the model's. Its missing words are added, unless one is empty."""
    decimal, thousands = remembered.get("decimal", "."), remembered.get("thousands")
    if options.decimal not in (None, decimal) or options.thousands == decimal:
        decimal, thousands = options.decimal or ".", None
    given = options.missing or []
    missing = given if "" in given else [*remembered.get("missing", ()), *given]
    return Notation(
        decimal,
        options.thousands or thousands,
        options.date_format or remembered.get("date_format"),
        tuple(dict.fromkeys(missing)),
    )


def notation_for(remembered: Remembered, source: Source, numbers: list[str], options: Namespace) -> Notation:
    """The merged notation, but with decimal points if the columns `numbers` show that this file has them."""
    notation = merged_notation(remembered, options)
    if source.format != "csv" or notation.decimal == "." or options.decimal or not numbers:
        return notation
    with_points = replace(notation, decimal=".", thousands=options.thousands)
    value = F.trim("value")
    comma, point = notation.number(value), with_points.number(value)
    cells = cells_of(source.frame, numbers).where(~notation.is_missing(value) & ~comma.eqNullSafe(point))
    found = cells.select("position", comma.isNotNull(), point.isNotNull()).distinct().collect()
    if not found or not all(fits_points for _, _, fits_points in found):
        return notation
    if not all(fits_commas for _, fits_commas, _ in found):
        return with_points
    # Only values such as 1.234 are left, which are thousands where training had no fractions.
    if unsure := {numbers[row.position] for row in found} - set(remembered.get("whole", ())):
        raise InputError(
            f"in column {min(unsure)!r}, the point of a value like 1.234 could group thousands, as in "
            "training, or be a decimal point; pass --decimal , or --decimal ."
        )
    return notation
