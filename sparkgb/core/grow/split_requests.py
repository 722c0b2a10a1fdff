"""The request that grows trees: histograms for a batch of nodes, and then each node's best split."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparkgb.core.base.jit import kernel
from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.layout import Layout
from sparkgb.core.binned.requests import Request, SlicedRequest
from sparkgb.core.binned.round_trees import Splits
from sparkgb.core.grow import split_search
from sparkgb.core.grow.gradients import Gradients
from sparkgb.core.grow.histograms import add_histograms
from sparkgb.core.grow.split_search import Best, Limits, Nodes


class Pool:
    """Histograms kept for their children's sake. Every worker has the same slots, for its own features."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._histograms = np.zeros((0, 0, 0), np.int64)
        self.free: list[int] = []

    def clear(self) -> None:
        self.free = list(reversed(range(self._slots)))

    def histograms(self, bins: int, stats: int) -> np.ndarray:
        if self._histograms.shape[1:] != (bins, stats):
            self._histograms = np.empty((self._slots, bins, stats), np.int64)
        return self._histograms


class Search(NamedTuple):
    """What the search needs and the workers do not.

    `nodes` holds the nodes that are built from rows, and then the siblings of the first few. A sibling
    is its parent minus the built node, and its slot is the parent's. A built node's slot is where to keep its
    histogram, or -1.
    """

    nodes: Nodes
    pool: Pool
    layout: Layout
    directions: np.ndarray
    limits: Limits
    has_sparse: bool


@dataclass
class SumHistograms(Request[Arrays]):
    gradients: Gradients
    so_far: Splits
    built: np.ndarray  # int32 nodes
    bins: int
    description = "histograms"

    def __post_init__(self) -> None:
        self.answer_bytes = 8 * len(self.built) * (self.bins + 1) * self.gradients.layout.width
        self.key = (self.gradients.key, self.gradients.folds, len(self.so_far.node), self.built.tobytes())

    @staticmethod
    def of_roots(gradients: Gradients, bins: int) -> "SumHistograms":
        return SumHistograms(
            gradients, Splits.none(gradients.trees), np.arange(gradients.trees, dtype=np.int32), bins
        )

    def compute(self, blocks: Iterable[Block]) -> Arrays:
        histograms = np.zeros((len(self.built), self.bins, self.gradients.layout.width), np.int64)
        sums = np.zeros((len(self.built), self.gradients.layout.width), np.int64)
        for block in blocks:
            if not block.is_validation:
                self.gradients.ensure_stats(block)
                partitioner = block.partitioner(self.so_far, self.gradients.folds, self.gradients.searched)
                add_histograms(block, partitioner, self.built, histograms, sums)
        return {"histograms": histograms, "sums": sums}

    def finish(self, answer: Arrays) -> Arrays:
        return answer


@dataclass
class FindSplits(SlicedRequest[tuple[Best, np.ndarray]]):
    """The result holds the best splits and the nodes' sums, which for roots are not known before."""

    summing: SumHistograms
    searching: Search
    description = SumHistograms.description

    def __post_init__(self) -> None:
        self.answer_bytes, self.key = self.summing.answer_bytes, self.summing.key

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "searching"}

    def compute(self, blocks: Iterable[Block]) -> Arrays:
        return self.summing.compute(blocks)

    def cut(self, answer: Arrays, held: range, wanted: range, slices: int) -> Arrays:
        offsets, features = self.searching.layout.offsets, self._features(wanted, slices)
        first_held_bin = offsets[self._features(held, slices).start]
        start, stop = offsets[[features.start, features.stop]] - first_held_bin
        return {"histograms": answer["histograms"][:, start:stop], "sums": answer["sums"]}

    def search(self, answer: Arrays, held: range, slices: int) -> Arrays:
        nodes, pool, layout, directions, limits, has_sparse = self.searching
        features, built = self._features(held, slices), len(self.summing.built)
        histograms = np.ascontiguousarray(answer["histograms"])
        nodes.sums[:built] = answer["sums"]
        if has_sparse:
            first_bin = int(layout.offsets[features.start])
            starts = layout.offsets[features.start : features.stop + 1].astype(np.int64) - first_bin
            zero_bins = layout.zero_bins[features.start : features.stop].astype(np.int64) - first_bin
            split_search.fill_zero_bins(histograms, nodes.sums, starts, zero_bins)
        kept = pool.histograms(*histograms.shape[1:])
        size = histograms.shape[1] * histograms.shape[2]
        _update_pool(histograms.reshape(built, size), nodes.slot, kept.reshape(len(kept), size))
        best = Best.none(len(nodes.slot), histograms.shape[2], layout.widest)
        nodes = nodes._replace(slot=np.concatenate([np.arange(built), nodes.slot[built:]]))
        parts = (histograms, slice(built)), (kept, slice(built, None))
        split_search.search(parts, nodes, features, layout.offsets, directions, limits, best)
        return {**best._asdict(), "sums": nodes.sums}

    def better(self, first: Arrays, second: Arrays) -> Arrays:
        is_tie = (second["gain"] == first["gain"]) & (second["feature"] < first["feature"])
        wins = (second["gain"] > first["gain"]) | is_tie
        for name in Best._fields:
            first[name][wins] = second[name][wins]
        return first

    def conclude(self, best: Arrays) -> tuple[Best, np.ndarray]:
        return Best(*(best[name] for name in Best._fields)), best["sums"]

    def _features(self, held: range, slices: int) -> range:
        """Slices are runs of features with about equal numbers of bins."""
        if len(held) == slices:
            return range(self.searching.layout.features)
        bins = np.array([self.summing.bins * end // slices for end in (held.start, held.stop)], np.uint32)
        return range(*np.searchsorted(self.searching.layout.offsets, bins).tolist())


@kernel
def _update_pool(built: np.ndarray, slots: np.ndarray, kept: np.ndarray) -> None:
    """Keep the built nodes' histograms, and turn each parent's into the sibling's. See Search."""
    for place in range(len(slots)):
        if slots[place] >= 0:
            is_sibling = place >= len(built)
            own, out = built[place - len(built) * is_sibling], kept[slots[place]]
            for at in range(len(own)):
                out[at] = out[at] - own[at] if is_sibling else own[at]
