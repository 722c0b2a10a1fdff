"""How far a round goes along its trees. A step gives the trees their final leaf values and their weight."""

import sys
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sparkgb.core import exact
from sparkgb.core.binned.blocks import Block, add_leaves
from sparkgb.core.binned.requests import Reducer
from sparkgb.core.binned.round_trees import Trees
from sparkgb.core.boost.steps.line_search import line_search, line_searches
from sparkgb.core.boost.steps.quantiles import quantiles
from sparkgb.core.exact import sum_of_rows
from sparkgb.core.grow.gradients import Differentiable

_LEAST_ERROR = 2.0**-50


class Outcome(NamedTuple):
    trees: Trees | None  # None if they are of no use
    is_last: bool = False


@dataclass(frozen=True)
class Step:
    """Keeps the grower's leaves, which are Newton steps."""

    size: float

    def take(self, rows: Reducer, trees: Trees) -> Outcome:
        return Outcome(trees._replace(weight=self.size))


@dataclass(frozen=True)
class LineSearchStep(Step):
    """One rho for the whole round."""

    loss: Differentiable
    most_change: float  # of any score, for losses that may fall for ever

    def take(self, rows: Reducer, trees: Trees) -> Outcome:
        largest = float(np.abs(trees.values).max())
        if largest == 0:
            return Outcome(trees._replace(weight=self.size))
        limit = min(self.most_change / largest, sys.float_info.max / 2**20)
        rho = line_search(rows, self.loss, partial(_tree_values, trees), 1.0, limit, tolerance=1e-11)
        return Outcome(trees._replace(weight=self.size * rho))


@dataclass(frozen=True)
class LeafSearchStep(Step):
    """A line search for each leaf: Friedman's TreeBoost."""

    loss: Differentiable
    scale: float  # a first guess at the size of a leaf's value
    most_change: float
    directions: np.ndarray

    def take(self, rows: Reducer, trees: Trees) -> Outcome:
        signs = np.sign(trees.values)
        direction = partial(_tree_values, trees._replace(values=signs))
        leaves, count = partial(_leaf_of_rows, trees), len(trees.leaves)
        sizes = line_searches(rows, self.loss, direction, leaves, count, self.scale, self.most_change, 1e-2)
        values = signs[:, 0] * sizes
        if self.directions.any():
            values = _made_monotone(trees, values, self.directions)
        return Outcome(trees._replace(values=values[:, None], weight=self.size))


@dataclass(frozen=True)
class QuantileStep(Step):
    """Each leaf becomes a quantile of its rows' residuals y - F."""

    levels: tuple[float, ...]  # for each tree
    weight_scale: float
    directions: np.ndarray

    def take(self, rows: Reducer, trees: Trees) -> Outcome:
        splits = trees.splits
        tree_of = list(range(splits.roots))  # by node
        for parent in splits.node.tolist():
            tree_of += [tree_of[parent]] * 2
        levels = [self.levels[tree_of[leaf]] for leaf in trees.leaves.tolist()]
        values = quantiles(rows, partial(_leaf_residuals, trees, self.weight_scale), levels)
        if self.directions.any():
            values = _made_monotone(trees, values, self.directions)
        return Outcome(trees._replace(values=values[:, None], weight=self.size))


@dataclass(frozen=True)
class VoteStep(Step):
    """SAMME: each leaf votes for its heaviest class, and the tree's say depends on its weighted error."""

    def take(self, rows: Reducer, trees: Trees) -> Outcome:
        shares, covers = trees.values, trees.covers[trees.leaves]
        classes = shares.shape[1]
        is_vote = shares.argmax(axis=1)[:, None] == np.arange(classes)
        wrong_share = sum_of_rows((shares * ~is_vote).T)  # by leaf
        error = sum_of_rows((wrong_share * covers)[:, None])[0] / trees.covers[0]
        if not error < 1 - 1 / classes - 1e-12:
            return Outcome(None, is_last=True)
        say = float(exact.log((1 - error) / max(error, _LEAST_ERROR) * (classes - 1)))
        # Votes add up to zero, which keeps the rows' weights exp(-F) in range.
        return Outcome(
            trees._replace(values=is_vote - 1 / classes, weight=self.size * say), is_last=error == 0
        )


@dataclass(frozen=True)
class CappedStep(Step):
    """Another step, after which no leaf adds more than `size` x `most` to a score."""

    inner: Step
    most: float

    def take(self, rows: Reducer, trees: Trees) -> Outcome:
        taken, is_last = self.inner.take(rows, trees)
        if taken is not None and taken.weight:
            most = self.most * (self.size / taken.weight)
            taken = taken._replace(values=np.clip(taken.values, -most, most))
        return Outcome(taken, is_last)


def _tree_values(trees: Trees, block: Block) -> np.ndarray:
    values = np.zeros(block.scores.shape)
    add_leaves(block.leaves(trees), trees.values, values)
    return values


def _leaf_of_rows(trees: Trees, block: Block) -> np.ndarray:
    return block.leaves(trees)[0].view(np.int32)


def _leaf_residuals(
    trees: Trees, weight_scale: float, block: Block
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    weights = exact.integer_weights(block.weight, block.rows, weight_scale)
    leaves, residuals = block.leaves(trees).view(np.int32), block.label - block.scores
    return leaves.reshape(-1), residuals.reshape(-1), np.tile(weights, len(leaves))


def _made_monotone(trees: Trees, leaf_values: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The grower's bounds were for its own values. Draw them again between the new ones, and clip."""
    splits, covers = trees.splits, trees.covers
    values = np.zeros(len(covers))
    values[trees.leaves] = leaf_values
    taken = [
        (splits.node[split], splits.feature[split], splits.roots + 2 * split)
        for split in np.flatnonzero(trees.gains)
    ]
    for node, _, left in reversed(taken):
        values[node] = (values[left] * covers[left] + values[left + 1] * covers[left + 1]) / covers[node]
    bounds = np.tile([-np.inf, np.inf], (len(covers), 1))
    for node, feature, left in taken:
        bounds[left : left + 2] = bounds[node]
        if feature < len(directions) and directions[feature]:
            below, above = (left, left + 1)[:: directions[feature]]
            middle = values[left] / 2 + values[left + 1] / 2
            bounds[below, 1] = bounds[above, 0] = np.clip(middle, *bounds[node])
    return np.clip(values, bounds[:, 0], bounds[:, 1])[trees.leaves]
