"""What the commands ask of a model."""

from typing import Any

PREDICTED_LABEL = "predictedLabel"


def param(stage: Any, name: str) -> Any:
    """A Param's value, or None if the stage lacks it or it is unset or empty."""
    return stage._optional(name) or None


def is_classifier(model: Any) -> bool:
    return hasattr(model, "classes")
