"""The same raw blocks seen in another way: reweighted, held out or sampled. Nothing is stored again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from sparkgb.core.base import hashing
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.requests import Reducer, Request, Result
from sparkgb.core.data.features import Text
from sparkgb.core.data.raw_blocks import RawBlock
from sparkgb.core.data.roles import VALIDATION, WEIGHT
from sparkgb.core.data.row_keys import Dealer


class View(Protocol):
    def names(self, names: dict[str, str]) -> dict[str, str]:
        """Of the roles that the rows then have; see Source."""

    def blocks(self, raw: RawBlock) -> Iterator[RawBlock]: ...


@dataclass(frozen=True)
class WeightedByClass:
    weights: dict[str, float]  # by the label as `as_text` spells it; 1 for any other

    def names(self, names: dict[str, str]) -> dict[str, str]:
        return {WEIGHT: "classWeight"} | names

    def blocks(self, raw: RawBlock) -> Iterator[RawBlock]:
        assert isinstance(raw.label, Text)
        places = raw.label.recode(pa.array(self.weights.keys(), pa.large_string()))
        weight = np.array([*self.weights.values(), 1.0])[places]
        if raw.weight is None:
            yield replace(raw, weight=weight, plain_keys=raw.keys)
        else:
            yield replace(raw, weight=weight * raw.weight)


class AllForTraining:
    def names(self, names: dict[str, str]) -> dict[str, str]:
        return {role: name for role, name in names.items() if role != VALIDATION}

    def blocks(self, raw: RawBlock) -> Iterator[RawBlock]:
        yield replace(raw, is_validation=False)


@dataclass(frozen=True)
class Sampled:
    """Shares of the rows, by their hash."""

    dealer: Dealer
    seed: int
    training: float  # of the training rows, which stay that
    held_out: float  # of the training rows, which become validation rows
    validation: float = 1.0  # of the validation rows

    def names(self, names: dict[str, str]) -> dict[str, str]:
        return {VALIDATION: "autoTune"} | names

    def blocks(self, raw: RawBlock) -> Iterator[RawBlock]:
        keys = hashing.derive(raw.dealt_keys(self.dealer), self.seed)
        draws = (keys >> np.uint64(11)) * 2.0**-53
        is_taken = draws < (self.validation if raw.is_validation else self.training)
        is_held_out = (draws >= 1 - self.held_out) & (not raw.is_validation)
        for chosen, is_validation in ((is_taken & ~is_held_out, raw.is_validation), (is_held_out, True)):
            if chosen.any():
                yield raw.take(np.flatnonzero(chosen), is_validation)


@dataclass(frozen=True)
class ViewedRows:
    rows: Reducer
    view: View

    def reduce(self, request: Request[Result]) -> Result:
        return self.rows.reduce(_Through(self.view, request))


class _Through(Request[Result]):
    def __init__(self, view: View, request: Request[Result]) -> None:
        self._view, self._request = view, request
        self.description, self.answer_bytes = request.description, request.answer_bytes

    def compute(self, blocks: Iterable[RawBlock]) -> Arrays:
        return self._request.compute(seen for raw in blocks for seen in self._view.blocks(raw))

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return self._request.merge(first, second)

    def finish(self, answer: Arrays) -> Result:
        return self._request.finish(answer)
