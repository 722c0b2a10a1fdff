"""`sparkgb train`: fit a model, and save it with its metrics."""

import logging
from argparse import Namespace
from typing import Any

from pyspark.sql import DataFrame

from sparkgb import GBTClassifier, GBTRegressor
from sparkgb.cli.failure import describe
from sparkgb.cli.metrics import measure, no_label, to_json
from sparkgb.cli.model_folder import METRICS_FILE, check_target, check_writable, load_model, save_model
from sparkgb.cli.models import PREDICTED_LABEL, is_classifier, param
from sparkgb.cli.reading.inputs import open_source, read_for_training
from sparkgb.cli.session import spark_session
from sparkgb.core.base.errors import InputError
from sparkgb.engines.spark.files import Location, refuse_overlap
from sparkgb.ml.columns import column

log = logging.getLogger("sparkgb")


def train(options: Namespace) -> None:
    # Built first, so that a wrong Param is reported without waiting for Spark.
    estimator = _build_estimator(options)
    with spark_session(options.conf, options.verbose) as spark:
        check_target(spark, options.model, options.overwrite)
        initial = None
        if "initialModel" in options.params:
            initial = load_model(spark, options.params["initialModel"])
            estimator.setParams(initialModel=initial)
        source = open_source(spark, options, initial)
        indicator = param(estimator, "validationIndicatorCol")
        if (
            indicator
            and not estimator.isSet("validationIndicatorCol")
            and indicator not in source.rows.columns
        ):
            estimator.setValidationIndicatorCol("")  # inherited, but these rows have none to hold out
        refuse_overlap(Location(spark, options.model), source.locations)
        data, remembered = read_for_training(estimator, initial, source, options)
        check_writable(spark, options.model)

        model = _fit(estimator, data)
        model._file_options = remembered
        metrics = to_json(_report(model, data, options)) + "\n"
        save_model(spark, model, options.model, metrics, options.overwrite)
        print(f"Saved {model.getNumTrees} trees to {options.model}, with metrics in {METRICS_FILE}")


def _build_estimator(options: Namespace) -> Any:
    params = {name: value for name, value in options.params.items() if name != "initialModel"}
    if options.label:
        params["labelCol"] = options.label
    if options.task == "regression":
        return GBTRegressor(**params)
    params.setdefault("predictedLabelCol", PREDICTED_LABEL)
    return GBTClassifier(**params)


def _fit(estimator: Any, data: DataFrame) -> Any:
    try:
        return estimator.fit(data)
    except InputError as error:
        label = estimator.getLabelCol()
        if repr(label) in str(error) and (count := data.where(column(label).isNull()).count()):
            is_text = dict(data.dtypes)[label] == "string"
            advice = f", or pass --text {label} if NA is a class" if is_text else ""
            raise InputError(f"{no_label(label, count)}{advice}") from error
        raise


def _report(model: Any, data: DataFrame, options: Namespace) -> dict[str, Any]:
    label, summary = model.getLabelCol(), model.summary
    parts = {"training": data}
    if (indicator := param(model, "validationIndicatorCol")) and not summary.tuning:  # which trains on all
        held_out = column(indicator).eqNullSafe(True)
        parts = {"training": data.where(~held_out), "validation": data.where(held_out)}
    return {
        "task": options.task,
        "label": label,
        "classes": list(model.classes) if is_classifier(model) else None,
        "features": model.booster.schema.names,
        "params": options.params,
        "trees": model.getNumTrees,
        **{part: _try_to_measure(model, rows, label, part) for part, rows in parts.items()},
        "importances": model.importances(),
        "objectiveHistory": list(summary.objectiveHistory),
        "validationHistory": list(summary.validationHistory),
        "bestIteration": summary.bestIteration,
        **({"tuning": summary.tuning} if summary.tuning else {}),
        "engine": summary.engine,
        "seconds": summary.seconds,
    }


def _try_to_measure(model: Any, rows: DataFrame, label: str, part: str) -> dict[str, Any]:
    """A finished model is worth more than its metrics, so no failure here may lose it."""
    try:
        return measure(model, rows, label)
    except Exception as error:
        log.warning("the model is saved without its %s metrics: %s", part, describe(error))
        return {"error": describe(error)}
