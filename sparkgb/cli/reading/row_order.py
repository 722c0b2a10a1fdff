"""Where each row stands in the input. Spark reads the largest files first, and not in order of name."""

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkgb.cli.reading.frames import analysed

PLACE = "_sparkgb_place"
FILE, ROW = f"{PLACE}.file", f"{PLACE}.row"


def with_place(frame: DataFrame) -> DataFrame:
    """Add PLACE, which sorts a frame that was just read into the order of its files and their rows."""
    row = F.monotonically_increasing_id().alias("row")
    try:
        file, block = F.col("_metadata.file_path"), F.col("_metadata.file_block_start")
        return analysed(frame.withColumn(PLACE, F.struct(file.alias("file"), block.alias("block"), row)))
    except AnalysisException:  # a view, or a table that is not made of files
        return frame.withColumn(PLACE, F.struct(row))
