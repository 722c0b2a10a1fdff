"""Grows one round's trees, a level of all of them at a time.

Best-first growth must not cost a request for each leaf. So it splits, at once, every leaf that would be split
if no better one turned up, and then replays the best-first order with what it has learnt. The result is the
tree that splitting one leaf at a time gives.
"""

import math
from dataclasses import replace

import numpy as np

from sparkgb.core.base import hashing
from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.binned.requests import Rows
from sparkgb.core.binned.round_trees import Splits, Trees
from sparkgb.core.grow import search_sample, shrinkage
from sparkgb.core.grow.gradients import Gradients
from sparkgb.core.grow.leaf_sums import SumLeaves
from sparkgb.core.grow.nodes import GrowingTrees
from sparkgb.core.grow.rules import Rules
from sparkgb.core.grow.split_requests import FindSplits, Pool, Search, SumHistograms
from sparkgb.core.grow.split_search import Asked, Limits, leaf_scores, leaf_values
from sparkgb.core.grow.stats import HESSIAN
from sparkgb.core.model.trees import MAX_DEPTH

_LEAST_GAIN = 1e-12  # of a split that all rows do not bear out, as a share of its gain in the sample


def new_pool(rules: Rules, gradients: Gradients) -> Pool:
    most_parents = min(2 ** max(rules.max_depth - 2, 0), 4 * (rules.max_leaves or 2**MAX_DEPTH))
    places_bytes = 2 * rules.layout.bins + 4 * rules.layout.features  # which say what bins are listed
    affordable = rules.memory_bytes // 2 // (histogram_bytes(rules, gradients) + places_bytes)
    return Pool(min(gradients.trees * most_parents, affordable))


def histogram_bytes(rules: Rules, gradients: Gradients) -> int:
    return 8 * max(rules.layout.bins, 64) * gradients.layout.width


def grow(rows: Rows, gradients: Gradients, rules: Rules, limits: Limits, pool: Pool) -> Trees:
    """Trees whose sample turns out to have been far too small are grown again."""
    while True:
        trees, noise = _Grower(rows, gradients, rules, limits, pool).grow()
        if noise <= search_sample.MOST_NOISE:
            return trees
        gradients = replace(gradients, folds=trees.next_folds)


class _Grower:
    def __init__(self, rows: Rows, gradients: Gradients, rules: Rules, limits: Limits, pool: Pool) -> None:
        self._rows, self._gradients, self._rules = rows, gradients, rules
        self._limits, self._pool = limits, pool
        # Penalties shrink with the sample. Least sizes do not, so that they hold on all rows.
        self._search_limits, share = limits, gradients.folds / FOLDS
        if share < 1:
            self._search_limits = limits._replace(
                reg_lambda=limits.reg_lambda * share, reg_alpha=limits.reg_alpha * share
            )
        self._value_scale = gradients.residual_scale / gradients.hessian_scale
        self._round_key = hashing.seed_key(gradients.seed, gradients.round, 1)
        bound = rules.largest_leaf * self._value_scale
        self._trees = GrowingTrees(gradients.trees, gradients.layout.width, bound, rules, pool.slots)
        most_bytes = min(rules.memory_bytes // 8, rows.batch_bytes)
        self._batch = 2 * max(most_bytes // histogram_bytes(rules, gradients), 1)

    def grow(self) -> tuple[Trees, float]:
        """The trees, and the noise of their sample."""
        trees = self._trees
        pairs = np.array([number for root in range(trees.roots) for number in (root, -1)], np.int32)
        while len(pairs):
            so_far = trees.log()
            for start in range(0, len(pairs), self._batch):
                self._search(so_far, pairs[start : start + self._batch])
            pairs = trees.split(self._search_limits)
        return self._finish(*trees.finish())

    def _search(self, so_far: Splits, pairs: np.ndarray) -> None:
        """Find the best splits of nodes that are built from rows, and of their siblings."""
        rules, trees = self._rules, self._trees
        used = [] if rules.groups is None else [trees.used[node] for node in pairs.tolist()]
        allowed = rules.allowed(self._round_key, trees.nodes["path"].take(pairs), used)
        asked = Asked(pairs, trees.nodes, trees.sums, allowed)
        search = Search(
            asked, self._pool, rules.layout, rules.leanings, self._search_limits, rules.has_sparse
        )
        summing = SumHistograms(self._gradients, so_far, pairs[::2].copy(), rules.layout.bins)
        trees.record(pairs, *self._rows.reduce(FindSplits(summing, search)))

    def _finish(self, splits: Splits, taken: np.ndarray, leaves: np.ndarray) -> tuple[Trees, float]:
        trees, noise = self._as_trees(splits, leaves), 0.0
        if self._gradients.folds < FOLDS:
            noise = self._refit(trees, taken)
            trees = self._as_trees(splits, leaves)
        bounds = self._trees.nodes["bounds"]
        values = leaf_values(self._trees.sums, bounds, self._limits)
        if self._limits.half_trust_gain and len(taken):
            values = shrinkage.shrunk(self._trees, taken, values[:, 0], self._trust(trees, taken))[:, None]
        next_folds = search_sample.next_folds(self._gradients.folds, noise)
        return trees._replace(values=values.take(leaves, 0) / self._value_scale, next_folds=next_folds), noise

    def _as_trees(self, splits: Splits, leaves: np.ndarray) -> Trees:
        """As yet without values."""
        nodes = self._trees.nodes
        gains = np.where(nodes["is_taken"], nodes["gain"], 0.0).take(splits.node)
        return Trees(
            splits,
            gains / self._value_scale / self._gradients.residual_scale,
            self._trees.sums[:, HESSIAN] / self._gradients.hessian_scale,
            leaves,
            np.zeros((len(leaves), 0)),
            int(nodes["depth"].take(leaves).max()),
        )

    def _refit(self, trees: Trees, taken: np.ndarray) -> float:
        """Replace the sample's sums and gains by those of all rows. It returns the sample's noise."""
        nodes, gradients = self._trees.nodes, self._gradients
        sampled = self._trees.sums[trees.leaves]
        whole, fold_rows = self._rows.reduce(SumLeaves(gradients, trees))
        self._trees.refit(taken, trees.leaves, whole, self._limits)
        gains = self._plain_gains(taken)
        nodes["gain"][taken] = np.maximum(gains, _LEAST_GAIN * nodes["gain"][taken])
        return search_sample.noise(fold_rows, sampled, whole, gradients.layout.outputs, math.fsum(gains))

    def _plain_gains(self, splits: np.ndarray) -> np.ndarray:
        nodes = self._trees.nodes
        lefts, bounds = nodes["child"][splits], nodes["bounds"].take(np.concatenate([splits] * 3), 0)
        sums = self._trees.sums.take(np.concatenate([splits, lefts, lefts + 1]), 0)
        scores = leaf_scores(sums, bounds, self._limits).reshape(3, len(splits))
        return scores[1] + scores[2] - scores[0]

    def _trust(self, trees: Trees, taken: np.ndarray) -> np.ndarray:
        nodes, limits = self._trees.nodes, self._limits
        if limits.square_scale:
            by_leaf = self._rows.reduce(shrinkage.SumSquares(self._gradients, trees, limits.square_scale))
            trust = shrinkage.trust_by_own_rows(self._trees, taken, trees.leaves, by_leaf, limits)
        else:
            trust = shrinkage.trust_by_all_rows(self._trees, taken, limits)
        is_set = nodes["feature"][taken] >= self._rules.layout.numeric
        if len(sets := taken[is_set]):
            # The search discounted their gain by the square of the share that is likely real.
            discounted = nodes["gain"][sets]
            trust[is_set] *= np.sqrt(discounted / np.maximum(self._plain_gains(sets), discounted))
        return trust
