"""From a round's trees over bins to a model's trees over raw values."""

import numpy as np

from sparkgb.core.binned.binning import Binning
from sparkgb.core.binned.round_trees import Trees
from sparkgb.core.model.trees import Tree


def from_bins(trees: Trees, binning: Binning) -> list[Tree]:
    split_of = {int(trees.splits.node[split]): split for split in np.flatnonzero(trees.gains).tolist()}
    values = np.zeros((len(trees.covers), trees.values.shape[1]))
    values[trees.leaves] = trees.values + 0.0  # which turns -0 into 0
    return [_tree_at(root, trees, split_of, values, binning) for root in range(trees.splits.roots)]


def _tree_at(root: int, trees: Trees, split_of: dict[int, int], values: np.ndarray, binning: Binning) -> Tree:
    splits, offsets = trees.splits, binning.layout.offsets
    nodes = [root]  # breadth first
    for node in nodes:
        if node in split_of:
            left = splits.roots + 2 * split_of[node]
            nodes += [left, left + 1]
    tree = Tree(
        weight=trees.weight,
        feature=np.full(len(nodes), -1),
        threshold=np.zeros(len(nodes)),
        missing_left=np.zeros(len(nodes), bool),
        categories={},
        gain=np.zeros(len(nodes)),
        cover=trees.covers[nodes],
        value=values[nodes],
    )
    for place, node in enumerate(nodes):
        if (split := split_of.get(node)) is None:
            continue
        binned = splits.feature[split]
        first_bin, feature = int(offsets[binned]), int(binning.origins[binned])
        goes_left = splits.goes_left(split, int(offsets[binned + 1]) - first_bin)
        missing_left = goes_left[-1]
        tree.feature[place], tree.missing_left[place], tree.gain[place] = (
            feature,
            missing_left,
            trees.gains[split],
        )
        if binned < binning.layout.numeric:
            last_left_bin = first_bin + np.count_nonzero(goes_left[:-1]) - 1
            tree.threshold[place] = binning.edges[last_left_bin]
        else:
            words, codes = binning.categories[feature], np.flatnonzero(goes_left != missing_left)
            tree.categories[place] = tuple(words[code] for code in codes.tolist())
    return tree
