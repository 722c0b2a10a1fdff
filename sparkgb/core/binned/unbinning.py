"""From a round's trees over bins to a model's trees over raw values."""

from itertools import compress

import numpy as np

from sparkgb.core.base.jit import kernel
from sparkgb.core.binned.binning import Binning
from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.binned.round_trees import Trees
from sparkgb.core.model.trees import Tree


def from_bins(trees: Trees, binning: Binning) -> list[Tree]:
    splits, size, layout = trees.splits, len(trees.covers), binning.layout
    split_of, taken = np.full(size, -1), trees.gains.nonzero()[0]
    split_of[splits.node[taken]] = taken
    gains, weights, values = np.zeros(size), np.zeros(size), np.zeros((size, trees.values.shape[1]))
    gains[splits.node], weights[trees.leaves] = trees.gains, trees.leaf_weights
    values[trees.leaves] = trees.values + 0.0  # which turns -0 into 0
    goes_left = np.unpackbits(splits.masks, bitorder="little")
    log = (splits.roots, split_of, splits.feature, splits.mask_starts, goes_left)
    known = (layout.numeric, layout.offsets, binning.origins, binning.edges)
    found = []
    for root in range(splits.roots):
        nodes, sets = np.empty(size, np.int64), np.empty((size, 4), np.int64)
        feature, threshold, missing_left = np.empty(size, np.int64), np.zeros(size), np.zeros(size, bool)
        count, set_count = _walk(root, log, known, nodes, feature, threshold, missing_left, sets)
        nodes, categories = nodes[:count], {}
        for place, origin, first, missing in sets[:set_count].tolist():
            is_listed = goes_left[first:missing] != goes_left[missing]
            categories[place] = tuple(compress(binning.categories[origin], is_listed.tolist()))
        tree = Tree(
            weight=trees.weight,
            feature=feature[:count].copy(),
            threshold=threshold[:count].copy(),
            missing_left=missing_left[:count].copy(),
            categories=categories,
            gain=gains[nodes],
            cover=trees.covers[nodes],
            value=values.take(nodes, 0),
            leaf_weight=weights[nodes],
            next_share=trees.next_folds / FOLDS,
        )
        found.append(tree)
    return found


@kernel
def _walk(
    root: int,
    log: tuple,
    known: tuple,
    nodes: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    sets: np.ndarray,
) -> tuple[int, int]:
    """List a tree's `nodes` breadth first, with their splits. It returns the sizes of `nodes` and `sets`.

    `sets` gets each split on categories: its place, its feature, and its first and last bit in `goes_left`.
    """
    roots, split_of, binned_features, mask_starts, goes_left = log
    numeric, offsets, origins, edges = known
    nodes[0], count, set_count = root, 1, 0
    for place in range(len(nodes)):
        if place == count:
            break
        split, feature[place] = split_of[nodes[place]], -1
        if split < 0:
            continue
        nodes[count], nodes[count + 1], count = roots + 2 * split, roots + 2 * split + 1, count + 2
        binned, first = binned_features[split], 8 * mask_starts[split]
        missing = first + np.int64(offsets[binned + 1] - offsets[binned]) - 1
        feature[place], missing_left[place] = origins[binned], goes_left[missing]
        if binned < numeric:
            bits, last_left = goes_left[first:missing], np.int64(offsets[binned]) - 1
            for at in range(len(bits)):
                last_left += np.int64(bits[at])
            threshold[place] = edges[last_left]
        else:
            own = sets[set_count]
            own[0], own[1], own[2], own[3], set_count = place, origins[binned], first, missing, set_count + 1
    return count, set_count
