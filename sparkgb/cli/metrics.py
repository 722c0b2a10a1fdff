"""How well a model predicts labelled rows, computed in Spark."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, NumericType

from sparkgb.cli.groups import is_grouped, typical
from sparkgb.cli.models import is_classifier, output_columns, param, spell
from sparkgb.core.base.errors import InputError
from sparkgb.core.model.booster import CLASSIFICATION, RANKING, SURVIVAL
from sparkgb.ml.columns import column
from sparkgb.ml.evaluation.evaluators import RankingEvaluator, SurvivalEvaluator

# Keeps one confident mistake from making the log loss infinite, as in Spark's evaluator.
SMALLEST_PROBABILITY = 1e-15
UNKNOWN_CLASS = -1
UNKNOWN_CLASS_ROWS, UNSCORED_ROWS = "rowsOfUnknownClasses", "rowsWithoutModel"
CUTOFFS = (1, 3, 5, 10)

# Our own columns. VECTOR holds the classes' probabilities, or the quantiles.
TRUTH, WEIGHT, PREDICTION, VECTOR = (f"_sparkgb_{x}" for x in ("truth", "weight", "prediction", "vector"))
_SCORE_RANGES = 256

Metrics = dict[str, Any]


def measure(model: Any, data: DataFrame, label: str) -> Metrics:
    """The metrics of `model` on `data`, weighted if `data` has the model's weight column."""
    whole, model = model, typical(model)
    weight = model._weight_in(data)
    scored = _scored(whole, model, data, label, weight)
    with _persisted(scored):
        rows = scored.where(F.col(PREDICTION).isNotNull()) if is_grouped(whole) else scored
        counts, total_weight = _check(rows, model, label, weight)
        if is_grouped(whole) and (unscored := scored.count() - counts["rows"]):
            counts[UNSCORED_ROWS] = unscored
        if not total_weight:
            return counts
        columns = {"labelCol": label, "weightCol": weight, "predictionCol": PREDICTION}
        if (task := model.booster.task) == CLASSIFICATION:
            return counts | _classification(rows, model.classes)
        if task == RANKING:
            return counts | _ranking(rows, model, columns)
        if task == SURVIVAL:
            evaluator = SurvivalEvaluator(censorCol=model.getCensorCol(), **columns)
            scale = {} if is_grouped(whole) else {"scale": model.scale}
            return counts | {"concordance": evaluator.evaluate(rows)} | scale
        return counts | _regression(rows) | _quantiles(rows, model.booster.readout.levels)


@contextmanager
def _persisted(rows: DataFrame) -> Iterator[None]:
    with suppress(Exception):  # some platforms refuse, and any other fault shows again in the first job
        rows.persist()
    try:
        yield
    finally:
        with suppress(Exception):
            rows.unpersist()


@contextmanager
def naming_missing_labels(data: DataFrame, label: str) -> Iterator[None]:
    """Turn an estimator's or a model's complaint about them into one that names our options."""
    try:
        yield
    except InputError as error:
        if repr(label) in str(error) and (count := data.where(column(label).isNull()).count()):
            is_text = dict(data.dtypes)[label] == "string"
            advice = f", or pass --text {label} if NA is a class" if is_text else ""
            raise InputError(f"{_no_label(label, count)}{advice}") from error
        raise


def _no_label(label: str, count: int) -> InputError:
    name = label if label.isidentifier() else "`" + label.replace("`", "``") + "`"
    condition = shlex.quote(f"{name} IS NOT NULL")
    return InputError(
        f"label column {label!r} has {count} row(s) with a missing or infinite value; "
        f"leave them out with --where {condition}"
    )


def _scored(whole: Any, model: Any, data: DataFrame, label: str, weight: str | None) -> DataFrame:
    """Our own columns, and those that the evaluators read. `model` is typical of `whole`."""
    has_quantiles = "probabilities" in model.booster.loss
    vector = "probabilityCol" if is_classifier(model) else "quantilesCol" if has_quantiles else None
    # The model's outputs may be switched off, or be in the data from an earlier scoring.
    outputs = dict.fromkeys(output_columns(model), "")
    outputs |= {"predictionCol": PREDICTION} | ({vector: VECTOR} if vector else {})
    scored = whole.copy()._set(**outputs).transform(data)
    role = param(model, "groupCol") or param(model, "censorCol")
    return scored.select(
        *(column(name) for name in {label, weight, role} if role and name),
        _truth(model, data, label).alias(TRUTH),
        (column(weight).cast("double") if weight else F.lit(1.0)).alias(WEIGHT),
        PREDICTION,
        (F.unwrap_udt(F.col(VECTOR))["values"] if vector else F.array(PREDICTION)).alias(VECTOR),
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


def _check(rows: DataFrame, model: Any, label: str, weight_name: str | None) -> tuple[Metrics, float]:
    weight, unusable = F.col(WEIGHT), F.col(TRUTH).isNull()
    count, unknown, total_weight, bad_weights, bad_labels = rows.select(
        F.count("*"),
        F.count_if((F.col(TRUTH) == UNKNOWN_CLASS) & F.lit(is_classifier(model))),
        F.sum(weight),
        F.count_if(weight.isNull() | (weight < 0) | (weight >= math.inf)),
        F.count_if(unusable),
    ).take(1)[0]
    if bad_labels:
        raise _no_label(label, bad_labels)
    if bad_weights:
        raise InputError(
            f"weight column {weight_name!r} has {bad_weights} missing, negative or infinite value(s)"
        )
    return {"rows": count} | ({UNKNOWN_CLASS_ROWS: unknown} if unknown else {}), total_weight


def _mean(value: Column) -> Column:
    return F.sum(value * F.col(WEIGHT)) / F.sum(WEIGHT)


def _regression(rows: DataFrame) -> Metrics:
    truth = F.col(TRUTH)
    error = F.col(PREDICTION) - truth
    squared, absolute, relative, zeros, mean = rows.select(
        _mean(error * error),
        _mean(F.abs(error)),
        _mean(F.abs(F.try_divide(error, truth))),
        F.count_if((truth == 0) & (F.col(WEIGHT) > 0)),
        _mean(truth),
    ).take(1)[0]
    variance = rows.select(_mean((truth - mean) ** 2)).take(1)[0][0]
    metrics = {
        "rmse": math.sqrt(squared),
        "mae": absolute,
        "r2": 1 - squared / variance if variance else None,
    }
    return metrics if zeros else metrics | {"mape": relative}


def _quantiles(rows: DataFrame, levels: Sequence[float]) -> Metrics:
    """A quantile's coverage is the share of the labels that are at most that quantile."""
    if not levels:
        return {}
    cells = rows.select(F.posexplode(VECTOR).alias("place", "quantile"), TRUTH, WEIGHT)
    excess = F.col(TRUTH) - F.col("quantile")
    found = cells.groupBy("place").agg(
        _mean((excess <= 0).cast("double")), _mean(excess), _mean(F.greatest(-excess, F.lit(0.0)))
    )
    metrics = {}
    for level, (_, coverage, mean_excess, shortfall) in zip(levels, sorted(found.collect()), strict=True):
        metrics[f"coverage@{spell(level)}"] = coverage
        metrics[f"pinballLoss@{spell(level)}"] = level * mean_excess + shortfall
    return metrics


def _ranking(rows: DataFrame, model: Any, columns: dict[str, Any]) -> Metrics:
    watched = param(model, "evalMetric") or []
    names = [f"{kind}@{cutoff}" for kind in ("ndcg", "map") for cutoff in CUTOFFS]
    names += [name for name in ([watched] if isinstance(watched, str) else watched) if "@" in name]
    evaluator = RankingEvaluator(groupCol=param(model, "groupCol"), **columns)
    return evaluator._measure(rows, list(dict.fromkeys(names)))


def _classification(rows: DataFrame, classes: list[Any]) -> Metrics:
    truth = F.col(TRUTH)
    # A numeric label is predicted as itself, and any other as its index.
    right_answer = (
        truth if isinstance(classes[0], str | bool) else F.get(F.array(*map(F.lit, classes)), truth)
    )
    # A class that the model does not know is never predicted, and has no probability.
    is_known = truth != UNKNOWN_CLASS
    accuracy, log_loss = rows.select(
        _mean((is_known & (F.col(PREDICTION) == right_answer)).cast("double")),
        _mean(-F.log(F.greatest(F.get(VECTOR, truth), F.lit(SMALLEST_PROBABILITY)))),
    ).take(1)[0]
    areas = _areas(rows.where(is_known & (F.col(WEIGHT) > 0))) if len(classes) == 2 else {}
    return {"accuracy": accuracy, "logLoss": log_loss} | areas


def _areas(rows: DataFrame) -> Metrics:
    """Exact. `aucpr` is the average precision, as for evalMetric; MLlib's trapezoids flatter tied scores."""
    score, weight = F.col(VECTOR)[1], F.col(WEIGHT)
    # Running totals are taken within ranges of the score, so that no task has to sort all rows.
    place = F.floor((1 - F.sqrt(score)) * _SCORE_RANGES).cast("int")
    weights = [F.sum(weight * (1 - F.col(TRUTH))).alias("no"), F.sum(weight * F.col(TRUTH)).alias("yes")]
    totals = {row[0]: row[1:] for row in rows.groupBy(place).agg(*weights).collect()}
    above, whole = {}, {}
    for side, name in enumerate(("no", "yes")):
        by_range = (totals.get(own, (0.0, 0.0))[side] for own in range(_SCORE_RANGES + 1))
        *earlier, whole[name] = accumulate(by_range, initial=0.0)
        within = F.sum(name).over(Window.partitionBy("place").orderBy(F.desc("score")))
        above[name] = F.from_json(F.lit(json.dumps(earlier)), "array<double>")[F.col("place")] + within
    if not all(whole.values()):
        return {"auc": None, "aucpr": None}
    no, yes = F.col("no"), F.col("yes")
    ties = rows.groupBy(place.alias("place"), score.alias("score")).agg(*weights)
    beaten, precision = whole["no"] - above["no"] + no / 2, above["yes"] / (above["no"] + above["yes"])
    terms = ties.select((yes * beaten).alias("auc"), (yes * precision).alias("aucpr"))
    auc, aucpr = terms.select(F.sum("auc"), F.sum("aucpr")).take(1)[0]
    return {"auc": auc / (whole["no"] * whole["yes"]), "aucpr": aucpr / whole["yes"]}
