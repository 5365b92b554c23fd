import numpy as np
import pytest
from index_reference import AWKWARD, awkward, reported_distances, true_distances

from pictier.stages.index.engines.distance import euclidean, manhattan
from pictier.stages.index.engines.vectors import as_vectors


@pytest.mark.parametrize("dimensions", [1, 15, 16, 100, 128, 129, 960])
def test_distances_match_float64_on_every_scale(dimensions):
    for kind in AWKWARD:
        x = as_vectors(awkward(kind, 25, dimensions))
        np.testing.assert_allclose(reported_distances(x, x), true_distances(x, x), rtol=1e-6, atol=1.5e-45)
        l1 = [manhattan(x[0], row) for row in x]
        np.testing.assert_allclose(l1, true_distances(x[:1], x, 1)[0], rtol=1e-6)


@pytest.mark.parametrize("kind", AWKWARD)
def test_only_copies_are_at_zero_and_order_does_not_matter(kind):
    x = awkward(kind, 40, 150)
    distances = reported_distances(x, x)
    np.testing.assert_array_equal(distances == 0, (x[:, None] == x).all(axis=2))
    np.testing.assert_array_equal(distances, distances.T)


@pytest.mark.parametrize("kind", AWKWARD)
def test_a_distance_at_the_limit_is_never_given_up(kind):
    x = as_vectors(awkward(kind, 60, 256))
    for row in x:
        distance = euclidean(x[0], row, np.inf)
        assert euclidean(x[0], row, distance) == distance


def test_a_distance_far_above_the_limit_is_given_up():
    x = as_vectors(awkward("noise", 2, 960))
    assert euclidean(x[0], x[1], 1.0) == np.inf
