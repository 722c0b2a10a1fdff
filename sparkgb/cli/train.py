"""`sparkgb train`: fit a model, and save it with its metrics."""

from argparse import Namespace
from typing import Any

import sparkgb
from sparkgb.cli import groups, report
from sparkgb.cli.locations import locate
from sparkgb.cli.metrics import naming_missing_labels
from sparkgb.cli.model_folder import METRICS_FILE, check_target, check_writable, save_model
from sparkgb.cli.models import PREDICTED_LABEL, param, set_columns
from sparkgb.cli.options import ESTIMATORS, UsageError
from sparkgb.cli.reading.inputs import open_source, read_for_training
from sparkgb.cli.reading.libsvm import QUERY
from sparkgb.cli.reading.saves import load_model
from sparkgb.cli.reading.sources import Source
from sparkgb.cli.session import session_for
from sparkgb.core.base.errors import InputError
from sparkgb.engines.spark.files import refuse_overlap


def run(options: Namespace) -> None:
    # Built first, so that a wrong Param is reported without waiting for Spark.
    estimator = _build_estimator(options)
    with session_for(options) as spark:
        check_target(spark, options.model, options.overwrite)
        initial = None
        if "initialModel" in options.params:
            initial = load_model(spark, options.params["initialModel"])
            if groups.is_grouped(initial):
                raise InputError("initialModel must be one model, and not a model for each group")
            estimator.setParams(initialModel=initial)
        source = open_source(spark, options, initial)
        _suit_to_source(estimator, source)
        refuse_overlap(locate(spark, options.model), source.locations)
        data, remembered = read_for_training(estimator, initial, source, options)
        check_writable(spark, options.model)

        with naming_missing_labels(data, estimator.getLabelCol()):
            model = estimator.fitByGroup(data, options.by) if options.by else estimator.fit(data)
        groups.remember(model, remembered)
        metrics = report.to_json(report.of_training(model, data, options.params)) + "\n"
        save_model(spark, model, options.model, metrics, options.overwrite)
        saved = f"{len(model.groups)} models" if options.by else f"{model.getNumTrees} trees"
        print(f"Saved {saved} to {options.model}, with metrics in {METRICS_FILE}")


def _build_estimator(options: Namespace) -> Any:
    kinds = ESTIMATORS[options.estimator or "gbt"]
    if options.task not in kinds:
        raise UsageError(f"--estimator {options.estimator} is for {' and '.join(kinds)}")
    estimator = getattr(sparkgb, kinds[options.task])()
    if options.task == "classification":
        estimator.setPredictedLabelCol(PREDICTED_LABEL)
    # The initial model is loaded later, but an estimator that takes none says so now.
    estimator.setParams(**{name: None if name == "initialModel" else v for name, v in options.params.items()})
    set_columns(estimator, options.columns)
    return estimator


def _suit_to_source(estimator: Any, source: Source) -> None:
    indicator = param(estimator, "validationIndicatorCol")
    if indicator and not estimator.isSet("validationIndicatorCol") and not source.has(indicator):
        estimator.setValidationIndicatorCol("")  # inherited, but these rows have none to hold out
    if estimator.hasParam("groupCol") and not param(estimator, "groupCol"):
        if source.format != "libsvm":
            raise UsageError("--task ranking needs --group, the column that says which query a row is of")
        estimator.setGroupCol(QUERY)
    if param(estimator, "censorCol") == "censor" and not source.has("censor"):
        raise UsageError("--task survival needs --censor, the column that is 1 where the event was seen")
