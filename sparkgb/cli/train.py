"""`sparkgb train`: fit a model, and save it with its metrics."""

import logging
from argparse import Namespace
from typing import Any

from pyspark.ml import PipelineModel
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType

from sparkgb import GBTClassifier, GBTRegressor
from sparkgb.cli.metrics import measure, to_json
from sparkgb.cli.models import (
    METRICS_FILE,
    PREDICTED_LABEL,
    holds_only_a_model,
    is_classifier,
    load_model,
    param,
)
from sparkgb.cli.options import UsageError
from sparkgb.cli.session import spark_session
from sparkgb.cli.sources import Source
from sparkgb.core.base.errors import InputError
from sparkgb.engines.spark.files import Location, move_into_place, refuse_overlap, staging_folder
from sparkgb.ml.columns import column

log = logging.getLogger("sparkgb")

# Params that name a column which is not a feature, and what a CSV file must hold there.
ROLE_KINDS = {"weightCol": "number", "offsetCol": "number", "validationIndicatorCol": None}


def train(options: Namespace) -> None:
    # Built first, so that a wrong Param is reported without waiting for Spark.
    estimator = _build_estimator(options)
    with spark_session(options.conf, options.verbose) as spark:
        target = Location(spark, options.model)
        _check_target(target, options.overwrite)
        source = Source(spark, options.data, options.format, options.dialect)
        refuse_overlap(target, source.locations)
        data = _read(spark, source, estimator, options)

        with staging_folder(target) as staging:
            model = estimator.fit(data)
            report = _report(model, data, options)
            finished = staging / "model"
            PipelineModel([model]).save(finished.uri)
            (finished / METRICS_FILE).write_text(to_json(report) + "\n")
            # Training takes long enough for someone else to have written here.
            _check_target(target, options.overwrite)
            move_into_place(finished, target)
        print(f"Saved {model.getNumTrees} trees to {options.model}, with metrics in {METRICS_FILE}")


def _build_estimator(options: Namespace) -> Any:
    params = {name: value for name, value in options.params.items() if name != "initialModel"}
    if options.label:
        params["labelCol"] = options.label
    if options.task == "regression":
        return GBTRegressor(**params)
    params.setdefault("predictedLabelCol", PREDICTED_LABEL)
    return GBTClassifier(**params)


def _check_target(target: Location, overwrite: bool) -> None:
    if target.is_vacant():
        return
    if not holds_only_a_model(target):
        raise InputError(f"{target} holds something other than a model, and is never replaced")
    if not overwrite:
        raise InputError(f"{target} already holds a model; pass --overwrite to replace it")


def _read(spark: SparkSession, source: Source, estimator: Any, options: Namespace) -> DataFrame:
    """The typed columns that the fit needs. Also tells `estimator` which of them are the features."""
    label = estimator.getLabelCol()
    kinds: dict[str, str | None] = {}
    width = None
    if "initialModel" in options.params:
        initial = load_model(spark, options.params["initialModel"])
        estimator.setParams(initialModel=initial)
        schema = initial.booster.schema
        width = schema.width
        kinds = dict(zip(schema.names, schema.kinds, strict=True)) if schema.kinds else {}
    if source.format == "libsvm":
        source.shape_libsvm(label, estimator.getFeaturesCol(), width)
    source.cast_to_text(options.text or [])
    source.require(options.number or [])

    roles = {name: kind for role, kind in ROLE_KINDS.items() if (name := param(estimator, role))}
    roles[label] = "number" if options.task == "regression" else None
    source.require(list(roles))
    features = _choose_features(source, estimator, options, list(roles), list(kinds))
    kinds = {name: kinds.get(name) for name in features} | roles
    kinds |= {name: "number" for name in options.number or () if name in kinds}
    kinds |= {name: "text" for name in options.text or () if name in kinds}
    data = source.typed(kinds, options.notation).select(*map(column, kinds))

    types = {field.name: field.dataType for field in data.schema}
    vectors = [name for name in features if isinstance(types[name], VectorUDT | ArrayType)]
    if vectors and len(features) > 1:
        raise InputError(
            f"column {vectors[0]!r} holds vectors, which cannot be mixed with other features; "
            f"pass --features {vectors[0]} or --exclude {vectors[0]}"
        )
    estimator.setParams(**{"featuresCol": features[0]} if vectors else {"featuresCols": features})
    if categories := [name for name in features if types[name].typeName() == "string"]:
        log.info("text columns, used as categories: %s", ", ".join(categories))
    if (indicator := param(estimator, "validationIndicatorCol")) and types[indicator].typeName() != "boolean":
        raise InputError(f"column {indicator!r} must be true or false to mark the validation rows")
    return data


def _choose_features(
    source: Source, estimator: Any, options: Namespace, reserved: list[str], inherited: list[str]
) -> list[str]:
    vector = [estimator.getFeaturesCol()] if "featuresCol" in options.params else None
    picked = options.features or param(estimator, "featuresCols") or vector or inherited
    excluded = options.exclude or []
    source.require([*picked, *excluded])
    if estimator.getLabelCol() in picked:
        raise UsageError(f"the label {estimator.getLabelCol()!r} cannot also be a feature")
    candidates = picked or [name for name in source.rows.columns if name not in reserved]
    features = [name for name in candidates if name not in excluded]
    if not features:
        raise InputError("no columns are left to use as features")
    return features


def _report(model: Any, data: DataFrame, options: Namespace) -> dict[str, Any]:
    label, summary = model.getLabelCol(), model.summary
    parts = {"training": data}
    if indicator := param(model, "validationIndicatorCol"):
        held_out = column(indicator).eqNullSafe(True)
        parts = {"training": data.where(~held_out), "validation": data.where(held_out)}
    return {
        "task": options.task,
        "label": label,
        "classes": list(model.classes) if is_classifier(model) else None,
        "features": model.booster.schema.names,
        "params": options.params,
        "trees": model.getNumTrees,
        **{part: measure(model, rows, label) for part, rows in parts.items()},
        "importances": model.importances(),
        "objectiveHistory": list(summary.objectiveHistory),
        "validationHistory": list(summary.validationHistory),
        "bestIteration": summary.bestIteration,
        "engine": summary.engine,
        "seconds": summary.seconds,
    }
