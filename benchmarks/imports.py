"""Scoring an imported model, beside its own library on Spark: python -m benchmarks.imports KIT

Each library trains 100 trees on a sample. Both models then score the 2,000,000 rows of the reference workload
from Parquet, on two cores. Runs alternate, and times are medians.
"""

from functools import partial

import numpy as np
import pandas as pd
from pyspark.ml import classification
from pyspark.sql import functions as F

from benchmarks import common
from benchmarks.common import assembled, print_table, reference_folder, start_spark
from benchmarks.duels import alternate, compute, line, score_all, xgboost_spark
from sparkgb import from_lightgbm, from_mllib, from_xgboost
from sparkgb.ml.udfs import as_rows

HEADER = ["Model and input", "sparkgb, s", "source", "source, s", "ratio", "greatest difference"]
SAMPLE = 20_000


def tables(options):
    """All rows as plain columns, the features' names, and a sample."""
    spark, folder = start_spark(), reference_folder(options.kit, options.work)
    rows = spark.read.parquet(str(folder / "train"))
    sample = spark.read.parquet(str(folder / "test")).limit(SAMPLE).repartition(2).localCheckpoint()
    return rows, [name for name in rows.columns if name != "label"], as_rows(sample)


def chances(scored):
    return np.array([np.atleast_1d(row[0])[-1] for row in scored.select("probability").collect()])


def duels(name, peer, contenders, their_scoring, repeats):
    """`contenders` are our models with their inputs. The first runs, which compile, do not count."""
    actions = [their_scoring, *(partial(score_all, model, rows) for model, rows in contenders.values())]
    alternate(actions, 1)
    theirs, *ours = (seconds for seconds, _ in alternate(actions, repeats))
    return [
        line(f"{name}, {kind}", own, peer, theirs)[:5] for kind, own in zip(contenders, ours, strict=True)
    ]


def report(rows, model, sample, expected):
    difference = np.abs(chances(model.transform(sample)) - chances(expected)).max()
    print_table(HEADER, [[*row, f"{difference:.1g}"] for row in rows])


def mllib(options):
    """MLlib needs a VectorAssembler, which the imported model can do without."""
    rows, names, sample = tables(options)
    sample = assembled(sample)
    source = classification.GBTClassifier(maxIter=100, maxDepth=6).fit(sample.coalesce(1).cache())
    contenders = {
        "a vector": (from_mllib(source), assembled(rows)),
        "plain columns": (from_mllib(source).setFeaturesCols(names), rows),
    }
    found = duels(
        "Depth 6", "MLlib", contenders, partial(score_all, source, assembled(rows)), options.repeats
    )
    report(found, from_mllib(source), sample, source.transform(sample))


def xgboost(options):
    rows, names, sample = tables(options)
    sample, found = assembled(sample), []
    source = xgboost_spark().fit(sample)
    contenders = {"a vector": (from_xgboost(source), assembled(rows))}
    scoring = partial(score_all, source, assembled(rows))
    found += duels("Depth 6", "xgboost.spark", contenders, scoring, options.repeats)
    on_columns = source.copy({source.features_cols: names})
    contenders = {"plain columns": (from_xgboost(on_columns), rows)}
    scoring = partial(score_all, on_columns, as_rows(rows))
    found += duels("Depth 6", "xgboost.spark", contenders, scoring, options.repeats)
    report(found, from_xgboost(source), sample, source.transform(sample))


def lightgbm(options):
    from lightgbm import LGBMClassifier

    rows, names, sample = tables(options)
    local = sample.toPandas()
    source = LGBMClassifier(verbose=-1).fit(local[names], local["label"])
    shared = rows.sparkSession.sparkContext.broadcast(source.booster_)

    @F.pandas_udf("double")
    def chance(*columns: pd.Series) -> pd.Series:
        return pd.Series(shared.value.predict(np.column_stack(columns), num_threads=1))

    def scored(frame):
        frame = frame.select(chance(*names).alias("probability"))
        return frame.withColumn("prediction", (F.col("probability") > 0.5).cast("double"))

    contenders = {"plain columns": (from_lightgbm(source), rows)}
    peer = "LightGBM in a pandas UDF"
    found = duels("31 leaves", peer, contenders, lambda: compute(scored(rows)), options.repeats)
    report(found, from_lightgbm(source), sample, scored(sample))


if __name__ == "__main__":
    common.run_parts(__doc__, [mllib, xgboost, lightgbm])
