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
SAMPLE = 10_000


def tables(options):
    """All rows as plain columns, the features' names, and a sample."""
    spark, folder = start_spark(), reference_folder(options.kit, options.work)
    rows = spark.read.parquet(str(folder / "train"))
    sample = spark.read.parquet(str(folder / "test")).limit(SAMPLE).repartition(2).localCheckpoint()
    return rows, [name for name in rows.columns if name != "label"], as_rows(sample)


def difference(ours, theirs):
    """Between the chances in two scored samples. Finding it also warms both libraries up."""
    ours, theirs = (
        np.array([np.atleast_1d(row[0])[-1] for row in scored.select("probability").collect()])
        for scored in (ours, theirs)
    )
    return f"{np.abs(ours - theirs).max():.1g}"


def duels(peer, their_scoring, contenders, greatest_difference, repeats):
    """`contenders` are our models, each with its input."""
    actions = [their_scoring, *(partial(score_all, model, rows) for model, rows in contenders.values())]
    theirs, *ours = (seconds for seconds, _ in alternate(actions, repeats))
    return [
        [*line(name, own, peer, theirs)[:5], greatest_difference]
        for name, own in zip(contenders, ours, strict=True)
    ]


def mllib(options):
    """MLlib needs a VectorAssembler, which the imported model can do without."""
    rows, names, sample = tables(options)
    sample = assembled(sample)
    source = classification.GBTClassifier(maxIter=100, maxDepth=6).fit(sample)
    model = from_mllib(source)
    apart = difference(model.transform(sample), source.transform(sample))
    contenders = {
        "Depth 6, a vector": (model, assembled(rows)),
        "Depth 6, plain columns": (model.copy().setFeaturesCols(names), rows),
    }
    scoring = partial(score_all, source, assembled(rows))
    print_table(HEADER, duels("MLlib", scoring, contenders, apart, options.repeats))


def xgboost(options):
    rows, names, sample = tables(options)
    on_vectors, found = xgboost_spark().fit(assembled(sample)), []
    for name, source, prepared in [
        ("Depth 6, a vector", on_vectors, assembled),
        ("Depth 6, plain columns", on_vectors.copy({on_vectors.features_cols: names}), lambda frame: frame),
    ]:
        model, scoring = from_xgboost(source), partial(score_all, source, prepared(rows))
        apart = difference(model.transform(prepared(sample)), source.transform(prepared(sample)))
        found += duels("xgboost.spark", scoring, {name: (model, prepared(rows))}, apart, options.repeats)
    print_table(HEADER, found)


def lightgbm(options):
    from lightgbm import LGBMClassifier

    rows, names, sample = tables(options)
    local = sample.toPandas()
    source = LGBMClassifier(verbose=-1).fit(local[names], local["label"])
    model, shared = from_lightgbm(source), rows.sparkSession.sparkContext.broadcast(source.booster_)

    @F.pandas_udf("double")
    def chance(*columns: pd.Series) -> pd.Series:
        return pd.Series(shared.value.predict(np.column_stack(columns), num_threads=1))

    def scored(frame):
        frame = frame.select(chance(*names).alias("probability"))
        return frame.withColumn("prediction", (F.col("probability") > 0.5).cast("double"))

    apart, contenders = (
        difference(model.transform(sample), scored(sample)),
        {"31 leaves, plain columns": (model, rows)},
    )
    scoring = partial(compute, scored(rows))
    print_table(HEADER, duels("LightGBM in a pandas UDF", scoring, contenders, apart, options.repeats))


if __name__ == "__main__":
    common.run_parts(__doc__, [mllib, xgboost, lightgbm])
