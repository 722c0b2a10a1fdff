"""Scores in a table of Spark's catalog."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from contextlib import suppress

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from sparkgb.cli.locations import folders_of
from sparkgb.cli.options import UsageError
from sparkgb.cli.reading.sources import Source, table_parts
from sparkgb.cli.session import is_ours
from sparkgb.cli.writing.output import Output, partitioned
from sparkgb.core.base.errors import InputError
from sparkgb.core.base.folders import tidying
from sparkgb.engines.spark.cluster import context_of
from sparkgb.engines.spark.files import Location

PROPERTY = "sparkgb.scores"
BUILT_IN_CATALOG = "spark_catalog"

Name = list[str]  # the catalog, the database and the table


class Table(Output):
    def __init__(self, spark: SparkSession, name: str, overwrite: bool, partition_by: Sequence[str]) -> None:
        super().__init__(f"table {name}", overwrite)
        # Spark expands ${...} even between backticks.
        if not (parts := table_parts(name)) or "${" in name:
            raise UsageError(f"--output-table must be a name such as sales.scores, not {name!r}")
        self._spark, self._partition_by = spark, partition_by
        self._given, self._parts = _quoted(parts), self._in_full(parts)
        is_built_in = self._parts[0].lower() == BUILT_IN_CATALOG
        ends_with_us = is_built_in and is_ours(spark) and context_of(spark)
        if ends_with_us and spark.conf.get("spark.sql.catalogImplementation") == "in-memory":
            raise InputError(
                f"this Spark would forget table {name} when the command ends; write to --output, "
                "or set up a catalog, such as with spark.sql.catalogImplementation=hive"
            )
        if not spark.catalog.databaseExists(database := _quoted(self._parts[:-1])):
            raise InputError(f"there is no database {'.'.join(self._parts[1:-1])} for table {name}")
        warehouse = spark.catalog.getDatabase(database).locationUri if is_built_in else None
        self._homes = folders_of(
            spark, [f"{warehouse.rstrip('/')}/{parts[-1].lower()}/"] if warehouse else []
        )

    def refuse_overlap(self, source: Source, model: Location) -> None:
        read = source.format == "table" and table_parts(source.name)
        if read and _quoted(self._in_full(read)).lower() == _quoted(self._parts).lower():
            raise InputError(f"{self._name} is the input; write somewhere else")
        super().refuse_overlap(source, model)

    def write(self, rows: DataFrame) -> None:
        writer = partitioned(rows, self._partition_by)
        if not self._exists():
            writer.saveAsTable(_quoted(self._parts))
            self._mark(self._parts)
            return
        finished = self._beside("incomplete")
        try:
            writer.saveAsTable(_quoted(finished))
            self._mark(finished)
            self.check()
            self._replace_by(finished)
        finally:
            self._drop(finished)

    def _replace_by(self, finished: Name) -> None:
        previous = self._beside("previous")
        self._rename(self._parts, previous)
        try:
            self._rename(finished, self._parts)
        except BaseException as failure:
            try:
                self._rename(previous, self._parts)
            except Exception:
                raise OSError(f"cannot replace {self._name}, which is now {previous[-1]}") from failure
            raise
        if not self._holds_only_scores():
            raise OSError(
                f"{self._name} did not take the new scores whole; the old ones are in {previous[-1]}"
            )
        self._drop(previous)

    def _locations(self) -> list[Location]:
        files = self._spark.table(self._given).inputFiles() if self._exists() else []
        return [*self._homes, *folders_of(self._spark, files)]

    def _is_vacant(self) -> bool:
        return not self._exists() and all(home.is_vacant() for home in self._homes)

    def _holds_only_scores(self) -> bool:
        if not self._exists():
            raise InputError(f"{self._name} would lie in {self._homes[0]}, which holds other files")
        properties = {
            row[0]: row[1] for row in self._spark.sql(f"SHOW TBLPROPERTIES {self._given}").collect()
        }
        return PROPERTY in properties and properties[PROPERTY] == self._outline(self._parts)

    def _exists(self) -> bool:
        return self._spark.catalog.tableExists(self._given)

    def _mark(self, table: Name) -> None:
        self._spark.sql(
            f"ALTER TABLE {_quoted(table)} SET TBLPROPERTIES ('{PROPERTY}' = '{self._outline(table)}')"
        )

    def _outline(self, table: Name) -> str:
        """A digest that changes when rows or columns are added, but not when the files are compacted."""
        self._spark.catalog.refreshTable(_quoted(table))
        rows = self._spark.table(_quoted(table))
        return hashlib.sha256(json.dumps([rows.count(), rows.columns]).encode()).hexdigest()[:16]

    def _rename(self, old: Name, new: Name) -> None:
        self._spark.sql(f"ALTER TABLE {_quoted(old)} RENAME TO {_quoted(new[1:])}")
        # A catalog may leave the partitions pointing to the old folder, and delete that when it drops them.
        with suppress(PySparkException):  # the table has none, or lists them itself
            self._spark.sql(f"MSCK REPAIR TABLE {_quoted(new)} SYNC PARTITIONS")

    def _drop(self, table: Name) -> None:
        with tidying(f"table {table[-1]}"):
            self._spark.sql(f"DROP TABLE IF EXISTS {_quoted(table)}")

    def _beside(self, purpose: str) -> Name:
        return [*self._parts[:-1], f"{self._parts[-1]}_{purpose}_{uuid.uuid4().hex[:8]}"]

    def _in_full(self, parts: list[str]) -> Name:
        catalog = self._spark.catalog
        return [catalog.currentCatalog(), catalog.currentDatabase()][: max(3 - len(parts), 0)] + parts


def _quoted(parts: Sequence[str]) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)
