import numpy as np
import pytest

from sparkgb.core.data.ranks import Ranker

RANDOM = np.random.default_rng(0)
LARGEST = np.finfo(float).max
EDGES = {
    "none": [],
    "one": [0.0],
    "even": RANDOM.normal(size=254),
    "crowded": RANDOM.standard_cauchy(1000) ** 5,
    "too far apart to subtract": [-LARGEST, -1.0, 2.0, LARGEST],
    "too close to divide": [0.0, 5e-324, 1e-323],
    "neighbours": 1 + np.arange(9) * 2.0**-52,
}


@pytest.mark.parametrize("case", EDGES)
def test_ranks_are_those_of_a_binary_search(case):
    edges = np.unique(np.array(EDGES[case], float))
    with np.errstate(over="ignore"):
        near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
    values = np.concatenate([*near, RANDOM.normal(size=600), [np.inf, -np.inf, -0.0, np.nan]])
    ranker = Ranker(np.array([5.0, np.inf, np.nan, *edges, np.inf, np.nan]), np.array([0, 3, len(edges) + 5]))
    ranks = ranker.ranks(np.stack([values, values]), np.array([1, 0]), np.uint16)
    assert ranks[1].tolist() == [*np.searchsorted(edges, values[:-1]), len(edges) + 1]
    assert ranks[0].tolist() == [*(values[:-1] > 5), 2]
