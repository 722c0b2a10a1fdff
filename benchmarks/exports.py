"""Exported models in their runtimes, on the shared sets: python -m benchmarks.exports KIT"""

import json
from functools import partial

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.common import NOT_FEATURES, print_table, run_parts, start_spark, timed
from sparkgb import Booster, InputError
from tests import postgres as postgres_server
from tests.core.model.export import runtimes
from tests.data import train

TRAINING_ROWS, SCORED_ROWS = 150_000, 5_000  # at most
LOSSES = {"poisson": "poisson", "ranking": "lambdarank", "survival": "lognormal"}
ROLES = {"qid": "group", "event": "censor"}


def models(options, **settings):
    """For each set, its name, a model at the default settings, and test rows. Fits are kept in --work."""
    for name, facts in json.loads((options.kit / "data" / "index.json").read_text()).items():
        rows = pq.read_table(options.kit / "data" / f"{name}.parquet")
        # A fit without Spark would take a column "weight" for the rows' weights.
        rows = rows.rename_columns(["weight_class" if own == "weight" else own for own in rows.column_names])
        if "exposure" in rows.column_names:
            rows = rows.append_column("offset", pc.ln(rows["exposure"]))
        saved = options.work / "exports" / "-".join([name, *settings.values(), "model.json"])
        if not saved.exists():
            kept = [own for own in rows.column_names if own not in NOT_FEATURES or own in ("label", *ROLES)]
            training = rows.filter(pc.invert(rows["is_test"])).select(kept)
            training = training.take(np.random.default_rng(0).permutation(len(training))[:TRAINING_ROWS])
            booster = train(
                training.rename_columns([ROLES.get(own, own) for own in kept]),
                facts["task"] in ("binary", "multiclass"),
                rounds=100,
                **settings | ({"loss": LOSSES[facts["task"]]} if facts["task"] in LOSSES else {}),
            )
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_text(booster.to_json())
        yield name, Booster.from_json(saved.read_text()), rows.filter(rows["is_test"])[:SCORED_ROWS]


def measured(name, booster, rows, export, run, expected=runtimes.expected):
    try:
        export_seconds, exported = timed(export)
    except InputError as refusal:
        return [name, "", "", "", "", f"refused: {refusal}"]
    run_seconds, found = timed(run, exported)
    size = len(exported) if isinstance(exported, str) else exported.ByteSize()
    difference = np.abs(found - expected(booster, rows)).max()
    return [
        name,
        len(rows),
        f"{size / 1e6:.2f}",
        f"{export_seconds:.2f}",
        f"{run_seconds:.1f}",
        f"{difference:.1e}",
    ]


def report(title, rows):
    print_table([title, "Rows", "MB", "Export, s", "Load and run, s", "Largest difference"], rows)


def onnx(options):
    def row(name, booster, rows):
        def run(model):
            return runtimes.in_onnx(runtimes.onnx_session(model), booster, rows)

        return measured(name, booster, rows, booster.to_onnx, run)

    report("ONNX Runtime", (row(*own) for own in models(options)))


def lightgbm(options):
    """It cannot hold the statistics of pairs."""

    def row(name, booster, rows):
        run = partial(runtimes.in_lightgbm, booster=booster, table=rows)
        return measured(name, booster, rows, booster.to_lightgbm, run, runtimes.expected_of_lightgbm)

    report("LightGBM", (row(*own) for own in models(options, statistics="columns")))


def as_sql(title, engine, options):
    def row(name, booster, rows):
        engine.load(name, rows)
        export = partial(booster.to_sql, name, engine.dialect)
        return measured(name, booster, rows, export, partial(engine.run, table=rows))

    report(title, (row(*own) for own in models(options)))


def duckdb(options):
    as_sql("DuckDB", runtimes.DuckDB(), options)


def postgres(options):
    with postgres_server.server() as connection:
        as_sql("PostgreSQL", runtimes.Postgres(connection), options)


def spark(options):
    as_sql("Spark SQL", runtimes.Spark(start_spark(), options.work / "exports"), options)


if __name__ == "__main__":
    run_parts(__doc__, [onnx, lightgbm, duckdb, postgres, spark])
