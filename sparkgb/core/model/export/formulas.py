"""What `Readout` computes, as arithmetic on columns that a format can spell."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from sparkgb.core.base.errors import InputError
from sparkgb.core.model.calibration import ClassCalibration, QuantileCalibration
from sparkgb.core.model.model_format import ModelData
from sparkgb.core.model.readout import LEAST_SHARE, LONGEST_LOG_TIME, QUANTILES, Readout

Value = str | float  # a column of doubles as the format refers to it, or a constant
Thresholds = Sequence[float] | None

_LEAST_THRESHOLD = 1e-300  # stands for 0, by which SQL cannot divide


class Arithmetic(Protocol):
    def apply(self, operation: str, *values: Value) -> str:
        """The operations are ONNX's Sum, Sub, Mul, Div, Max, Min, Exp and Log."""

    def first_equal(self, wanted: str, values: list[str], results: list[float]) -> str:
        """The result at the place of the first value that equals `wanted`."""

    def kept(self, values: list[str]) -> list[str]:
        """The same values, computed once however often they are used."""


class Outputs(NamedTuple):
    prediction: str
    probabilities: list[Value]  # for all classes
    quantiles: list[str]


def offset_column(model: ModelData) -> str | None:
    return model.problem.offset_column if model.problem else None


def check_thresholds(model: ModelData, thresholds: Thresholds) -> None:
    if thresholds is None:
        return
    if not model.class_labels:
        raise InputError("thresholds is only for classifiers")
    count = len(model.class_labels.labels)
    if len(thresholds) != count or not all(0 <= own < math.inf for own in thresholds):
        raise InputError(f"thresholds must be {count} numbers of 0 or more, one for each class")


def outputs(model: ModelData, scores: list[str], do: Arithmetic, thresholds: Thresholds) -> Outputs:
    readout = Readout(model.link, model.loss, model.calibration)
    if classes := model.class_labels:
        margins = _margins(readout, scores, do)
        (top,) = do.kept([do.apply("Max", *margins)])
        are_shares = model.link == "shares" and not model.calibration
        shares = _normalised(margins if are_shares else _exponentials(margins, top, do), do)
        by_place = dict(zip(classes.present, shares, strict=True))
        if thresholds is not None:
            divisors = {place: max(float(thresholds[place]), _LEAST_THRESHOLD) for place in by_place}
            margins = do.kept([do.apply("Div", own, divisors[place]) for place, own in by_place.items()])
            top = do.apply("Max", *margins)
        prediction = do.first_equal(top, margins, classes.predictions[list(classes.present)].tolist())
        return Outputs(prediction, [by_place.get(place, 0.0) for place in range(len(classes.labels))], [])
    if readout.levels:
        quantiles = _quantiles(readout, scores, do)
        median = _at_place(quantiles, readout.median_place, do)
        return Outputs(median, [], quantiles if model.loss["name"] == QUANTILES else [])
    (score,) = scores
    if readout.is_survival:
        score = do.apply("Min", do.apply("Max", score, -LONGEST_LOG_TIME), LONGEST_LOG_TIME)
    if model.link == "logit":
        margins = _margins(readout, scores, do)
        return Outputs(_normalised(_exponentials(margins, do.apply("Max", *margins), do), do)[1], [], [])
    return Outputs(do.apply("Exp", score) if model.link == "log" else score, [], [])


def _margins(readout: Readout, scores: list[str], do: Arithmetic) -> list[str]:
    if readout.link == "logit":
        scores = [do.apply("Mul", half, scores[0]) for half in (-0.5, 0.5)]
    if not isinstance(calibration := readout.calibration, ClassCalibration):
        return scores
    if readout.link == "shares":
        scores = [do.apply("Log", do.apply("Sum", do.apply("Max", own, 0.0), LEAST_SHARE)) for own in scores]
    both = zip(scores, calibration.shifts, strict=True)
    return do.kept([do.apply("Sum", do.apply("Mul", calibration.slope, own), shift) for own, shift in both])


def _exponentials(margins: list[str], top: str, do: Arithmetic) -> list[str]:
    return do.kept([do.apply("Exp", do.apply("Sub", own, top)) for own in margins])


def _normalised(shares: list[str], do: Arithmetic) -> list[str]:
    (total,) = do.kept([do.apply("Sum", *shares)])
    return [do.apply("Div", own, total) for own in shares]


def _quantiles(readout: Readout, scores: list[str], do: Arithmetic) -> list[str]:
    found = list(scores)
    for pairs in sorting_network(len(found)):
        ordered = [do.apply(end, found[low], found[high]) for low, high in pairs for end in ("Min", "Max")]
        for place, value in zip((place for pair in pairs for place in pair), do.kept(ordered), strict=True):
            found[place] = value
    if not isinstance(calibration := readout.calibration, QuantileCalibration):
        return found
    both = zip(calibration.places, calibration.shifts, strict=True)
    found = do.kept([do.apply("Sum", _at_place(found, place, do), shift) for place, shift in both])
    return [do.apply("Max", *found[: place + 1]) for place in range(len(found))]


def _at_place(quantiles: list[str], place: float, do: Arithmetic) -> str:
    below, share = int(place), place % 1
    if not share:
        return quantiles[below]
    gap = do.apply("Sub", quantiles[below + 1], quantiles[below])
    return do.apply("Sum", quantiles[below], do.apply("Mul", share, gap))


def sorting_network(count: int) -> Iterator[list[tuple[int, int]]]:
    """Rounds of disjoint pairs. To put each pair in order, round after round, is a bitonic sort."""
    for bits in range(1, (count - 1).bit_length() + 1):
        for flip in (2**bits - 1, *(2**bit for bit in reversed(range(bits - 1)))):
            yield [(low, low ^ flip) for low in range(count) if low < low ^ flip < count]
