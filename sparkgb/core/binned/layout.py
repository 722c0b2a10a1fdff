"""Where each feature's bins lie: in a histogram, and in a binned row."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparkgb.core.base.jit import kernel

MAX_BINS = 65535
BUNDLE_VALUES = 256
_MOST_BUNDLES = 32  # each costs every node of every block a pass over its histogram
FOLDS = 256  # into which the rows of a large table are dealt by their bins, so that a sample is a few folds


class Columns(NamedTuple):
    """The columns of a block's matrix. Features with few bins share one, which is then a *bundle*.

    A column's value is the sum of bin x stride over its features. One addition to a bundle's histogram thus
    stands for one to each of theirs.
    """

    of_feature: np.ndarray  # -1 for a feature that is stored sparsely
    strides: np.ndarray  # by feature
    members: np.ndarray  # the features, column by column
    starts: np.ndarray  # of each column in `members`, and their end
    sizes: np.ndarray  # the number of values of each column
    bundles: int = 0  # they come first


class BinnedRows(NamedTuple):
    """If `ends` is not empty, the numeric features are sparse and `dense` has only the others."""

    dense: np.ndarray  # rows x columns; uint8, or uint16 if a feature has more than 256 bins
    ends: np.ndarray  # int64; one more than there are rows, or empty
    entries: np.ndarray  # uint32 histogram bins, rising within a row, without the zero bins


@dataclass(frozen=True)
class Layout:
    """The features that can split, the numeric ones first. Each one's last bin is for missing values."""

    offsets: np.ndarray  # uint32; where each feature starts in a flat histogram, and the end
    zero_bins: np.ndarray  # uint32; for each numeric feature, the histogram bin of 0.0

    @cached_property
    def features(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def numeric(self) -> int:
        return len(self.zero_bins)

    @cached_property
    def bins(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def widest(self) -> int:
        return int(np.diff(self.offsets).max(initial=1))

    def columns(self, is_sparse: bool) -> Columns:
        return self._beside_sparse if is_sparse else self._all_dense

    def __getstate__(self) -> dict:
        return {"offsets": self.offsets, "zero_bins": self.zero_bins}

    @cached_property
    def _all_dense(self) -> Columns:
        return self._columns_from(0)

    @cached_property
    def _beside_sparse(self) -> Columns:
        return self._columns_from(self.numeric)

    def _columns_from(self, first: int) -> Columns:
        bins = np.diff(self.offsets).astype(np.int64)
        members = first + np.argsort(bins[first:], kind="stable")
        starts, sizes = np.zeros((2, len(members) + 1), np.int64)
        found = Columns(np.full(self.features, -1), np.ones(self.features, np.int64), members, starts, sizes)
        count = _bundle(bins, found.of_feature, found.strides, members, starts, sizes)
        bundles = int(np.count_nonzero(np.diff(starts[: count + 1]) > 1))
        return found._replace(starts=starts[: count + 1], sizes=sizes[:count], bundles=bundles)


@kernel
def _bundle(
    bins: np.ndarray,
    of_feature: np.ndarray,
    strides: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Each of `members` in turn joins the last column if it fits there. It returns the number of columns."""
    count = 0
    for place, feature in enumerate(members):
        if not count or count > _MOST_BUNDLES or sizes[count - 1] * bins[feature] > BUNDLE_VALUES:
            sizes[count], count = 1, count + 1
        of_feature[feature], strides[feature], starts[count] = count - 1, sizes[count - 1], place + 1
        sizes[count - 1] *= bins[feature]
    return count
