"""What a session can do. Spark Connect has no SparkContext, so much is unknown there."""

from typing import Any

from pyspark.sql import SparkSession


def context_of(spark: SparkSession) -> Any:
    """The SparkContext, or None on Spark Connect."""
    return None if type(spark).__module__.startswith("pyspark.sql.connect") else spark.sparkContext


def slots(spark: SparkSession) -> int:
    """How many tasks the executors that are alive can run at once."""
    context = context_of(spark)._jsc.sc()
    return context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile())


def scales(spark: SparkSession) -> bool:
    """Whether executors come and go with the load."""
    context = context_of(spark)
    return context is None or context._jvm.org.apache.spark.util.Utils.isDynamicAllocationEnabled(
        context._jsc.sc().conf()
    )


def has_running_tasks(spark: SparkSession, tag: str) -> bool:
    context = context_of(spark)
    tracker = context.statusTracker()
    jobs = (tracker.getJobInfo(job) for job in context._jsc.sc().statusTracker().getJobIdsForTag(tag))
    stages = (tracker.getStageInfo(stage) for job in jobs if job for stage in job.stageIds)
    return any(stage.numActiveTasks for stage in stages if stage)
