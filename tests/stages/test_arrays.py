import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from pictier.stages.arrays import component_labels, median


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=40))
def test_components_are_scipys(pairs):
    links = np.zeros((30, 30))
    for pair in pairs:
        links[pair] = 1
    expected = connected_components(links, directed=False)[1]
    np.testing.assert_array_equal(component_labels(30, np.array(pairs)), expected)


@given(st.integers(1, 40))
def test_the_median_is_numpys(length):
    x = np.random.default_rng(length).random((3, length), np.float32)
    np.testing.assert_array_equal(median(x), np.median(x, axis=1))
