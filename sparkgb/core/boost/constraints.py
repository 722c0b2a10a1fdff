"""A user's monotone and interaction constraints: by name, by position, and for the binned features."""

from dataclasses import replace

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.binned.binning import Binning
from sparkgb.core.boost.settings import Settings
from sparkgb.core.data.schema import Problem, Schema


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


def checked(problem: Problem, has_many_classes: bool) -> Problem:
    """Without the directions of 0, which constrain nothing."""
    monotone = {feature: direction for feature, direction in problem.monotone.items() if direction}
    if problem.offset_column and has_many_classes:
        raise InputError(
            "offsetCol needs regression or two classes: one offset cannot move more classes apart"
        )
    if monotone and has_many_classes:
        raise InputError("monotoneConstraints needs regression or two classes: more have no single direction")
    return replace(problem, monotone=monotone)


def directions(problem: Problem, features: int, binning: Binning) -> np.ndarray:
    """`features` counts the derived ones too."""
    by_origin = np.zeros(features, np.int64)
    by_origin[list(problem.monotone)] = list(problem.monotone.values())
    return by_origin[binning.origins[: binning.layout.numeric]]


def leanings(directions: np.ndarray, means: list[int], binning: Binning) -> np.ndarray:
    """A split on a category's mean label must rise with it.

    Within a category, a row's out-of-fold mean falls as its own label rises, and trees would learn that.
    """
    return directions + np.isin(binning.origins[: len(directions)], means)


def groups(
    problem: Problem, width: int, sources: list[tuple[int, ...]], binning: Binning
) -> np.ndarray | None:
    """The features on a path must all be in one group. A feature that is in none stands alone.

    A derived feature is in the groups that hold all of its `sources`.
    """
    if not problem.interactions:
        return None
    listed = [*problem.interactions, *dict.fromkeys(columns for columns in sources if len(columns) == 1)]
    by_origin = np.zeros((len(listed), width + len(sources)), bool)
    for row, features in zip(by_origin, listed, strict=True):
        row[list(features)] = True
        row[width:] = [row[list(columns)].all() for columns in sources]
    return by_origin[:, binning.origins]
