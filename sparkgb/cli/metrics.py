"""How well a model predicts labelled rows, computed in Spark."""

import json
import math
import shlex
from typing import Any

from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, NumericType

from sparkgb.cli.models import is_classifier, param
from sparkgb.core.base.errors import InputError
from sparkgb.ml.columns import column

# Keeps one confident mistake from making the log loss infinite, as in Spark's evaluator.
SMALLEST_PROBABILITY = 1e-15
UNKNOWN_CLASS = -1
UNKNOWN_CLASS_ROWS = "rowsOfUnknownClasses"


def measure(model: Any, data: DataFrame, label: str) -> dict[str, Any]:
    """The metrics of `model` on `data`, weighted if `data` has the model's weight column."""
    weight_name = param(model, "weightCol")
    weight = column(weight_name).cast("double") if weight_name in data.columns else F.lit(1.0)
    inputs = model.booster.schema.names if model.booster.schema.kinds else [model.getFeaturesCol()]
    needed = {*inputs, label, weight_name, param(model, "offsetCol")}
    # Other columns are left behind, so that data which was scored before can be evaluated.
    # The outputs get names of our own, since the model's may be switched off.
    ours = ("predictionCol", "probabilityCol", "rawPredictionCol", "predictedLabelCol")
    model = model.copy({model.getParam(name): f"_sparkgb_{name}" for name in ours if model.hasParam(name)})
    scored = model.transform(data.select(*(column(name) for name in data.columns if name in needed)))

    truth = _truth(model, data, label)
    outputs = [column(model.getPredictionCol()).alias("prediction")]
    if is_classifier(model):
        outputs.append(vector_to_array(column(model.getProbabilityCol())).alias("probability"))
    rows = scored.select(truth.alias("truth"), weight.alias("weight"), *outputs).persist()
    try:
        counts, total_weight = _check(rows, model, label, weight_name)
        if not total_weight:
            return counts
        metrics = _classification(rows, model.classes) if is_classifier(model) else _regression(rows)
        return counts | metrics
    finally:
        rows.unpersist()


def to_json(report: dict[str, Any]) -> str:
    """Strict JSON, which has no NaN or infinity: those become null."""
    finite = json.loads(json.dumps(report, default=str), parse_constant=lambda _: None)
    return json.dumps(finite, indent=2, ensure_ascii=False)


def no_label(label: str, count: int) -> InputError:
    name = label if label.isidentifier() else "`" + label.replace("`", "``") + "`"
    condition = shlex.quote(f"{name} IS NOT NULL")
    return InputError(
        f"label column {label!r} has {count} row(s) with a missing or infinite value; "
        f"leave them out with --where {condition}"
    )


def _truth(model: Any, data: DataFrame, label: str) -> Column:
    """The label as a number (for a classifier, its index in `classes`), or null if it is not usable."""
    example = model.classes[0] if is_classifier(model) else 0.0
    if isinstance(example, str):
        value = column(label).cast("string")
    elif isinstance(data.schema[label].dataType, NumericType | BooleanType):
        value = column(label).cast("boolean" if isinstance(example, bool) else "double")
    else:
        raise InputError(
            f"label column {label!r} is {data.schema[label].dataType.simpleString()}, unlike in training"
        )
    if not is_classifier(model):
        return F.when(F.abs(value) < math.inf, value)
    position = F.call_function("array_position", F.array(*map(F.lit, model.classes)), value)
    is_nan = F.isnan(value) if isinstance(example, float) else F.lit(False)
    return F.when(~is_nan, position - 1).cast("int")  # the position is 0 for UNKNOWN_CLASS


def _check(rows: DataFrame, model: Any, label: str, weight_name: str | None) -> tuple[dict[str, Any], float]:
    weight, unusable = F.col("weight"), F.col("truth").isNull()
    count, unknown, total_weight, bad_weights, bad_labels = rows.select(
        F.count("*"),
        F.count_if((F.col("truth") == UNKNOWN_CLASS) & F.lit(is_classifier(model))),
        F.sum(weight),
        F.count_if(weight.isNull() | (weight < 0) | (weight >= math.inf)),
        F.count_if(unusable),
    ).take(1)[0]
    if bad_labels:
        raise no_label(label, bad_labels)
    if bad_weights:
        raise InputError(
            f"weight column {weight_name!r} has {bad_weights} missing, negative or infinite value(s)"
        )
    return {"rows": count} | ({UNKNOWN_CLASS_ROWS: unknown} if unknown else {}), total_weight


def _mean(value: Column) -> Column:
    return F.sum(value * F.col("weight")) / F.sum("weight")


def _regression(rows: DataFrame) -> dict[str, float | None]:
    truth = F.col("truth")
    error = F.col("prediction") - truth
    squared, absolute, mean = rows.select(_mean(error * error), _mean(F.abs(error)), _mean(truth)).take(1)[0]
    variance = rows.select(_mean((truth - mean) ** 2)).take(1)[0][0]
    return {"rmse": math.sqrt(squared), "mae": absolute, "r2": 1 - squared / variance if variance else None}


def _classification(rows: DataFrame, classes: list[Any]) -> dict[str, float | None]:
    truth, probability = F.col("truth"), F.col("probability")
    # A numeric label is predicted as itself, and any other as its index.
    right_answer = (
        truth if isinstance(classes[0], str | bool) else F.get(F.array(*map(F.lit, classes)), truth)
    )
    # A class that the model does not know is never predicted, and has no probability.
    is_known = truth != UNKNOWN_CLASS
    accuracy, log_loss, classes_present = rows.select(
        _mean((is_known & (F.col("prediction") == right_answer)).cast("double")),
        _mean(-F.log(F.greatest(F.get(probability, truth), F.lit(SMALLEST_PROBABILITY)))),
        F.count_distinct(F.when(is_known & (F.col("weight") > 0), truth)),
    ).take(1)[0]
    metrics = {"accuracy": accuracy, "logLoss": log_loss}
    if len(classes) == 2:
        ranked = rows.where(is_known).select(
            probability[1].alias("rawPrediction"), truth.alias("label"), "weight"
        )
        exact = BinaryClassificationEvaluator(weightCol="weight", numBins=0)
        metrics["auc"] = exact.evaluate(ranked) if classes_present == 2 else None
    return metrics
