import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_reference import best_of, clustered, search_each
from scipy.spatial.distance import cdist

from pictier.stages.index.category_metric import LearnedVectors
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.index.fused_search import fused_search, whole_ranking


@given(seed=st.integers(0, 999), count=st.integers(1, 150), k=st.integers(1, 150), l1=st.booleans())
def test_it_equals_brute_force(seed, count, k, l1):
    random, k = np.random.default_rng(seed), min(k, count)
    images = [random.standard_normal((count, size), np.float32) * scale for size, scale in ((7, 90), (70, 1))]
    queries = [
        x[random.integers(count, size=5)] + random.standard_normal(x.shape[1], np.float32) for x in images
    ]
    metric = "cityblock" if l1 else "euclidean"
    expected = np.sqrt(np.prod([cdist(q, x, metric) for q, x in zip(queries, images, strict=True)], axis=0))
    distances, ids = fused_search(tuple(images), tuple(queries), k, l1)
    assert distances == pytest.approx(np.sort(expected)[:, :k], rel=1e-4)
    assert distances == pytest.approx(np.take_along_axis(expected, ids, axis=1), rel=1e-4)
    whole = whole_ranking(*(tuple(map(as_vectors, pair)) for pair in (images, queries)), l1)
    np.testing.assert_array_equal(whole[:, :k], ids)


@pytest.mark.parametrize("same", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_many_queries_get_the_start_of_the_whole_ranking(seed, same, monkeypatch):
    """Noise makes the factors disagree, more with each seed. There are ties, and queries with no metric."""
    monkeypatch.setattr("pictier.stages.index.fused_search._SPARE_DEPTH", 0)  # so that lists often fall short
    random, k = np.random.default_rng(seed), 1 + seed % 4
    hidden = random.standard_normal((2600, 4))
    factors = [
        hidden @ random.standard_normal((4, n)) + random.normal(0, seed / 4, (2600, n)) for n in (7, 20, 9)
    ]
    rows, asked = random.integers(2600, size=2600), random.integers(2600, size=1000)
    *levels, stored = (as_vectors(x[rows]) for x in factors)
    images, queries = tuple(levels), tuple(as_vectors(x[asked]) for x in levels)
    if same:
        images, queries = (images[0],) * 2, (queries[0],) * 2
    learned = LearnedVectors(stored, stored[asked] * (asked % 3 > 0)[:, None], np.full(2, 1 + seed))
    learned = learned if same or seed % 2 else None
    groups = np.arange(2600) // 4
    whole = whole_ranking(images, queries, learned=learned)
    expected = whole[groups[whole] != groups[asked, None]].reshape(1000, -1)
    found = fused_search(images, queries, k, skip=groups[asked], groups=groups, learned=learned)
    np.testing.assert_array_equal(found.ids, expected[:, :k])


def test_images_that_are_equal_at_one_level_are_ranked_by_the_other():
    x_category, x_object = np.ones((4, 2), np.float32), np.array([[3], [0], [2], [1]], np.float32)
    distances, ids = fused_search((x_category, x_object), (x_category[[1]], x_object[[1]]), 4)
    assert ids.tolist() == [[1, 3, 2, 0]]
    assert distances[0, 0] == 0 < distances[0, 1]


@pytest.mark.parametrize("same", [False, True])
def test_each_image_leaves_out_its_group_and_gets_its_nearest_images_category(same):
    x = (clustered(200, 9),) * 2 if same else (clustered(200, 9), clustered(200, 5, seed=1))
    groups, categories = np.arange(200) // 4, np.arange(200) % 7 * 3
    distances = np.sqrt(cdist(x[0], x[0]) * cdist(x[1], x[1]))
    distances[groups[:, None] == groups] = np.inf
    (found,) = search_each(x, [categories], None, 5, ranking="fused", groups=groups)
    np.testing.assert_array_equal(found.ids, best_of(distances, 5)[1])
    np.testing.assert_array_equal(found.categories, categories[distances.argmin(axis=1)])
