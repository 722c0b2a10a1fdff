"""Read Parquet files with the columns of them all. Spark alone takes the columns of one file."""

from functools import reduce
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DataType, NumericType

from sparkgb.cli.failure import root_cause
from sparkgb.cli.reading.csv_rows import readable
from sparkgb.cli.reading.frames import analysed
from sparkgb.cli.reading.row_order import with_place
from sparkgb.core.base.errors import InputError


def read_parquet(spark: SparkSession, path: str, files: list[str], folder: str | None) -> DataFrame:
    """The rows with their PLACE. `folder` is `path` if that is one, and so may hold `key=value` folders."""
    try:
        return with_place(analysed(spark.read.parquet(path, mergeSchema=True)))
    except Exception as error:
        if "TIMESTAMP(NANOS" in root_cause(error):
            raise InputError(
                f"{path} has timestamps in nanoseconds, which Spark cannot read; "
                "in pandas, save it with to_parquet(..., coerce_timestamps='us')"
            ) from error
        if "CANNOT_MERGE" not in str(error):
            raise
    # A column's type differs between files, as when pandas saves integers with a gap as doubles.
    reader = spark.read.options(**{"basePath": folder} if folder else {})
    groups: dict[str, list[str]] = {}
    types: dict[str, tuple[DataType, str]] = {}
    for file in sorted(map(unquote, files)):
        schema = reader.parquet(file).schema
        groups.setdefault(schema.simpleString(), []).append(file)
        for field in schema:
            known, where = types.setdefault(field.name, (field.dataType, file))
            are_numbers = isinstance(known, NumericType) and isinstance(field.dataType, NumericType)
            if known.simpleString() != field.dataType.simpleString() and not are_numbers:
                raise InputError(
                    f"column {field.name!r} is {known.simpleString()} in {readable(where)}, "
                    f"but {field.dataType.simpleString()} in {readable(file)}"
                )
    parts = (with_place(reader.parquet(*group)) for group in groups.values())
    return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), parts)
