"""Keeps of each split's change in value the share that chance is unlikely to have made.

As a rule, chance is measured once for all rows. With heavy tails that fails twice: a split that sets one
outlier apart seems certain, and the outlier makes all others seem doubtful. Each split is then judged by its
own rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sparkgb.core.base.jit import kernel
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.requests import Request
from sparkgb.core.binned.round_trees import Trees
from sparkgb.core.grow.gradients import Gradients
from sparkgb.core.grow.nodes import GrowingTrees
from sparkgb.core.grow.split_search import Limits
from sparkgb.core.grow.stats import HESSIAN, RESIDUAL

_USUAL_SHARE = 0.9  # of the rows, in leaves whose noise is at most the usual
_NEARLY_NONE = 0.1  # of the label's variance
_GROSS = 300.0  # times the squared residuals of all usual rows


@dataclass
class SumSquares(Request[tuple[np.ndarray, np.ndarray]]):
    """For each leaf of a single tree, the sum of its squared residuals and the number of its rows."""

    gradients: Gradients
    trees: Trees
    scale: float
    description = "the leaves' noise"

    def __post_init__(self) -> None:
        self.answer_bytes = 4096 + 16 * len(self.trees.leaves)

    def compute(self, blocks: Iterable[Block]) -> Arrays:
        sums = np.zeros((len(self.trees.leaves), 2), np.int64)
        for block in blocks:
            if not block.is_validation:
                self.gradients.ensure_stats(block)
                _add_squares(block.leaves(self.trees)[0], block.stats[0], self.scale, sums)
        return {"sums": sums}

    def finish(self, answer: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return answer["sums"][:, 0] / self.scale, answer["sums"][:, 1]


def trust_by_all_rows(trees: GrowingTrees, taken: np.ndarray, limits: Limits) -> np.ndarray:
    gains = trees.nodes["gain"][taken]
    return gains / (gains + limits.half_trust_gain)


def trust_by_own_rows(
    trees: GrowingTrees,
    taken: np.ndarray,
    leaves: np.ndarray,
    by_leaf: tuple[np.ndarray, np.ndarray],
    limits: Limits,
) -> np.ndarray:
    """`by_leaf` is the result of SumSquares. See docs/algorithm.md."""
    nodes = trees.nodes
    sums = np.zeros((len(nodes), 2))
    sums[leaves] = np.transpose(by_leaf)
    for parents, children in reversed(list(trees.levels(taken))):
        sums[parents] = sums[children[:, 0]] + sums[children[:, 1]]
    rows, hessian = np.maximum(sums[:, 1], 1), np.maximum(trees.sums[:, HESSIAN], 1) * 1.0
    mean = trees.sums[:, RESIDUAL] / hessian
    spread = np.maximum(sums[:, 0] - mean * mean * hessian * hessian / rows, 0)

    order = leaves[np.argsort(spread[leaves] / hessian[leaves], kind="stable")]
    typical = order[np.searchsorted(np.cumsum(hessian[order]), _USUAL_SHARE * hessian[0])]
    usual = max(spread[typical] / hessian[typical], 1e-30 * limits.chance_gain)

    gains, left, right = nodes["gain"][taken], nodes["child"][taken], nodes["child"][taken] + 1
    pooled = (spread[left] + spread[right]) / hessian[taken]
    welch = np.zeros(len(taken))
    for side, other in ((left, right), (right, left)):
        # One more row at the parent's mean gives even a leaf of one row a spread.
        distance = (mean[side] - mean[taken]) * hessian[side] / rows[side]
        welch += (spread[side] + distance * distance) / hessian[side] * (hessian[other] / hessian[taken])
    of_few_rows = np.maximum(welch - 2 * np.minimum(pooled, usual), 0) / gains
    trust = gains / (gains + pooled * (limits.half_trust_gain / limits.chance_gain))
    # Shared among its neighbours, a gross outlier would spoil all their predictions.
    gross = spread[taken] / (usual * hessian[0] * _GROSS)
    # Where nearly all is explained, the largest residuals are as a rule those of the largest labels.
    plain = trust_by_all_rows(trees, taken, limits) * max(1 - limits.noise_left / _NEARLY_NONE, 0.0)
    return np.max([trust * (1 - 2 * of_few_rows), 1 - 1 / (1 + gross * gross), plain], axis=0)


def shrunk(trees: GrowingTrees, taken: np.ndarray, values: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """`values` is by node, and `trust` by split that is taken."""
    result, bounds = values.copy(), trees.nodes["bounds"]
    _shrink(trees.nodes, taken, values, trust, result)
    return np.minimum(np.maximum(result, bounds[:, 0]), bounds[:, 1])


@kernel
def _shrink(
    nodes: np.ndarray, taken: np.ndarray, values: np.ndarray, trust: np.ndarray, result: np.ndarray
) -> None:
    for place in range(len(taken)):  # a parent comes before its children
        parent = taken[place]
        for child in range(nodes[parent]["child"], nodes[parent]["child"] + 2):
            result[child] = result[parent] + trust[place] * (values[child] - values[parent])


@kernel
def _add_squares(leaves: np.ndarray, stats: np.ndarray, scale: float, sums: np.ndarray) -> None:
    for row in range(len(leaves)):
        residual = np.float64(stats[row, RESIDUAL])
        sums[leaves[row], 0] += np.int64(residual * residual * scale)
        sums[leaves[row], 1] += stats[row, HESSIAN] > 0
