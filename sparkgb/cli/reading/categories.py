"""Make a file's categories meet those that a model was trained on, or say that they do not."""

import json
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from decimal import Decimal

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from sparkgb.cli.failure import shorten
from sparkgb.cli.reading.csv_types import cells_of
from sparkgb.cli.reading.frames import with_columns
from sparkgb.core.base.errors import InputError
from sparkgb.core.model.booster import Booster
from sparkgb.ml.columns import column

log = logging.getLogger("sparkgb")

MOST_REMEMBERED = 10_000
MOST_COMPARED = 100_000
FEWEST_TO_REFUSE = 5  # rows: fewer may all be new by chance
WHOLE_NUMBER = re.compile(r"-?(?:(?:0|[1-9]\d*)(?:\.0+)?|[1-9]\.\d+E\d\d?)")


def count_values(rows: DataFrame, names: list[str], most: int) -> dict[str, Counter[str]]:
    """The most frequent values of each text column."""
    found: dict[str, Counter[str]] = {name: Counter() for name in names}
    if names:
        counts = cells_of(rows, names).dropna().groupBy("position", "value").count()
        rank = F.row_number().over(Window.partitionBy("position").orderBy(F.desc("count"), "value"))
        for position, value, count, _ in counts.withColumn("rank", rank).where(f"rank <= {most}").collect():
            found[names[position]][value] = count
    return found


def plain(value: str) -> str:
    """One spelling for what programs write in several: 3 and 3.0, TRUE and True, accents and spaces."""
    value = " ".join(value.split())
    if WHOLE_NUMBER.fullmatch(value) and (number := Decimal(value)) == int(number):
        return str(int(number))
    return value.lower() if value.lower() in ("true", "false") else unicodedata.normalize("NFC", value)


def own_spellings(values: Collection[str]) -> dict[str, str]:
    """Respell a column of whole numbers that has both 3 and 3.0. Beside 3.1, they may be two codes."""
    if len({plain(value) for value in values}) == len(values) or not all(map(WHOLE_NUMBER.fullmatch, values)):
        return {}
    return {value: plain(value) for value in values if value != plain(value)}


def known_spellings(values: Collection[str], known: Collection[str]) -> dict[str, str]:
    """For each unknown value, the one known value that is only spelt differently."""
    alike = defaultdict(list)
    for word in known:
        alike[plain(word)].append(word)
    return {
        value: alike[plain(value)][0] for value in set(values) - set(known) if len(alike[plain(value)]) == 1
    }


def respell(rows: DataFrame, spellings: Mapping[str, Mapping[str, str]]) -> DataFrame:
    tables = {
        name: F.from_json(F.lit(json.dumps(table)), "map<string,string>")
        for name, table in spellings.items()
        if table
    }
    return with_columns(
        rows,
        {
            name: F.coalesce(F.try_element_at(table, column(name)), column(name))
            for name, table in tables.items()
        },
    )


def is_closed(counts: Counter[str]) -> bool:
    """Whether later rows should repeat these values, as they will not repeat names or identifiers."""
    once = sum(count == 1 for count in counts.values())
    return len(counts) < MOST_REMEMBERED and 2 * once < counts.total()


def split_on(booster: Booster) -> dict[str, set[str]]:
    """By text feature, the categories that the trees name or that have statistics."""
    schema = booster.schema
    named: dict[int, set[str]] = defaultdict(set)
    for tree in booster.trees:
        for node, words in tree.categories.items():
            named[int(tree.feature[node])].update(words)
    for feature, known in booster.statistics.vocabularies.items() if booster.statistics else ():
        named[feature].update(known.words.to_pylist() if known.words else ())
    return {
        schema.name(at): words for at, words in named.items() if schema.kinds and schema.kinds[at] == "text"
    }


def refuse_all_unseen(name: str, values: Counter[str], known: Collection[str], may_refuse: bool) -> None:
    if not values or not values.keys().isdisjoint(known):
        return
    example = f", such as {shorten(min(known))}" if known else ""
    problem = (
        f"no value of column {name!r}, such as {shorten(min(values))}, is one that the model knows{example}"
    )
    if may_refuse and values.total() >= FEWEST_TO_REFUSE:
        raise InputError(
            f"{problem}; if they are all new, pass --allow-unseen {name} to treat them as missing"
        )
    log.warning("%s; they count as missing", problem)
