"""A saved model's folder, and reading data the way that model needs it."""

from argparse import Namespace
from typing import Any

from pyspark.ml import PipelineModel
from pyspark.sql import DataFrame, SparkSession

from sparkgb.cli.sources import Source
from sparkgb.core.base.errors import InputError
from sparkgb.engines.spark.files import Location

METRICS_FILE = "metrics.json"
PREDICTED_LABEL = "predictedLabel"


def holds_only_a_model(folder: Location) -> bool:
    if not folder.is_folder():
        return False
    visible = {name for name in folder.names() if name not in (".DS_Store", f".{METRICS_FILE}.crc")}
    if visible - {METRICS_FILE} != {"metadata", "stages"}:
        return False
    return any(name.startswith("part-00000") for name in (folder / "metadata").names())


def load_model(spark: SparkSession, path: str) -> Any:
    """The sparkgb model in a folder that `train` wrote."""
    folder = Location(spark, path)
    if not ((folder / "metadata").exists() and (folder / "stages").exists()):
        raise InputError(f"{path} is not a model saved by sparkgb train")
    stages = PipelineModel.load(folder.uri).stages
    if len(stages) != 1 or not hasattr(stages[0], "booster"):
        raise InputError(f"{path} is a pipeline with stages other than one sparkgb model; use it from Python")
    return stages[0]


def param(stage: Any, name: str) -> Any:
    """A Param's value, or None if the stage lacks it or it is unset or empty."""
    return (stage.getOrDefault(name) or None) if stage.hasParam(name) and stage.isDefined(name) else None


def is_classifier(model: Any) -> bool:
    return hasattr(model, "classes")


def read_for(model: Any, source: Source, options: Namespace, label: str | None = None) -> DataFrame:
    """The source with the model's column types, whatever this file's values look like."""
    schema = model.booster.schema
    if source.format == "libsvm":
        source.shape_libsvm(label or model.getLabelCol(), model.getFeaturesCol(), schema.width)
    source.cast_to_text(options.text or [])

    kinds: dict[str, str | None] = dict.fromkeys(options.number or (), "number")
    if schema.kinds is None:
        source.require([model.getFeaturesCol()])
    else:
        kinds.update(zip(schema.names, schema.kinds, strict=True))
    if offset := param(model, "offsetCol"):
        kinds[offset] = "number"
    if label:
        kinds[label] = _label_kind(model)
        if (weight := param(model, "weightCol")) in source.rows.columns:
            kinds[weight] = "number"
    source.require(list(kinds))
    return source.typed(kinds, options.notation)


def _label_kind(model: Any) -> str:
    example = model.classes[0] if is_classifier(model) else 0.0
    return "text" if isinstance(example, str) else "boolean" if isinstance(example, bool) else "number"
