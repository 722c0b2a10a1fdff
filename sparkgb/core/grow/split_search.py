"""The search for each node's best split in its histogram.

All numbers here are in the units of the integer stats. Among equal gains the first feature wins, then missing
values on the right, then the first cut.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.exact import log_of, sum_of_rows
from sparkgb.core.grow.stats import HESSIAN, RESIDUAL

# A statistic is a noisy summary of much that other features say exactly. It must beat them clearly.
STATISTIC_HANDICAP = 0.25

_BITS_PER_NAT = 1.4426950408889634
_ROUNDING = 1e-12  # a gain below this share of the parent's score is noise from the floats
_FEW_BINS = 16  # of a feature, which are searched as soon as their ceiling is found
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


class Nodes(NamedTuple):
    """The nodes to search."""

    slot: np.ndarray  # where its histogram is
    sums: np.ndarray  # nodes x stats
    bounds: np.ndarray  # nodes x (lower, upper): on the values of its leaves
    allowed: np.ndarray  # nodes x features, or no features if all are


class Best(NamedTuple):
    gain: np.ndarray  # 0 where there is no split
    feature: np.ndarray
    left: np.ndarray  # nodes x stats
    mask: np.ndarray  # nodes x bytes; see Splits

    @staticmethod
    def none(nodes: int, stats: int, widest: int) -> "Best":
        mask = np.zeros((nodes, (widest + 7) // 8), np.uint8)
        return Best(np.zeros(nodes), np.zeros(nodes, np.int32), np.zeros((nodes, stats), np.int64), mask)


def search(
    parts: Iterable[tuple[np.ndarray, slice]],
    nodes: Nodes,
    features: range,
    offsets: np.ndarray,
    directions: np.ndarray,
    limits: Limits,
    best: Best,
) -> None:
    """Each part is some of the nodes, after the histograms that their slots refer to.

    The histograms cover `features`. `directions` has a monotone constraint for each numeric feature.
    """
    starts = offsets.astype(np.int64) - int(offsets[features.start])
    middle = min(max(features.start, len(directions)), features.stop)
    widest, width = 8 * best.mask.shape[1], best.left.shape[1]
    stats, pairs, ceilings = (
        np.empty(width, np.int64),
        np.empty((2, widest), np.int64),
        np.empty(len(features)),
    )
    keys, ordered = np.empty(widest), np.empty((widest, width), np.int64)
    for histograms, part in parts:
        some, found = tuple([field[part] for field in nodes]), tuple([field[part] for field in best])
        if features.start < middle:
            _search_numeric(
                histograms,
                some,
                starts,
                limits,
                found,
                stats,
                features.start,
                middle,
                directions,
                pairs,
                ceilings,
            )
        if middle < features.stop:
            _search_categorical(
                histograms, some, starts, limits, found, stats, middle, features.stop, keys, pairs, ordered
            )


def leaf_values(sums: np.ndarray, bounds: np.ndarray, limits: Limits) -> np.ndarray:
    """Newton's step for each row of `sums`, as nodes x outputs."""
    residual = sums[:, RESIDUAL : limits.count_at].astype(np.float64)
    shrunk = residual - np.clip(residual, -limits.reg_alpha, limits.reg_alpha)
    hessian = np.maximum(sums[:, HESSIAN, None], 1) + limits.reg_lambda
    return np.clip(shrunk / hessian, bounds[:, :1], bounds[:, 1:])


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
    total: np.ndarray,
    bounds: np.ndarray,
    direction: int,
    limits: Limits,
    left: np.ndarray,
    to_beat: float,
) -> tuple[float, int, int]:
    """The gain of the best cut after one of `bins`, that bin, and whether `missing` goes left.

    `bins` is bins x width; `missing`, `total` and the scratch `left` have one place for each stat. The
    hessian and the first residual are summed in registers, since most trees have no other. Cuts that gain
    clearly less than `to_beat` may be passed over.
    """
    lower, upper, count_at = bounds[0], bounds[1], limits.count_at
    has_one_score = count_at == RESIDUAL + 1 and not limits.entropy_scale
    total_hessian, total_residual = total[HESSIAN], total[RESIDUAL]
    parent = 0.0
    for stat in range(RESIDUAL, count_at):
        parent += _class_score(float(total[stat]), float(total_hessian), limits, lower, upper)
    best_gain = _rounded(max(limits.min_gain * total_hessian, _ROUNDING * abs(parent)))
    best, best_cut, best_side = parent + best_gain, -1, 0
    floor = (parent + to_beat) * (1 - 1e-9)
    for side in range(2 if len(missing) and missing[HESSIAN] else 1):
        hessian, residual = (missing[HESSIAN], missing[RESIDUAL]) if side else (0, 0)
        for stat in range(RESIDUAL + 1, len(total)):
            left[stat] = missing[stat] if side else 0
        for cut in range(len(bins)):
            if bins[cut, HESSIAN] == 0:
                continue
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
            score = left * left / (here + penalty) + right * right / (there + penalty)
            # The bits of positive floats sort as they do, and only a maximum of integers vectorises.
            is_allowed = (here >= least) & (there >= least)
            top = max(top, np.float64(score if is_allowed else 0.0).view(np.int64))
    return np.int64(top).view(np.float64) * (1 + 1e-9)


@inline
def _clear(array: np.ndarray) -> None:
    for place in range(len(array)):
        array[place] = 0


@inline
def _send_left(histogram: np.ndarray, place: int, left: np.ndarray, mask: np.ndarray) -> None:
    mask[place >> 3] |= 1 << (place & 7)
    for stat in range(len(left)):
        left[stat] += histogram[place, stat]


@kernel
def _search_numeric(
    histograms: np.ndarray,
    nodes: tuple,
    starts: np.ndarray,
    limits: Limits,
    best: tuple,
    scratch: np.ndarray,
    first: int,
    stop: int,
    directions: np.ndarray,
    running: np.ndarray,
    ceilings: np.ndarray,
) -> None:
    """Improve `best` with the features from `first` to `stop`. `histograms` is slots x bins x width.

    The feature with the highest ceiling is tried first, and its gain rules most of the others out.
    A node's mask and left sums are written once, for its winning feature, after all have been scanned.
    """
    slots, sums, bounds, allowed = nodes
    gains, features, lefts, masks = best
    has_one_score = limits.count_at == RESIDUAL + 1 and not limits.entropy_scale
    for node in range(len(slots)):
        total, histogram, likeliest, highest = sums[node], histograms[slots[node]], -1, 0.0
        for feature in range(first, stop):
            ceiling = np.inf
            if allowed.shape[1] and not allowed[node, feature]:
                ceiling = -np.inf
            elif has_one_score and starts[feature + 1] - starts[feature] > _FEW_BINS:
                ceiling = _ceiling(histogram[starts[feature] : starts[feature + 1]], total, limits, running)
                if ceiling > highest:
                    likeliest, highest = feature, ceiling
            ceilings[feature - first] = ceiling
        parent = _step(
            float(total[RESIDUAL]), float(total[HESSIAN]), limits, bounds[node, 0], bounds[node, 1]
        )[1]
        best_cut, missing_left, to_beat = -1, -1, 0.0
        for turn in range(first - (likeliest >= 0), stop):
            feature = likeliest if turn < first else turn
            if ceilings[feature - first] < parent + to_beat:
                continue
            own = histogram[starts[feature] : starts[feature + 1]]
            gain, cut, side = _best_cut(
                own[:-1], own[-1], total, bounds[node], directions[feature], limits, scratch, to_beat
            )
            gain *= STATISTIC_HANDICAP if feature >= limits.first_statistic else 1.0
            to_beat = max(to_beat, gain)
            if gain > gains[node] or (gain == gains[node] > 0 and feature < features[node]):
                gains[node], features[node], best_cut, missing_left = gain, feature, cut, side
            ceilings[feature - first] = -np.inf
        if best_cut < 0:
            continue
        own = histograms[slots[node], starts[features[node]] : starts[features[node] + 1]]
        missing, following = len(own) - 1, best_cut + 1
        while following < missing and own[following, HESSIAN] == 0:
            following += 1
        # Bins that are empty in this node are shared between the sides.
        for place in range(missing if following == missing else (best_cut + following + 1) // 2):
            _send_left(own, place, lefts[node], masks[node])
        if missing_left or (
            own[missing, HESSIAN] == 0 and lefts[node, HESSIAN] > sums[node, HESSIAN] - lefts[node, HESSIAN]
        ):
            _send_left(own, missing, lefts[node], masks[node])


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


@kernel
def _search_categorical(
    histograms: np.ndarray,
    nodes: tuple,
    starts: np.ndarray,
    limits: Limits,
    best: tuple,
    scratch: np.ndarray,
    first: int,
    stop: int,
    keys: np.ndarray,
    orders: np.ndarray,
    ordered: np.ndarray,
) -> None:
    """Sort the categories, with "missing" as one of them, by their smoothed mean, and cut that order.

    The arguments are as for `_search_numeric`. `keys`, `orders` and `ordered` are scratch for the widest
    feature.
    """
    slots, sums, bounds, allowed = nodes
    gains, features, lefts, masks = best
    for node in range(len(slots)):
        total, lead = sums[node], RESIDUAL  # the output that the categories are sorted by
        for stat in range(RESIDUAL + 1, limits.count_at):
            lead = stat if total[stat] > total[lead] else lead
        mean = total[lead] / total[HESSIAN]
        for feature in range(first, stop):
            if allowed.shape[1] and not allowed[node, feature]:
                continue
            own = histograms[slots[node], starts[feature] : starts[feature + 1]]
            size, spread = 0, 0.0
            for place in range(len(own)):
                if own[place, HESSIAN]:
                    excess = own[place, lead] - mean * own[place, HESSIAN]
                    keys[place] = excess / (own[place, HESSIAN] + limits.smoothing)
                    spread += excess * excess / own[place, HESSIAN]
                    orders[0, size] = place
                    size += 1
            order = orders[_sort(keys, orders, size)]
            for rank in range(size):
                for stat in range(len(total)):
                    ordered[rank, stat] = own[order[rank], stat]
            gain, cut, _ = _best_cut(ordered[:size], total[:0], total, bounds[node], 0, limits, scratch, 0.0)
            # Sorting many categories finds a gain in pure noise, so count only the part that is likely real.
            if size > 2 and spread > 0:
                chance = (size - 2 + math.sqrt(2 * (size - 2))) * limits.chance_gain
                chance *= 1 + abs(mean) * limits.chance_growth
                reliability = max(1 - chance / spread, _LEAST_RELIABILITY / size)
                gain *= reliability * reliability
            if gain <= gains[node]:
                continue
            gains[node], features[node] = gain, feature
            left, mask, missing = lefts[node], masks[node], len(own) - 1
            _clear(left)
            _clear(mask)
            for rank in range(cut + 1):
                _send_left(own, order[rank], left, mask)
            missing_left = (mask[missing >> 3] >> (missing & 7)) & 1
            if missing_left or (
                own[missing, HESSIAN] == 0 and left[HESSIAN] > total[HESSIAN] - left[HESSIAN]
            ):
                for place in range(len(own)):  # categories that this node has not seen go with the missing
                    if own[place, HESSIAN] == 0:
                        _send_left(own, place, left, mask)
