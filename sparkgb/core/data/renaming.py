"""What it means to point a trained model at other columns."""

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.matching import match
from sparkgb.core.data.names import Names
from sparkgb.core.data.schema import Schema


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
