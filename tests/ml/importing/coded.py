"""A vector with a number, an indexer's codes and a code that the label ignores, and MLlib's models of it."""

import numpy as np
from numpy.testing import assert_allclose
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F

from tests.core.model.importing.samples import LABELS, X
from tests.frames import columns_of

CITIES = ["Oslo", "Lima", "Kiev", "Rome", "Bern", "Pisa", "Graz"]
VALUES = np.column_stack([X[:, 1], np.nan_to_num(X[:, 3]), np.zeros(len(X))])
ODD = np.array([[a, code, 0] for a in (np.nan, np.inf, -1.0, 1.5) for code in (np.nan, 0, 2, 6, 7, 2.5, -1)])


def coded(spark, values=VALUES, cities=CITIES):
    slots = {
        "numeric": [{"idx": 0, "name": "b"}],
        "nominal": [{"idx": 1, "name": "city", "vals": cities}, {"idx": 2, "name": "idle", "num_vals": 2}],
    }
    rows = zip(
        values.tolist(), *(LABELS[kind].astype(float).tolist() for kind in ("real", 2, 3)), strict=False
    )
    frame = spark.createDataFrame(list(rows), "x array<double>, real double, two double, three double")
    vector = array_to_vector(F.col("x")).alias("x", metadata={"ml_attr": {"attrs": slots, "num_attrs": 3}})
    # Kept in the JVM, since each of MLlib's many jobs would otherwise start Python workers.
    return frame.select(vector, "real", "two", "three").coalesce(1).localCheckpoint()


def check_same_columns(source, model, frame, *names, tolerance=1e-12):
    expected, found = (columns_of(own.transform(frame), *names) for own in (source, model))
    for own, theirs in zip(found, expected, strict=True):
        assert_allclose(own, theirs, rtol=tolerance, atol=tolerance)
