import numpy as np
import pytest

from pictier.stages.evaluate import Concatenation

RNG = np.random.default_rng(0)
A, B = RNG.normal(5, 0.1, (3000, 400)).astype(np.float32), RNG.poisson(90, (3000, 7)).astype(np.float32)


def test_plain_concatenation_changes_no_value():
    np.testing.assert_array_equal(Concatenation().fit(A, B).transform(A, B), np.hstack([A, B]), strict=True)


def test_balanced_halves_have_a_total_variance_of_one():
    variances = Concatenation(balanced=True).fit(A, B).transform(A, B).var(axis=0, dtype=np.float64)
    assert (variances[:400].sum(), variances[400:].sum()) == pytest.approx((1, 1))


def test_queries_take_the_stored_scales():
    fitted = Concatenation(balanced=True).fit(A, B)
    restored = Concatenation(balanced=True).set_state(fitted.get_state())
    np.testing.assert_array_equal(restored.transform(A[:1], B[:1]), fitted.transform(A, B)[:1])


def test_a_constant_descriptor_stays_as_it_is():
    constant = np.full_like(B, 0.1)
    joined = Concatenation(balanced=True).fit(A, constant).transform(A, constant)
    np.testing.assert_array_equal(joined[:, 400:], constant)
