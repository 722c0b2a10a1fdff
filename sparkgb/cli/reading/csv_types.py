"""Give CSV columns their types. Every value has a say, and a column that could be read two ways is an error.

One pass counts the values of each column by their form. The types follow from those counts.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkgb.cli.failure import shorten
from sparkgb.cli.reading.csv_layout import MISSING_WORDS
from sparkgb.cli.reading.frames import with_columns
from sparkgb.core.base.errors import InputError
from sparkgb.ml.columns import column

NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)"
PLAIN_NUMBER = r"\A-?(?:0|[1-9]\d{0,17})(?:\.\d+)?\z"
# Digits that a reader would take for a number, but not under the notation in force: 1,5  $3  (20)  7%
DECORATION = r"[\p{Sc}%()+\-\u2212\u2013\h'=\x22]"
ODD_NUMBER = rf"\A{DECORATION}*+[.,]?\d[\d.,'\u2019\h]*+(?:[eE][+-]?\d+)?{DECORATION}*+\z"
WITH_UNIT = r"\A-?\d+[.,]\d+\h?[a-z\xb0\xb5][a-zA-Z/\xb2\xb3]{0,4}\z"
# PC 17599, A/5 21171, c85 or 85123A, but not USD 20 or about 5.
LETTERED_CODE = r"\A(?!USD|EUR|GBP|CHF)(?=.*\d)(?:[A-Z][A-Z./ ]|[A-Za-z]+[-_]?\d|\d{4,}-?[A-Z]+\z)"
DOTTED_CODE = r"\A(?!\d{1,3}(?:\.\d{3})+\z)\d+(?:\.\d+){2,}\z|\A\d{1,3}(?:\.\d{1,3}){3}\z"
ISO_DATE = r"\A\d{4}-\d\d-\d\d\z"
ISO_TIMESTAMP = r"\A\d{4}-\d\d-\d\d[T ]\d\d?:\d\d"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY_MONTH_YEAR = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{MONTH}[- ]\d\d(?:\d\d)?|{MONTH} \d\d?,? \d{{4}}"
)
ODD_DATE = rf"\A(?:{DAY_MONTH_YEAR})(?:,?[T ]\d\d?:\d\d.*)?\z"

WHOLE_NUMBER = "whole number"
# The forms that a column of each kind may hold.
READABLE_FORMS = {
    WHOLE_NUMBER: {"integer", "code"},
    "number": {"integer", "fraction", "code"},
    "number or code": {"integer", "fraction"},
    "boolean": {"boolean"},
    "date": {"date"},
    "timestamp": {"date", "timestamp"},
}
# A key is text unless all its values have one of these forms, so that no two keys become one.
KEY, KEY_KINDS = "key", {"integer": "number", "boolean": "boolean", "date": "date"}
NUMBER_FORMS = {"integer", "fraction", "odd number"}
DATE_FORMS = {"date", "timestamp", "odd date"}


@dataclass(frozen=True)
class Notation:
    """How the file writes numbers, dates and missing values."""

    decimal: str = "."
    thousands: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()

    @property
    def missing_numbers(self) -> list[float]:
        numbers = []
        for word in self.missing:
            with suppress(ValueError):
                numbers.append(float(word.replace(self.decimal, ".")))
        return numbers

    def is_missing(self, value: Column) -> Column:
        found = value.isNull() | F.lower(value).isin(*MISSING_WORDS, *(word.lower() for word in self.missing))
        if self.missing_numbers:  # -999 is also written -999.0
            found |= F.coalesce(self.number(value).isin(self.missing_numbers), F.lit(False))
        return found

    def number(self, value: Column) -> Column:
        """Null for anything else."""
        plain = self.plain_number(value)
        return F.when(plain.rlike(rf"(?i)\A{NUMBER}\z"), plain.cast("double"))

    def plain_number(self, value: Column) -> Column:
        """`value` with a decimal point and no grouping, if it is a number in this notation."""
        if self.thousands:
            marks = " \u00a0\u202f" if self.thousands == " " else self.thousands
            grouped = rf"\A[+-]?[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+(?:[{self.decimal}]\d*)?\z"
            value = F.when(value.rlike(grouped), F.translate(value, marks, "")).otherwise(value)
        # Swapped, not replaced, so that 1.234 is not a number under decimal commas.
        return F.translate(value, ",.", ".,") if self.decimal == "," else value

    def moment(self, value: Column) -> Column:
        iso = F.when(value.rlike(f"{ISO_DATE}|{ISO_TIMESTAMP}"), F.try_to_timestamp(value))
        if not self.date_format:
            return iso
        return F.coalesce(F.try_to_timestamp(value, F.lit(self.date_format)), iso)

    def form(self, value: Column) -> Column:
        number, moment = self.plain_number(value), self.moment(value)
        # Most cells are plain numbers, and one test settles those unless a number may stand for a gap.
        is_plain = F.lit(not self.missing) & number.rlike(PLAIN_NUMBER)
        return (
            F.when(value.isNull(), "empty")
            .when(is_plain, F.when(number.contains("."), "fraction").otherwise("integer"))
            .when(self.is_missing(value), "missing")
            # Leading zeros, or more digits than a number can keep.
            .when(number.rlike(r"\A(?:0\d+(?:\.\d+)?|\d{19,})\z"), "code")
            .when(number.rlike(r"\A[+-]?\d{1,18}\z"), "integer")
            .when(number.rlike(rf"(?i)\A{NUMBER}\z"), "fraction")
            .when(F.lower(value).isin("true", "false"), "boolean")
            .when(moment.isNotNull(), F.when(value.contains(":"), "timestamp").otherwise("date"))
            .when(value.rlike(ODD_DATE), "odd date")
            .when(value.rlike(f"{ODD_NUMBER}|{WITH_UNIT}") & ~value.rlike(DOTTED_CODE), "odd number")
            .when(value.rlike(LETTERED_CODE), "lettered code")
            .otherwise("word")
        )


def apply_types(rows: DataFrame, kinds: Mapping[str, str | None], notation: Notation) -> DataFrame:
    """Convert the columns named in `kinds`, finding the kind where it is None. The rest stay text."""
    # pandas writes the keys of a column with gaps as 3.0.
    keys = {
        name: F.regexp_replace(column(name), rf"(?<=\d)[{notation.decimal}]0\z", "")
        for name, kind in kinds.items()
        if kind in (KEY, WHOLE_NUMBER)
    }
    cells = with_columns(rows, keys)
    forms = count_forms(cells, [name for name in kinds if kinds[name] != "text"], notation)
    has_missing_words = {name: bool(found.pop("missing", 0)) for name, found in forms.items()}
    mixed = [name for name, found in forms.items() if not kinds[name] and 0 < _share(found, NUMBER_FORMS) < 1]
    distinct = count_forms(rows, mixed, notation, distinct=True)
    for found in distinct.values():
        del found["missing"]
    converted = {}
    for name, found in forms.items():
        kind = kinds[name] or _find_kind(found, distinct.get(name, found))
        if kind == KEY:
            kind = KEY_KINDS.get(min(found), "text") if len(found) == 1 else "text"
        if kind != "text":
            _check(cells, name, kind, found, notation, could_be_text=not kinds[name])
            value = F.trim(keys.get(name, column(name)))
            converted[name] = _convert(value, kind, found, notation)
            if has_missing_words[name]:
                converted[name] = F.when(~notation.is_missing(value), converted[name])
    return with_columns(rows, converted)


def count_forms(
    rows: DataFrame, names: list[str], notation: Notation, distinct: bool = False
) -> dict[str, Counter[str]]:
    forms: dict[str, Counter[str]] = {name: Counter() for name in names}
    if names:
        cells = cells_of(rows, names).distinct() if distinct else cells_of(rows, names)
        counts = cells.groupBy("position", notation.form(F.trim("value"))).count()
        for position, form, count in counts.collect():
            if form != "empty":
                forms[names[position]][form] = count
    return forms


def cells_of(rows: DataFrame, names: list[str], *others: str) -> DataFrame:
    """A position and a value for each cell, which keeps a plan small however many columns there are."""
    return rows.select(F.posexplode(F.array(*map(column, names))).alias("position", "value"), *others)


def _find_kind(forms: Counter[str], distinct: Counter[str]) -> str:
    """The kind that a column is meant to be. `_check` then finds the values that do not fit it."""
    if not forms:
        return "number"
    if "code" in forms:
        return "number or code" if "fraction" in forms and "word" not in forms else "text"
    # One odd value among many numbers is a slip of the finger.
    is_lettered = _share(forms, {"lettered code"}) >= (0.01 if distinct["lettered code"] > 1 else 0.1)
    if is_lettered and "fraction" not in forms:
        return "text"
    if _share(forms, {"boolean"}) >= 0.5:
        return "boolean" if len(forms) == 1 else "text"
    if _share(forms, DATE_FORMS) >= 0.5:
        return "timestamp" if "timestamp" in forms else "date"
    # Measurements that are usually "unknown" still have more distinct numbers than words.
    return "number" if _share(forms, NUMBER_FORMS) >= 0.5 or _share(distinct, NUMBER_FORMS) > 0.5 else "text"


def _check(
    rows: DataFrame, name: str, kind: str, forms: Counter[str], notation: Notation, could_be_text: bool
) -> None:
    misfits = set(forms) - READABLE_FORMS[kind]
    if not misfits:
        return
    advice = "pass --missing WORD if it stands for a missing value"
    if kind == "number or code":
        kind, advice = "number", f"if they are numbers in spite of leading zeros, pass --number {name}"
    elif kind in ("number", WHOLE_NUMBER) and "odd number" in misfits:
        misfits = {"odd number"}
        advice = (
            "pass --decimal , for decimal commas or --thousands MARK for grouped digits "
            "(units and currency signs must be removed)"
        )
    elif kind in ("date", "timestamp") and misfits & DATE_FORMS:
        misfits &= DATE_FORMS
        advice = "write dates as 2024-12-31, or pass --date-format with a pattern such as d/M/yyyy"
    value = F.trim(column(name))
    example = rows.where(notation.form(value).isin(sorted(misfits))).select(value).take(1)[0][0]
    alternative = f" or --text {name} to read the column as categories" if could_be_text else ""
    raise InputError(
        f"column {name!r} has {sum(forms[form] for form in misfits)} value(s) that cannot be read as a "
        f"{kind}, such as {shorten(example)}; {advice}{alternative}"
    )


def _convert(value: Column, kind: str, forms: Counter[str], notation: Notation) -> Column:
    if kind in ("number", WHOLE_NUMBER):
        is_whole = kind == WHOLE_NUMBER or set(forms) == {"integer"}
        return notation.plain_number(value).cast("long" if is_whole else "double")
    return value.cast("boolean") if kind == "boolean" else notation.moment(value).cast(kind)


def _share(forms: Counter[str], among: set[str]) -> float:
    return sum(forms[form] for form in among) / max(forms.total(), 1)
