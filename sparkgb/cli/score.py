"""`sparkgb score`: write the input with a model's predictions added."""

import re
from argparse import Namespace
from typing import Any

from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, MapType, StructType, UserDefinedType

from sparkgb.cli.models import PREDICTED_LABEL, is_classifier, load_model, param, read_for
from sparkgb.cli.options import UsageError
from sparkgb.cli.session import spark_session
from sparkgb.cli.sources import Source
from sparkgb.core.base.errors import InputError
from sparkgb.engines.spark.files import Location, move_into_place, refuse_overlap, staging_folder
from sparkgb.ml.columns import column

ONE_FILE = re.compile(r"\.(?P<suffix>csv|tsv)(?P<gzip>\.gz)?$", re.IGNORECASE)
SPARK_OUTPUT_NAME = re.compile(r"\.?(part-\d+.*|_SUCCESS.*)")


def score(options: Namespace) -> None:
    one_file = ONE_FILE.search(options.output)
    if one_file and options.output_format == "parquet":
        raise UsageError(f"{options.output} names a CSV file, but --output-format is parquet")
    with spark_session(options.conf, options.verbose) as spark:
        target = Location(spark, options.output)
        _check_target(target, bool(one_file), options.overwrite)
        model = load_model(spark, options.model)
        source = Source(spark, options.data, options.format, options.dialect)
        refuse_overlap(target, [*source.locations, Location(spark, options.model)])
        if is_classifier(model) and not param(model, "predictedLabelCol"):
            model.set(model.predictedLabelCol, PREDICTED_LABEL)
        scored = model.transform(read_for(model, source, options))

        with staging_folder(target) as staging:
            finished = staging / "scores"
            if one_file:
                delimiter = "\t" if one_file["suffix"].lower() == "tsv" else ","
                _write_csv(_flatten(scored, model).coalesce(1), finished, delimiter, bool(one_file["gzip"]))
                finished /= next(name for name in finished.names() if name.startswith("part-"))
            elif options.output_format == "csv":
                _write_csv(_flatten(scored, model), finished, ",", gzip=False)
            else:
                scored.write.parquet(finished.uri)
            _check_target(target, bool(one_file), options.overwrite)
            move_into_place(finished, target)
        print(f"Wrote the scores to {options.output}")


def _check_target(target: Location, one_file: bool, overwrite: bool) -> None:
    if target.is_vacant():
        return
    is_ours = all(map(SPARK_OUTPUT_NAME.fullmatch, target.names())) if target.is_folder() else one_file
    if not is_ours:
        raise InputError(f"{target} holds something other than scores, and is never replaced")
    if not overwrite:
        raise InputError(f"{target} already exists; pass --overwrite to replace it")


def _flatten(scored: DataFrame, model: Any) -> DataFrame:
    """Columns that CSV can hold: one probability for each class, and text for other nested values."""
    flat: list[Column] = []
    for field in scored.schema:
        value = column(field.name)
        if field.name == param(model, "probabilityCol"):
            for index, label in enumerate(model.classes):
                flat.append(vector_to_array(value)[index].alias(f"{field.name}_{_spell(label)}"))
        elif field.name == param(model, "rawPredictionCol"):
            continue
        elif isinstance(field.dataType, UserDefinedType):
            flat.append(value.cast("string").alias(field.name))
        elif isinstance(field.dataType, ArrayType | MapType | StructType):
            flat.append(F.to_json(value).alias(field.name))
        else:
            flat.append(value)
    return scored.select(*flat)


def _spell(label: str | bool | float) -> str:
    if isinstance(label, str):
        return label
    return str(label).lower() if isinstance(label, bool) else f"{label:g}"


def _write_csv(rows: DataFrame, folder: Location, delimiter: str, gzip: bool) -> None:
    rows.write.csv(
        folder.uri,
        header=True,
        sep=delimiter,
        escape='"',
        compression="gzip" if gzip else "none",
        ignoreLeadingWhiteSpace=False,
        ignoreTrailingWhiteSpace=False,
    )
