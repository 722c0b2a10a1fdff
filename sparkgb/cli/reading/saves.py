"""Open a saved model or pipeline. PySpark's own loader would import any class that the files name."""

from collections.abc import Iterator
from typing import Any

from pyspark.ml import Model, Transformer, feature
from pyspark.sql import SparkSession

from sparkgb.cli.locations import locate
from sparkgb.cli.reading.stages import Stages
from sparkgb.core.base.errors import InputError, ModelFormatError
from sparkgb.core.base.folders import Folder
from sparkgb.core.model.saved import documents, stage_uids
from sparkgb.engines.spark import folders
from sparkgb.ml.persistence import load_stage

OURS = "sparkgb."
_FEATURE, _PIPELINES = "feature.", ("PipelineModel", "pipeline.PipelineModel")
_TUNED = ("tuning.CrossValidatorModel", "tuning.TrainValidationSplitModel")


def load_model(spark: SparkSession, path: str) -> Any:
    """A sparkgb model, which may be a pipeline's only stage."""
    stages, model = load_pipeline(spark, path, allow_sql=True)
    if stages.members:
        raise InputError(
            f"{path} is a pipeline with stages before its model; only score and evaluate take that"
        )
    return model


def load_pipeline(spark: SparkSession, path: str, allow_sql: bool = False) -> tuple[Stages, Any]:
    """A sparkgb model, and any stages before it. None is loaded until the classes of all are known."""
    root = locate(spark, path)
    folder = folders.for_saves(spark, root.uri)
    if not root.is_folder() or not documents(folder, "metadata"):
        raise InputError(f"{path} is not a model or a pipeline that was saved")
    try:
        found = list(_stages(folder, "", allow_sql))
    except (InputError, ModelFormatError) as error:
        raise type(error)(f"{path}: {error}") from None
    if not found or found[-1][1] is not None:
        raise InputError(f"{path} does not end in a sparkgb model")
    loaded = []
    for place, kind in found:
        uri = f"{root.uri}/{place}".rstrip("/")
        loaded.append(kind.read().session(spark).load(uri) if kind else load_stage(spark, uri))
        if not (kind or isinstance(loaded[-1], Model)):
            raise InputError(f"{path} holds a {type(loaded[-1]).__name__}, which is not a fitted model")
    return Stages(tuple(loaded[:-1])), loaded[-1]


def _stages(folder: Folder, place: str, allow_sql: bool) -> Iterator[tuple[str, Any]]:
    """The subfolder of each stage under `place`, and its class if it is one of Spark's."""
    classes = [str(saved.get("class")) for saved in documents(folder, f"{place}metadata")]
    if not classes or any(name.startswith(OURS) for name in classes):
        yield place, None  # our own loader says what is wrong with it
        return
    name = _within_spark_ml(classes[0])
    if name in _PIPELINES:
        uids, present = stage_uids(folder, f"{place}metadata") or [], folder.names(f"{place}stages")
        for index, uid in enumerate(uids):
            stage = f"{index:0{len(str(len(uids)))}}_{uid}"
            if stage not in present:  # so a uid cannot lead out of the folder either
                raise ModelFormatError("the save is damaged: a stage is missing")
            yield from _stages(folder, f"{place}stages/{stage}/", allow_sql)
    elif name in _TUNED:
        yield from _stages(folder, f"{place}bestModel/", allow_sql)
    else:
        kind = vars(feature).get(name.removeprefix(_FEATURE)) if name.startswith(_FEATURE) else None
        if not (
            isinstance(kind, type) and issubclass(kind, Transformer) and kind.__module__ == feature.__name__
        ):
            raise InputError(
                f"{classes[0]} is neither a sparkgb model nor a fitted stage of pyspark.ml.feature"
            )
        _check_feature_stage(folder, place, kind, allow_sql)
        yield place, kind


def _check_feature_stage(folder: Folder, place: str, kind: type, allow_sql: bool) -> None:
    """The JVM loads it, and takes classes from files too."""
    _check_alone(folder, f"{place}metadata")
    if kind is feature.SQLTransformer and not allow_sql:
        raise InputError("its SQLTransformer could run any code; pass --allow-sql if you trust the pipeline")
    if kind is feature.RFormulaModel:
        inner = f"{place}pipelineModel/"
        _check_alone(folder, f"{inner}metadata")
        for stage in folder.names(f"{inner}stages"):
            _check_alone(folder, f"{inner}stages/{stage}/metadata")
            name = str(documents(folder, f"{inner}stages/{stage}/metadata")[0].get("class"))
            if not name.startswith("org.apache.spark.ml.feature.") or name.endswith(
                ("SQLTransformer", "RFormulaModel")
            ):
                raise InputError(f"its RFormulaModel holds a {name}")
        if any("/" in str(uid) for uid in stage_uids(folder, f"{inner}metadata") or ["/"]):
            raise ModelFormatError("the save is damaged: a stage is missing")


def _check_alone(folder: Folder, metadata: str) -> None:
    """So that the JVM reads the very document that we did."""
    files = [name for name in folder.names(metadata) if not name.startswith(("_", "."))]
    if len(files) != 1 or len(documents(folder, metadata)) != 1:
        raise ModelFormatError(f"the save is damaged: {metadata} must hold one file")


def _within_spark_ml(name: str) -> str:
    for package in ("pyspark.ml.", "org.apache.spark.ml."):
        if name.startswith(package):
            return name.removeprefix(package)
    return ""
