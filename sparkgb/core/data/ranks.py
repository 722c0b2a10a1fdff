"""Where values fall among their features' sorted edges. Binning and prediction both start with this."""

import numpy as np

from sparkgb.core.base.jit import inline, kernel
from sparkgb.core.base.machine import aligned_empty

_CELLS_FOR_AN_EDGE = 4
_RUN = 512  # rows


class Ranker:
    """A value's rank is the number of edges below it. A missing value ranks after the greatest.

    Each feature's range is cut into even cells, and a table gives the rank at which each cell starts. That
    leaves a step or two of a binary search, unless the edges are crowded.
    """

    def __init__(self, edges: np.ndarray, offsets: np.ndarray) -> None:
        """Feature i has edges[offsets[i] : offsets[i + 1]], which end with infinity and then NaN."""
        self._edges, self._offsets = edges, offsets.astype(np.int64)
        self._table = np.zeros(_CELLS_FOR_AN_EDGE * len(edges), np.uint32)
        self._grids = np.empty((len(offsets) - 1, 3))  # the least edge, cells for each unit, the first step
        _fill_table(edges, self._offsets, self._grids, self._table)

    def ranks(self, numbers: np.ndarray, places: np.ndarray, dtype: type) -> np.ndarray:
        """As features x rows. Feature i has the values numbers[places[i]]."""
        ranks = aligned_empty((len(places), numbers.shape[1]), dtype)
        scratch = np.empty(_RUN), np.empty(_RUN, np.uint32)
        _rank(numbers, places, self._edges, self._offsets, self._grids, self._table, *scratch, ranks)
        return ranks


@inline
def _cell(value: float, least: float, scale: float, cells: int) -> np.uint32:
    """It never falls as the value rises, whatever the rounding. NaN is in the first cell."""
    place = (value - least) * scale
    place = place if place > 0.0 else 0.0
    return np.uint32(np.int32(place if place < cells - 1.0 else cells - 1.0))


@kernel
def _fill_table(edges: np.ndarray, offsets: np.ndarray, grids: np.ndarray, table: np.ndarray) -> None:
    for feature in range(len(grids)):
        own = edges[offsets[feature] : offsets[feature + 1] - 2]
        cells = table[_CELLS_FOR_AN_EDGE * offsets[feature] : _CELLS_FOR_AN_EDGE * offsets[feature + 1]]
        least, scale = (own[0], len(cells) / (own[-1] - own[0])) if len(own) else (0.0, 1.0)
        scale = scale if 0 < scale < np.inf else 1.0
        for edge in own:
            cells[_cell(edge, least, scale, len(cells))] += 1
        below, step = 0, 1
        for cell in range(len(cells)):
            while 2 * step <= cells[cell]:
                step *= 2
            cells[cell], below = below, below + cells[cell]
        grids[feature, 0], grids[feature, 1], grids[feature, 2] = least, scale, step


@kernel
def _rank(
    numbers: np.ndarray,
    places: np.ndarray,
    edges: np.ndarray,
    offsets: np.ndarray,
    grids: np.ndarray,
    table: np.ndarray,
    values: np.ndarray,
    at: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Each step is taken for a run of rows, so that the CPU need not wait for one search."""
    for start in range(0, numbers.shape[1], _RUN):
        size = min(_RUN, numbers.shape[1] - start)
        for feature in range(len(places)):
            own = edges[offsets[feature] : offsets[feature + 1]]
            cells = table[_CELLS_FOR_AN_EDGE * offsets[feature] : _CELLS_FOR_AN_EDGE * offsets[feature + 1]]
            least, scale, step = grids[feature, 0], grids[feature, 1], np.int64(grids[feature, 2])
            given, out, last = numbers[places[feature], start:], ranks[feature, start:], len(own) - 1
            for row in range(size):
                values[row] = given[row]
                at[row] = _cell(values[row], least, scale, len(cells))
            for row in range(size):
                at[row] = cells[at[row]]
            while step:
                for row in range(size):
                    at[row] += step * (own[np.uint64(min(at[row] + step - 1, last))] < values[row])
                step >>= 1
            for row in range(size):
                out[row] = last if values[row] != values[row] else at[row]
