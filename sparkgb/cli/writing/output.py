"""What every place for scores does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from pyspark.sql import DataFrame, DataFrameWriter

from sparkgb.cli.reading.row_order import PLACE
from sparkgb.cli.reading.sources import Source
from sparkgb.cli.writing.columns import TIME_FORMATS
from sparkgb.core.base.errors import InputError
from sparkgb.engines.spark.files import Location, refuse_overlap

CSV_OPTIONS = TIME_FORMATS | {
    "header": "true",
    "escape": '"',
    "compression": "none",
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
}


class Output(ABC):
    as_csv = False

    def __init__(self, name: str, overwrite: bool) -> None:
        self._name, self._overwrite = name, overwrite

    def refuse_overlap(self, source: Source, model: Location) -> None:
        for place in self._locations():
            refuse_overlap(place, [*source.locations, model])

    def check(self) -> None:
        """Refuse to destroy anything without leave. `write` asks again, since scoring takes a while."""
        if self._is_vacant():
            return
        if not self._holds_only_scores():
            raise InputError(f"{self._name} holds something other than scores, and is never replaced")
        if not self._overwrite:
            raise InputError(f"{self._name} already exists; pass --overwrite to replace it")

    @abstractmethod
    def write(self, rows: DataFrame) -> None:
        """`rows` have their PLACE. A failure leaves the old scores."""

    @abstractmethod
    def _locations(self) -> list[Location]: ...

    @abstractmethod
    def _is_vacant(self) -> bool: ...

    @abstractmethod
    def _holds_only_scores(self) -> bool: ...


def partitioned(rows: DataFrame, names: Sequence[str]) -> DataFrameWriter:
    rows = rows.drop(PLACE)
    spelt = {name.lower(): name for name in rows.columns}
    for name in names:
        if name.lower() not in spelt:
            raise InputError(f"--partition-by names {name!r}, which is no column of the input or the scores")
    return rows.write.partitionBy(*(spelt[name.lower()] for name in names)) if names else rows.write
