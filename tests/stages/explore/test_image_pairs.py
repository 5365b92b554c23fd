import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from pictier.stages.explore.image_pairs import connected_pairs


def pairs_among(x, k):
    return connected_pairs((x := x.astype(np.float32), x), k)


def edges(graph):
    return {(min(pair), max(pair)) for pair in zip(*graph.nonzero(), strict=True)}


def clumps(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 30, 8)
    return np.repeat(random.normal(0, 30, (8, 3)), sizes, axis=0) + random.normal(size=(sizes.sum(), 3))


@pytest.mark.parametrize("seed", range(5))
def test_one_neighbour_gives_the_minimum_spanning_tree(seed):
    x = clumps(seed)
    assert set(map(tuple, pairs_among(x, 1))) == edges(minimum_spanning_tree(cdist(x, x)))


@pytest.mark.parametrize("seed", range(5))
def test_the_nearest_are_kept_and_few_more_join_the_parts(seed):
    x, k = clumps(seed), 4
    pairs, graph = pairs_among(x, k), kneighbors_graph(x, k)
    parts = connected_components(graph)[0]
    assert parts > 1 and edges(graph) < set(map(tuple, pairs))
    assert len(pairs) <= len(edges(graph)) + 2 * k * parts
    assert connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(x), len(x))))[0] == 1


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_few_equal_images_give_every_pair_once(count):
    assert pairs_among(np.zeros((count, 2)), 9).tolist() == [
        [a, b] for a in range(count) for b in range(a + 1, count)
    ]
