from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from pictier.stages.index.rules.graph.leiden import contract, leiden, undirected
from pictier.stages.index.rules.graph.partition_quality import modularity

seeds = st.integers(0, 10_000)


def random_graph(seed, nodes=40, edges=90):
    """A graph with parallel edges and perhaps lone nodes, and the same as a dense matrix."""
    rng = np.random.default_rng(seed)
    sources = rng.integers(nodes, size=edges)
    targets = (sources + rng.integers(1, nodes, size=edges)) % nodes
    weights, dense = rng.uniform(0.1, 1, edges), np.zeros((nodes, nodes))
    np.add.at(dense, (sources, targets), weights)
    return undirected(nodes, sources, targets, weights), dense + dense.T


def dense_modularity(dense, labels, resolution):
    degrees, labels = dense.sum(axis=1), np.asarray(labels)
    gains = dense - resolution * np.outer(degrees, degrees) / dense.sum()
    return gains[labels[:, None] == labels].sum() / dense.sum()


@given(seeds)
def test_contraction_and_worth_match_dense_algebra(seed):
    graph, dense = random_graph(seed)
    labels = np.random.default_rng(seed).permutation(40) % 6
    expected = np.eye(6)[labels].T @ dense @ np.eye(6)[labels]
    small, found = contract(graph, labels), np.diag(np.diag(expected))
    found[np.repeat(np.arange(6), np.diff(small.starts)), small.targets] = small.weights
    np.testing.assert_allclose(found, expected)
    np.testing.assert_allclose(small.masses, expected.sum(axis=1))
    shares = expected / expected.sum()
    assert modularity(graph, labels) == pytest.approx(shares.trace() - (shares.sum(axis=1) ** 2).sum())


@given(seeds, st.sampled_from([0.1, 1.0, 4.0]))
def test_communities_are_connected_and_a_second_pass_loses_nothing(seed, resolution):
    graph, dense = random_graph(seed)
    labels = leiden(graph, resolution, np.random.default_rng(seed))
    assert connected_components(dense * (labels[:, None] == labels))[0] == labels.max() + 1
    again = leiden(graph, resolution, np.random.default_rng(seed + 1), labels)
    assert dense_modularity(dense, again, resolution) >= dense_modularity(dense, labels, resolution) - 1e-9


def test_small_graphs_come_close_to_the_best_of_all_partitions():
    shortfalls = []
    for seed in range(8):
        graph, dense = random_graph(seed, nodes=7, edges=10)
        best = max(dense_modularity(dense, (0, *rest), 1) for rest in product(range(3), repeat=6))
        shortfalls.append(best - dense_modularity(dense, leiden(graph, 1, np.random.default_rng(0)), 1))
    assert np.median(shortfalls) < 1e-9
    assert max(shortfalls) < 0.05


def test_a_ring_of_cliques_is_cut_between_them():
    clique = np.arange(48) // 6
    sources, targets = np.nonzero(np.triu(clique[:, None] == clique, 1))
    bridges = np.arange(0, 48, 6)
    sources, targets = np.append(sources, bridges), np.append(targets, (bridges + 7) % 48)
    labels = leiden(undirected(48, sources, targets, np.ones(len(sources))), 1, np.random.default_rng(0))
    assert adjusted_rand_score(clique, labels) == 1
