"""What a tree may look like."""

import math
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base import hashing
from sparkgb.core.binned.layout import Layout
from sparkgb.core.grow.gradients import Gradients, GradientTotals
from sparkgb.core.grow.split_search import Limits
from sparkgb.core.model.trees import MAX_DEPTH

_SMOOTHING_ROWS = 10
_HANDFUL = 100  # rows
_TAILS = 0.4  # are heavy if mean(|r|)^2 / mean(r^2) is below this; normal noise has 0.64
_ENOUGH_ROWS = 20  # for a leaf by default, however small a hessian a rare class gives them


@dataclass(frozen=True, kw_only=True)
class TreeSettings:
    """What a user asks of each tree. None means "choose for me"."""

    max_depth: int | None = None
    max_leaves: int | None = None
    reg_lambda: float | None = None
    split_shrinkage: float | None = None
    reg_alpha: float = 0.0
    min_child_weight: float | None = None
    min_rows: int = 1
    min_weight_fraction: float = 0.0
    min_gain: float = 0.0
    uses_entropy: bool = False
    memory_mb: int = 256

    @property
    def counts_rows(self) -> bool:
        return self.min_rows > 1 or self.min_weight_fraction > 0

    def for_workers(self) -> "TreeSettings":
        """Without what a subclass adds, such as an initial model."""
        return TreeSettings(**{field.name: getattr(self, field.name) for field in fields(TreeSettings)})


@dataclass(frozen=True)
class Rules:
    asked: TreeSettings
    # The values in force of the settings that may have been left to us.
    max_depth: int
    max_leaves: int | None
    reg_lambda: float
    split_shrinkage: float
    has_fading_shrinkage: bool
    may_have_outliers: bool
    counts_events: bool  # whether leaves are Newton steps in the log of a rate or of odds
    min_child_weight: float
    largest_leaf: float
    layout: Layout
    first_statistic: int  # of the numeric features
    has_sparse: bool
    directions: np.ndarray  # int64, by numeric feature: -1, 0 or 1
    leanings: np.ndarray  # the same, and also where only each split by itself must go one way
    groups: np.ndarray | None  # interaction constraints, as groups x features
    drawn: np.ndarray  # the features of which a node may split on only so many; it may on all others
    features_per_node: int
    features_per_tree: int  # of all features; a node draws among its tree's
    weight: float  # of the training rows
    row_weight: float  # their mean weight

    @property
    def memory_bytes(self) -> int:
        return self.asked.memory_mb * 2**20

    @cached_property
    def is_monotone(self) -> bool:
        return bool(self.directions.any())

    @property
    def needs_chance_gain(self) -> bool:
        return self.split_shrinkage > 0 or self.layout.features > self.layout.numeric

    def limits(self, gradients: Gradients, totals: GradientTotals, start_noise: float | None) -> Limits:
        """The rules in the units of this round's stats, for sums over all folds.

        `start_noise` is the mean squared residual that the base score left.
        """
        asked, stats = self.asked, gradients.layout
        hessian = totals.hessian / gradients.trees
        row_hessian = self.row_weight * hessian / self.weight
        mean_size, mean_square = totals.residual / self.weight, totals.square / self.weight
        noise_left = min(mean_square / start_noise, 1.0) if self.has_fading_shrinkage and start_noise else 1.0
        reg_lambda, min_hessian = self._penalties(gradients, hessian, row_hessian, noise_left)
        # The sum of (w r)^2 over that of w h: uneven weights leave more to chance.
        chance_gain = self.row_weight * totals.square / stats.outputs / (totals.hessian or 1.0)
        # A handful of rows is meant to be fitted.
        rows = self.weight / self.row_weight
        chance_gain *= min(rows / _HANDFUL, 1.0)
        # Labels that a model explains well have little noise, but a small table is soon learnt by heart.
        shrinkage = self.split_shrinkage * math.sqrt(max(noise_left, min(max(250 / rows, 0.04), 0.16)))
        has_tails = (
            self.may_have_outliers and rows >= _HANDFUL and mean_size * mean_size < _TAILS * mean_square
        )
        squares = totals.square * gradients.residual_scale * (self.row_weight * gradients.residual_scale)
        value_scale = gradients.residual_scale / gradients.hessian_scale
        sampled_weight = self.weight * gradients.sample_rate * gradients.weight_scale
        return Limits(
            count_at=stats.count_at,
            weight_at=stats.weight_at,
            reg_lambda=min(reg_lambda * gradients.hessian_scale, 1e300),
            reg_alpha=min(asked.reg_alpha * gradients.residual_scale, 1e300),
            # A little less, so that rounding cannot refuse an exact match.
            min_hessian=max(min_hessian * gradients.hessian_scale * (1 - 1e-9), 1.0),
            min_rows=asked.min_rows * stats.counts_rows,
            min_weight=asked.min_weight_fraction * sampled_weight,
            min_gain=asked.min_gain * value_scale * value_scale,
            entropy_scale=value_scale * asked.uses_entropy,
            smoothing=_SMOOTHING_ROWS * row_hessian * gradients.hessian_scale,
            chance_gain=chance_gain * gradients.residual_scale * value_scale,
            # A node that has more events than F expects also has more noise than its hessian says.
            chance_growth=self.counts_events / value_scale,
            half_trust_gain=shrinkage * chance_gain * gradients.residual_scale * value_scale,
            square_scale=exact.integer_scale(squares) if has_tails else 0.0,
            noise_left=noise_left,
            first_statistic=self.first_statistic,
        )

    def _penalties(
        self, gradients: Gradients, hessian: float, row_hessian: float, noise_left: float
    ) -> tuple[float, float]:
        """Defaults count in rows of mean weight, and shrink with the hessian so as to flatten no model."""
        unit = hessian / 100
        # But not as two classes are told apart, or a small table would make the model too sure.
        if self.counts_events and gradients.trees == 1:
            unit /= max(noise_left, 1e-9)
        unit = min(self.row_weight, unit)
        reg_lambda, min_hessian = self.reg_lambda, self.min_child_weight
        if self.asked.reg_lambda is None:
            reg_lambda *= unit
        if self.asked.min_child_weight is None:
            min_hessian = min(min_hessian * unit, _ENOUGH_ROWS * row_hessian)
        return reg_lambda, min_hessian

    def allowed(self, round_key: np.ndarray, paths: np.ndarray, used: list[frozenset[int]]) -> np.ndarray:
        """The features that each node may split on, from its place in its tree and the features above it."""
        features = self.layout.features
        is_limited = self.groups is not None or self.features_per_tree < features
        if not is_limited and self.features_per_node >= len(self.drawn):
            return np.zeros((len(paths), 0), bool)
        allowed = np.empty((len(paths), features), bool)
        allowed.fill(True)
        if self.groups is not None:
            for row, above in zip(allowed, map(list, used), strict=True):
                if above:
                    row[:] = self.groups[self.groups[:, above].all(axis=1)].any(axis=0)
                    row[above] = True
        if self.features_per_tree < features:
            trees, tree_of = np.unique(paths >> (MAX_DEPTH + 1), return_inverse=True)
            of_trees = np.ones((len(trees), features), bool)
            # No node's path is negative.
            hashing.keep_drawn(round_key, ~trees, np.arange(features), self.features_per_tree, of_trees)
            allowed &= of_trees[tree_of]
        if self.features_per_node < len(self.drawn):
            hashing.keep_drawn(round_key, paths, self.drawn, self.features_per_node, allowed)
        return allowed


def subset_size(strategy: str, features: int) -> int:
    """As MLlib's featureSubsetStrategy spells it. Raises ValueError for anything else, even "auto"."""
    named = {
        "all": features,
        "onethird": -(-features // 3),
        "sqrt": math.ceil(math.sqrt(features)),
        "log2": (features - 1).bit_length(),
    }
    if strategy in named:
        return max(named[strategy], 1)
    if strategy.isdecimal() and int(strategy) > 0:
        return int(strategy)
    with suppress(ValueError):
        if 0 < float(strategy) <= 1:
            return max(math.ceil(float(strategy) * features), 1)
    raise ValueError(f"{', '.join(named)}, a fraction in (0, 1] or a count")
