"""Logs every `fit` to MLflow."""

import logging
import time
from contextlib import nullcontext
from functools import partial
from typing import Any

import mlflow
from mlflow.entities import Metric, Param

from sparkgb.mlflow.flavour import log_model

_LONGEST_PARAM = 6000  # characters, as MLflow allows

logger = logging.getLogger("sparkgb")


def autolog(log_models: bool = True, disable: bool = False) -> None:
    """From now on, log each fit's Params, its metrics by round, its importances and its model."""
    from sparkgb.ml.reporting import LISTENERS

    LISTENERS[:] = [] if disable else [partial(_after_fit, log_models)]


def _after_fit(log_models: bool, model: Any) -> None:
    """A finished model is worth more than its record, so no failure here may lose it."""
    try:
        active = mlflow.active_run()
        # A run's Params cannot change, so a second fit in it gets a run of its own below it.
        is_free = active and "estimator" not in mlflow.get_run(active.info.run_id).data.tags
        with nullcontext(active) if is_free else mlflow.start_run(nested=bool(active)) as run:
            _log_params(run.info.run_id, model)
            if log_models:  # before the metrics, of which MLflow would log those of step 0 again
                log_model(model)
            _log_results(run.info.run_id, model)
    except Exception as error:
        logger.warning("autolog could not log this fit: %s", error)


def _log_params(run_id: str, model: Any) -> None:
    mlflow.set_tag("estimator", type(model).__name__)
    taken = mlflow.get_run(run_id).data.params
    values = {param.name: model._optional(param.name) for param in model.params if param.name not in taken}
    params = [
        Param(name, str(own)[:_LONGEST_PARAM]) for name, own in values.items() if own not in (None, "", [])
    ]
    mlflow.MlflowClient().log_batch(run_id, params=params)


def _log_results(run_id: str, model: Any) -> None:
    summary, now = model.summary, round(time.time() * 1000)
    histories = {"training_loss": summary.objectiveHistory}
    for name, history in summary.validationHistories.items():
        histories[f"validation_{name.replace('@', '_at_')}"] = history
    metrics = [
        Metric(name, value, now, step)
        for name, history in histories.items()
        for step, value in enumerate(history)
    ]
    metrics.append(Metric("best_iteration", summary.bestIteration, now, 0))
    mlflow.MlflowClient().log_batch(run_id, metrics)
    mlflow.log_dict(model.importances(), "importances.json")
