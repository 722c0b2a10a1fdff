"""What a model knows about its input columns."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sparkgb.core.base.errors import InputError

MAX_FEATURES = 2**22

NUMBER, BOOLEAN, DATE, TIMESTAMP, TEXT = KINDS = ("number", "boolean", "date", "timestamp", "text")

# Kinds that may stand in for each other, because they are read on the same scale.
_SCALES = {NUMBER: NUMBER, BOOLEAN: NUMBER, DATE: TIMESTAMP, TIMESTAMP: TIMESTAMP, TEXT: TEXT}


@dataclass(frozen=True)
class Schema:
    width: int
    names: tuple[str, ...] | None = None  # None for a vector whose slots have no names
    kinds: tuple[str, ...] | None = None  # None when the features come as one vector
    categorical: tuple[int, ...] = ()
    # By feature, from ML metadata: the categories that an indexer's codes 0, 1, ... stand for.
    levels: dict[int, tuple[str, ...]] = field(default_factory=dict)
    ordered: tuple[int, ...] = ()  # the features whose levels are ranges
    label_levels: tuple[str, ...] = ()
    # By timestamp feature: the session's zone, in which toPandas gives its times without saying so.
    time_zones: dict[int, str] = field(default_factory=dict)
    is_imported: bool = (
        False  # another library may have been trained on an indexer's codes as on plain numbers
    )

    def name(self, feature: int) -> str:
        return f"f{feature}" if self.names is None else self.names[feature]

    def index(self, feature: str | int, param: str) -> int:
        """The position of a feature that a user gave in `param`, by name or by position."""
        if isinstance(feature, str) and self.names is not None and feature in self.names:
            return self.names.index(feature)
        digits = str(feature).removeprefix("f") if self.names is None else str(feature)
        if digits.isdecimal() and int(digits) < self.width:
            return int(digits)
        raise InputError(f"{param}: {feature!r} is not one of the features")

    def check_kind(self, feature: int, kind: str | None, column: str) -> None:
        """Refuse a column that cannot stand in for the one trained on. None is a column of nulls."""
        trained = NUMBER if self.kinds is None else self.kinds[feature]
        if kind is not None and _SCALES[kind] != _SCALES[trained]:
            raise InputError(
                f"column {column!r} is of type {kind}, but the model was trained on type {trained}"
            )


@dataclass(frozen=True)
class Problem:
    """What a model was fitted under, beside its loss. More rounds must keep to it."""

    offset_column: str | None = None
    monotone: dict[int, int] = field(default_factory=dict)
    interactions: tuple[tuple[int, ...], ...] = ()

    def lets_interact(self, features: Collection[int]) -> bool:
        groups = self.interactions
        return len(features) < 2 or not groups or any(set(features).issubset(group) for group in groups)


def check_width(width: int, column: str) -> None:
    if not 0 < width <= MAX_FEATURES:
        raise InputError(f"{column!r} has {width:,} features; the limits are 1 and {MAX_FEATURES:,}")
