"""A model as a SELECT: from columns to doubles and codes, then to scores, and then to predictions."""

import math
import re

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.names import paths
from sparkgb.core.data.schema import BOOLEAN, DATE, NUMBER, TIMESTAMP, Schema
from sparkgb.core.model.export import formulas
from sparkgb.core.model.export.coding import LONG, Categories, Coding, Lookup
from sparkgb.core.model.export.sql_dialects import DIALECTS, Query
from sparkgb.core.model.export.sql_trees import as_cases, walked
from sparkgb.core.model.model_format import ModelData


def to_sql(model: ModelData, table: str, dialect: str, thresholds: formulas.Thresholds) -> str:
    formulas.check_thresholds(model, thresholds)
    if dialect not in DIALECTS:
        raise InputError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {dialect!r}")
    if not isinstance(table, str) or not table:
        raise InputError(f"table must be the name of a table or view, not {table!r}")
    query, coding = DIALECTS[dialect](paths(table)[-1]), Coding(model)
    features = _features(query, model.schema, coding)
    scores = list(map(query.literal, map(float, model.start)))
    if name := formulas.offset_column(model):
        offset = query.number(_column(query, name))
        scores = [query.apply("Sum", start, offset) for start in scores]
    kept = query.kept([*features.values(), *scores])
    columns, scores = dict(zip(features, kept, strict=False)), kept[len(features) :]
    add_trees = walked if dialect == "spark" else as_cases
    scores = add_trees(query, scores, coding.trees, columns, coding)
    found = formulas.outputs(model, scores, query, thresholds)
    outputs = {
        "prediction": found.prediction,
        **{f"probability_{place}": query.spelt(own) for place, own in enumerate(found.probabilities)},
        **{f"quantile_{place}": own for place, own in enumerate(found.quantiles)},
    }
    if name:  # GREATEST skips a NULL, and would turn a bad offset into a plausible number
        is_finite = f"ABS({offset}) < {query.literal(math.inf)}"
        outputs = {output: f"CASE WHEN {is_finite} THEN {own} END" for output, own in outputs.items()}
    return query.finished(outputs)


def _column(query: Query, name: str) -> str:
    """A model does not record whether a dot led into a struct, so a name is always one column's."""
    is_quoted = name.startswith("`") and name.endswith("`")
    return query.column(".".join(paths(name)[-1]) if is_quoted else name)


def _features(query: Query, schema: Schema, coding: Coding) -> dict[int, str]:
    """What the trees split on: numbers with NULL for missing, the codes of categories, and levels."""
    found = {feature: _number(query, schema, feature) for feature in coding.numeric}
    found |= {feature: _code(query, schema, feature, own) for feature, own in coding.categories.items()}
    for copy, (feature, (low, high)) in coding.masked.items():
        number = _number(query, schema, feature)
        found[copy] = (
            f"CASE WHEN {number} NOT BETWEEN {query.literal(low)} AND {query.literal(high)} THEN {number} END"
        )
    for lookup in coding.lookups:
        key = found[lookup.columns[0]]
        for column in lookup.columns[1:]:
            key = f"CAST({key} AS BIGINT) * {coding.categories[column].count} + {found[column]}"
        found |= _levels(query, query.text(key), lookup)
    return found


def _number(query: Query, schema: Schema, feature: int) -> str:
    column, kind = _column(query, schema.name(feature)), schema.kinds[feature] if schema.kinds else NUMBER
    if kind in (DATE, TIMESTAMP):
        microseconds = query.microseconds(column, _zone(schema.time_zones.get(feature, "UTC")))
        return f"({query.double(microseconds)} / {query.literal(1e6)})"
    if kind == BOOLEAN:
        return query.double(f"CAST({column} AS INTEGER)")
    return f"NULLIF({query.number(column)}, {query.literal(math.nan)})"


def _zone(name: str) -> str | int:
    """A fixed offset as seconds, since the engines disagree on the sign in "GMT+8"."""
    found = re.fullmatch(r"(?:UTC|GMT|UT)?(?:([+-])(\d\d?)(?::?(\d\d))?(?::?(\d\d))?)?", name)
    if not found:
        return name
    hours, minutes, seconds = (int(part or 0) for part in found.groups()[1:])
    return (3600 * hours + 60 * minutes + seconds) * (-1 if found[1] == "-" else 1)


def _code(query: Query, schema: Schema, feature: int, categories: Categories) -> str:
    value = _column(query, schema.name(feature))
    word = query.text(value)
    if not categories.is_text:
        value = _number(query, schema, feature)
        word = _spelling(query, value, word, categories)
    code = _found(
        query, word, {own: str(code) for own, code in categories.codes.items()}, str(categories.unseen)
    )
    return f"CASE WHEN {value} IS NULL THEN {categories.missing} ELSE CAST({code} AS INTEGER) END"


def _spelling(query: Query, number: str, text: str, categories: Categories) -> str:
    """Of a numeric category. Engines print only integers alike, so any other number is compared."""
    is_whole = f"ABS({number}) < {query.literal(float(LONG))} AND {number} = FLOOR({number})"
    others = "".join(
        f" WHEN {query.literal(own)} THEN '{categories.words[code - 1]}'"
        for own, code in categories.doubles.items()
        if not (own.is_integer() and abs(own) < LONG)
    )
    return (
        f"CASE WHEN {is_whole} THEN {query.text(f'CAST({number} AS BIGINT)')}"
        f" WHEN TRANSLATE({text}, '-0123456789', '') = '' THEN {text}"
        + (f" ELSE CASE {number}{others} END END" if others else " END")
    )


def _levels(query: Query, key: str, lookup: Lookup) -> dict[int, str]:
    """One lookup gives all of a key's levels, with three digits for each."""
    digits = "%03d" * len(lookup.features)
    *known, other = (digits % tuple(row) for row in lookup.levels.tolist())
    found = _found(query, key, dict(zip(map(str, lookup.keys.tolist()), known, strict=True)), other)
    return {
        feature: query.double(f"SUBSTR({found}, {3 * place + 1}, 3)")
        for place, feature in enumerate(lookup.features)
    }


def _found(query: Query, key: str, values: dict[str, str], other: str) -> str:
    return f"COALESCE({query.lookup(key, values)}, '{other}')" if values else f"'{other}'"
