"""Stop at a last row that seems to sum up the rows above it. It is never dropped on a guess."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkgb.cli.reading.csv_rows import readable
from sparkgb.cli.reading.csv_types import Notation, cells_of
from sparkgb.cli.reading.row_order import FILE, ROW
from sparkgb.core.base.errors import InputError

TOTAL_WORD = (
    r"(?iu)\A\W*(?:grand |sub-?|overall )?(?:totals?|sum|average|mean|summe|gesamt\w*|totale|totaal|suma)"
    r"\W*(?:\(.*\))?\z"
)


def refuse_totals(rows: DataFrame, names: list[str], kept: str, notation: Notation) -> None:
    """Check the last row of each file, unless its boolean column `kept` says that it is left out anyway."""
    cells = cells_of(rows, names, FILE, ROW, kept).withColumns(
        {"number": notation.number(F.trim("value")), "is_word": F.col("value").rlike(TOTAL_WORD)}
    )
    columns = cells.groupBy("file", "position").agg(
        *(F.max_by(name, "row").alias(name) for name in ("number", "is_word", kept)),
        F.sum("number").alias("sum"),
        F.sum(F.abs("number")).alias("size"),
        (F.count_if(F.col("number") != 0) - 1).alias("terms"),
        F.count_if("is_word").alias("words"),
    )
    last, terms = F.col("number"), F.col("terms")
    # Small whole numbers add up by chance, so a sum counts if it stands out or has a fraction.
    stands_out = F.try_divide(F.abs(last) * terms, F.col("size") - F.abs(last))
    is_sum = (F.abs(F.col("sum") - 2 * last) < 1e-3 * F.abs(last)) & (terms >= 3)
    sums = F.count_if(is_sum & ((stands_out > 2) | (last % 1 != 0)))
    is_suspect = (
        (2 * sums > F.count("number"))
        | F.max(is_sum & (stands_out > 8))
        | F.max(F.col("is_word") & (F.col("words") == 1))
    )
    files = columns.where(kept).groupBy("file").agg(is_suspect.alias("is_suspect")).where("is_suspect")
    if found := files.collect():
        raise InputError(
            f"the last row of {readable(min(found).file)} looks like a row of totals; delete it, leave it "
            "out with --where, or pass --keep-last-row if it is data"
        )
