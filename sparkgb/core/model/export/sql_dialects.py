"""A query under construction, and all in which the engines differ.

A query is a chain of steps, each of which adds columns that later steps use. No engine may merge the steps,
since it would then copy a column's whole expression, which can be all the trees, to each place that uses it.
"""

import json
import math
import re
from abc import ABC, abstractmethod
from itertools import count

from sparkgb.core.base.errors import InputError
from sparkgb.core.model.export.formulas import Value

_ROWS = "sparkgb_rows"
_OPERATORS = {"Sum": " + ", "Sub": " - ", "Mul": " * "}
_LEAST_POWER, _GREATEST_POWER = -700.0, 709.782712893384  # PostgreSQL fails if exp or a quotient leaves range
_LONGEST_SUM = 100  # terms; each is a level of the expression


class Query(ABC):
    DOUBLE, TEXT = "DOUBLE", "VARCHAR"

    def __init__(self, table: list[str]) -> None:
        self._source = f"{self.path(table)} AS {_ROWS}"
        self._numbers = count()
        self._added: list[str] = []

    @abstractmethod
    def lookup(self, key: str, values: dict[str, str]) -> str:
        """The text for a key, matched byte for byte in any collation, or NULL. No step may come before it."""

    @abstractmethod
    def microseconds(self, column: str, zone: str | int) -> str:
        """Of a date or a time. One without a zone is in `zone`: a name, or seconds ahead of UTC."""

    @abstractmethod
    def _add_step(self, columns: dict[str, str]) -> None: ...

    def finished(self, columns: dict[str, str]) -> str:
        return f"SELECT {self._own_columns()},\n{_aliased(columns)}\nFROM {self._source}"

    def _own_columns(self) -> str:
        return f"{_ROWS}.*"

    def path(self, parts: list[str]) -> str:
        return ".".join(_quoted(part, '"') for part in parts)

    def column(self, name: str) -> str:
        return self.path([_ROWS, name])

    def literal(self, number: float) -> str:
        if not math.isfinite(number):
            return f"CAST('{json.dumps(number)}' AS {self.DOUBLE})"
        text = repr(float(number))
        return text if "e" in text else text + "e0"  # without an exponent it is a decimal

    def double(self, value: str) -> str:
        return f"CAST({value} AS {self.DOUBLE})"

    def text(self, value: str) -> str:
        return f"CAST({value} AS {self.TEXT})"

    def number(self, column: str) -> str:
        """A numeric column as doubles."""
        return self.double(column)

    def plus_trees(self, score: str, trees: list[str]) -> str:
        """Added in order, so that rounding and ties of votes are the model's own."""
        return "\n+ ".join([score, *trees])

    def kept(self, values: list[str]) -> list[str]:
        columns = {self._new_name(): value for value in values}
        if columns:
            self._add_step(columns)
        self._added += columns
        return list(columns)

    def apply(self, operation: str, *values: Value) -> str:
        terms = [self.spelt(value) for value in values]
        if operation in _OPERATORS:
            if len(terms) > _LONGEST_SUM:
                parts = (terms[at : at + _LONGEST_SUM] for at in range(0, len(terms), _LONGEST_SUM))
                terms = [self.apply(operation, *part) for part in parts]
            return f"({_OPERATORS[operation].join(terms)})"
        if operation in ("Max", "Min"):
            name = "GREATEST" if operation == "Max" else "LEAST"
            return f"{name}({', '.join(terms)})" if len(terms) > 1 else terms[0]
        if operation == "Exp":
            least, greatest, infinity = map(self.literal, (_LEAST_POWER, _GREATEST_POWER, math.inf))
            power = f"EXP(GREATEST({terms[0]}, {least}))"
            return f"CASE WHEN {terms[0]} > {greatest} THEN {infinity} ELSE {power} END"
        return {"Div": "({} / NULLIF({}, 0))", "Log": "LN({})"}[operation].format(*terms)

    def first_equal(self, wanted: str, values: list[str], results: list[float]) -> str:
        cases = (
            f"WHEN {own} THEN {self.literal(result)}" for own, result in zip(values, results, strict=True)
        )
        return f"CASE {wanted} {' '.join(cases)} END"

    def spelt(self, value: Value) -> str:
        return value if isinstance(value, str) else self.literal(value)

    def _new_name(self) -> str:
        return f"_gb{next(self._numbers)}"


class SparkQuery(Query):
    TEXT = "STRING"

    def path(self, parts: list[str]) -> str:
        path = ".".join(_quoted(part, "`") for part in parts)
        return f"IDENTIFIER({self._string(path)})" if "${" in path else path

    def lookup(self, key: str, values: dict[str, str]) -> str:
        """A join, since Spark searches a map from its start. It parses JSON far sooner than VALUES."""
        name = self._new_name()
        entries = f"explode(from_json(r'{_json(values)}', 'map<string,string>')) AS (_gb_key, _gb_value)"
        self._source += (
            f"\nLEFT JOIN (SELECT /*+ BROADCAST */ * FROM (SELECT {entries})) AS {name}"
            f"\nON CAST({key} AS BINARY) = CAST({name}._gb_key AS BINARY)"
        )
        return f"{name}._gb_value"

    def microseconds(self, column: str, zone: str | int) -> str:
        plain, ahead = f"CAST({column} AS TIMESTAMP_NTZ)", zone if isinstance(zone, int) else 0
        if isinstance(zone, str):
            plain = f"convert_timezone({self._string(zone)}, 'UTC', {plain})"
        seconds = f"CAST({plain} - TIMESTAMP_NTZ '1970-01-01 00:00:00' AS DECIMAL(20, 6))"
        return (
            f"CASE typeof({column}) WHEN 'timestamp' THEN unix_micros(CAST({column} AS TIMESTAMP))"
            f" WHEN 'date' THEN unix_date(CAST({column} AS DATE)) * 86400000000"
            f" ELSE CAST({seconds} * 1000000 AS BIGINT) - {ahead * 10**6} END"
        )

    def _add_step(self, columns: dict[str, str]) -> None:
        """Spark would push a filter on the prediction through a subquery, but not through a generator."""
        row = "inline(array(struct(\n{}\n)))".format(",\n".join(columns.values()))
        self._source += f"\nLATERAL VIEW {row} {self._new_name()} AS {', '.join(columns)}"

    @staticmethod
    def _string(text: str) -> str:
        """Spark replaces ${...} anywhere in a query, before it parses it."""
        return "'" + re.sub(r"['\\$]", lambda found: f"\\u{ord(found[0]):04x}", text) + "'"


class DuckDBQuery(Query):
    def lookup(self, key: str, values: dict[str, str]) -> str:
        """The cast to an enum is a hash lookup that, unlike a join, keeps the rows in order."""
        words = ", ".join(_quoted(word, "'") for word in values)
        place = f"CAST(enum_code(TRY_CAST({key} AS ENUM({words}))) AS BIGINT) + 1"
        return self.kept([f"string_split('{','.join(values.values())}', ',')[{place}]"])[0]

    def number(self, column: str) -> str:
        """The direct cast of a long decimal can be an ulp off."""
        exact = self.double(self.text(column))
        return (
            f"CASE WHEN starts_with(typeof({column}), 'DECIMAL') THEN {exact} ELSE {self.double(column)} END"
        )

    def microseconds(self, column: str, zone: str | int) -> str:
        plain = f"CAST({column} AS TIMESTAMP)"
        if isinstance(zone, str):
            local = "epoch_us(timezone({}, {}))".format(_quoted(zone, "'"), plain)
        else:
            local = f"epoch_us({plain}) - {zone * 10**6}"
        is_moment = f"typeof({column}) IN ('DATE', 'TIMESTAMP WITH TIME ZONE')"
        return f"CASE WHEN {is_moment} THEN epoch_us({column}) ELSE {local} END"

    def plus_trees(self, score: str, trees: list[str]) -> str:
        """The time to plan a chain of + grows with the square of its length."""
        return "list_sum([{}])".format(",\n".join([score, *trees]))

    def _add_step(self, columns: dict[str, str]) -> None:
        self._source = f"(SELECT *,\n{_aliased(columns)}\nFROM {self._source}) AS {_ROWS}"

    def _own_columns(self) -> str:
        return f"* EXCLUDE ({', '.join(self._added)})"


class PostgresQuery(Query):
    DOUBLE, TEXT = "float8", "text"
    _WIDEST = 50  # new columns in a step; with those that they use, the limit is 1,664

    def literal(self, number: float) -> str:
        return f"'{number}'::float8"

    def lookup(self, key: str, values: dict[str, str]) -> str:
        for word in values:
            _check_text(word)
        return self.kept([f"$${_json(values)}$$::jsonb ->> {key}"])[0]

    def microseconds(self, column: str, zone: str | int) -> str:
        plain = f"CAST({column} AS timestamp)"
        if isinstance(zone, str):
            local = "EXTRACT(EPOCH FROM {} AT TIME ZONE E{})".format(
                plain, _quoted(zone.replace("\\", "\\\\"), "'")
            )
        else:
            local = f"EXTRACT(EPOCH FROM {plain}) - {zone}"
        is_local = f"pg_typeof({column}) = 'timestamp'::regtype"
        return f"CASE WHEN {is_local} THEN {local} ELSE EXTRACT(EPOCH FROM {column}) END * 1000000"

    def plus_trees(self, score: str, trees: list[str]) -> str:
        """The JIT compiler would take minutes over trees. It skips a row of VALUES that has a subquery."""
        total = super().plus_trees(f"CASE WHEN 0 IN (SELECT 0) THEN {score} END", trees)
        return f"(SELECT SUM(_gb) FROM (VALUES ({total}), (NULL)) AS _gb (_gb))"

    def _add_step(self, columns: dict[str, str]) -> None:
        items = list(columns.items())
        for first in range(0, len(items), self._WIDEST):
            some = _aliased(dict(items[first : first + self._WIDEST]))
            # Each mention of an outer column would count against the limit, as a key for caching the step.
            used = ", ".join(sorted(set(re.findall(r"_gb\d+", some)).intersection(self._added)))
            step = f"SELECT\n{some}\nFROM (SELECT {used} OFFSET 0) AS _gb OFFSET 0"
            self._source += f"\nCROSS JOIN LATERAL ({step}) AS {self._new_name()}"


DIALECTS: dict[str, type[Query]] = {"spark": SparkQuery, "duckdb": DuckDBQuery, "postgres": PostgresQuery}


def _aliased(columns: dict[str, str]) -> str:
    return ",\n".join(f"{value} AS {name}" for name, value in columns.items())


def _quoted(text: str, quote: str) -> str:
    _check_text(text)
    return quote + text.replace(quote, 2 * quote) + quote


def _check_text(text: str) -> None:
    if "\0" in text:
        raise InputError(f"this dialect of SQL cannot hold the NUL character in {text!r}")


def _json(values: dict[str, str]) -> str:
    """In ASCII, and without a character that ends a string or starts a variable or a placeholder."""
    text = json.dumps(values, separators=(",", ":"))
    return re.sub("['$%]", lambda found: f"\\u{ord(found[0]):04x}", text)
