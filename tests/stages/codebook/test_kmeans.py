import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from pictier.stages.codebook import Clustering, lloyd
from pictier.stages.codebook.assignment import Assignment, NearestCentre
from pictier.stages.codebook.kmeans import hartigan, sums_by_label
from pictier.stages.errors import PictierError

grid_points = arrays(np.int8, st.tuples(st.integers(1, 40), st.integers(1, 3)), elements=st.integers(-2, 2))


def noise(rows, width, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width)).astype(np.float32)


def squared_error(x, labels):
    return sum(np.square(x[labels == i] - x[labels == i].mean(axis=0)).sum() for i in np.unique(labels))


def plain_hartigan(x, labels):
    """Section 2.1 of the edge-VLAD paper, step by step."""
    x, labels, moved = x.astype(np.float64), labels.copy(), True
    while moved:
        moved = False
        for row, point in enumerate(x):
            own, sizes = labels[row], np.bincount(labels)
            if sizes[own] == 1:
                continue
            squares = np.array([np.square(point - x[labels == j].mean(0)).sum() for j in range(len(sizes))])
            rho = sizes / (sizes + 1) * squares
            rho[own] = sizes[own] / (sizes[own] - 1) * squares[own]
            labels[row] = rho.argmin()
            moved |= labels[row] != own
    return labels


def test_assignment_equals_brute_force():
    x, centres = noise(1300, 17), noise(50, 17, seed=1)
    labels, partial = NearestCentre(centres)(x)
    squares = cdist(x, centres, "sqeuclidean")
    np.testing.assert_array_equal(labels, squares.argmin(axis=1))
    np.testing.assert_allclose(partial + np.square(x).sum(axis=1), squares.min(axis=1), rtol=1e-4)
    sums = [x[labels == i].sum(axis=0, dtype=np.float64) for i in range(50)]
    np.testing.assert_allclose(sums_by_label(x, labels, 50), sums, atol=1e-9)


@pytest.mark.parametrize("rounded", [False, True], ids=["noise", "ties"])
def test_bounds_keep_the_nearest_centres_as_they_move(rounded):
    x, centres = noise(9000, 6), noise(70, 6, seed=1)
    if rounded:
        x, centres = x.round(), centres.round()
    assignment = Assignment(x, centres)
    for seed, step in enumerate([0, 0.3, 0.01, 0, 0.1, 2, 0.03]):
        moves = step * noise(70, 6, seed) * (noise(70, 1, seed) > 0)
        centres = centres + (np.round(4 * moves) if rounded else moves)
        assignment.move_to(centres)
        labels, found = assignment.nearest(slice(None))
        squares = cdist(x, centres, "sqeuclidean")
        np.testing.assert_array_equal(labels, squares.argmin(axis=1))
        np.testing.assert_allclose(found, squares.min(axis=1), atol=1e-4)


def test_lloyd_ends_at_a_fixed_point():
    x = noise(500, 5)
    centres, labels = lloyd(x, 12, tolerance=0)
    np.testing.assert_array_equal(labels, cdist(x, centres).argmin(axis=1))
    np.testing.assert_allclose(centres, [x[labels == i].mean(axis=0) for i in range(12)], atol=1e-6)


def test_lloyd_is_as_good_as_scikit_learns():
    x = noise(5000, 8)
    assert squared_error(x, lloyd(x, 40).labels) < 1.01 * KMeans(40, random_state=0).fit(x).inertia_


@pytest.mark.parametrize(("width", "offset"), [(6, 0), (6, 1e5), (2000, 0)])
def test_lloyd_finds_separate_groups(width, offset):
    truth = np.arange(90) % 5
    x = 20 * noise(5, width, seed=1)[truth] + noise(90, width) + np.float32(offset)
    centres, labels = lloyd(x, 5, restarts=3)
    assert adjusted_rand_score(truth, labels) == 1
    np.testing.assert_allclose(centres[labels[0]], x[truth == 0].mean(axis=0), rtol=1e-5, atol=1e-4)


def test_restarts_keep_the_least_error():
    x = noise(200, 4)
    gains = [
        squared_error(x, lloyd(x, 9, seed).labels) - squared_error(x, lloyd(x, 9, seed, restarts=8).labels)
        for seed in range(4)
    ]
    assert min(gains) > -1e-3
    assert max(gains) > 1


@given(grid_points, st.integers(1, 12))
def test_copies_share_a_cluster_and_none_is_empty(x, clusters):
    centres, labels = lloyd(x, clusters)
    assert len(centres) == len(np.unique(labels)) == min(clusters, len(np.unique(x, axis=0)))
    assert len(np.unique(np.c_[x, labels], axis=0)) == len(np.unique(x, axis=0))


def test_rare_rows_among_thousands_of_copies_fill_the_clusters():
    x = np.concatenate([np.zeros((20_000, 3), np.float32), noise(12, 3)])
    labels = lloyd(x, 10).labels
    assert len(np.unique(labels)) == 10
    assert len(np.unique(labels[:20_000])) == 1


def test_the_seed_alone_decides_the_result():
    x = noise(9000, 24)
    with threadpool_limits(1):
        alone = lloyd(x, 30, seed=3)
    with threadpool_limits(3):
        together = lloyd(x, 30, seed=3)
    np.testing.assert_array_equal(alone.centres, together.centres)
    assert not np.array_equal(alone.labels, lloyd(x, 30, seed=4).labels)


@pytest.mark.parametrize(("rows", "clusters", "message"), [(0, 2, "one vector"), (5, 0, "clusters=0")])
def test_lloyd_refuses_impossible_requests(rows, clusters, message):
    with pytest.raises(PictierError, match=message):
        lloyd(noise(rows, 2), clusters)


@pytest.mark.parametrize("seed", range(3))
def test_hartigan_makes_the_papers_transfers(seed):
    x, labels = noise(120, 6, seed), np.arange(120) % 9
    start = Clustering(np.array([x[labels == i].mean(axis=0) for i in range(9)]), labels)
    np.testing.assert_array_equal(hartigan(x, start).labels, plain_hartigan(x, labels))


def test_hartigan_improves_on_lloyds_fixed_point():
    x = noise(300, 30)
    start = lloyd(x, 20, tolerance=0)
    assert squared_error(x, hartigan(x, start).labels) < 0.99 * squared_error(x, start.labels)


@given(grid_points, st.integers(1, 6))
def test_hartigan_never_empties_a_cluster_or_adds_error(x, clusters):
    start = lloyd(x, clusters)
    labels = hartigan(x, start).labels
    assert len(np.unique(labels)) == len(start.centres)
    assert squared_error(x, labels) <= squared_error(x, start.labels) + 1e-6
