"""Read LIBSVM files. Spark's own reader refuses index 0 and `qid:`, which scikit-learn writes."""

import logging
from dataclasses import dataclass

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from sparkgb.cli.failure import shorten
from sparkgb.cli.reading.csv_types import NUMBER
from sparkgb.cli.reading.row_order import PLACE, with_place
from sparkgb.core.base.errors import InputError

log = logging.getLogger("sparkgb")

QUERY = "qid"
LINE = rf"(?i)\A{NUMBER}(?: qid:-?\d{{1,18}})?(?: \d{{1,9}}:(?:{NUMBER}|nan))*+\z"


@dataclass(frozen=True)
class Numbering:
    first: int  # the index of the first feature
    width: int


class Libsvm:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self._path = path
        text = F.trim(F.regexp_replace(F.regexp_replace("value", "#.*", ""), r"\s+", " "))
        lines = with_place(spark.read.text(path)).select(text.alias("text"), PLACE).where("text != ''")
        pairs = F.regexp_extract_all("text", F.lit(r" (\d+:[^ ]+)"))
        entries = F.expr(
            "sort_array(transform(pairs, pair -> struct("
            "try_cast(substring_index(pair, ':', 1) AS int) AS index, "
            "try_cast(substring_index(pair, ':', -1) AS double) AS value)))"
        )
        self._rows = lines.withColumn("pairs", pairs).withColumn("entries", entries)

        indices = F.col("entries.index")
        is_wrong = ~F.col("text").rlike(LINE) | (F.size(F.array_distinct(indices)) < F.size(indices))
        wrong, self._lowest, self._highest, self._has_queries = self._rows.select(
            F.min(F.when(is_wrong, F.col("text"))),
            F.min(F.array_min(indices)),
            F.coalesce(F.max(F.array_max(indices)), F.lit(0)),
            F.max(F.col("text").contains(" qid:")),
        ).collect()[0]
        if wrong:
            raise InputError(
                f"{path} has a line that is not a label followed by index:value pairs, each index once: "
                f"{shorten(wrong)}"
            )

    def numbering(self, first: int | None, trained: Numbering | None) -> Numbering:
        """A file records neither its first index nor its width. `first` is what the user says."""
        if first is None:
            first = 0 if self._lowest == 0 else trained.first if trained else 1
            # One index too many, and no proof that the file counts as the training file did.
            is_unproven = trained and first == 0 and (trained.first == 1 or self._lowest != 0)
            if trained and is_unproven and self._highest == trained.width:
                raise InputError(
                    f"{self._path} has indices {self._lowest} to {self._highest}, but the model's go from "
                    f"{trained.first} to {trained.first + trained.width - 1}; say where the model's first "
                    "feature is in this file with --first-index 0 or --first-index 1"
                )
        if trained is None and first == 1 and self._lowest == 0:
            raise InputError(f"{self._path} has the index 0, but --first-index is 1")
        width = max(self._highest + 1 - first, 1)
        if trained and width > trained.width:
            log.info("the model has no use for features above %d", trained.first + trained.width - 1)
        return Numbering(first, trained.width if trained else width)

    def rows(self, label: str, features: str, numbering: Numbering, whole: str) -> DataFrame:
        """The column `whole` has the same vectors, but with the features beyond the numbering's width."""
        width = max(self._highest + 1 - numbering.first, numbering.width)
        query = F.nullif(F.regexp_extract("text", r" qid:(\S+)", 1), F.lit("")).cast("long")
        return self._rows.select(
            F.substring_index("text", " ", 1).cast("double").alias(label),
            *([query.alias(QUERY)] if self._has_queries else []),
            _vectors(numbering).alias(features, metadata={"ml_attr": {"num_attrs": numbering.width}}),
            _vectors(Numbering(numbering.first, width)).alias(whole),
            PLACE,
        )


def _vectors(numbering: Numbering) -> Column:
    first, width = numbering.first, numbering.width
    entries = F.filter("entries", lambda entry: entry["index"].between(first, first + width - 1))
    vector = F.struct(
        F.lit(0).alias("type"),
        F.lit(width).alias("size"),
        F.transform(entries, lambda entry: entry["index"] - first).alias("indices"),
        entries["value"].alias("values"),
    )
    # JSON is the only way to a sparse vector that does not send each row through Python.
    holder = StructType([StructField("vector", VectorUDT())])
    return F.from_json(F.to_json(F.struct(vector.alias("vector"))), holder)["vector"]
