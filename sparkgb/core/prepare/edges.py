"""From the features' quantile sketch to the edges of their bins."""

from collections.abc import Iterable

import numpy as np

from sparkgb.core.base.jit import kernel
from sparkgb.core.binned.binning import Binning
from sparkgb.core.binned.layout import Layout
from sparkgb.core.prepare.sketch import Sketch, to_values

_TIE = 1 + 2.0**-42  # weights this close are equal, so that rounding in their unit breaks no tie


def choose_bins(
    sketch: Sketch, has_missing: np.ndarray, categories: dict[int, list[str]], max_bins: int
) -> Binning:
    """`sketch` has a group for each numeric feature, by its position. `categories` are the kept ones."""
    ends_bin = np.zeros(len(sketch.group), bool)
    group_starts = np.flatnonzero(np.diff(sketch.group, prepend=-1, append=-1))
    _choose_cuts(sketch.weight, group_starts, max_bins, ends_bin)
    ends_feature = np.diff(sketch.group, append=-1) != 0
    next_low = np.roll(to_values(sketch.low), -1)
    edge_after = np.where(ends_feature, np.inf, _between(to_values(sketch.high), next_low))

    value_bins = np.bincount(sketch.group[ends_bin], minlength=len(has_missing))
    can_split = value_bins + has_missing > 1
    numeric = np.flatnonzero(can_split)
    edges = edge_after[ends_bin & can_split[sketch.group]]
    edges = np.insert(edges, np.cumsum(value_bins[numeric]), np.nan)  # the bins for missing values

    return _laid_out(numeric, value_bins[numeric] + 1, edges, categories)


def with_levels(binning: Binning, levels: dict[int, int], categories: dict[int, list[str]]) -> Binning:
    """With other categories, and with derived features that have so many levels each."""
    layout = binning.layout
    numeric = np.array([*binning.origins[: layout.numeric], *levels], np.int64)
    sizes = [*np.diff(layout.offsets[: layout.numeric + 1]), *(count + 1 for count in levels.values())]
    more = (np.append(np.arange(count - 1) + 0.5, [np.inf, np.nan]) for count in levels.values())
    return _laid_out(numeric, sizes, np.concatenate([binning.edges, *more]), categories)


def _laid_out(
    numeric: np.ndarray, bins: Iterable[int], edges: np.ndarray, categories: dict[int, list[str]]
) -> Binning:
    sizes = [*bins, *(len(words) + 1 for words in categories.values())]
    offsets = np.cumsum([0, *sizes]).astype(np.uint32)
    negative_edges_before = np.cumsum(np.concatenate([[0], edges < 0]))[offsets[: len(numeric) + 1]]
    zero_bins = (offsets[: len(numeric)] + np.diff(negative_edges_before)).astype(np.uint32)
    origins = np.array([*numeric.tolist(), *categories], np.int64)
    return Binning(Layout(offsets, zero_bins), origins, edges, categories)


def _between(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """A finite edge with below <= edge < above: the midpoint, unless that cannot be had."""
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    largest = np.finfo(np.float64).max
    return np.clip(np.where((below <= middle) & (middle < above), middle, below), -largest, largest)


@kernel
def _choose_cuts(weight: np.ndarray, starts: np.ndarray, max_bins: int, ends_bin: np.ndarray) -> None:
    """Give each bucket that would fill a bin a bin of its own, and share the other bins by weight."""
    for group in range(len(starts) - 1):
        start, stop = starts[group], starts[group + 1]
        heavy_from, light, bins = (0.0 if stop - start <= max_bins else np.inf), 0, 0
        while True:
            light, bins = 0, max_bins
            for bucket in range(start, stop):
                if weight[bucket] > heavy_from:
                    bins -= 1
                else:
                    light += weight[bucket]
            if light == 0 or bins <= 1 or light / bins * _TIE >= heavy_from:
                break
            heavy_from = light / bins * _TIE
        filled = 0
        for bucket in range(start, stop):
            if weight[bucket] > heavy_from or bucket == stop - 1:
                ends_bin[bucket] = True
                continue
            filled += weight[bucket]
            is_full = weight[bucket + 1] > heavy_from or filled + weight[bucket + 1] / 2 > light / bins * _TIE
            if is_full and (bins > 1 or filled == light):
                ends_bin[bucket] = True
                light, bins, filled = light - filled, bins - 1, 0
