"""Opens any of our JSON formats, each of which carries a name and a version."""

import json
from typing import Any

from sparkgb.core.base.errors import ModelFormatError


def open_document(text: str, kind: str, newest: int, noun: str) -> dict[str, Any]:
    """Parse any of our versioned formats."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelFormatError(f"the {noun} is cut short or damaged: {error}") from None
    if not isinstance(document, dict) or document.get("format") != kind:
        raise ModelFormatError(f"this is not a sparkgb {noun}")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ModelFormatError(f"the {noun} is damaged: it has no valid format version")
    if version > newest:
        raise ModelFormatError(
            f"the {noun} has format version {version} and this release reads up to {newest}; upgrade sparkgb"
        )
    return document


def require(condition: Any, what: str) -> None:
    """For a reader, which turns the ValueError into a ModelFormatError."""
    if not condition:
        raise ValueError(f"bad {what}")


def all_are(values: Any, *types: type) -> bool:
    return isinstance(values, list) and set(map(type, values)) <= set(types)
