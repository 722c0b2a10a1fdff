"""`sparkgb score`: write the input with a model's predictions added."""

import re
from argparse import Namespace
from typing import Any

from pyspark.sql import SparkSession

from sparkgb.cli.groups import typical, with_all_classes
from sparkgb.cli.locations import locate
from sparkgb.cli.models import PREDICTED_LABEL, param, set_params
from sparkgb.cli.options import UsageError
from sparkgb.cli.reading.inputs import open_source, read_for_model
from sparkgb.cli.reading.saves import load_pipeline
from sparkgb.cli.session import session_for
from sparkgb.cli.writing.columns import with_scores
from sparkgb.cli.writing.output import Output
from sparkgb.cli.writing.paths import Folder, OneFile, ServerFolder
from sparkgb.cli.writing.tables import Table
from sparkgb.engines.spark.cluster import context_of

ONE_FILE = re.compile(r"\.[ct]sv(\.gz)?$")


def run(options: Namespace) -> None:
    suffix = _check_options(options)
    with session_for(options) as spark:
        stages, model = load_pipeline(spark, options.model, options.allow_sql)
        model = with_all_classes(model)
        _choose_outputs(model, options)
        output = _output(spark, options, model, suffix)
        source = open_source(spark, options, model)
        output.refuse_overlap(source, locate(spark, options.model))
        output.check()

        data, stages = read_for_model(model, source, options, stages=stages)
        partitions = filter(source.has, options.partition_by or ())
        keep = options.keep and [*options.keep, *partitions]
        output.write(with_scores(stages, model, source, data, keep, output.as_csv))
        print(f"Wrote the scores to {options.output or options.output_table}")


def _check_options(options: Namespace) -> str | None:
    """Returns the suffix of the output, if that is one file."""
    if bool(options.output) == bool(options.output_table):
        raise UsageError("score needs either --output or --output-table")
    if options.output_table and options.output_format:
        raise UsageError("--output-format is for a folder; a table has the format spark.sql.sources.default")
    one_file = ONE_FILE.search((options.output or "").lower())
    if one_file and options.output_format == "parquet":
        raise UsageError(f"{options.output} names a CSV file, but --output-format is parquet")
    if one_file and options.partition_by:
        raise UsageError(f"{options.output} names a CSV file, but --partition-by needs a folder or a table")
    return one_file[0] if one_file else None


def _choose_outputs(model: Any, options: Namespace) -> None:
    if model.hasParam("predictedLabelCol") and not param(model, "predictedLabelCol"):
        model._set(predictedLabelCol=PREDICTED_LABEL)
    set_params(model, options.set, options.params)
    if (
        model.hasParam("survivalCol")
        and model.isSet("quantileProbabilities")
        and not model.isSet("quantilesCol")
    ):
        model._set(quantilesCol="quantiles")  # which a survival model lacks, as in MLlib


def _output(spark: SparkSession, options: Namespace, model: Any, suffix: str | None) -> Output:
    if options.output_table:
        return Table(spark, options.output_table, options.overwrite, options.partition_by or ())
    target, is_classic = locate(spark, options.output), context_of(spark) is not None
    if suffix and is_classic:
        return OneFile(target, options.overwrite, typical(model), suffix)
    if suffix:
        raise UsageError("Spark Connect writes only folders; name one, and pass --output-format csv")
    kind = Folder if is_classic else ServerFolder
    return kind(target, options.overwrite, options.output_format == "csv", options.partition_by or ())
