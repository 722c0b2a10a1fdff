"""`sparkgb evaluate`: print a model's metrics on labelled data."""

import logging
from argparse import Namespace

from sparkgb.cli.groups import typical, with_all_classes
from sparkgb.cli.metrics import UNKNOWN_CLASS_ROWS, UNSCORED_ROWS, measure
from sparkgb.cli.models import set_columns, set_params
from sparkgb.cli.reading.inputs import open_source, read_for_model
from sparkgb.cli.reading.saves import load_pipeline
from sparkgb.cli.report import to_json
from sparkgb.cli.session import session_for
from sparkgb.core.base.errors import InputError

log = logging.getLogger("sparkgb")


def run(options: Namespace) -> None:
    with session_for(options) as spark:
        stages, model = load_pipeline(spark, options.model, options.allow_sql)
        model = with_all_classes(model)
        set_params(model, options.set, options.params)
        set_columns(model, options.columns)
        label = model.getOrDefault("labelCol")
        source = open_source(spark, options, model)
        data, stages = read_for_model(model, source, options, label, stages)
        metrics = measure(model, stages.transform(data), label)
        if unscored := metrics.get(UNSCORED_ROWS):
            problem = f"{unscored} row(s) are of a group ({', '.join(model.groupCols)}) that has no model"
            if not metrics["rows"]:
                raise InputError(f"all {problem}")
            log.warning("%s; they are left out", problem)
        if unknown := metrics.get(UNKNOWN_CLASS_ROWS):
            known = typical(model).classes
            classes = ", ".join(map(repr, known[:10])) + (", ..." if len(known) > 10 else "")
            problem = (
                f"label column {label!r} has {unknown} row(s) that are not a class of the model ({classes})"
            )
            if 2 * unknown >= metrics["rows"]:  # more likely spelt in another way than new
                raise InputError(problem)
            log.warning("%s; they count as wrong predictions", problem)
        print(to_json(metrics))
