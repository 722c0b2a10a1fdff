"""Matches the features of new input with those that a model was trained on."""

from collections.abc import Sequence
from typing import NamedTuple

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.names import Names
from sparkgb.core.data.schema import Schema


class Match(NamedTuple):
    places: tuple[int, ...]  # of each of the model's features in the input
    # By model feature whose indexer changed: the model's code for the input's.
    recodes: dict[int, dict[str, str]]


def match(trained: Schema, given: Schema, where: str) -> Match:
    """By name where both sides have names, and else by position. `where` names the input, for messages."""
    places = tuple(range(trained.width))
    if trained.names and given.names:
        if trained.names != given.names:
            places = _by_name(trained.names, given.names, where)
    elif given.width and given.width != trained.width:
        raise InputError(f"{where} has size {given.width:,} where size {trained.width:,} is expected")
    coded = given.levels.keys() - {places[feature] for feature in trained.categorical}
    is_known = bool(coded) and not trained.is_imported
    if is_known and (place := next((place for place in places if place in coded), None)) is not None:
        raise InputError(
            f"feature {trained.name(places.index(place))!r} of {where} holds codes of categories or ranges, "
            "but was a plain number in training"
        )
    recodes = {}
    for feature, before in trained.levels.items():
        now = given.levels.get(places[feature], before)
        if now == before:
            continue
        codes = {level: str(code) for code, level in enumerate(before)}
        # A Bucketizer's levels are ranges, such as "0.0, 1.5". Other ranges are no unseen categories.
        if codes.keys().isdisjoint(now) or (feature in trained.ordered and set(now) - codes.keys()):
            raise InputError(
                f"feature {trained.name(feature)!r} of {where} is coded for other categories or ranges than "
                "in training; use the fitted stage that the model was trained with"
            )
        recodes[feature] = {str(code): codes[level] for code, level in enumerate(now) if level in codes}
    return Match(places, recodes)


def check_label_levels(trained: Sequence[str], given: Sequence[str], column: str) -> None:
    """Class i must mean what it meant in training."""
    for code, (before, now) in enumerate(zip(trained, given, strict=False)):
        if before != now:
            raise InputError(
                f"label column {column!r} codes {now!r} as {code}, which was {before!r} in training; "
                "use the fitted StringIndexer that the model was trained with"
            )


def _by_name(trained: Sequence[str], given: Sequence[str], where: str) -> tuple[int, ...]:
    names, places = Names(given), []
    for name in trained:
        place = names.find(name)
        if place is None:
            shown = ", ".join(given[:5]) + ", ..." * (len(given) > 5)
            raise InputError(f"{where} lacks the model's feature {name!r}; it has {shown}")
        places.append(place)
    if len(set(places)) < len(places):
        raise InputError(f"{where} lacks one of two features whose names differ only in case")
    return tuple(places)


def in_trained_order(names: tuple[str, ...], schema: Schema) -> tuple[str, ...]:
    """A model's featuresCols may rename columns in place. If it moves a trained name, names count."""
    if schema.names and names != schema.names:
        trained = Names(schema.names)
        if any(trained.find(name) not in (None, place) for place, name in enumerate(names)):
            return tuple(
                names[place] for place in match(schema, Schema(len(names), names), "featuresCols").places
            )
    if len(names) != schema.width:
        raise InputError(f"featuresCols has {len(names)} columns, but the model has {schema.width} features")
    return names
