"""`sparkgb score`: write the input with a model's predictions added."""

import hashlib
import re
from argparse import Namespace
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, MapType, StructType, UserDefinedType

from sparkgb.cli.groups import typical, with_all_classes
from sparkgb.cli.model_folder import load_model
from sparkgb.cli.models import PREDICTED_LABEL, is_classifier, param, points_of, set_params, spell
from sparkgb.cli.options import UsageError
from sparkgb.cli.reading.inputs import open_source, read_for_model
from sparkgb.cli.reading.row_order import PLACE
from sparkgb.cli.reading.sources import ORIGINAL, Source
from sparkgb.cli.session import spark_session
from sparkgb.core.base.errors import InputError
from sparkgb.engines.spark.files import Location, move_into_place, refuse_overlap, staging_folder
from sparkgb.ml.columns import column

ONE_FILE = re.compile(r"\.(?P<suffix>csv|tsv)(?P<gzip>\.gz)?$", re.IGNORECASE)
MARKER = "_SCORES-"
LAST_COLUMNS = ("predictionCol", "predictedLabelCol", "leafCol", "contributionsCol", "reasonsCol")
# Spark's defaults keep only milliseconds.
TIME_FORMATS = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def run(options: Namespace) -> None:
    one_file = ONE_FILE.search(options.output)
    if one_file and options.output_format == "parquet":
        raise UsageError(f"{options.output} names a CSV file, but --output-format is parquet")
    with spark_session(options.conf, options.verbose) as spark:
        target = Location(spark, options.output)
        whole = with_all_classes(load_model(spark, options.model))
        _choose_outputs(whole, options)
        model = typical(whole)
        source = open_source(spark, options, model)
        refuse_overlap(target, [*source.locations, Location(spark, options.model)])
        _check_target(spark, target, model, bool(one_file), options.overwrite)
        as_csv = bool(one_file) or options.output_format == "csv"
        scored = _scored(whole, source, read_for_model(whole, source, options), as_csv)

        with staging_folder(target) as staging:
            finished = staging / "scores"
            if one_file:
                delimiter = "\t" if one_file["suffix"].lower() == "tsv" else ","
                in_order = _flatten(scored, model).repartition(1).sortWithinPartitions(PLACE).drop(PLACE)
                _write_csv(in_order, finished, delimiter, bool(one_file["gzip"]))
                finished /= next(name for name in finished.names() if name.startswith("part-"))
            else:
                if as_csv:
                    _write_csv(_flatten(scored, model).drop(PLACE), finished, ",", gzip=False)
                else:
                    scored.drop(PLACE).write.parquet(finished.uri)
                (finished / _marker(finished)).write_text("")
            _check_target(spark, target, model, bool(one_file), options.overwrite)
            move_into_place(finished, target)
        print(f"Wrote the scores to {options.output}")


def _choose_outputs(model: Any, options: Namespace) -> None:
    if model.hasParam("predictedLabelCol") and not param(model, "predictedLabelCol"):
        model._set(predictedLabelCol=PREDICTED_LABEL)
    set_params(model, options.set, options.params)
    if (
        model.hasParam("quantilesCol")
        and model.isSet("quantileProbabilities")
        and not model.isSet("quantilesCol")
    ):
        model._set(quantilesCol="quantiles")  # a survival model has none, as in MLlib


def _scored(model: Any, source: Source, data: DataFrame, as_csv: bool) -> DataFrame:
    """The input's columns as they were read, the model's outputs, and PLACE."""
    scored = model.transform(data)
    types, inputs = dict(data.dtypes), []
    for name, original in zip(source.columns, data.select(f"{ORIGINAL}.*").columns, strict=True):
        # Parquet can hold the numbers and dates that a CSV file only spells.
        is_typed = source.format == "csv" and not as_csv and types[name] != "string"
        is_unnamed = as_csv and original == "_c0" and original in source.bookkeeping
        inputs.append(
            (column(name) if is_typed else F.col(ORIGINAL)[original]).alias("" if is_unnamed else original)
        )
    return scored.select(*inputs, *map(column, scored.columns[len(data.columns) :]), PLACE)


def _check_target(spark: SparkSession, target: Location, model: Any, one_file: bool, overwrite: bool) -> None:
    if target.is_vacant():
        return
    if target.is_folder():
        is_ours = _marker(target) in target.names()
    else:
        is_ours = one_file and _ends_in_predictions(spark, target, model)
    if not is_ours:
        raise InputError(f"{target} holds something other than scores, and is never replaced")
    if not overwrite:
        raise InputError(f"{target} already exists; pass --overwrite to replace it")


def _marker(folder: Location) -> str:
    """The name of an empty file that vouches for a folder of scores, until any other file is added to it."""
    names = [name for name in folder.names() if not name.startswith((MARKER, "._", ".DS_Store"))]
    listed = "/".join(name for name in names if not name.endswith(".crc"))
    return MARKER + hashlib.sha256(listed.encode()).hexdigest()[:16]


def _ends_in_predictions(spark: SparkSession, file: Location, model: Any) -> bool:
    """Whether a file is empty, or its header ends as those that `score` writes."""
    ours = {"prediction", PREDICTED_LABEL, *(param(model, name) for name in LAST_COLUMNS)}
    header = _first_line(spark, file)
    names = [name.strip('"') for name in re.split("[,\t]", header or "")]
    vectors = "|".join(map(re.escape, {"quantiles", "survival", *points_of(model)}))
    while len(names) > 1 and re.fullmatch(rf"(?:{vectors})_\d[\d.e+-]*", names[-1]):
        names.pop()
    return header is None or names[-1] in ours


def _first_line(spark: SparkSession, file: Location) -> str | None:
    """Through Hadoop, since Spark's readers skip names that start with _ and expand [ and *."""
    jvm, stream = spark.sparkContext._jvm, file._files.open(file._path)
    assert jvm is not None
    try:
        if file.name.lower().endswith(".gz"):
            stream = jvm.java.util.zip.GZIPInputStream(stream)
        return jvm.java.io.BufferedReader(jvm.java.io.InputStreamReader(stream, "UTF-8")).readLine()
    finally:
        stream.close()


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


def _write_csv(rows: DataFrame, folder: Location, delimiter: str, gzip: bool) -> None:
    rows.write.options(**TIME_FORMATS).csv(
        folder.uri,
        header=True,
        sep=delimiter,
        escape='"',
        compression="gzip" if gzip else "none",
        ignoreLeadingWhiteSpace=False,
        ignoreTrailingWhiteSpace=False,
    )
