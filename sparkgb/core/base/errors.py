"""The errors that sparkgb raises on purpose. None of them is cured by trying again."""


class SparkGBError(Exception):
    """Base of the errors below."""


class InputError(SparkGBError, ValueError):
    """The data or a Param cannot be used."""


class InputChangedError(InputError):
    """Two reads of the same DataFrame gave different rows."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "the input changed; write it out first. Spark recomputed part of it and got other rows, "
            "as rand(), sample() or a table that is being written can cause"
        )


class LossError(SparkGBError, RuntimeError):
    """A user's Loss raised, or a loss gave a number that is not finite."""


class ModelFormatError(SparkGBError, ValueError):
    """A saved model or checkpoint is damaged or comes from a newer release."""


class EngineError(SparkGBError, RuntimeError):
    """The engine that was asked for cannot run here."""


def describe(error: Exception) -> str:
    """The error as text that `rebuild` reads, since errors cross processes as data."""
    return f"{type(error).__name__}:{error}"


def rebuild(text: str) -> SparkGBError:
    name, _, message = text.partition(":")
    kinds = {kind.__name__: kind for kind in (InputError, InputChangedError, LossError, EngineError)}
    return kinds.get(name, SparkGBError)(message)
