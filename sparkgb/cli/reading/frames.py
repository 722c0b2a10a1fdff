"""DataFrame calls that act alike in a classic session and over Spark Connect."""

from pyspark.sql import Column, DataFrame


def analysed(frame: DataFrame) -> DataFrame:
    """Raise now what is wrong with it. Spark Connect would wait until it is used."""
    assert frame.schema is not None
    return frame


def with_columns(frame: DataFrame, columns: dict[str, Column]) -> DataFrame:
    """Spark Connect refuses to add none."""
    return frame.withColumns(columns) if columns else frame
