import numpy as np
import pyarrow as pa
import pytest

from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.data import raw_blocks
from sparkgb.core.data.features import from_numbers
from sparkgb.core.prepare import bin_finding, categories
from tests.data import of_matrix, partitions_of

RANDOM = np.random.default_rng(0)
SHAPES = {
    "normal": RANDOM.normal(size=20000),
    "heavy tails": RANDOM.standard_cauchy(20000) ** 5,
    "a narrow band and an outlier": np.append(1.7e9 + RANDOM.random(19999), -1e300),
}


def binning_of(tables, max_bins=255):
    return LocalEngine(tables, has_classes=False).prepared(max_bins).binning


def bins_of(binning, values):
    return binning.apply(from_numbers(values[None].copy(), 1, ()))[0].dense[:, 0]


@pytest.mark.parametrize("max_bins", [16, 255, 1000])
@pytest.mark.parametrize("shape", SHAPES)
def test_bins_are_even_and_do_not_depend_on_the_shards(shape, max_bins):
    values = SHAPES[shape]
    table = of_matrix(values[:, None], np.zeros(len(values)))
    binning = binning_of([table], max_bins)
    np.testing.assert_array_equal(binning.edges, binning_of(partitions_of(table, 7), max_bins).edges)
    found = bins_of(binning, values)
    np.testing.assert_array_equal(found, np.searchsorted(binning.edges[:-1], values))
    sizes = np.bincount(found)
    assert 0.9 * max_bins <= len(sizes) <= max_bins
    assert sizes.max() <= 2.5 * len(values) / max_bins


@pytest.mark.parametrize("is_weighted", [False, True])
def test_many_small_blocks_give_the_bins_of_one_large_one(monkeypatch, is_weighted):
    random = np.random.default_rng(0)
    normal = random.standard_normal(6000)
    x = np.column_stack(
        [normal, np.sort(normal), normal.round(), np.exp(40 * normal), np.arange(6000) // 5000]
    )
    x[random.random(x.shape) < 0.1] = np.nan
    x[:3000:7, 0], x[4000::9, 0] = -0.0, np.inf
    table = of_matrix(x, normal)
    if is_weighted:
        table = table.append_column("weight", [random.random(6000)])
    whole = LocalEngine([table], has_classes=False).prepared(16).binning
    monkeypatch.setattr(raw_blocks, "RAW_BLOCK_BYTES", 2**15)
    small = LocalEngine([table], has_classes=False).prepared(16).binning
    np.testing.assert_array_equal(small.edges, whole.edges)
    np.testing.assert_array_equal(small.layout.offsets, whole.layout.offsets)


def test_each_of_few_values_has_its_own_bin_and_missing_the_last():
    values = np.array([-np.inf, -1.0, 0.0, 5e-324, 1.0, np.nextafter(1, 2), 1e308, np.inf, np.nan])
    binning = binning_of([of_matrix(np.repeat(values, np.arange(1, 10) ** 3)[:, None], np.zeros(2025))])
    assert bins_of(binning, values).tolist() == list(range(9))


def test_features_that_cannot_split_are_dropped():
    table = pa.table(
        {
            "same": [3.0] * 4,
            "null": pa.nulls(4, pa.float64()),
            "word": ["x"] * 4,
            "sometimes": [3.0, None] * 2,
            "label": [0.0] * 4,
        }
    )
    assert binning_of([table]).origins.tolist() == [3]


def test_the_kept_categories_are_the_most_frequent_even_when_counts_overflow(monkeypatch):
    monkeypatch.setattr(categories, "TRACKED", 256)
    monkeypatch.setattr(bin_finding, "TRACKED", 256)
    common = [f"common {i:02d}" for i in range(20) for _ in range(100 + i // 2)]
    words = common + [f"rare {i}" for i in range(5000)]
    table = pa.table({"word": words, "label": np.zeros(len(words))})
    expected = sorted(set(common), key=lambda word: (-common.count(word), word))
    for tables in ([table], partitions_of(table, 9)):
        assert binning_of(tables).categories == {0: expected}
