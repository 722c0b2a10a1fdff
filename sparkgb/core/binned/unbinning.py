"""From a round's trees over bins to a model's trees over raw values."""

import numpy as np

from sparkgb.core.binned.binning import Binning
from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.binned.round_trees import Trees
from sparkgb.core.model.trees import Tree


def from_bins(trees: Trees, binning: Binning) -> list[Tree]:
    split_of = np.full(len(trees.covers), -1)
    taken = np.flatnonzero(trees.gains)
    split_of[trees.splits.node[taken]] = taken
    values, weights = np.zeros((len(trees.covers), trees.values.shape[1])), np.zeros(len(trees.covers))
    values[trees.leaves] = trees.values + 0.0  # which turns -0 into 0
    weights[trees.leaves] = trees.leaf_weights
    goes_left = np.unpackbits(trees.splits.masks, bitorder="little")
    left_before, found = np.cumsum(goes_left, dtype=np.int64) - goes_left, []
    for root in range(trees.splits.roots):
        levels = [np.array([root])]
        while len(splits := split_of[levels[-1]][split_of[levels[-1]] >= 0]):
            levels.append((trees.splits.roots + 2 * splits[:, None] + np.arange(2)).reshape(-1))
        nodes = np.concatenate(levels)
        tree = Tree(
            weight=trees.weight,
            feature=np.full(len(nodes), -1),
            threshold=np.zeros(len(nodes)),
            missing_left=np.zeros(len(nodes), bool),
            categories={},
            gain=np.zeros(len(nodes)),
            cover=trees.covers[nodes],
            value=values[nodes],
            leaf_weight=weights[nodes],
            next_share=trees.next_folds / FOLDS,
        )
        _fill_splits(tree, split_of[nodes], trees, binning, goes_left, left_before)
        found.append(tree)
    return found


def _fill_splits(
    tree: Tree,
    split_of: np.ndarray,
    trees: Trees,
    binning: Binning,
    goes_left: np.ndarray,
    left_before: np.ndarray,
) -> None:
    """`goes_left` has the bits of all masks, and `left_before` counts those that are set before each."""
    places, offsets = np.flatnonzero(split_of >= 0), binning.layout.offsets
    splits = split_of[places]
    binned = trees.splits.feature[splits]
    first_bits = 8 * trees.splits.mask_starts[splits]
    missing_bits = first_bits + offsets[binned + 1] - offsets[binned] - 1
    tree.feature[places], tree.gain[places] = binning.origins[binned], trees.gains[splits]
    tree.missing_left[places] = goes_left[missing_bits]
    is_numeric = binned < binning.layout.numeric
    last_left_bins = offsets[binned] + left_before[missing_bits] - left_before[first_bits] - 1
    tree.threshold[places[is_numeric]] = binning.edges[last_left_bins[is_numeric]]
    for place, first, missing in np.stack([places, first_bits, missing_bits], 1)[~is_numeric].tolist():
        words, codes = binning.categories[tree.feature[place]], goes_left[first:missing] != goes_left[missing]
        tree.categories[place] = tuple(map(words.__getitem__, np.flatnonzero(codes).tolist()))
