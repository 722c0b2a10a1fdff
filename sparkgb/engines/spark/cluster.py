"""What a session can do. Spark Connect may hide its settings, so there we ask by a query."""

import math
import re
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

_READ_TASK_BYTES = 16 * 2**20
_LEAST_READ_TASKS, _READ_TASKS_OF_UNKNOWN_SIZE, _MOST_READ_TASKS = 8, 32, 2**20
_UNKNOWN_SIZE = 2**60  # Spark says 8 EiB
_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]


def context_of(spark: SparkSession) -> Any:
    """The SparkContext, or None on Spark Connect."""
    return None if type(spark).__module__.startswith("pyspark.sql.connect") else spark.sparkContext


def slots(spark: SparkSession) -> int:
    """How many tasks the executors that are alive can run at once. Over Spark Connect it is only a guess."""
    if (context := context_of(spark)) is None:
        # A range has a partition for each core, unless spark.default.parallelism says otherwise.
        numbers = spark.range(2**16).select(F.spark_partition_id().alias("partition"))
        return numbers.coalesce(1).agg(F.max("partition")).collect()[0][0] + 1
    inner = context._jsc.sc()
    return inner.maxNumConcurrentTasks(inner.resourceProfileManager().defaultResourceProfile())


def is_local(spark: SparkSession) -> bool:
    """Whether the driver is known to be the only executor."""
    context = context_of(spark)
    return context is not None and context._jsc.sc().isLocal()


def scales(spark: SparkSession) -> bool:
    """Whether a classic session has dynamic allocation."""
    context = context_of(spark)
    return context._jvm.org.apache.spark.util.Utils.isDynamicAllocationEnabled(context._jsc.sc().conf())


def reading_tasks(frame: DataFrame, slots: int) -> int:
    """Enough tasks to read a DataFrame. Each costs a tenth of a second, however few its rows are."""
    enough = 2 * max(slots, 1)
    if is_local(frame.sparkSession):
        return enough
    # More executors may come, and only pending tasks bring them.
    size = _estimated_size(frame)
    by_size = _READ_TASKS_OF_UNKNOWN_SIZE if size >= _UNKNOWN_SIZE else math.ceil(size / _READ_TASK_BYTES)
    return max(enough, min(by_size, _MOST_READ_TASKS), _LEAST_READ_TASKS)


def partitions(frame: DataFrame) -> int | None:
    """Unknown over Spark Connect."""
    return frame._jdf.queryExecution().toRdd().getNumPartitions() if context_of(frame.sparkSession) else None


def time_zone(spark: SparkSession) -> str:
    if context_of(spark) is None:
        return spark.sql("SELECT current_timezone()").collect()[0][0]
    return str(spark.conf.get("spark.sql.session.timeZone"))


def _estimated_size(frame: Any) -> float:
    """In bytes. Spark takes a join for the product of its sides, so the tables that are read are a bound."""
    try:
        if context_of(frame.sparkSession):
            plan = frame._jdf.queryExecution().stringWithStats()
        else:
            plan = frame._explain_string(mode="cost")
    except Exception:  # a fault in the query shows again when it runs
        return math.inf
    steps = re.findall(
        rf"^([ :+-]*).*Statistics\(sizeInBytes=([\d.E+]+) ({'|'.join(_UNITS)})", plan, re.MULTILINE
    )
    depths = [len(indent) for indent, _, _ in steps]
    sizes = [float(number) * 1024 ** _UNITS.index(unit) for _, number, unit in steps]
    tables = (
        size for size, depth, below in zip(sizes, depths, [*depths[1:], 0], strict=False) if below <= depth
    )
    return min(sizes[0], sum(tables)) if steps else math.inf
