"""A feature's values as a person knows them, from the numbers and words that the trees see."""

import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from sparkgb.core.data.features import Features, spelling
from sparkgb.core.data.schema import BOOLEAN, DATE, TIMESTAMP, Schema

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def spelt_category(schema: Schema, feature: int, word: str) -> str:
    """The name behind an indexer's code."""
    levels = schema.levels.get(feature, ())
    return levels[int(word)] if word.isdecimal() and int(word) < len(levels) else word


def spelt_number(schema: Schema, feature: int, number: float) -> str:
    kind = schema.kinds[feature] if schema.kinds and feature < schema.width else None
    if kind == BOOLEAN and number in (0, 1):
        return "true" if number else "false"
    if kind in (DATE, TIMESTAMP):
        try:
            moment = _EPOCH + timedelta(seconds=number)
            if kind == DATE:
                return moment.date().isoformat()
            return moment.astimezone(ZoneInfo(schema.time_zones.get(feature, "UTC"))).isoformat(" ")[:19]
        except (OverflowError, ValueError, ZoneInfoNotFoundError):
            pass
    return spelling(number) if abs(number) < 1e15 else repr(number)


def spelt_values(schema: Schema, features: Features, feature: int, rows: np.ndarray) -> list[str | None]:
    """None for a missing value."""
    if feature in features.text:
        codes, words = features.text[feature]
        distinct, places = np.unique(codes[rows], return_inverse=True)
        found = words.take(distinct[distinct >= 0]).to_pylist()
        spelt = [None] * (len(distinct) - len(found)) + [
            spelt_category(schema, feature, own) for own in found
        ]
    else:
        distinct, places = np.unique(features.column(feature)[rows], return_inverse=True)
        spelt = [None if math.isnan(own) else spelt_number(schema, feature, own) for own in distinct.tolist()]
    return [spelt[place] for place in places.tolist()]
