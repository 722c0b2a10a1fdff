"""The search for each node's best split in its histogram.

A histogram is first *listed*: of each feature, only the bins that hold rows are kept, and then the bin for
missing values. A child's are among its parent's, so the work for a node shrinks with its rows.

All numbers here are in the units of the integer stats. Among equal gains the first feature wins, then missing
values on the right, then the first cut.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.base.machine import copy_pair, subtract_pair
from sparkgb.core.binned.layout import Layout
from sparkgb.core.exact import log_of, sum_of_rows
from sparkgb.core.grow.stats import HESSIAN, RESIDUAL

# A statistic is a noisy summary of much that other features say exactly. It must beat them clearly.
STATISTIC_HANDICAP = 0.25

_BITS_PER_NAT = 1.4426950408889634
_ROUNDING = 1e-12  # a gain below this share of the parent's score is noise from the floats
_FEW_BINS = 4  # of a feature, which are searched as soon as their ceiling is found
_LEAST_RELIABILITY = 0.5  # above zero, as the noise is measured over all rows and a node may have less


class Limits(NamedTuple):
    """The rules of one round, in the units of its stats."""

    count_at: int  # see StatsLayout
    weight_at: int
    reg_lambda: float
    reg_alpha: float
    min_hessian: float  # at least 1
    min_rows: int  # 0 if the stats do not count rows
    min_weight: float
    min_gain: float  # for each unit of the node's hessian
    entropy_scale: float  # 0 unless classes are split by entropy rather than by Gini
    smoothing: float  # hessian that pulls a category towards its node's mean when categories are sorted
    chance_gain: float  # the gain that chance gives a split that is chosen blindly
    chance_growth: float  # the share by which that grows for each unit of a node's mean residual
    half_trust_gain: float  # the gain at which a split is trusted by half; 0 to trust all
    square_scale: float  # turns squared residuals into integers; 0 unless their tails are heavy
    noise_left: float  # the mean squared residual as a share of the base score's; 1 if that is not followed
    first_statistic: int  # the numeric features from here on are statistics of categories


class Asked(NamedTuple):
    """The nodes to search.

    A sibling is its parent minus the built node, and its slot is the parent's. A built node's slot is where
    to keep its histogram, or -1.
    """

    pairs: np.ndarray  # each node that is built from rows, and then its sibling or -1
    nodes: np.ndarray  # this and `sums` are those of GrowingTrees
    sums: np.ndarray
    allowed: np.ndarray  # by place in `pairs` and by feature, or without features if all are


class Best(NamedTuple):
    gain: np.ndarray  # 0 where there is no split
    feature: np.ndarray
    left: np.ndarray  # nodes x stats
    mask: np.ndarray  # nodes x bytes; see Splits

    @staticmethod
    def none(nodes: int, stats: int, widest: int) -> "Best":
        mask = np.zeros((nodes, (widest + 7) // 8), np.uint8)
        return Best(np.zeros(nodes), np.zeros(nodes, np.int32), np.zeros((nodes, stats), np.int64), mask)


class Searcher:
    """Searches some of the features, and keeps listed histograms in slots for their children's sake."""

    def __init__(self, layout: Layout, features: range, slots: int, width: int) -> None:
        offsets = layout.offsets[features.start : features.stop + 1].astype(np.int64)
        self.features, self.offsets, self._widest = features, offsets - offsets[0], layout.widest
        # One more slot, the last, is for a histogram that is not kept.
        self._kept = (
            np.empty((slots + 1, self.offsets[-1], width), np.int64),  # the listed bins' sums
            np.empty((slots + 1, self.offsets[-1]), np.uint16),  # their places in their features
            np.zeros((slots + 1, len(offsets)), np.uint32),  # where each feature starts, and the end
        )
        self._scratch = (
            np.empty(width, np.int64),
            np.empty((2, layout.widest), np.int64),
            np.empty(max(len(features), layout.widest)),
            np.empty((layout.widest, width), np.int64),
        )

    def search(
        self, histograms: np.ndarray, sums: np.ndarray, asked: Asked, directions: np.ndarray, limits: Limits
    ) -> Best:
        """`histograms` and `sums` are the built nodes'. `directions` is by numeric feature."""
        best = Best.none(len(asked.pairs), sums.shape[1], self._widest)
        # Numba takes in plain tuples sooner than named ones.
        rules = (self.features.start, self.offsets, directions, tuple(limits))
        _search(histograms, sums, tuple(asked), rules, self._kept, self._scratch, tuple(best))
        return best


def leaf_values(sums: np.ndarray, bounds: np.ndarray, limits: Limits) -> np.ndarray:
    """Newton's step for each row of `sums`, as nodes x outputs."""
    residual = sums[:, RESIDUAL : limits.count_at].astype(np.float64)
    if limits.reg_alpha:
        residual -= residual.clip(-limits.reg_alpha, limits.reg_alpha)
    hessian = np.maximum(sums[:, HESSIAN, None], 1) + limits.reg_lambda
    return np.minimum(np.maximum(residual / hessian, bounds[:, :1]), bounds[:, 1:])


def leaf_scores(sums: np.ndarray, bounds: np.ndarray, limits: Limits) -> np.ndarray:
    """Twice the loss that each of those steps saves, as `_step` has it."""
    values, residual = leaf_values(sums, bounds, limits), sums[:, RESIDUAL : limits.count_at]
    cost = 2 * limits.reg_alpha * np.abs(values) + values * values * (
        sums[:, HESSIAN, None] + limits.reg_lambda
    )
    return sum_of_rows((2 * values * residual - cost).T)


@kernel
def fill_zero_bins(
    histograms: np.ndarray, sums: np.ndarray, starts: np.ndarray, zero_bins: np.ndarray
) -> None:
    """Sparse rows leave out their zeros: those are whatever the feature's bins lack of the node's sums."""
    for node in range(len(histograms)):
        for feature in range(len(zero_bins)):
            for stat in range(sums.shape[1]):
                lacking = sums[node, stat]
                for place in range(starts[feature], starts[feature + 1]):
                    lacking -= histograms[node, np.uint64(place), stat]
                histograms[node, zero_bins[feature], stat] += lacking


@inline
def _list(histogram: np.ndarray, offsets: np.ndarray, kept: tuple, slot: int) -> None:
    """Every bin is written, and counted only if it stays, since a branch here would be a coin toss."""
    bins, places, starts = kept[0][slot], kept[1][slot], kept[2][slot]
    size = np.uint64(0)
    for feature in range(len(offsets) - 1):
        own, last = histogram[offsets[feature] : offsets[feature + 1]], size
        for place in range(len(own)):
            last, places[size], hessian = size, place, own[place, HESSIAN]
            bins[size, HESSIAN], bins[size, RESIDUAL] = hessian, own[place, RESIDUAL]
            for stat in range(RESIDUAL + 1, bins.shape[1]):
                bins[size, stat] = own[place, stat]
            size += np.uint64(hessian != 0)
        size = starts[feature + 1] = last + np.uint64(1)


@inline
def _divide(
    histogram: np.ndarray, offsets: np.ndarray, kept: tuple, slot: int, parent: int, pairs: Any
) -> None:
    """As `_list`, but it looks only at the parent's bins, and leaves the sibling's in their place.

    `pairs` is half the width of the stats.
    """
    bins, places, starts = kept[0][slot], kept[1][slot], kept[2][slot]
    others, other_places, other_starts = kept[0][parent], kept[1][parent], kept[2][parent]
    width = np.uint64(2 * pairs)
    size = other_size = at = np.uint64(0)
    for feature in range(len(offsets) - 1):
        own, last, other_last = histogram[offsets[feature] :], size, other_size
        for _ in range(np.int64(other_starts[feature + 1] - at)):
            last, other_last, place = size, other_size, other_places[at]
            places[last] = other_places[other_last] = place
            part, whole = place * width, at * width
            size += np.uint64(own.flat[part] != 0)
            other_size += np.uint64(own.flat[part] != others.flat[whole])
            for pair in range(pairs):
                stat = np.uint64(2 * pair)
                subtract_pair(others, whole + stat, own, part + stat, other_last * width + stat)
                copy_pair(own, part + stat, bins, last * width + stat)
            at += np.uint64(1)
        size = starts[feature + 1] = last + np.uint64(1)
        other_size = other_starts[feature + 1] = other_last + np.uint64(1)


@inline
def _step(residual: float, hessian: float, limits: Limits, lower: float, upper: float) -> tuple[float, float]:
    """A leaf's value, and twice the loss that it saves."""
    penalised = hessian + limits.reg_lambda
    shrunk = residual - min(max(residual, -limits.reg_alpha), limits.reg_alpha)
    value = min(max(shrunk / penalised, lower), upper)
    return value, 2 * (value * residual - limits.reg_alpha * abs(value)) - value * value * penalised


@inline
def _class_score(residual: float, hessian: float, limits: Limits, lower: float, upper: float) -> float:
    """One class's term in a node's score: its weight times its share, or times the log2 of its share."""
    if not limits.entropy_scale:
        return _step(residual, hessian, limits, lower, upper)[1]
    share = max(residual / (hessian * limits.entropy_scale), 1e-300)
    return residual * limits.entropy_scale * (log_of(share) * _BITS_PER_NAT)


@inline
def _rounded(gain: float) -> float:
    """To 36 bits, so that gains which are equal on paper tie, whatever the unit of the weights."""
    spread = gain * (2.0**17 + 1)
    return spread - (spread - gain)


@inline
def _best_cut(
    bins: np.ndarray,
    missing: np.ndarray,
    node: tuple,
    direction: int,
    limits: Limits,
    left: np.ndarray,
    to_beat: float,
) -> tuple[float, int, int]:
    """The gain of the best cut after one of `bins`, that bin, and whether `missing` goes left.

    `bins` is bins x width; `missing` and the scratch `left` have one place for each stat. The hessian and the
    first residual are summed in registers, since most trees have no other. Cuts that gain clearly less than
    `to_beat` may be passed over.
    """
    total, bounds, _, parent = node
    lower, upper, count_at = bounds[0], bounds[1], limits.count_at
    has_one_score = count_at == RESIDUAL + 1 and not limits.entropy_scale
    total_hessian, total_residual = total[HESSIAN], total[RESIDUAL]
    best_gain = _rounded(max(limits.min_gain * total_hessian, _ROUNDING * abs(parent)))
    best, best_cut, best_side = parent + best_gain, -1, 0
    floor = (parent + to_beat) * (1 - 1e-9)
    for side in range(2 if len(missing) and missing[HESSIAN] else 1):
        hessian, residual = (missing[HESSIAN], missing[RESIDUAL]) if side else (0, 0)
        for stat in range(RESIDUAL + 1, len(total)):
            left[stat] = missing[stat] if side else 0
        for cut in range(len(bins)):
            hessian += bins[cut, HESSIAN]
            residual += bins[cut, RESIDUAL]
            for stat in range(RESIDUAL + 1, len(total)):
                left[stat] += bins[cut, stat]
            here, there = float(hessian), float(total_hessian - hessian)
            if there < limits.min_hessian:
                break
            if has_one_score:
                # No penalty or bound raises a score, so this rules most cuts out without a division.
                near, far = here + limits.reg_lambda, there + limits.reg_lambda
                ceiling = float(residual) ** 2 * far + float(total_residual - residual) ** 2 * near
                if ceiling < max(best, floor) * near * far:
                    continue
            left_value, score = _step(float(residual), here, limits, lower, upper)
            right_value, right_score = _step(float(total_residual - residual), there, limits, lower, upper)
            left[RESIDUAL] = residual
            score = 0.0 if limits.entropy_scale else score + right_score
            for stat in range(RESIDUAL if limits.entropy_scale else RESIDUAL + 1, count_at):
                score += _class_score(float(left[stat]), here, limits, lower, upper)
                score += _class_score(float(total[stat] - left[stat]), there, limits, lower, upper)
            gain = _rounded(score - parent)
            if gain <= best_gain or here < limits.min_hessian or direction * (right_value - left_value) < 0:
                continue
            if limits.min_rows:
                fewest_rows = min(left[count_at], total[count_at] - left[count_at])
                least_weight = min(left[limits.weight_at], total[limits.weight_at] - left[limits.weight_at])
                if fewest_rows < limits.min_rows or least_weight < limits.min_weight:
                    continue
            best, best_gain, best_cut, best_side = score, gain, cut, side
    return (best_gain if best_cut >= 0 else 0.0), best_cut, best_side


@inline
def _ceiling(own: np.ndarray, total: np.ndarray, limits: Limits, running: np.ndarray) -> float:
    """No cut of a feature with one output scores more than this. Unlike the real search, it vectorises."""
    hessians, residuals, cuts = running[0], running[1], len(own) - 1
    hessian = residual = 0
    for cut in range(cuts):
        hessian += own[cut, HESSIAN]
        residual += own[cut, RESIDUAL]
        hessians[cut], residuals[cut] = hessian, residual
    total_hessian, total_residual = total[HESSIAN], total[RESIDUAL]
    least, penalty, top = limits.min_hessian, limits.reg_lambda, np.int64(0)
    for side in range(2 if own[cuts, HESSIAN] else 1):
        hessian, residual = side * own[cuts, HESSIAN], side * own[cuts, RESIDUAL]
        for cut in range(cuts):
            here, there = float(hessian + hessians[cut]), float(total_hessian - hessian - hessians[cut])
            left, right = float(residual + residuals[cut]), float(total_residual - residual - residuals[cut])
            score = left * left / (here + penalty) + right * right / max(there + penalty, 1.0)
            # The bits of positive floats sort as they do, and only a maximum of integers vectorises.
            is_allowed = (here >= least) & (there >= least)
            top = max(top, np.float64(score if is_allowed else 0.0).view(np.int64))
    return np.int64(top).view(np.float64) * (1 + 1e-9)


@inline
def _fill(mask: np.ndarray, bits: int) -> None:
    """Set the first so many bits, and no others."""
    for at in range(len(mask)):
        mask[at] = (1 << min(max(bits - 8 * at, 0), 8)) - 1


@inline
def _flip(mask: np.ndarray, bit: int) -> None:
    mask[bit >> 3] ^= 1 << (bit & 7)


@inline
def _add_up(bins: np.ndarray, total: np.ndarray) -> None:
    for stat in range(len(total)):
        total[stat] = 0
        for at in range(len(bins)):
            total[stat] += bins[at, stat]


@inline
def _search_numeric(
    listed: tuple,
    node: tuple,
    directions: np.ndarray,
    first: int,
    limits: Limits,
    scratch: tuple,
    best: tuple,
) -> tuple[float, int]:
    """The best gain and its feature, among those of `directions`. `listed` begins with the feature `first`.

    The feature with the highest ceiling is tried first, and its gain rules most of the others out.
    The mask and left sums in `best` are written once, for the winner, after all have been scanned.
    """
    bins, places, starts = listed
    total, _, allowed, parent = node
    stats, running, ceilings, _ = scratch
    has_one_score = limits.count_at == RESIDUAL + 1 and not limits.entropy_scale
    likeliest, highest = -1, 0.0
    for feature in range(len(directions)):
        own, ceiling = bins[starts[feature] : starts[feature + 1]], np.inf
        if (len(allowed) and not allowed[feature]) or own[0, HESSIAN] == total[HESSIAN]:
            ceiling = -np.inf
        elif has_one_score and len(own) > _FEW_BINS:
            ceiling = _ceiling(own, total, limits, running)
            if ceiling > highest:
                likeliest, highest = feature, ceiling
        ceilings[feature] = ceiling
    best_gain, winner, best_cut, missing_left = 0.0, 0, -1, 0
    for turn in range(-2 if likeliest >= 0 else 0, len(directions)):
        feature = likeliest if turn < 0 else turn
        if ceilings[feature] < parent + best_gain:
            continue
        own = bins[starts[feature] : starts[feature + 1]]
        # As a rule the ceiling is reached, so a first try passes over all cuts that are clearly below it.
        to_beat = highest * (1 - 3e-9) - parent if turn == -2 else best_gain
        gain, cut, side = _best_cut(own[:-1], own[-1], node, directions[feature], limits, stats, to_beat)
        if turn == -2 and gain < to_beat:
            continue
        gain *= STATISTIC_HANDICAP if first + feature >= limits.first_statistic else 1.0
        if gain > best_gain or (gain == best_gain > 0 and feature < winner):
            best_gain, winner, best_cut, missing_left = gain, feature, cut, side
        ceilings[feature] = -np.inf
    if best_cut >= 0:
        left, mask = best
        start, missing = np.int64(starts[winner]), np.int64(starts[winner + 1]) - 1
        following = start + best_cut + 1
        _add_up(bins[start:following], left)
        # Bins that are empty in this node are shared between the sides.
        middle = (np.int64(places[following - 1]) + np.int64(places[following]) + 1) // 2
        _fill(mask, np.int64(places[missing]) if following == missing else middle)
        if missing_left or (bins[missing, HESSIAN] == 0 and left[HESSIAN] > total[HESSIAN] - left[HESSIAN]):
            _flip(mask, np.int64(places[missing]))
            for stat in range(len(left)):
                left[stat] += bins[missing, stat]
    return best_gain, winner


@inline
def _sort(keys: np.ndarray, orders: np.ndarray, size: int) -> int:
    """Merge sort orders[0, :size] by key, and say which row it ends in. Numba's own compiles slowly."""
    width, side = 1, 0
    while width < size:
        order, spare = orders[side], orders[1 - side]
        for start in range(0, size, 2 * width):
            middle, stop = min(start + width, size), min(start + 2 * width, size)
            first, second = start, middle
            for place in range(start, stop):
                if second == stop or (first < middle and keys[order[first]] <= keys[order[second]]):
                    spare[place] = order[first]
                    first += 1
                else:
                    spare[place] = order[second]
                    second += 1
        width, side = 2 * width, 1 - side
    return side


@inline
def _search_categories(
    own: np.ndarray,
    places: np.ndarray,
    node: tuple,
    to_beat: float,
    limits: Limits,
    scratch: tuple,
    best: tuple,
) -> float:
    """Sort a feature's categories, with "missing" as one of them, by their smoothed mean, and cut that order.

    It returns the gain, and writes `best` if that is above `to_beat`.
    """
    total, _, _, parent = node
    stats, orders, keys, ordered = scratch
    lead = RESIDUAL  # the output that the categories are sorted by
    for stat in range(RESIDUAL + 1, limits.count_at):
        lead = stat if total[stat] > total[lead] else lead
    mean, missing = total[lead] / total[HESSIAN], len(own) - 1
    size, spread, share = missing + (1 if own[missing, HESSIAN] else 0), 0.0, 1.0
    for at in range(size):
        excess = own[at, lead] - mean * own[at, HESSIAN]
        keys[at], orders[0, at] = excess / (own[at, HESSIAN] + limits.smoothing), at
        spread += excess * excess / own[at, HESSIAN]
    # Sorting many categories finds a gain in pure noise, so count only the part that is likely real.
    if size > 2 and spread > 0:
        chance = (size - 2 + math.sqrt(2 * (size - 2))) * limits.chance_gain
        chance *= 1 + abs(mean) * limits.chance_growth
        reliability = max(1 - chance / spread, _LEAST_RELIABILITY / size)
        share = reliability * reliability
    ceiling = (spread + mean * total[lead]) * (1 + 1e-9)  # the score of a leaf for each category
    if limits.count_at == RESIDUAL + 1 and not limits.entropy_scale and (ceiling - parent) * share < to_beat:
        return 0.0
    order = orders[_sort(keys, orders, size)]
    for rank in range(size):
        for stat in range(len(total)):
            ordered[rank, stat] = own[order[rank], stat]
    gain, cut, _ = _best_cut(ordered[:size], total[:0], node, np.int64(0), limits, stats, 0.0)
    if gain * share > to_beat:
        left, mask = best
        _add_up(ordered[: cut + 1], left)
        missing_left = size == missing and left[HESSIAN] > total[HESSIAN] - left[HESSIAN]
        for rank in range(cut + 1):
            missing_left |= order[rank] == missing
        # Categories that this node has not seen go with the missing.
        _fill(mask, np.int64(places[missing]) + 1 if missing_left else 0)
        for at in order[cut + 1 : size] if missing_left else order[: cut + 1]:
            _flip(mask, np.int64(places[at]))
    return gain * share


@kernel
def _search(
    histograms: np.ndarray,
    built_sums: np.ndarray,
    asked: tuple,
    rules: tuple,
    kept: tuple,
    scratch: tuple,
    best: tuple,
) -> None:
    """Each histogram is searched as soon as it is listed, while it is in the CPU's cache.

    The helpers know a `node` as its sums, its bounds, the features that it may use, and its score unsplit.
    """
    pairs, nodes, sums, allowed = asked
    first, offsets, all_directions, values = rules
    gains, features, lefts, masks = best
    limits, directions = Limits(*values), all_directions[first : first + len(offsets) - 1]
    for place in range(len(pairs)):
        if pairs[place] < 0:
            continue
        slot, total = nodes[pairs[place]]["slot"], sums[pairs[place]]
        if place % 2 == 0:
            histogram, total, sibling = histograms[place // 2], built_sums[place // 2], pairs[place + 1]
            if sibling < 0:
                _list(histogram, offsets, kept, slot)
            elif len(total) < 4:  # with a constant, the usual case gets a faster loop of its own
                _divide(histogram, offsets, kept, slot, nodes[sibling]["slot"], np.int64(1))
            else:
                _divide(histogram, offsets, kept, slot, nodes[sibling]["slot"], len(total) // 2)
        if limits.min_rows and total[limits.count_at] < 2 * limits.min_rows:
            continue
        bins, places, starts = listed = kept[0][slot], kept[1][slot], kept[2][slot]
        bounds, may_use = nodes[pairs[place]]["bounds"][:], allowed[place, first:]
        parent = 0.0
        for stat in range(RESIDUAL, limits.count_at):
            parent += _class_score(float(total[stat]), float(total[HESSIAN]), limits, bounds[0], bounds[1])
        node, found = (total, bounds, may_use, parent), (lefts[place], masks[place])
        best_gain, winner = _search_numeric(listed, node, directions, first, limits, scratch, found)
        for feature in range(len(directions), len(offsets) - 1):
            if not len(may_use) or may_use[feature]:
                own, own_places = bins[starts[feature] : starts[feature + 1]], places[starts[feature] :]
                gain = _search_categories(own, own_places, node, best_gain, limits, scratch, found)
                if gain > best_gain:
                    best_gain, winner = gain, feature
        if best_gain:
            gains[place], features[place] = best_gain, first + winner
