"""The columns of scores: the input's as they were read, and then the model's."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, MapType, StructType, UserDefinedType

from sparkgb.cli.groups import typical
from sparkgb.cli.models import is_classifier, output_columns, param, points_of, spell
from sparkgb.cli.reading.row_order import PLACE
from sparkgb.cli.reading.sources import ORIGINAL, Source
from sparkgb.cli.reading.stages import Stages
from sparkgb.core.base.errors import InputError
from sparkgb.ml.columns import column

# Spark's defaults keep only milliseconds.
TIME_FORMATS = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def with_scores(
    stages: Stages, model: Any, source: Source, data: DataFrame, keep: Sequence[str] | None, as_csv: bool
) -> DataFrame:
    """Of the input's columns only `keep`, if that is given. PLACE comes last."""
    source_names = dict(zip(source.columns, data.select(f"{ORIGINAL}.*").columns, strict=True))
    types, carried = dict(data.dtypes), {}
    for name in source.columns if keep is None else map(source.name_of, keep):
        original = source_names[name]
        # Parquet can hold the numbers and dates that a CSV file only spells.
        is_typed = source.format == "csv" and not as_csv and types[name] != "string"
        is_unnamed = as_csv and original == "_c0" and original in source.bookkeeping
        carried["" if is_unnamed else original] = column(name) if is_typed else F.col(ORIGINAL)[original]

    # They are set aside, since a pipeline's stages may change them.
    aside = {f"{ORIGINAL}{place}": value for place, value in enumerate(carried.values())}
    staged = stages.transform(data.withColumns(aside))
    if not {*aside, PLACE} <= set(staged.columns):
        raise InputError("a stage of the pipeline drops the input's columns; its SQL must SELECT *")
    if keep is not None:  # so that rows which were scored before can be scored again
        left_behind = {name.lower() for name in source.columns} - {name.lower() for name in carried}
        staged = staged.drop(*left_behind & {name.lower() for name in output_columns(model).values()})
    scored = model.transform(staged)
    inputs = (F.col(own).alias(name) for own, name in zip(aside, carried, strict=True))
    rows = scored.select(*inputs, *map(column, scored.columns[len(staged.columns) :]), PLACE)
    return _flatten(rows, typical(model)) if as_csv else rows


def _flatten(scored: DataFrame, model: Any) -> DataFrame:
    """Columns that CSV can hold: one for each class, quantile and time, and text for other nested values."""
    spread = {param(model, "probabilityCol"): model.classes} if is_classifier(model) else points_of(model)
    flat: list[Column] = []
    for field in scored.schema:
        value = column(field.name)
        if field.name in spread:
            places = {spell(point): place for place, point in enumerate(spread[field.name])}
            values = F.unwrap_udt(value)["values"]
            flat += [values[place].alias(f"{field.name}_{point}") for point, place in places.items()]
        elif field.name == param(model, "rawPredictionCol"):
            continue
        elif isinstance(field.dataType, UserDefinedType):
            flat.append(value.cast("string").alias(field.name))
        elif isinstance(field.dataType, ArrayType | MapType | StructType) and field.name != PLACE:
            flat.append(F.to_json(value, TIME_FORMATS).alias(field.name))
        else:
            flat.append(value)
    return scored.select(*flat)
