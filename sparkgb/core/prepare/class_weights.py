"""The Param classWeight, as a weight for each row."""

from collections.abc import Mapping

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.classes import Label
from sparkgb.core.data.roles import LABEL
from sparkgb.core.prepare.preparation import Prepared
from sparkgb.core.prepare.row_views import WeightedByClass

BALANCED = "balanced"


def weighted(prepared: Prepared, asked: str | Mapping[Label, float] | None) -> Prepared:
    if not asked or (classes := prepared.classes) is None:
        return prepared
    if asked == BALANCED:
        totals = prepared.class_totals(classes)
        weights = [sum(totals) / (len(totals) * total) for total in totals]
    else:
        assert isinstance(asked, Mapping)
        by_place = {_place(key, classes.labels): weight for key, weight in asked.items()}
        # Some rows may lack a class, so an unknown name is wrong only if it may be meant for another.
        if None in by_place and not by_place.keys() >= set(classes.present):
            key = next(key for key in asked if _place(key, classes.labels) is None)
            column = prepared.source.names[LABEL]
            raise InputError(f"classWeight: {key!r} is not a class of label column {column!r}")
        weights = [by_place.get(place, 1.0) for place in classes.present]
    return prepared.viewed(WeightedByClass(dict(zip(classes.words.to_pylist(), weights, strict=True))))


def _place(key: Label, labels: tuple[Label, ...]) -> int | None:
    """Saved Params and settings files spell every key as text."""
    if isinstance(labels[0], str):
        key = str(key)
    elif isinstance(key, str):
        try:
            key = float({"true": "1", "false": "0"}.get(key.lower(), key))
        except ValueError:
            return None
    return labels.index(key) if key in labels else None
