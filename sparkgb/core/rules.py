"""What a tree may look like."""

import math
from dataclasses import dataclass

import numpy as np

from sparkgb.core import hashing
from sparkgb.core.binning import Layout
from sparkgb.core.errors import InputError
from sparkgb.core.evaluation import Totals
from sparkgb.core.residuals import Residuals
from sparkgb.core.splits import Limits

MAX_DEPTH = 30

_SMOOTHING_ROWS = 10
_ENOUGH_ROWS = 20  # for a leaf by default, however little curvature a rare class gives them


@dataclass(frozen=True)
class Rules:
    layout: Layout
    has_sparse: bool
    max_depth: int
    max_leaves: int | None
    max_value: float
    reg_lambda: float
    split_shrinkage: float
    reg_alpha: float
    min_hessian: float
    defaulted: frozenset[str]  # which of "reg_lambda" and "min_hessian" the user left unset
    min_rows: int
    min_weight_fraction: float
    min_gain: float
    uses_entropy: bool
    directions: np.ndarray  # int64, by numeric feature: -1, 0 or 1
    groups: np.ndarray | None  # interaction constraints, as groups x features
    features_per_node: int
    weight: float  # of the training rows
    row_weight: float
    memory_bytes: int

    @property
    def needs_noise(self) -> bool:
        return self.split_shrinkage > 0 or self.layout.features > self.layout.numeric

    def limits(self, residuals: Residuals, totals: Totals) -> Limits:
        """The rules in the units of this round's lanes."""
        hessian = totals.hessian / residuals.trees
        # Defaults count in rows of mean weight, and shrink with the total curvature to flatten no model.
        unit = min(self.row_weight, hessian / 100)
        per_row = self.row_weight * hessian / self.weight
        reg_lambda, min_hessian = self.reg_lambda, self.min_hessian
        if "reg_lambda" in self.defaulted:
            reg_lambda *= unit
        if "min_hessian" in self.defaulted:
            min_hessian = min(min_hessian * unit, _ENOUGH_ROWS * per_row)
        reg_lambda, min_hessian = reg_lambda * residuals.hessian_scale, min_hessian * residuals.hessian_scale
        per_value = residuals.residual_scale / residuals.hessian_scale
        # The sum of (w r)^2 over that of w h: uneven weights leave more to chance.
        noise = self.row_weight * totals.square / residuals.outputs / (totals.hessian or 1.0)
        noise *= min(self.weight / self.row_weight / 100, 1.0)  # a handful of rows is meant to be fitted
        sampled_weight = self.weight * residuals.sample_rate * residuals.weight_scale / residuals.most_draws
        return Limits(
            outputs=residuals.outputs,
            reg_lambda=min(reg_lambda, 1e300),
            reg_alpha=min(self.reg_alpha * residuals.residual_scale, 1e300),
            min_hessian=max(min_hessian * (1 - 1e-9), 1.0),  # so that rounding cannot refuse an exact match
            min_rows=self.min_rows * residuals.counts_rows,
            min_weight=self.min_weight_fraction * sampled_weight,
            min_gain=self.min_gain * per_value * per_value,
            entropy_scale=per_value * self.uses_entropy,
            smoothing=_SMOOTHING_ROWS * per_row * residuals.hessian_scale,
            noise=noise * residuals.residual_scale * per_value,
            doubt=self.split_shrinkage * noise * residuals.residual_scale * per_value,
        )

    def allowed(self, round_key: np.ndarray, paths: list[int], used: list[frozenset[int]]) -> np.ndarray:
        """The features that each node may split on, from its place in its tree and the features above it."""
        features = self.layout.features
        if self.groups is None and self.features_per_node >= features:
            return np.zeros((len(paths), 0), bool)
        allowed = np.ones((len(paths), features), bool)
        if self.groups is not None:
            for row, above in zip(allowed, map(list, used), strict=True):
                if above:
                    row[:] = self.groups[self.groups[:, above].all(axis=1)].any(axis=0)
                    row[above] = True
        if self.features_per_node < features:
            draws = hashing.derive(hashing.derive(round_key, np.array(paths))[:, None], np.arange(features))
            draws[~allowed] = np.iinfo(np.uint64).max
            last = self.features_per_node - 1
            allowed &= draws <= np.partition(draws, last, axis=1)[:, last, None]
        return allowed


def features_per_node(strategy: str, features: int) -> int:
    """MLlib's featureSubsetStrategy, with "auto" already resolved."""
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
    try:
        if 0 < float(strategy) <= 1:
            return max(math.ceil(float(strategy) * features), 1)
    except ValueError:
        pass
    raise InputError(
        f"featureSubsetStrategy must be auto, {', '.join(named)}, "
        f"a fraction in (0, 1] or a count, not {strategy!r}"
    )
