import numpy as np
import pytest
from scipy import stats

from pictier.stages.evaluate import mean_interval


def test_independent_values_get_the_t_interval():
    values = [0.91, 0.88, 0.93, 0.90]
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert mean_interval(values, 0) == pytest.approx((0.905, *expected))


def test_overlapping_training_sets_widen_it():
    # The variance is 2.5, and a t table gives 2.776 for 4 degrees of freedom.
    half = 2.776 * np.sqrt(2.5 * (1 / 5 + 0.25))
    assert mean_interval([1, 2, 3, 4, 5], 0.25) == pytest.approx((3, 3 - half, 3 + half), abs=1e-3)


def test_too_few_values_have_no_bounds():
    np.testing.assert_array_equal(mean_interval([0.5, np.nan], 0.25), [0.5, np.nan, np.nan])
    assert np.isnan(mean_interval([], 0.25)).all()
