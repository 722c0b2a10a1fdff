"""From a user's columns to the doubles and strings that the core reads. Only the schema is looked at here."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.features import check_sizes
from sparkgb.core.data.matching import Match, in_trained_order, match
from sparkgb.core.data.names import Names, paths
from sparkgb.core.data.raw_blocks import Source
from sparkgb.core.data.roles import GROUP, LABEL, OFFSET, ROLES
from sparkgb.core.data.schema import BOOLEAN, DATE, NUMBER, TEXT, TIMESTAMP, Schema, check_width
from sparkgb.engines.spark import cluster

Selected = dict[str, Column]  # under the names that Source describes

_LEAST_GROUP = 8  # columns of one type that travel as an array
# A pandas UDF makes an object of each row's array, which pays only for many columns.
_LEAST_GROUP_IN_A_UDF = _LEAST_GROUP if hasattr(F, "arrow_udf") else 128
_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00")


@dataclass(frozen=True)
class Inputs:
    """The columns of a fit. Fits with equal inputs can share their rows."""

    features: str | tuple[str, ...]
    categorical: tuple[str, ...]
    roles: tuple[tuple[str, str | None], ...]  # each role, and the name of its column
    has_classes: bool

    @property
    def label(self) -> str:
        return str(dict(self.roles)[LABEL])


class Field(NamedTuple):
    """A column, or a field of a struct."""

    path: tuple[str, ...]
    dataType: T.DataType
    attributes: dict[str, Any]  # its ML metadata

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def column(self) -> Column:
        return column(*self.path)


def column(*path: str) -> Column:
    """The column of exactly this name, whatever dots or backticks it has; more names lead into structs."""
    return F.col(_quoted(path))


def _quoted(path: tuple[str, ...]) -> str:
    return ".".join("`" + name.replace("`", "``") + "`" for name in path)


def check_frame(frame: Any) -> None:
    if not isinstance(getattr(frame, "schema", None), T.StructType):
        kind = f"{type(frame).__module__.partition('.')[0]} {type(frame).__name__}"
        raise InputError(
            f"the data must be a Spark DataFrame, not a {kind}; convert it with spark.createDataFrame, "
            "or score it with model.booster.predict"
        )


def find(frame: DataFrame, name: str, role: str = "feature") -> Field:
    return find_all(frame, (name,), role)[0]


def has(frame: DataFrame, name: str) -> bool:
    check_frame(frame)
    return any(_follow(frame.schema, Names(frame.schema.names), path, "the") for path in paths(name))


def find_all(frame: DataFrame, names: tuple[str, ...], role: str = "feature") -> list[Field]:
    check_frame(frame)
    schema, fields = frame.schema, []
    top = Names(schema.names)
    for name in names:
        found = (_follow(schema, top, path, role) for path in paths(name))
        if (field := next(filter(None, found), None)) is None:
            raise InputError(f"{role} column {name!r} is missing")
        fields.append(field)
    return fields


def _follow(struct: T.StructType, names: Names, path: list[str], role: str) -> Field | None:
    if (place := names.find(path[0], role)) is None:
        return None
    field = struct.fields[place]
    if len(path) == 1:
        return Field((field.name,), field.dataType, field.metadata.get("ml_attr", {}))
    if not isinstance(field.dataType, T.StructType):
        return None
    inner = _follow(field.dataType, Names(field.dataType.names), path[1:], role)
    return inner and inner._replace(path=(field.name, *inner.path))


def for_training(
    frame: DataFrame, inputs: Inputs, carried: Selected | None = None
) -> tuple[DataFrame, Source, Schema, str]:
    """The columns that a Dataset reads and any `carried` ones, their description, and the label's kind."""
    schema = schema_of(frame, inputs)
    selected, source = for_scoring(frame, inputs.features, schema, None, _LEAST_GROUP)
    label = find(frame, inputs.label, "label")
    if not isinstance(inputs.features, str) and label.path in {
        x.path for x in find_all(frame, inputs.features)
    }:
        raise InputError(f"label column {inputs.label!r} is also one of featuresCols")
    declared = label.attributes.get("num_vals", len(schema.label_levels))
    source = replace(source, has_classes=inputs.has_classes, declared_classes=declared)
    selected, source = with_roles(frame, selected, source, dict(inputs.roles))
    rows = frame.select(*(value.alias(name) for name, value in (selected | (carried or {})).items()))
    return rows, source, schema, _kind(label) or NUMBER


def for_scoring(
    frame: DataFrame,
    features: str | tuple[str, ...],
    schema: Schema,
    offset: str | None,
    least_group: int = _LEAST_GROUP_IN_A_UDF,
) -> tuple[Selected, Source]:
    """The columns of a model with this schema, and how to bring them into its order and its codes."""
    if isinstance(features, str):
        selected, source = _vector_input(find(frame, features, "features"), schema)
    else:
        selected, source = _plain_input(frame, features, schema, least_group)
    return with_roles(frame, selected, source, {OFFSET: offset})


def _vector_input(field: Field, schema: Schema) -> tuple[Selected, Source]:
    selected, given = _vector_fields(field), described_vector(field)
    if TEXT in (schema.kinds or ()):
        raise InputError(f"the model was trained on text columns, which {field.name!r} cannot hold")
    if given.width and not (given.names and schema.names and given.width >= schema.width):
        check_sizes(given.width, given.width, schema.width, field.name)
    found = match(schema, given, f"column {field.name!r}")
    width, categorical = given.width or schema.width, schema.categorical
    is_as_trained = width == schema.width and found == Match(tuple(range(width)), {})
    if not is_as_trained:
        categorical = tuple(sorted(found.places[feature] for feature in categorical))
    source = Source({"features": field.name}, True, width or None, categorical, has_classes=False)
    return selected, source if is_as_trained else replace(source, match=found)


def _plain_input(
    frame: DataFrame, names: tuple[str, ...], schema: Schema, least_group: int
) -> tuple[Selected, Source]:
    names = in_trained_order(names, schema)
    fields = find_all(frame, names)
    given = _with_levels(Schema(schema.width), dict(enumerate(field.attributes for field in fields)))
    found = match(schema, given, "the data")
    for place, field in enumerate(fields):
        schema.check_kind(place, _kind(field), field.name)
    groups = tuple(group for group in _numbers_by_type(fields, schema) if len(group) >= least_group)
    selected = {
        f"group{number}": _array_of([fields[place] for place in group]) for number, group in enumerate(groups)
    }
    for place in sorted(set(range(len(fields))).difference(*groups)):
        selected[f"x{place}"] = _feature(fields[place], place, schema)
    source = Source(
        {"features": "featuresCols"}, False, schema.width, schema.categorical, False, groups=groups
    )
    return selected, replace(source, match=found) if found.recodes else source


def _numbers_by_type(fields: list[Field], schema: Schema) -> Iterator[tuple[int, ...]]:
    places, categorical = defaultdict[str, list[int]](list), set(schema.categorical)
    for place, field in enumerate(fields):
        if place not in categorical and isinstance(field.dataType, T.NumericType | T.BooleanType):
            places[field.dataType.simpleString()].append(place)
    return map(tuple, places.values())


def _array_of(fields: list[Field]) -> Column:
    """Spark plans and sends one array far sooner than its columns."""
    values = F.array(*(_quoted(field.path) for field in fields))
    return values if isinstance(fields[0].dataType, T.FloatType) else values.cast("array<double>")


def with_roles(
    frame: DataFrame, selected: Selected, source: Source, roles: dict[str, str | None]
) -> tuple[Selected, Source]:
    """Add the columns that have these roles."""
    names = {role: name for role, name in roles.items() if name}
    selected = dict(selected)
    for role, name in names.items():
        field = find(frame, name, role)
        if role == GROUP:
            selected[role] = as_key(field)
            continue
        allowed = (NUMBER, BOOLEAN, None, *([TEXT] if role == LABEL and source.has_classes else []))
        if (kind := _kind(field, role)) not in allowed:
            raise InputError(
                f"{role} column {name!r} is of type {field.dataType.simpleString()}, "
                f"but must be {ROLES.get(role, ROLES[LABEL]).holds}"
            )
        selected[role] = field.column.cast("string" if kind == TEXT else "double")
    return selected, replace(source, names=source.names | names)


def as_key(field: Field) -> Column:
    """A string or a number that differs wherever the column's values do."""
    _kind(field, GROUP)
    if isinstance(field.dataType, T.IntegralType):
        return field.column.cast("long")
    return _feature(field, 0, Schema(1, categorical=(0,)))


def schema_of(frame: DataFrame, inputs: Inputs) -> Schema:
    if isinstance(inputs.features, str):
        schema = described_vector(find(frame, inputs.features, "features"))
    else:
        schema = _described_columns(frame, inputs.features)
    known = schema if schema.width else replace(schema, width=2**31)  # checked again once the rows are read
    asked = {known.index(name, "categoricalCols") for name in inputs.categorical}
    label_levels = find(frame, inputs.label, "label").attributes.get("vals", ()) if inputs.has_classes else ()
    return replace(
        schema, categorical=tuple(sorted({*schema.categorical, *asked})), label_levels=tuple(label_levels)
    )


def described_vector(field: Field) -> Schema:
    """What ML metadata says of a vector. A width of 0 is unknown."""
    width, groups = field.attributes.get("num_attrs", 0), field.attributes.get("attrs", {})
    slots = {slot["idx"]: {**slot, "type": kind} for kind, group in groups.items() for slot in group}
    named = {place: slot["name"] for place, slot in slots.items() if "name" in slot}
    names = _made_unique(named.get(place, f"f{place}") for place in range(width)) if named else None
    return _with_levels(Schema(width, names or None), slots)


def _made_unique(names: Iterable[str]) -> tuple[str, ...]:
    """A name's second slot is "name (2)"."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(unique)


def _described_columns(frame: DataFrame, names: tuple[str, ...]) -> Schema:
    check_width(len(names), "featuresCols")
    fields = find_all(frame, names)
    kinds = tuple(_kind(field) or NUMBER for field in fields)
    schema = _with_levels(Schema(len(fields), names, kinds), dict(enumerate(x.attributes for x in fields)))
    text = [place for place, kind in enumerate(kinds) if kind == TEXT]
    zoned = [place for place, field in enumerate(fields) if isinstance(field.dataType, T.TimestampType)]
    zone = cluster.time_zone(frame.sparkSession) if zoned else "UTC"
    return replace(
        schema,
        categorical=tuple(sorted({*schema.categorical, *text})),
        time_zones=dict.fromkeys(zoned, "UTC" if zone in _UTC else zone),
    )


def _with_levels(schema: Schema, attributes: dict[int, dict[str, Any]]) -> Schema:
    nominal = {place: found for place, found in sorted(attributes.items()) if found.get("type") == "nominal"}
    return replace(
        schema,
        categorical=tuple(nominal),
        levels={place: tuple(found["vals"]) for place, found in nominal.items() if "vals" in found},
        ordered=tuple(place for place, found in nominal.items() if found.get("ord")),
    )


def _kind(field: Field, role: str = "feature") -> str | None:
    kinds = {
        T.NumericType: NUMBER,
        T.BooleanType: BOOLEAN,
        T.DateType: DATE,
        (T.TimestampType, T.TimestampNTZType): TIMESTAMP,
        (T.StringType, T.CharType, T.VarcharType): TEXT,
        T.NullType: None,
    }
    for types, kind in kinds.items():
        if isinstance(field.dataType, types):  # type: ignore[arg-type]
            return kind
    advice = "; pass it as featuresCol" if role == "feature" and _holds_vectors(field) else ""
    raise InputError(
        f"{role} column {field.name!r} has the unusable type {field.dataType.simpleString()}{advice}"
    )


def _holds_vectors(field: Field) -> bool:
    kind = field.dataType
    if isinstance(kind, T.ArrayType):
        return isinstance(kind.elementType, T.NumericType | T.BooleanType)
    return isinstance(kind, T.UserDefinedType) and kind.simpleString() == "vector"


def _vector_fields(field: Field) -> Selected:
    if not _holds_vectors(field):
        raise InputError(
            f"features column {field.name!r} is of type {field.dataType.simpleString()}, but must be "
            "a vector or an array of numbers; use featuresCols for plain columns"
        )
    value, nothing = field.column, F.array().cast("array<int>")
    if isinstance(field.dataType, T.ArrayType):
        values = value if isinstance(field.dataType.elementType, T.FloatType) else value.cast("array<double>")
        return {"size": F.lit(None).cast("int"), "indices": nothing, "values": values}
    fields = F.unwrap_udt(value)
    # Arrow writes null lists several times more slowly than empty ones.
    return {
        "size": fields["size"],
        "indices": F.coalesce(fields["indices"], nothing),
        "values": fields["values"],
    }


def _feature(field: Field, place: int, schema: Schema) -> Column:
    kind, spark_type, value = _kind(field), field.dataType, field.column
    is_whole = isinstance(spark_type, T.IntegralType) or getattr(spark_type, "scale", None) == 0
    if kind == TEXT or (is_whole and place in schema.categorical):
        return value.cast("string")  # a long identifier does not survive as a double
    if kind == DATE:
        return F.unix_date(value) * 86400.0
    if isinstance(spark_type, T.TimestampNTZType):  # in the zone of training, whatever the session's is
        if schema.time_zones.get(place, "UTC") != "UTC":
            value = F.convert_timezone(F.lit(schema.time_zones[place]), F.lit("UTC"), value)
        minutes = F.unix_date(value.cast("date")).cast("long") * 1440 + F.hour(value) * 60 + F.minute(value)
        return (minutes * 60_000_000 + (F.extract(F.lit("second"), value) * 1_000_000).cast("long")) / 1e6
    if kind == TIMESTAMP:
        return F.unix_micros(value) / 1e6
    return value if isinstance(spark_type, T.FloatType) else value.cast("double")
