"""Checks on Params' values. Each returns the value in the form in which it is kept and saved."""

import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.losses.loss import CUSTOM, Loss
from sparkgb.core.boost.metrics.registry import METRICS, metric_named
from sparkgb.core.grow.rules import subset_size
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.links import REGRESSION_LINKS
from sparkgb.core.prepare.class_weights import BALANCED

Value = TypeVar("Value")

RANKING_METRICS = {"ndcgAtK": "ndcg", "meanAveragePrecisionAtK": "map"}  # by MLlib's names


class OwnLoss(str):
    """A user's Loss as a Param's value. PySpark saves a tuning grid as JSON, where this is "custom"."""

    loss: Loss

    @staticmethod
    def of(loss: Loss) -> "OwnLoss":
        value = OwnLoss(CUSTOM)
        value.loss = loss
        return value

    def __repr__(self) -> str:
        return repr(self.loss)

    def __eq__(self, other: object) -> bool:
        return self.loss == getattr(other, "loss", other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


# Checks with arguments are partials and not closures, so that Params can be pickled.


def convert(name: str, check: Callable[[Any], Value], value: Any) -> Value:
    """A check raises TypeError or ValueError with what the value must be."""
    try:
        return check(value)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else InputError
        raise kind(f"{name} must be {error}, not {value!r:.80}") from None


def whole(least: int, most: int = 2**31 - 1) -> Callable[[Any], int]:
    return partial(_whole, least, most)


def _whole(least: int, most: int, value: Any) -> int:
    wanted = f"a whole number from {least:,} to {most:,}"
    if not _is_number(value) or value % 1 != 0:
        raise TypeError(wanted)
    if not least <= value <= most:
        raise ValueError(wanted)
    return int(value)


def real(least: float, most: float = math.inf, ends: str = "[)") -> Callable[[Any], float]:
    return partial(_real, least, most, ends)


def _real(least: float, most: float, ends: str, value: Any) -> float:
    wanted = f"a number in {ends[0]}{least:g}, {most:g}{ends[1]}"
    if not _is_number(value):
        raise TypeError(wanted)
    if not (least < value < most or (value, ends[0]) == (least, "[") or (value, ends[1]) == (most, "]")):
        raise ValueError(wanted)
    return float(value)


def one_of(*choices: str) -> Callable[[Any], str]:
    return partial(_one_of, choices)


def _one_of(choices: tuple[str, ...], value: Any) -> str:
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    raise ValueError(f"one of {', '.join(choices)}")


def flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError("True or False")
    return bool(value)


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("a string")
    return str(value)


def path(value: Any) -> str:
    return text(os.fspath(value) if isinstance(value, os.PathLike) else value)


def names(value: Any) -> list[str]:
    """Of features. A vector's slots may also be given by position."""
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise TypeError("a list of names")
    items = list(value)
    if not all(isinstance(item, str | numbers.Integral) for item in items):
        raise TypeError("a list of names")
    if len(set(map(str, items))) < len(items):
        raise ValueError("a list without repeats")
    return [str(item) for item in items]


def groups(value: Any) -> list[list[str]]:
    try:
        return [names(group) for group in value]
    except TypeError:
        raise TypeError("a list of lists of features, such as [['a', 'b'], ['c']]") from None


def directions(value: Any) -> dict[str, int]:
    if not isinstance(value, Mapping) or any(direction not in (-1, 0, 1) for direction in value.values()):
        raise ValueError("a dict from features to -1, 0 or 1, such as {'age': 1}")
    return dict(zip(names(list(value)), map(int, value.values()), strict=True))


def thresholds(value: Any) -> list[float]:
    try:
        values = [real(0)(item) for item in value]
    except (TypeError, ValueError):
        values = []
    if not values or values.count(0) > 1:
        raise ValueError("a list of numbers above 0, of which one may be 0")
    return values


def probabilities(value: Any) -> list[float]:
    return _numbers(
        value, real(0, 1, "()"), "a list of up to 1,000 numbers between 0 and 1, such as [0.1, 0.5, 0.9]"
    )


def rising_probabilities(value: Any) -> list[float]:
    if (values := probabilities(value)) != sorted(set(values)):
        raise ValueError("in rising order")
    return values


def times(value: Any) -> list[float]:
    return _numbers(value, real(0), "a list of up to 1,000 times, each at least 0")


def _numbers(value: Any, check: Callable[[Any], float], wanted: str) -> list[float]:
    with suppress(TypeError, ValueError):
        if 0 < len(values := list(map(check, value))) <= 1000:
            return values
    raise ValueError(wanted)


def metrics(value: Any) -> str | list[str]:
    with suppress(AttributeError, KeyError, TypeError):
        names = [name.lower() for name in ([value] if isinstance(value, str) else value)]
        if all(map(metric_named, names)) and 0 < len(names) == len(set(names)):
            return names[0] if isinstance(value, str) else names
    raise ValueError(f"one of {', '.join(METRICS)}, or a list of those")


def ranking_metric(value: Any) -> str:
    with suppress(AttributeError, KeyError):
        if metric_named(value.lower())[1]:
            return value.lower()
    try:
        return _one_of(tuple(RANKING_METRICS), value)
    except ValueError as error:
        raise ValueError(f"{error}, or a name such as 'ndcg@10' or 'map@5'") from None


def callbacks(value: Any) -> list[Any]:
    functions = [value] if callable(value) else value
    if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
        raise TypeError("a list of functions of a round's number and its metrics")
    return list(functions)


def class_weights(value: Any) -> str | dict[Any, float]:
    if isinstance(value, str) and value.lower() == BALANCED:
        return BALANCED
    with suppress(AttributeError, TypeError, ValueError):
        weights = {np.array(key).item(): real(1e-30, 1e30, "[]")(weight) for key, weight in value.items()}
        if set(map(type, weights)) <= {bool, int, float} or set(map(type, weights)) == {str}:
            return weights
    raise ValueError("'balanced', or a dict from classes to numbers from 1e-30 to 1e30, such as {1: 10}")


def subset_strategy(value: Any) -> str:
    try:
        return "auto" if str(value).lower() == "auto" else subset(value)
    except ValueError as error:
        raise ValueError(f"auto, {error}") from None


def subset(value: Any) -> str:
    subset_size(str(value).lower(), 1)
    return str(value).lower()


def port_range(value: Any) -> str:
    found = re.fullmatch(r"(\d+)-(\d+)", text(value))
    if not found or not 0 < int(found[1]) <= int(found[2]) < 2**16:
        raise ValueError("two ports, such as '40000-40099'")
    return value


def loss(*choices: str) -> Callable[[Any], str | Loss]:
    return partial(_loss, choices)


def _loss(choices: tuple[str, ...], value: Any) -> str | Loss:
    if isinstance(value, OwnLoss):
        return value
    if not isinstance(value, Loss):
        try:
            return CUSTOM if value == CUSTOM else _one_of(choices, value)
        except ValueError as error:
            raise ValueError(f"{error}, or an instance of Loss") from None
    if value.link not in REGRESSION_LINKS:
        raise InputError(f"lossType: link must be one of {', '.join(REGRESSION_LINKS)}, not {value.link!r}")
    if type(value).value is Loss.value or type(value).gradient is Loss.gradient:
        raise TypeError("a Loss with the methods value and gradient")
    return OwnLoss.of(value)


def model(value: Any) -> Any:
    if not isinstance(getattr(value, "booster", value), Booster):
        raise TypeError("a sparkgb model or a Booster")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
