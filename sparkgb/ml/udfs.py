"""Runs a function of Arrow columns as a scalar UDF, which leaves a DataFrame's other columns in the JVM."""

import uuid
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkgb.engines.spark.shipping import shipped
from sparkgb.ml.outputs import Columns

Compute = Callable[[Columns], Columns]
Apply = Callable[[Compute, dict[str, str]], Column]  # `struct_udf`, given its session and its inputs

_TYPES: dict[str, tuple[T.DataType, pa.DataType]] = {
    "long": (T.LongType(), pa.int64()),
    "double": (T.DoubleType(), pa.float64()),
    "ints": (T.ArrayType(T.IntegerType()), pa.list_(pa.int32())),
    "strings": (T.ArrayType(T.StringType()), pa.list_(pa.string())),
    "doubles": (T.ArrayType(T.DoubleType()), pa.list_(pa.float64())),
}


def as_rows(frame: DataFrame) -> DataFrame:
    """The same rows, behind a step that the optimiser keeps but that lets filters and pruning through.

    Spark 4.3 hands a columnar scan straight to the UDF, and then fails if any column is a vector.
    """
    name = f"once_{uuid.uuid4().hex}"
    return frame.select("*", F.explode(F.array(F.lit(0))).alias(name)).drop(name)


def blank_row(results: dict[str, str]) -> Columns:
    """Zeros and empty lists, for a row whose results are not used. Nulls would break what makes vectors."""
    types = {name: _TYPES[kind][1] for name, kind in results.items()}
    return {name: pa.array([[] if pa.types.is_list(own) else 0], own) for name, own in types.items()}


def struct_udf(
    spark: SparkSession, inputs: dict[str, Column], function: Compute, results: dict[str, str]
) -> Column:
    """`results` gives each of the function's columns one of the types above."""
    names, function = list(inputs), shipped(spark, function)
    spark_type = T.StructType([T.StructField(name, _TYPES[kind][0]) for name, kind in results.items()])
    arrow_types = {name: _TYPES[kind][1] for name, kind in results.items()}

    def compute(arrays: list[pa.Array]) -> list[pa.Array]:
        if not len(arrays[0]):
            return [pa.array([], kind) for kind in arrow_types.values()]
        found = function(dict(zip(names, arrays, strict=True)))
        return [found[name] for name in arrow_types]

    def sparkgb_arrow(*arrays: pa.Array) -> pa.Array:
        return pa.StructArray.from_arrays(compute(list(arrays)), list(arrow_types))

    def sparkgb_pandas(*series: Any) -> Any:
        arrays = [pa.array(values, from_pandas=True) for values in series]
        return pa.table(compute(arrays), list(arrow_types)).to_pandas()

    if hasattr(F, "arrow_udf"):  # from Spark 4.1
        return F.arrow_udf(sparkgb_arrow, spark_type)(*inputs.values())  # type: ignore[call-overload]
    sparkgb_pandas.__annotations__ = {}  # Spark reads them, and knows no Any
    return F.pandas_udf(sparkgb_pandas, spark_type)(*inputs.values())  # type: ignore[call-overload]
