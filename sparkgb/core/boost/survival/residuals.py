"""How far log times lie from their scores, and the shift and the scale that explain that best."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import InputError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.requests import Request
from sparkgb.core.boost.steps.newton import Expansion, minimum
from sparkgb.core.data.raw_blocks import RawBlock, Source
from sparkgb.core.data.roles import CENSOR
from sparkgb.core.model.distributions import Distribution
from sparkgb.core.prepare.counting import DataInfo

LEAST_SCALE, MOST_SCALE = 0.01, 100.0

_HALF = 2**12  # points on either side of 0


class Residuals(NamedTuple):
    values: np.ndarray
    is_event: np.ndarray
    shares: np.ndarray  # of the weight
    events: int

    def check_events(self, source: Source) -> None:
        if not self.events:
            raise InputError(
                f"censor column {source.names[CENSOR]!r} marks no event to learn from; "
                "it must be 1 or true where the event was seen"
            )

    def fitted(self, noise: Distribution, scale: float | None = None) -> tuple[float, float]:
        """The shift and the scale of the greatest likelihood. A `scale` that is given stays.

        The loss is convex in 1 / scale and shift / scale.
        """
        centre = exact.total(self.shares * self.values)
        values, events = self.values - centre, exact.total(self.shares[self.is_event])

        def expand(point: np.ndarray) -> Expansion:
            value, slope, curve = noise.surprise(point[0] * values - point[1], self.is_event)
            terms = value, slope * values, -slope, curve * values * values, -curve * values, curve + 1e-12
            loss, by_first, by_second, first, both, second = (exact.total(self.shares * x) for x in terms)
            loss -= events * float(exact.log(point[0]))
            if scale:
                return loss, np.array([0.0, by_second]), np.diag([1.0, second])
            hessian = np.array([[first + events / (point[0] * point[0]), both], [both, second]])
            return loss, np.array([by_first - events / point[0], by_second]), hessian

        spread = max(np.sqrt(exact.total(self.shares * values * values)), LEAST_SCALE)
        inverse, shift = minimum(expand, np.array([1 / (scale or spread), 0.0]), 1e-14).tolist()
        if scale:
            return centre + shift / inverse, scale
        # Few digits, so that the unit of time leaves no trace in it.
        return self.fitted(noise, float(f"{min(max(1 / inverse, LEAST_SCALE), MOST_SCALE):.4g}"))


@dataclass
class SumResiduals(Request[Residuals]):
    """Each row shares its weight between the two nearest points of a grid that is finest around 0."""

    scores: Callable[[RawBlock], np.ndarray]  # as 1 x rows
    info: DataInfo
    of_validation: bool = False
    description, answer_bytes = "summing the log times", 4096 + 32 * _HALF

    def compute(self, blocks: Iterable[RawBlock]) -> Arrays:
        sums, events = np.zeros(2 * (2 * _HALF + 1), np.int64), np.zeros(1, np.int64)
        scale = exact.integer_scale(float(self.info.weight + self.info.validation_weight))
        for raw in blocks:
            if raw.is_validation != self.of_validation:
                continue
            assert raw.censor is not None and isinstance(raw.label, np.ndarray)
            values = np.clip(exact.log(raw.label) - self.scores(raw)[0], -2000, 2000)
            below = np.floor(values / (1 + np.abs(values)) * _HALF)
            low, high = _point(below), _point(below + 1)
            upper, weight = (values - low) / (high - low), scale * (1.0 if raw.weight is None else raw.weight)
            places = below.astype(np.intp) + _HALF + (2 * _HALF + 1) * raw.censor
            for step, share in enumerate((1 - upper, upper)):
                np.add.at(sums, places + step, np.rint(share * weight).astype(np.int64))
            events += np.count_nonzero(raw.censor)
        return {"sums": sums, "events": events}

    def finish(self, answer: Arrays) -> Residuals:
        used = np.flatnonzero(answer["sums"] > 0)
        is_event, places = np.divmod(used, 2 * _HALF + 1)
        shares = answer["sums"][used] / max(int(answer["sums"].sum()), 1)
        return Residuals(_point(places - _HALF), is_event > 0, shares, int(answer["events"][0]))


def _point(number: np.ndarray) -> np.ndarray:
    return number / (_HALF - np.abs(number))
