"""How often rows repeat, which decides how they can be dealt into folds without giving labels away."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparkgb.core.data.features import Features
from sparkgb.core.data.raw_blocks import RawBlock
from sparkgb.core.data.row_keys import Dealer, RowKeys
from sparkgb.core.model.statistics import groups_of
from sparkgb.core.prepare.ids.tally import PART_BITS, Cells, Keyed, Tally

_SAMPLE = 2**14  # distinct rows
_RARE_TIES = 0.01
_FEW_TWINS = 0.05


class Repeats(NamedTuple):
    """A row's *twins* are the other rows with the same features. These figures come from a sample."""

    distinct: int  # rows in the sample that the `dealer` can tell apart
    twins: float  # that a row has on average
    has_many_twins: bool  # whether most rows have any
    agreement: float  # the share of a row's twins that also have its label
    ties: float  # the share of all rows that have its label

    @staticmethod
    def of(cells: Cells) -> "Repeats":
        rows = cells.sums[:, 0]
        total, by_group, by_label = int(rows.sum()), _sums_by(cells.groups, rows), _sums_by(cells.parts, rows)
        twins, ties = _pairs(by_group), _pairs(by_label) / max(total * (total - 1), 1)
        has_many_twins = 2 * int((by_group == 1).sum()) < total
        found = Repeats(len(by_group), twins / total, has_many_twins, _pairs(rows) / max(twins, 1), ties)
        return found._replace(distinct=len(rows)) if found.dealer.uses_label else found

    @property
    def has_copies(self) -> bool:
        """Whether twins are one observation repeated, rather than several that happen to look alike."""
        return self.twins > _FEW_TWINS and 1 - self.agreement <= (1 - self.ties) / 10

    @property
    def dealer(self) -> Dealer:
        """The label is used only where it is needed, since the folds then depend on its unit."""
        return Dealer(uses_label=self.has_many_twins and self.ties < _RARE_TIES)

    @property
    def can_hold_out(self) -> bool:
        """Whether the rows of one of the `dealer`'s folds stand for new ones."""
        return not self.has_many_twins or self.has_copies or self.dealer.uses_label


def tally_repeats() -> Tally:
    """The request whose only result `Repeats.of` takes."""
    return Tally(_by_features_and_label, _ones, 1, [0], _SAMPLE, 16 * _SAMPLE + 4096)


def _by_features_and_label(raw: RawBlock) -> Iterator[Keyed]:
    rows = raw.features.rows
    labels = RowKeys(Features(rows, 0, np.zeros((0, rows))), raw.label).including(())
    parts = (labels % np.uint64(2**PART_BITS)).astype(np.int64)
    yield Keyed(groups_of(Dealer().keys(raw.features, raw.label)), parts)


def _ones(raw: RawBlock) -> np.ndarray:
    return np.ones((raw.features.rows, 1), np.int64)


def _sums_by(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distinct, places = np.unique(keys, return_inverse=True)
    sums = np.zeros(len(distinct), np.int64)
    np.add.at(sums, places, rows)
    return sums


def _pairs(counts: np.ndarray) -> int:
    """The ordered pairs within groups of these sizes."""
    return sum(count * (count - 1) for count in counts.tolist())
