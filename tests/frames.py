"""Between the tables of tests/data.py and Spark."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

_SQL_TYPES = {pa.float64(): "double", pa.int64(): "long", pa.string(): "string", pa.bool_(): "boolean"}


def to_frame(spark, table):
    schema = ", ".join(f"{field.name} {_SQL_TYPES[field.type]}" for field in table.schema)
    return spark.createDataFrame([tuple(row.values()) for row in table.to_pylist()], schema)


def columns_of(frame, *names):
    rows = frame.select(*names).collect()
    found = [np.array([np.asarray(row[place]) for row in rows]) for place in range(len(names))]
    return found[0] if len(names) == 1 else found


@contextmanager
def setting(spark, key, value):
    before = spark.conf.get(key, None)
    spark.conf.set(key, value)
    try:
        yield
    finally:
        spark.conf.unset(key) if before is None else spark.conf.set(key, before)


def cached_files(spark):
    """What fits have in the disk cache of a local session."""
    return list(Path(spark.sparkContext.getConf().get("spark.local.dir")).glob("*/sparkgb-cache-*/*"))


def jobs_of(spark, action):
    """What `action` returns, and the descriptions of the Spark jobs that it ran."""
    context = spark.sparkContext
    group = f"counted-{np.random.default_rng().integers(2**62)}"
    context.setLocalProperty("spark.jobGroup.id", group)
    try:
        result = action()
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    jobs = sorted(context.statusTracker().getJobIdsForGroup(group))
    described = (context._jsc.sc().statusStore().job(job).description() for job in jobs)
    return result, [text.get() if text.isDefined() else "" for text in described]
