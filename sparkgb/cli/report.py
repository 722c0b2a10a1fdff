"""The `metrics.json` that is saved with a model."""

import json
import logging
from typing import Any

from pyspark.sql import DataFrame

from sparkgb.cli.failure import describe
from sparkgb.cli.groups import is_grouped, typical, with_all_classes
from sparkgb.cli.metrics import measure
from sparkgb.cli.models import is_classifier, param
from sparkgb.ml.columns import column

log = logging.getLogger("sparkgb")


def of_training(model: Any, data: DataFrame, params: dict[str, Any]) -> dict[str, Any]:
    model = with_all_classes(model)
    summary, parts = typical(model).summary, {"training": data}
    if (indicator := param(model, "validationIndicatorCol")) and not summary.tuning:  # which trains on all
        held_out = column(indicator).eqNullSafe(True)
        parts = {"training": data.where(~held_out), "validation": data.where(held_out)}
    report = _outline(typical(model)) | {"params": params}
    report |= {part: _try_to_measure(model, rows, part) for part, rows in parts.items()}
    if is_grouped(model):
        failures = [{"group": key, "cause": cause} for key, cause in model.failures.items()]
        return report | {"by": model.groupCols, "models": len(model.groups), "failures": failures}
    return report | {
        "trees": model.getNumTrees,
        "importances": model.importances(),
        "objectiveHistory": list(summary.objectiveHistory),
        "validationHistory": list(summary.validationHistory),
        "validationHistories": summary.validationHistories,
        "bestIteration": summary.bestIteration,
        **({"tuning": summary.tuning} if summary.tuning else {}),
        "engine": summary.engine,
        "seconds": summary.seconds,
    }


def of_calibration(before: Any, after: Any, data: DataFrame) -> dict[str, Any]:
    models = {"beforeCalibration": before, "afterCalibration": after}
    return {
        **_outline(after),
        "trees": after.getNumTrees,
        **{part: _try_to_measure(model, data, part) for part, model in models.items()},
        "importances": after.importances(),
    }


def to_json(report: dict[str, Any]) -> str:
    """Strict JSON, which has no NaN or infinity: those become null."""
    finite = json.loads(json.dumps(report, default=str), parse_constant=lambda _: None)
    return json.dumps(finite, indent=2, ensure_ascii=False)


def _outline(model: Any) -> dict[str, Any]:
    return {
        "task": model.booster.task,
        "label": model.getLabelCol(),
        **{role: name for role in ("group", "censor") if (name := param(model, f"{role}Col"))},
        "classes": list(model.classes) if is_classifier(model) else None,
        "features": model.booster.schema.names,
    }


def _try_to_measure(model: Any, rows: DataFrame, part: str) -> dict[str, Any]:
    """A finished model is worth more than its metrics, so no failure here may lose it."""
    try:
        return measure(model, rows, param(model, "labelCol"))
    except Exception as error:
        log.warning("the model is saved without its %s metrics: %s", part, describe(error))
        return {"error": describe(error)}
