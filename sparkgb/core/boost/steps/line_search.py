"""The step that minimises the total loss along a direction. Each pass over the rows tries a grid of steps.

Groups of rows, such as a tree's leaves, can each search for a step of their own in the same passes.
"""

import math
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import LossError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.requests import Reducer, Request
from sparkgb.core.grow.gradients import Differentiable

Direction = Callable[[Block], np.ndarray]  # scores x rows
Groups = Callable[[Block], np.ndarray]  # by row

_MOST_PASSES = 60


class _Point(NamedTuple):
    step: float
    loss: float
    slope: float  # NaN where the loss overflows or is undefined, which counts as having gone too far

    @staticmethod
    def of(step: float, loss_sum: np.ndarray, slope_sum: np.ndarray) -> "_Point":
        loss = exact.as_float(loss_sum)
        return _Point(step, loss, math.nan if step and math.isnan(loss) else exact.as_float(slope_sum))


@dataclass
class _Try(Request[dict[int, list[_Point]]]):
    loss: Differentiable
    direction: Direction
    groups: Groups | None
    steps: dict[int, list[float]]  # for the groups that are still searching
    description = "line search"

    def __post_init__(self) -> None:
        self._tries = max(map(len, self.steps.values()))
        self.answer_bytes = 2 * len(self.steps) * self._tries * exact.new_sum().nbytes

    def compute(self, blocks: Iterable[Block]) -> Arrays:
        sums = np.tile(exact.new_sum(), (self._tries, 2, len(self.steps), 1))
        with np.errstate(all="ignore"):
            for block in blocks:
                if not block.is_validation:
                    self._add(block, sums)
        return {"sums": sums}

    def _add(self, block: Block, sums: np.ndarray) -> None:
        direction = self.direction(block)
        # Each row's place among the groups that are still searching, or -1.
        places = np.zeros(block.rows, np.int32)
        if self.groups is not None:
            groups = self.groups(block)
            place_of = np.full(max(groups.max(), *self.steps) + 1, -1, np.int32)
            place_of[list(self.steps)] = np.arange(len(self.steps))
            places = place_of[groups]
        order = np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]
        tries = np.array([steps + [0.0] * (self._tries - len(steps)) for steps in self.steps.values()]).T
        for part in block.row_ranges():
            if not len(rows := order[part]):
                break
            targets, start = block.targets(rows), block.scores[:, rows]
            along, own = direction[:, rows], places[rows]
            weight = 1.0 if block.weight is None else block.weight[rows]
            ends = np.searchsorted(own, np.arange(len(self.steps) + 1))
            for steps, (losses, slopes) in zip(tries, sums, strict=True):
                value, gradient = self.loss.value_and_gradient(targets, start + steps[own] * along)
                exact.add_to_sums(losses, value * weight, ends)
                for by_score in gradient * along * weight:
                    exact.add_to_sums(slopes, by_score, ends)

    def finish(self, answer: Arrays) -> dict[int, list[_Point]]:
        return {
            group: [_Point.of(step, *sums) for step, sums in zip(steps, own, strict=False)]
            for (group, steps), own in zip(
                self.steps.items(), answer["sums"].transpose(2, 0, 1, 3), strict=True
            )
        }


def line_search(
    rows: Reducer, loss: Differentiable, direction: Direction, guess: float, limit: float, tolerance: float
) -> float:
    """The first step in [0, limit] at which the loss stops falling, to a relative `tolerance`."""
    return line_searches(rows, loss, direction, None, 1, guess, limit, tolerance)[0]


def line_searches(
    rows: Reducer,
    loss: Differentiable,
    direction: Direction,
    groups: Groups | None,
    count: int,
    guess: float,
    limit: float,
    tolerance: float,
) -> list[float]:
    """`line_search` for each of `count` groups."""
    searches = [_search(loss, guess, limit, tolerance) for _ in range(count)]
    steps, found = {group: next(search) for group, search in enumerate(searches)}, [0.0] * count
    while steps:
        tried, steps = rows.reduce(_Try(loss, direction, groups, steps)), {}
        for group, points in tried.items():
            try:
                steps[group] = searches[group].send(points)
            except StopIteration as end:
                found[group] = end.value
    return found


def _search(
    loss: Differentiable, guess: float, limit: float, tolerance: float
) -> Generator[list[float], list[_Point], float]:
    """Yields the steps that it wants tried, is sent what they gave, and returns the best."""
    points = yield _widening(guess / 64, limit, first=0.0)
    origin = points[0]
    if math.isnan(origin.slope):
        raise LossError(f"the gradient of the loss {loss.title} is not finite where the line search starts")
    if origin.slope >= 0:
        return 0.0
    for _ in range(_MOST_PASSES):
        turn = next((place for place, point in enumerate(points) if not point.slope < 0), None)
        if turn is None:
            if points[-1].step >= limit:
                return limit
            points = points[-1:] + (yield _widening(4 * points[-1].step, limit))
            continue
        low, high = points[turn - 1], points[turn]
        for point in (high, low):
            is_higher = point.loss > origin.loss + 1e-9 * abs(origin.loss)  # a plateau is no minimum
            if abs(point.slope) <= tolerance * -origin.slope and not is_higher:
                return point.step
        steps = _narrowing(low, high, tolerance)
        if not steps or high.step - low.step <= tolerance * high.step or high.step < 1e-4 * tolerance * guess:
            if low.loss >= origin.loss:  # the start is a kink, and rows that sit on it must stay there
                return 0.0
            return low.step if math.isnan(high.slope) else low.step / 2 + high.step / 2
        points = [low, *(yield steps), high]
    return max(point.step for point in points if point.slope < 0)


def _widening(start: float, limit: float, first: float | None = None) -> list[float]:
    steps = {min(start * 4**power, limit) for power in range(8)}
    return sorted(steps if first is None else steps | {first})


def _narrowing(low: _Point, high: _Point, tolerance: float) -> list[float]:
    """An even grid, so that the bracket always shrinks, and steps around two guesses at the answer."""
    width = high.step - low.step
    steps = [low.step + width * eighth / 8 for eighth in range(1, 8)]
    if high.slope > low.slope:
        secant = low.step - width * (low.slope / (high.slope - low.slope))  # right if the loss is a parabola
        steps += [secant + width * share for share in (-1e-2, -1e-4, 0, 1e-4, 1e-2)]
        rise = low.loss - high.loss + high.slope * width
        kink = low.step + rise / (high.slope - low.slope)  # right if it is two lines
        steps += [kink * (1 - tolerance / 4), kink * (1 + tolerance / 4)]
    return sorted({step for step in steps if low.step < step < high.step})
