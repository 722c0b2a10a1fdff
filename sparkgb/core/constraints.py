"""A user's monotone and interaction constraints: by name, by position, and for the binned features."""

import numpy as np

from sparkgb.core.binning import Binning
from sparkgb.core.errors import InputError
from sparkgb.core.schema import Problem, Schema
from sparkgb.core.settings import Settings


def problem_of(settings: Settings, schema: Schema, offset_column: str | None) -> Problem:
    monotone = {schema.index(name, "monotoneConstraints"): sign for name, sign in settings.monotone.items()}
    for feature, direction in monotone.items():
        if direction and feature in schema.categorical:
            raise InputError(
                f"monotoneConstraints: {schema.name(feature)!r} is categorical, so its values have no order"
            )
    interactions = tuple(
        tuple(sorted({schema.index(name, "interactionConstraints") for name in group}))
        for group in settings.interactions
    )
    return Problem(offset_column, monotone, interactions)


def directions(problem: Problem, width: int, binning: Binning) -> np.ndarray:
    by_origin = np.zeros(width, np.int64)
    by_origin[list(problem.monotone)] = list(problem.monotone.values())
    return by_origin[binning.origins[: binning.layout.numeric]]


def groups(problem: Problem, width: int, binning: Binning) -> np.ndarray | None:
    """The features on a path must all be in one group. A feature that is in none stands alone."""
    if not problem.interactions:
        return None
    by_origin = np.zeros((len(problem.interactions), width), bool)
    for row, features in zip(by_origin, problem.interactions, strict=True):
        row[list(features)] = True
    return by_origin[:, binning.origins]
