"""A model's statistics as JSON values: see docs/formats.md."""

import base64
import math
from typing import Any

import numpy as np
import pyarrow as pa

from sparkgb.core.base.documents import all_are, require
from sparkgb.core.data.row_keys import Dealer
from sparkgb.core.data.schema import Schema
from sparkgb.core.model.statistics import MOST_LEVELS, STATISTIC_FOLDS, OwnBins, Statistics, Table, Vocabulary


def write(statistics: Statistics) -> dict[str, Any]:
    vocabularies = sorted(statistics.vocabularies.items())
    return {
        "foldsUseLabel": statistics.dealer.uses_label,
        "foldFeatures": statistics.dealer.places,
        "ownBins": dict(sorted(statistics.own_bins.items())),
        "categories": {
            column: own.words.to_pylist() for column, own in vocabularies if own.words is not None
        },
        "tables": [_write_table(table) for table in statistics.tables],
    }


def _write_table(table: Table) -> dict[str, Any]:
    """Most categories have rows in few folds, and their other folds' levels are those for scoring."""
    in_folds, for_scoring = table.levels[:, :-1], table.levels[:, -1]
    differs = (in_folds != for_scoring[:, None]).any(axis=2)
    arrays = {"levels": for_scoring, "differs": np.packbits(differs, axis=1), "foldLevels": in_folds[differs]}
    return {
        "features": table.columns,
        "keySteps": np.diff(table.keys, prepend=0).tolist(),
        **{name: base64.b64encode(array.tobytes()).decode() for name, array in arrays.items()},
    }


def read(document: dict[str, Any], schema: Schema) -> Statistics:
    uses_label, places = document["foldsUseLabel"], document["foldFeatures"]
    require(type(uses_label) is bool, "foldsUseLabel")
    if places is not None:
        require(all_are(places, int) and 0 <= min(places) <= max(places) < schema.width, "foldFeatures")
    own_bins = {int(column): OwnBins(*own) for column, own in document["ownBins"].items()}
    require(
        all(all_are(list(own), int) and 0 <= min(own) <= max(own) < 2**16 - 1 for own in own_bins.values()),
        "ownBins",
    )
    require(all(all_are(words, str) for words in document["categories"].values()), "categories of statistics")
    vocabularies = {
        int(column): Vocabulary.of(pa.array(words, pa.large_string()))
        for column, words in document["categories"].items()
    }
    require({*own_bins, *vocabularies} <= set(schema.categorical), "features of statistics")
    tables = tuple(_read_table(table, vocabularies) for table in document["tables"])
    return Statistics(Dealer(uses_label, places and tuple(places)), own_bins, vocabularies, tables)


def _read_table(table: dict[str, Any], vocabularies: dict[int, Vocabulary]) -> Table:
    columns, steps = table["features"], table["keySteps"]
    require(all_are(columns, int) and 1 <= len(set(columns)) == len(columns) <= 2, "features of statistics")
    most = math.prod(len(vocabularies[column].codes) for column in columns)
    require(
        all_are(steps, int) and steps[0] >= 0 and min(steps[1:], default=1) > 0 and sum(steps) < most, "keys"
    )
    for_scoring, bits, in_folds = (
        np.frombuffer(base64.b64decode(table[name], validate=True), np.uint8)
        for name in ("levels", "differs", "foldLevels")
    )
    levels = for_scoring.reshape(len(steps) + 1, 1, -1).repeat(STATISTIC_FOLDS + 1, axis=1)
    differs = np.unpackbits(bits.reshape(len(levels), 1), axis=1, count=STATISTIC_FOLDS).astype(bool)
    levels[:, :-1][differs] = in_folds.reshape(int(differs.sum()), levels.shape[2])
    require(levels.max() < MOST_LEVELS, "levels of statistics")
    return Table(tuple(columns), np.cumsum(steps, dtype=np.int64), levels)
