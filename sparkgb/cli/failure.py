"""Boil an exception down to the one line that names its cause."""

import re

from sparkgb.core.base.errors import SparkGBError

LONGEST_MESSAGE = 500


def describe(error: BaseException) -> str:
    # By name, since a command that needs no Spark runs without pyspark installed.
    if {"Py4JJavaError", "PySparkException"} & {kind.__name__ for kind in type(error).__mro__}:
        return root_cause(error)[:LONGEST_MESSAGE]
    text = " ".join(str(error).split())
    if isinstance(error, SparkGBError | ValueError | TypeError | OSError):
        return text
    return f"{type(error).__name__}: {text}"[:LONGEST_MESSAGE]


def root_cause(error: BaseException) -> str:
    """The innermost message of an error that has passed through the JVM."""
    text = str(error)
    if "Traceback (most recent call last)" in text:
        # A Python worker failed: its own message is the first line after the indented frames.
        frames = text.rpartition("Traceback (most recent call last)")[2].splitlines()[1:]
        message = next((line for line in frames if line and not line[0].isspace()), text)
        return re.sub(r"^sparkgb[\w.]*: ", "", message)
    cause = getattr(error, "java_exception", None) or getattr(error, "_origin", None)
    if cause is not None:
        while cause.getCause() is not None:
            cause = cause.getCause()
        text = f"{cause.getClass().getSimpleName()}: {cause.getMessage()}"
    elif causes := re.findall(r"^Caused by: (?:[\w$]+\.)*(.+)", text, re.MULTILINE):  # over Spark Connect
        text = causes[-1]
    return text.strip().partition("\n")[0]


def shorten(text: str, limit: int = 60) -> str:
    """A user's text, quoted for a message."""
    return repr(text if len(text) <= limit else text[:limit] + "...")
