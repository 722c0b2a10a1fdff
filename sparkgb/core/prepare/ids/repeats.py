"""How often rows repeat, which decides how they can be dealt into folds without giving labels away."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sparkgb.core.binned.requests import Reducer
from sparkgb.core.data.features import Features
from sparkgb.core.data.raw_blocks import RawBlock
from sparkgb.core.data.row_keys import Dealer, RowKeys
from sparkgb.core.model.statistics import groups_of
from sparkgb.core.prepare.ids.tally import PART_BITS, Cells, Keyed, Tally, sums_by

FEWEST_ROWS = 200  # distinct ones, for dealing them into folds

_SAMPLE = 2**14  # distinct rows
_RARE_TIES = 0.01
_FEW_TWINS = 0.05
_MANY_COPIES = 5


class Repeats(NamedTuple):
    """A row's *twins* are the other rows with the same features. These figures come from a sample."""

    places: tuple[int, ...] | None  # of the features that were compared, as a Dealer has them
    distinct: int  # rows in the sample that the `dealer` can tell apart
    twins: float  # that a row has on average
    has_many_twins: bool  # whether most rows have any
    agreement: float  # the share of a row's twins that also have its label
    ties: float  # the share of all rows that have its label
    # Copies are what a label that the ID decides looks like too. That is the likelier reading if there are
    # many, and the other features cannot tell the IDs apart.
    may_be_a_lookup: bool = False

    @staticmethod
    def of(places: tuple[int, ...] | None, cells: Cells) -> "Repeats":
        rows = cells.sums[:, 0]
        total, by_group, by_label = (
            int(rows.sum()),
            sums_by(cells.groups, rows)[1],
            sums_by(cells.parts, rows)[1],
        )
        twins, ties = _pairs(by_group), _pairs(by_label) / max(total * (total - 1), 1)
        has_many_twins, agreement = 2 * int((by_group == 1).sum()) < total, _pairs(rows) / max(twins, 1)
        found = Repeats(places, len(by_group), twins / total, has_many_twins, agreement, ties)
        return found._replace(distinct=len(rows)) if found.dealer.uses_label else found

    @property
    def has_copies(self) -> bool:
        """Whether twins are one observation repeated, rather than several that happen to look alike."""
        return self.twins > _FEW_TWINS and 1 - self.agreement <= (1 - self.ties) / 10

    @property
    def dealer(self) -> Dealer:
        """The label is used only where it is needed, since the folds then depend on its unit."""
        return Dealer(self.has_many_twins and self.ties < _RARE_TIES, self.places)

    @property
    def hides_twins(self) -> bool:
        """Whether a new row would as a rule have twins to learn from, which a held-out row has not."""
        return self.has_many_twins and not self.has_copies and not self.dealer.uses_label


def find_repeats(rows: Reducer, others: tuple[int, ...]) -> Repeats:
    """`others` are the features beside any ID columns. Copies of a row may each have an ID of their own."""
    listed: list[tuple[int, ...] | None] = [None, others] if others else [None]
    size = (16 * _SAMPLE + 4096) * len(listed)
    tally = Tally(partial(_by_features_and_label, listed), _ones, 1, [0] * len(listed), _SAMPLE, size)
    found = list(map(Repeats.of, listed, rows.reduce(tally)))
    whole, rest = found[0], found[-1]
    # A few groups whose labels agree only show a rule that needs no ID.
    if rest.has_copies and rest.has_many_twins and rest.twins > whole.twins and rest.distinct >= FEWEST_ROWS:
        whole = rest
    is_coarse = whole.twins >= _MANY_COPIES and rest.twins > _MANY_COPIES * whole.twins
    return whole._replace(may_be_a_lookup=is_coarse or not others)


def _by_features_and_label(listed: list[tuple[int, ...] | None], raw: RawBlock) -> Iterator[Keyed]:
    rows = raw.features.rows
    labels = RowKeys(Features(rows, 0, np.zeros((0, rows))), raw.label).including(())
    parts = (labels % np.uint64(2**PART_BITS)).astype(np.int64)
    return (Keyed(groups_of(Dealer(False, places).keys(raw.features, raw.label)), parts) for places in listed)


def _ones(raw: RawBlock) -> np.ndarray:
    return np.ones((raw.features.rows, 1), np.int64)


def _pairs(counts: np.ndarray) -> int:
    """The ordered pairs within groups of these sizes."""
    return sum(count * (count - 1) for count in counts.tolist())
