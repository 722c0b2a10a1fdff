"""The request that grows trees: histograms for a batch of nodes, and then each node's best split."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.blocks import Block
from sparkgb.core.binned.layout import Layout
from sparkgb.core.binned.requests import Request, SlicedRequest
from sparkgb.core.binned.round_trees import Splits
from sparkgb.core.grow import split_search
from sparkgb.core.grow.gradients import Gradients
from sparkgb.core.grow.histograms import add_histograms
from sparkgb.core.grow.split_search import Asked, Best, Limits, Searcher


class Pool:
    """Histograms kept for their children's sake. Every worker has the same slots, for its own features."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._searcher: Searcher | None = None

    def searcher(self, layout: Layout, features: range, width: int) -> Searcher:
        if self._searcher is None or self._searcher.features != features:
            self._searcher = Searcher(layout, features, self.slots, width)
        return self._searcher


class Search(NamedTuple):
    """What the search needs and the workers do not."""

    asked: Asked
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

    @property
    def answer_bytes(self) -> int:  # type: ignore[override]
        return 8 * len(self.built) * (self.bins + 1) * self.gradients.layout.width

    @property
    def key(self) -> Hashable:  # type: ignore[override]
        return self.gradients.key, self.gradients.folds, len(self.so_far.node), self.built.tobytes()

    @staticmethod
    def of_roots(gradients: Gradients, bins: int) -> "SumHistograms":
        return SumHistograms(
            gradients, Splits.none(gradients.trees), np.arange(gradients.trees, dtype=np.int32), bins
        )

    def compute(self, blocks: Iterable[Block]) -> Arrays:
        gradients = self.gradients
        sums = np.zeros((len(self.built), gradients.layout.width), np.int64)
        histograms = np.zeros((len(sums), self.bins, sums.shape[1]), np.int64)
        for block in blocks:
            if not block.is_validation:
                gradients.ensure_stats(block)
                partitioner = block.partitioner(self.so_far, gradients.folds, gradients.searched)
                add_histograms(block, partitioner, self.built, histograms, sums)
        return {"histograms": histograms, "sums": sums}

    def finish(self, answer: Arrays) -> Arrays:
        return answer


@dataclass
class FindSplits(SlicedRequest[tuple[Best, np.ndarray]]):
    """The result holds the best splits and the built nodes' sums, which for roots are not known before."""

    summing: SumHistograms
    searching: Search
    description = SumHistograms.description

    @property
    def answer_bytes(self) -> int:  # type: ignore[override]
        return self.summing.answer_bytes

    @property
    def key(self) -> Hashable:  # type: ignore[override]
        return self.summing.key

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
        asked, pool, layout, directions, limits, has_sparse = self.searching
        histograms, sums = np.ascontiguousarray(answer["histograms"]), answer["sums"]
        features = self._features(held, slices)
        searcher = pool.searcher(layout, features, sums.shape[1])
        if has_sparse:
            zero_bins = layout.zero_bins[features.start : features.stop].astype(np.int64)
            zero_bins -= int(layout.offsets[features.start])
            split_search.fill_zero_bins(histograms, sums, searcher.offsets, zero_bins)
        gain, feature, left, mask = searcher.search(histograms, sums, asked, directions, limits)
        return {"gain": gain, "feature": feature, "left": left, "mask": mask, "sums": sums}

    def better(self, first: Arrays, second: Arrays) -> Arrays:
        is_tie = (second["gain"] == first["gain"]) & (second["feature"] < first["feature"])
        wins = (second["gain"] > first["gain"]) | is_tie
        for name in Best._fields:
            first[name][wins] = second[name][wins]
        return first

    def conclude(self, best: Arrays) -> tuple[Best, np.ndarray]:
        return Best(best["gain"], best["feature"], best["left"], best["mask"]), best["sums"]

    def _features(self, held: range, slices: int) -> range:
        """Slices are runs of features with about equal numbers of bins."""
        if len(held) == slices:
            return range(self.searching.layout.features)
        bins = np.array([self.summing.bins * end // slices for end in (held.start, held.stop)], np.uint32)
        return range(*np.searchsorted(self.searching.layout.offsets, bins).tolist())
