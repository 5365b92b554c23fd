import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pictier.stages.index.ranking import rank


@given(seed=st.integers(0, 999), count=st.integers(1, 150), k=st.integers(1, 150), l1=st.booleans())
def test_it_equals_brute_force(seed, count, k, l1):
    random, k = np.random.default_rng(seed), min(k, count)
    images = [random.standard_normal((count, size), np.float32) * scale for size, scale in ((7, 90), (70, 1))]
    queries = [
        x[random.integers(count, size=5)] + random.standard_normal(x.shape[1], np.float32) for x in images
    ]
    metric = "cityblock" if l1 else "euclidean"
    expected = np.sqrt(np.prod([cdist(q, x, metric) for q, x in zip(queries, images, strict=True)], axis=0))
    distances, ids = rank(tuple(images), tuple(queries), k, l1)
    assert distances == pytest.approx(np.sort(expected)[:, :k], rel=1e-4)
    assert distances == pytest.approx(np.take_along_axis(expected, ids, axis=1), rel=1e-4)


def test_images_that_are_equal_at_one_level_are_ranked_by_the_other():
    x_category, x_object = np.ones((4, 2), np.float32), np.array([[3], [0], [2], [1]], np.float32)
    distances, ids = rank((x_category, x_object), (x_category[[1]], x_object[[1]]), 4)
    assert ids.tolist() == [[1, 3, 2, 0]]
    assert distances[0, 0] == 0 < distances[0, 1]
