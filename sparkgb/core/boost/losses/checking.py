"""Tries a user's Loss on the rows before training: is it right, and which kind of step can minimise it?"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import LossError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.requests import Request
from sparkgb.core.boost.losses.loss import Loss, has_hessian, user_method
from sparkgb.core.boost.settings import LEAF_SEARCH, LINE_SEARCH, NEWTON

_SHIFTS = (-0.83, 0.04, 1.07)  # of F, in units of the scale; odd, so that few rows sit on a kink
_DIFFERENCE = 1e-4  # the half width of numerical derivatives, in the same units
_MOST_MISMATCH = 3e-5  # the squared sine of the angle between the stated and the numerical gradient
_EVEN_CURVATURE = 5.0  # up to this ratio between rows, one step suits all leaves

_SUMS = (
    "stated",
    "numerical",
    "product",
    "size",
    "newton_fails",
    "rows",
    "failing_rows",
    "flat",
    "hessian_sign",
)


@dataclass
class CheckLoss(Request[str]):
    """The result is the step rule that suits the loss."""

    loss: Loss
    scale: float  # a telling change in F
    caps_leaves: bool  # whether a link limits how far a Newton step can go astray
    description = "checking the loss"
    answer_bytes = 8192

    def compute(self, blocks: Iterable[Block]) -> Arrays:
        answer = {name: exact.new_sum() for name in _SUMS} | {"curvature": np.array([np.inf, -np.inf])}
        with np.errstate(all="ignore"):
            for block in blocks:
                for rows in () if block.is_validation else block.row_ranges():
                    y = block.targets(rows).label
                    for shift in _SHIFTS:
                        self._add(y, block.scores[0, rows] + shift * self.scale, answer)
        return answer

    def _add(self, y: np.ndarray, f: np.ndarray, answer: Arrays) -> None:
        def add(name: str, values: np.ndarray) -> None:
            exact.add_to_sum(answer[name], values[np.isfinite(values)])

        width = _DIFFERENCE * self.scale
        slope, wider_slope = (self._slope("value", y, f, half) for half in (width, 3.7 * width))
        gradient, curvature = user_method(self.loss, "gradient", y, f), self._slope("gradient", y, f, width)
        # Two widths agree only where there is no kink, and the values' difference is more than rounding.
        is_smooth = (np.abs(slope - wider_slope) < 1e-3 * np.abs(slope)) & np.isfinite(gradient)
        add("stated", (gradient * gradient)[is_smooth])
        add("numerical", (slope * slope)[is_smooth])
        add("product", (gradient * slope)[is_smooth])
        known = np.append(curvature[np.isfinite(curvature)], np.nan)
        answer["curvature"] = _widened(answer["curvature"], np.fmin.reduce(known), np.fmax.reduce(known))
        if has_hessian(self.loss):
            hessian, size = user_method(self.loss, "hessian", y, f), np.abs(gradient)
            is_curved = hessian > 0
            after = user_method(self.loss, "gradient", y, np.where(is_curved, f - gradient / hessian, f))
            newton_fails = ~(np.abs(after) <= size / 2) & np.isfinite(size)
            add("size", size)
            add("newton_fails", size[newton_fails])
            add("rows", np.array([len(y)]))
            add("failing_rows", np.array([np.count_nonzero(newton_fails)]))
            add("flat", size[~is_curved])
            add("hessian_sign", (hessian * curvature)[is_smooth])

    def _slope(self, method: str, y: np.ndarray, f: np.ndarray, half_width: float) -> np.ndarray:
        low, high = f - half_width, f + half_width
        return (user_method(self.loss, method, y, high) - user_method(self.loss, method, y, low)) / (
            high - low
        )

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        sums = {name: first[name] + second[name] for name in _SUMS}
        return sums | {"curvature": _widened(first["curvature"], *second["curvature"])}

    def finish(self, answer: Arrays) -> str:
        name, total = type(self.loss).__name__, {key: exact.as_fraction(answer[key]) for key in _SUMS}
        if total["product"] < 0:
            raise LossError(f"{name}.gradient has the wrong sign: it must be the slope of value as f rises")
        # A constant factor between the two does no harm, so only their directions are compared.
        both = total["stated"] * total["numerical"]
        if (total["stated"] or total["numerical"]) and not (
            both and 1 - total["product"] ** 2 / both <= _MOST_MISMATCH
        ):
            raise LossError(f"{name}.gradient is not the derivative of {name}.value with respect to f")
        if not has_hessian(self.loss):
            least, greatest = answer["curvature"].tolist()
            return LINE_SEARCH if least > 0 and greatest <= _EVEN_CURVATURE * least else LEAF_SEARCH
        if total["hessian_sign"] < 0:
            raise LossError(f"{name}.hessian has the wrong sign: it must be the slope of gradient as f rises")
        fails, flat = (float(total[key] / (total["size"] or 1)) for key in ("newton_fails", "flat"))
        # Under a link, half the gradient is on the side where a step overshoots, and the cap holds it back.
        if self.caps_leaves:
            return NEWTON if flat <= 1e-6 and fails <= 0.6 else LEAF_SEARCH
        return NEWTON if fails <= 1e-6 and total["failing_rows"] <= total["rows"] / 10_000 else LEAF_SEARCH


def _widened(extremes: np.ndarray, least: float, greatest: float) -> np.ndarray:
    return np.array([np.fmin(extremes[0], least), np.fmax(extremes[1], greatest)])
