"""`sparkgb calibrate`: save a copy of a model whose probabilities or quantiles hold on held-out rows."""

from argparse import Namespace

from sparkgb.cli import report
from sparkgb.cli.groups import is_grouped
from sparkgb.cli.locations import locate
from sparkgb.cli.metrics import naming_missing_labels
from sparkgb.cli.model_folder import METRICS_FILE, check_target, check_writable, save_model
from sparkgb.cli.models import set_columns
from sparkgb.cli.reading.inputs import open_source, read_for_model
from sparkgb.cli.reading.saves import load_model
from sparkgb.cli.session import session_for
from sparkgb.core.base.errors import InputError
from sparkgb.core.calibrating import check_calibratable
from sparkgb.engines.spark.files import refuse_overlap


def run(options: Namespace) -> None:
    with session_for(options) as spark:
        model = load_model(spark, options.model)
        if is_grouped(model):
            raise InputError(f"{options.model} has a model for each group, which cannot be calibrated")
        check_calibratable(model.booster)
        for_these_rows = model.copy()
        set_columns(for_these_rows, options.columns)
        source = open_source(spark, options, model)
        refuse_overlap(locate(spark, options.output), [*source.locations, locate(spark, options.model)])
        check_target(spark, options.output, options.overwrite)
        label = for_these_rows.getLabelCol()
        data, _ = read_for_model(for_these_rows, source, options, label)
        check_writable(spark, options.output)

        with naming_missing_labels(data, label):
            calibrated = for_these_rows.calibrate(data)
        metrics = report.to_json(report.of_calibration(for_these_rows, calibrated, data)) + "\n"
        # It keeps the names of the training columns.
        save_model(
            spark, model._with_booster(calibrated._booster), options.output, metrics, options.overwrite
        )
        print(f"Saved the calibrated model to {options.output}, with metrics in {METRICS_FILE}")
