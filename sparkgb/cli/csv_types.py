"""Give CSV columns their types. Every value has a say, and a column that could be read two ways is an error.

One pass counts the values of each column by their form. The types follow from those counts.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkgb.cli.csv_rows import shorten
from sparkgb.core.base.errors import InputError
from sparkgb.ml.columns import column

MISSING_WORDS = ("", "na", "n/a", "#n/a", "null", "nan")

# Digits that a reader would take for a number, but not under the notation in force: 1,5  $3  (20)  7%
DECORATION = r"[\p{Sc}%()+\-\u2212\u2013\h'=\x22]"
ODD_NUMBER = rf"\A{DECORATION}*+[.,]?\d[\d.,'\u2019\h]*+(?:[eE][+-]?\d+)?{DECORATION}*+\z"
DOTTED_CODE = r"\A(?!\d{1,3}(?:\.\d{3})+\z)\d+(?:\.\d+){2,}\z|\A\d{1,3}(?:\.\d{1,3}){3}\z"
ISO_DATE = r"\A\d{4}-\d\d-\d\d\z"
ISO_TIMESTAMP = r"\A\d{4}-\d\d-\d\d[T ]\d\d?:\d\d"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY_MONTH_YEAR = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{MONTH}[- ]\d\d(?:\d\d)?|{MONTH} \d\d?,? \d{{4}}"
)
ODD_DATE = rf"\A(?:{DAY_MONTH_YEAR})(?:,?[T ]\d\d?:\d\d.*)?\z"

# The forms that a column of each kind may hold.
READABLE_FORMS = {
    "number": {"integer", "fraction", "code"},
    "boolean": {"boolean"},
    "date": {"date"},
    "timestamp": {"date", "timestamp"},
}
NUMBER_FORMS = {"integer", "fraction", "odd number"}
DATE_FORMS = {"date", "timestamp", "odd date"}


@dataclass(frozen=True)
class Notation:
    """How the file writes numbers, dates and missing values."""

    decimal: str = "."
    thousands: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()

    def is_missing(self, value: Column) -> Column:
        words = [*MISSING_WORDS, *(word.lower() for word in self.missing)]
        return value.isNull() | F.lower(value).isin(words)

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
        return (
            F.when(self.is_missing(value), "missing")
            # Leading zeros, or more digits than a number can keep.
            .when(number.rlike(r"\A(?:0\d+(?:\.\d+)?|\d{19,})\z"), "code")
            .when(number.rlike(r"\A[+-]?\d{1,18}\z"), "integer")
            .when(
                number.rlike(r"(?i)\A[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)\z"), "fraction"
            )
            .when(F.lower(value).isin("true", "false"), "boolean")
            .when(moment.isNotNull(), F.when(value.contains(":"), "timestamp").otherwise("date"))
            .when(value.rlike(ODD_DATE), "odd date")
            .when(value.rlike(ODD_NUMBER) & ~value.rlike(DOTTED_CODE), "odd number")
            .otherwise("word")
        )


def apply_types(rows: DataFrame, kinds: Mapping[str, str | None], notation: Notation) -> DataFrame:
    """Convert the columns named in `kinds`, finding the kind where it is None. The rest stay text."""
    names = [name for name in rows.columns if kinds.get(name, "text") != "text"]
    if not names:
        return rows
    converted = {}
    for name, forms in _count_forms(rows, names, notation).items():
        values = _Values(rows, name, forms, notation)
        kind = kinds[name] or values.find_kind()
        if kind != "text":
            values.check(kind, could_be_text=kinds[name] is None)
            converted[name] = values.convert(kind)
    return rows.select(*(converted.get(name, column(name)).alias(name) for name in rows.columns))


def _count_forms(rows: DataFrame, names: list[str], notation: Notation) -> dict[str, Counter[str]]:
    # One row for each cell keeps the plan small however many columns there are.
    cells = rows.select(F.posexplode(F.array(*map(column, names))).alias("position", "value"))
    counts = cells.groupBy("position", notation.form(F.trim("value")).alias("form")).count()
    forms: dict[int, Counter[str]] = defaultdict(Counter)
    for position, form, count in counts.collect():
        if form != "missing":
            forms[position][form] = count
    return {name: forms[position] for position, name in enumerate(names)}


class _Values:
    """One column's values, and how many have each form."""

    def __init__(self, rows: DataFrame, name: str, forms: Counter[str], notation: Notation) -> None:
        self.rows, self.name, self.forms, self.notation = rows, name, forms, notation
        self.value = F.trim(column(name))

    def find_kind(self) -> str:
        """The kind that the column is meant to be. `check` then finds the values that do not fit it."""
        if not self.forms:
            return "number"
        if "code" in self.forms:
            if "fraction" in self.forms and "word" not in self.forms:
                raise InputError(
                    f"column {self.name!r} has both numbers, such as {self._example({'fraction'})}, and "
                    f"codes, such as {self._example({'code'})}; pass --number {self.name} or "
                    f"--text {self.name}"
                )
            return "text"
        if self._mostly({"boolean"}):
            return "boolean" if len(self.forms) == 1 else "text"
        if self._mostly(DATE_FORMS):
            return "timestamp" if "timestamp" in self.forms else "date"
        return "number" if self._mostly(NUMBER_FORMS) or self._numbers_are_more_varied() else "text"

    def check(self, kind: str, could_be_text: bool) -> None:
        misfits = set(self.forms) - READABLE_FORMS[kind]
        if not misfits:
            return
        if kind == "number" and "odd number" in misfits:
            misfits = {"odd number"}
            advice = (
                "pass --decimal , for decimal commas or --thousands MARK for grouped digits "
                "(units and currency signs must be removed)"
            )
        elif kind in ("date", "timestamp") and misfits & DATE_FORMS:
            misfits &= DATE_FORMS
            advice = "write dates as 2024-12-31, or pass --date-format with a pattern such as d/M/yyyy"
        else:
            advice = "pass --missing WORD if it stands for a missing value"
        count = sum(self.forms[form] for form in misfits)
        alternative = f", or --text {self.name} to read the column as categories" if could_be_text else ""
        raise InputError(
            f"column {self.name!r} has {count} value(s) that cannot be read as a {kind}, "
            f"such as {self._example(misfits)}; {advice}{alternative}"
        )

    def convert(self, kind: str) -> Column:
        if kind == "number":
            whole = set(self.forms) == {"integer"}
            parsed = self.notation.plain_number(self.value).cast("long" if whole else "double")
        elif kind == "boolean":
            parsed = self.value.cast("boolean")
        else:
            parsed = self.notation.moment(self.value).cast(kind)
        return F.when(~self.notation.is_missing(self.value), parsed)

    def _mostly(self, forms: set[str]) -> bool:
        return 2 * sum(self.forms[form] for form in forms) >= self.forms.total()

    def _numbers_are_more_varied(self) -> bool:
        """Tell measurements that are usually "unknown" from names of which a few are digits."""
        if not NUMBER_FORMS & set(self.forms):
            return False
        is_number = self._has_form(NUMBER_FORMS)
        is_word = ~self._has_form(NUMBER_FORMS | {"missing"})
        distinct = (F.count_distinct(F.when(which, self.value)) for which in (is_number, is_word))
        numbers, words = self.rows.select(*distinct).take(1)[0]
        return numbers > words

    def _has_form(self, forms: set[str]) -> Column:
        return self.notation.form(self.value).isin(sorted(forms))

    def _example(self, forms: set[str]) -> str:
        return shorten(self.rows.where(self._has_form(forms)).select(self.value).take(1)[0][0])
