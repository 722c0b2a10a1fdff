from fractions import Fraction

import numpy as np
import pytest

from sparkgb.core import exact
from sparkgb.core.base import packing


@pytest.mark.parametrize("spread", [0, 10, 300])
def test_sums_are_exact_in_any_grouping(spread):
    random = np.random.default_rng(spread)
    values = random.normal(size=5000) * 10.0 ** random.uniform(-spread, spread, 5000)
    values[:3] = 5e-324, -0.0, 1e308 if spread == 300 else 0.0
    limbs = exact.new_sum()
    for part in np.array_split(random.permutation(values), 2):
        exact.add_to_sum(limbs, part)
    assert exact.as_fraction(limbs) == sum(map(Fraction, values))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_sum_with_a_term_that_is_not_finite_is_nan(bad):
    limbs = exact.new_sum()
    exact.add_to_sum(limbs, np.array([1.0, bad]))
    assert np.isnan(exact.as_float(limbs))


def test_integer_sums_have_room_for_the_row_limit():
    limbs = exact.new_sum()
    for power in range(28):
        limbs[:] = 0
        exact.add_to_sum(limbs, np.array([np.nextafter(2.0**power, 0)]))
        assert int(np.abs(limbs).max()) * exact.MAX_ROWS < 2**63
    total = np.nextafter(2.0**40, 0)
    assert int(total * exact.integer_scale(total)) + 16 * exact.MAX_ROWS < 2**63
    assert exact.MAX_ROWS >= 10**10


def test_exp_and_log_agree_with_numpy():
    x = np.random.default_rng(0).uniform(-700, 700, 20000)
    np.testing.assert_allclose(exact.exp(x), np.exp(x), rtol=5e-16)
    np.testing.assert_allclose(exact.log(np.exp(x)), x, rtol=1e-13)
    np.testing.assert_allclose(exact.log(1 + x / 1e4), np.log(1 + x / 1e4), rtol=1e-15)
    np.testing.assert_array_equal(exact.exp([-1e9, 0, 1e9, np.nan]), [0, 1, np.inf, np.nan])
    np.testing.assert_array_equal(exact.log([0, 1, np.inf, -1]), [-np.inf, 0, np.inf, np.nan])


def test_packing_keeps_arrays_and_leaves_out_zeros():
    random = np.random.default_rng(0)
    mostly_empty = random.integers(-(2**62), 2**62, (7, 333)) * (random.random((7, 333)) < 0.1)
    arrays = {
        "sums": mostly_empty,
        "flag": np.array(True),
        "none": np.zeros((0, 3)),
        "odd": np.ones(3, np.uint8),
    }
    data = packing.pack(arrays, squeeze=True)
    assert len(data) < mostly_empty.nbytes / 4
    for name, array in packing.unpack(bytearray(data)).items():
        assert array.dtype == arrays[name].dtype and np.array_equal(array, arrays[name])
