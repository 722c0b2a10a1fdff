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
from sparkgb.core.grow.split_search import STATISTIC_HANDICAP, Limits, Nodes, leaf_scores, leaf_values
from sparkgb.core.grow.stats import HESSIAN
from sparkgb.core.model.trees import MAX_DEPTH

_LEAST_GAIN = 1e-12  # of a split that all rows do not bear out, as a share of its gain in the sample


def new_pool(rules: Rules, gradients: Gradients) -> Pool:
    most_parents = min(2 ** max(rules.max_depth - 2, 0), 4 * (rules.max_leaves or 2**MAX_DEPTH))
    affordable = rules.memory_bytes // 2 // histogram_bytes(rules, gradients)
    return Pool(min(gradients.trees * most_parents, affordable))


def histogram_bytes(rules: Rules, gradients: Gradients) -> int:
    return 8 * max(rules.layout.bins, 64) * gradients.layout.width


def grow(rows: Rows, gradients: Gradients, rules: Rules, limits: Limits, pool: Pool) -> Trees:
    """Trees whose sample turns out to have been far too small are grown again."""
    while True:
        trees, noise = _Grower(rows, gradients, rules, limits, pool).grow()
        gradients = replace(gradients, folds=search_sample.next_folds(gradients.folds, noise))
        if noise <= search_sample.MOST_NOISE:
            return trees._replace(next_folds=gradients.folds)


class _Grower:
    def __init__(self, rows: Rows, gradients: Gradients, rules: Rules, limits: Limits, pool: Pool) -> None:
        self._rows, self._gradients, self._rules = rows, gradients, rules
        self._limits, self._pool = limits, pool
        # Penalties shrink with the sample. Least sizes do not, so that they hold on all rows.
        share = gradients.folds / FOLDS
        self._search_limits = limits._replace(
            reg_lambda=limits.reg_lambda * share, reg_alpha=limits.reg_alpha * share
        )
        self._value_scale = gradients.residual_scale / gradients.hessian_scale
        self._round_key = hashing.seed_key(gradients.seed, gradients.round, 1)
        bound = rules.largest_leaf * self._value_scale
        self._trees = GrowingTrees(gradients.trees, gradients.layout.width, bound, rules)
        pool.clear()

    def grow(self) -> tuple[Trees, float]:
        """The trees, and the noise of their sample."""
        trees = self._trees
        self._search(np.arange(trees.roots), np.zeros(0, np.int64))
        while True:
            taken = trees.splits_to_take()
            fresh = taken[trees.nodes["child"][taken] == 0]
            if not len(fresh):
                return self._finish(taken)
            self._split_all(fresh)

    def _split_all(self, parents: np.ndarray) -> None:
        """The larger child is not built from rows if its parent's histogram was kept, but by subtraction."""
        children = self._trees.split(parents, self._search_limits)
        nodes = self._trees.nodes
        hessians, slots = nodes["sums"][:, HESSIAN], nodes["slot"]
        is_swapped = hessians[children[:, 0]] > hessians[children[:, 1]]
        smaller, larger = children[:, 0] + is_swapped, children[:, 1] - is_swapped
        may_split = (nodes["depth"] < self._rules.max_depth) & (hessians >= 2 * self._limits.min_hessian)
        is_pair = (slots[parents] >= 0) & may_split[larger]
        slots[larger[is_pair]], slots[parents[is_pair]] = slots[parents[is_pair]], -1
        self._release(parents)
        singles = children[~is_pair].reshape(-1)
        self._search(np.concatenate([smaller[is_pair], singles[may_split[singles]]]), larger[is_pair])

    def _search(self, built: np.ndarray, siblings: np.ndarray) -> None:
        """Find the best splits of nodes that are built from rows, and of the siblings of the first few."""
        if not len(built):
            return
        most_bytes = min(self._rules.memory_bytes // 8, self._rows.batch_bytes)
        size = max(most_bytes // histogram_bytes(self._rules, self._gradients), 1)
        so_far = self._trees.log()
        for start in range(0, len(built), size):
            self._search_batch(so_far, built[start : start + size], siblings[start : start + size])

    def _search_batch(self, so_far: Splits, built: np.ndarray, siblings: np.ndarray) -> None:
        rules, nodes, batch = self._rules, self._trees.nodes, np.concatenate([built, siblings])
        kept = built[nodes["depth"][built] + 1 < rules.max_depth][: len(self._pool.free)]
        nodes["slot"][kept] = [self._pool.free.pop() for _ in range(len(kept))]
        used = [] if rules.groups is None else [self._trees.used[node] for node in batch.tolist()]
        allowed = rules.allowed(self._round_key, nodes["path"][batch], used)
        asked = Nodes(nodes["slot"][batch], nodes["sums"][batch], nodes["bounds"][batch], allowed)
        search = Search(
            asked, self._pool, rules.layout, rules.leanings, self._search_limits, rules.has_sparse
        )
        summing = SumHistograms(self._gradients, so_far, built.astype(np.int32), rules.layout.bins)
        best, nodes["sums"][batch] = self._rows.reduce(FindSplits(summing, search))
        is_statistic = (self._limits.first_statistic <= best.feature) & (best.feature < rules.layout.numeric)
        best.gain[is_statistic] /= STATISTIC_HANDICAP
        for name, found in best._asdict().items():
            nodes[name][batch] = found
        unsplit = batch[(best.gain <= 0) | (nodes["depth"][batch] >= rules.max_depth)]
        nodes["gain"][unsplit] = 0
        self._release(unsplit)

    def _release(self, which: np.ndarray) -> None:
        slots = self._trees.nodes["slot"]
        self._pool.free += [slot for slot in slots[which].tolist() if slot >= 0]
        slots[which] = -1

    def _finish(self, taken: np.ndarray) -> tuple[Trees, float]:
        nodes = self._trees.nodes
        is_leaf = np.arange(len(nodes)) < self._trees.roots
        is_leaf[nodes["child"][taken]] = is_leaf[nodes["child"][taken] + 1] = True
        is_leaf[taken] = False
        leaves = np.flatnonzero(is_leaf).astype(np.int32)
        trees, noise = self._as_trees(taken, leaves), 0.0
        if self._gradients.folds < FOLDS:
            noise = self._refit(trees, taken)
            trees = self._as_trees(taken, leaves)
        return (self._shrunk(trees, taken) if self._limits.half_trust_gain and len(taken) else trees), noise

    def _as_trees(self, taken: np.ndarray, leaves: np.ndarray) -> Trees:
        nodes, so_far = self._trees.nodes, self._trees.log()
        gains, bounds = np.zeros(len(nodes)), nodes["bounds"]
        gains[taken] = nodes["gain"][taken]
        values = leaf_values(nodes["sums"], bounds, self._limits)
        return Trees(
            so_far,
            gains[so_far.node] / self._value_scale / self._gradients.residual_scale,
            nodes["sums"][:, HESSIAN] / self._gradients.hessian_scale,
            leaves,
            values[leaves] / self._value_scale,
            int(nodes["depth"][leaves].max()),
        )

    def _refit(self, trees: Trees, taken: np.ndarray) -> float:
        """Replace the sample's sums and gains by those of all rows. It returns the sample's noise."""
        nodes, gradients = self._trees.nodes, self._gradients
        sampled = nodes["sums"][trees.leaves]
        whole, fold_rows = self._rows.reduce(SumLeaves(gradients, trees))
        self._trees.refit(taken, trees.leaves, whole, self._limits)
        gains = self._plain_gains(taken)
        nodes["gain"][taken] = np.maximum(gains, _LEAST_GAIN * nodes["gain"][taken])
        return search_sample.noise(fold_rows, sampled, whole, gradients.layout.outputs, math.fsum(gains))

    def _plain_gains(self, splits: np.ndarray) -> np.ndarray:
        nodes = self._trees.nodes
        left, bounds = nodes["child"][splits], nodes["bounds"][splits]
        own, *sides = (
            leaf_scores(nodes["sums"][part], bounds, self._limits) for part in (splits, left, left + 1)
        )
        return sides[0] + sides[1] - own

    def _shrunk(self, trees: Trees, taken: np.ndarray) -> Trees:
        nodes, limits = self._trees.nodes, self._limits
        if limits.square_scale:
            by_leaf = self._rows.reduce(shrinkage.SumSquares(self._gradients, trees, limits.square_scale))
            trust = shrinkage.trust_by_own_rows(self._trees, taken, trees.leaves, by_leaf, limits)
        else:
            trust = shrinkage.trust_by_all_rows(self._trees, taken, limits)
        if (is_set := nodes["feature"][taken] >= self._rules.layout.numeric).any():
            # The search discounted their gain by the square of the share that is likely real.
            discounted = nodes["gain"][taken[is_set]]
            trust[is_set] *= np.sqrt(discounted / np.maximum(self._plain_gains(taken[is_set]), discounted))
        values = leaf_values(nodes["sums"], nodes["bounds"], limits)[:, 0]
        values = np.clip(shrinkage.shrunk(self._trees, taken, values, trust), *nodes["bounds"].T)
        return trees._replace(values=values[trees.leaves, None] / self._value_scale)
