"""`sparkgb evaluate`: print a model's metrics on labelled data."""

from argparse import Namespace

from sparkgb.cli.metrics import measure, to_json
from sparkgb.cli.models import load_model, read_for
from sparkgb.cli.session import spark_session
from sparkgb.cli.sources import Source
from sparkgb.core.base.errors import InputError


def evaluate(options: Namespace) -> None:
    with spark_session(options.conf, options.verbose) as spark:
        model = load_model(spark, options.model)
        label = options.label or model.getLabelCol()
        source = Source(spark, options.data, options.format, options.dialect)
        metrics = measure(model, read_for(model, source, options, label), label)
        if not metrics["rows"]:
            raise InputError(f"{options.data} has no rows")
        print(to_json(metrics))
