"""How well a model predicts labelled rows, computed in Spark."""

import json
import math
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


def measure(model: Any, data: DataFrame, label: str) -> dict[str, Any]:
    """The metrics of `model` on `data`, weighted if `data` has the model's weight column."""
    weight_name = param(model, "weightCol")
    weight = column(weight_name).cast("double") if weight_name in data.columns else F.lit(1.0)
    inputs = model.booster.schema.names if model.booster.schema.kinds else [model.getFeaturesCol()]
    needed = {*inputs, label, weight_name, param(model, "offsetCol")}
    # Other columns are left behind, so that data which was scored before can be evaluated.
    scored = model.transform(data.select(*(column(name) for name in data.columns if name in needed)))

    truth = _truth(model, data, label)
    outputs = [column(model.getPredictionCol()).alias("prediction")]
    if is_classifier(model):
        outputs.append(vector_to_array(column(model.getProbabilityCol())).alias("probability"))
    rows = scored.select(
        column(label).cast("string").alias("label"), truth.alias("truth"), weight.alias("weight"), *outputs
    ).persist()
    try:
        count, total_weight = _check(rows, model, label, weight_name)
        if not total_weight:
            return {"rows": count}
        metrics = _classification(rows, model.classes) if is_classifier(model) else _regression(rows)
        return {"rows": count, **metrics}
    finally:
        rows.unpersist()


def to_json(report: dict[str, Any]) -> str:
    """Strict JSON, which has no NaN or infinity: those become null."""
    finite = json.loads(json.dumps(report, default=str), parse_constant=lambda _: None)
    return json.dumps(finite, indent=2, ensure_ascii=False)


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
    return F.when(position > 0, position - 1).cast("int")


def _check(rows: DataFrame, model: Any, label: str, weight_name: str | None) -> tuple[int, float]:
    weight, unusable = F.col("weight"), F.col("truth").isNull()
    count, total_weight, bad_weights, bad_labels, example = rows.select(
        F.count("*"),
        F.sum(weight),
        F.count_if(weight.isNull() | (weight < 0) | (weight >= math.inf)),
        F.count_if(unusable),
        F.min(F.when(unusable, F.col("label"))),
    ).take(1)[0]
    if bad_labels:
        expected = "a class of the model" if is_classifier(model) else "a finite number"
        problem = "no value" if example is None else f"a value, such as {example!r}, that is not {expected}"
        raise InputError(f"label column {label!r} has {bad_labels} row(s) with {problem}")
    if bad_weights:
        raise InputError(
            f"weight column {weight_name!r} has {bad_weights} missing, negative or infinite value(s)"
        )
    return count, total_weight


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
    right_answer = truth if isinstance(classes[0], str | bool) else F.array(*map(F.lit, classes))[truth]
    accuracy, log_loss, classes_present = rows.select(
        _mean((F.col("prediction") == right_answer).cast("double")),
        _mean(-F.log(F.greatest(probability[truth], F.lit(SMALLEST_PROBABILITY)))),
        F.count_distinct(F.when(F.col("weight") > 0, truth)),
    ).take(1)[0]
    metrics = {"accuracy": accuracy, "logLoss": log_loss}
    if len(classes) == 2:
        ranked = rows.select(probability[1].alias("rawPrediction"), truth.alias("label"), "weight")
        exact = BinaryClassificationEvaluator(weightCol="weight", numBins=0)
        metrics["auc"] = exact.evaluate(ranked) if classes_present == 2 else None
    return metrics
