"""Plain versions of what the index does, and awkward vectors to try it on."""

import numpy as np
from hypothesis import strategies as st
from scipy.spatial import KDTree

from pictier.stages.index import Engine, ExactIndex, HnswIndex, SearchResult, SlimTree, TwoLevelIndex
from pictier.stages.index.embeddings import Embeddings
from pictier.stages.index.engines.distance import euclidean
from pictier.stages.index.engines.vectors import as_vectors


def true_distances(queries, x, order=2):
    """(Q, N) in float64."""
    x = np.asarray(x, np.float64)
    return np.array([np.linalg.norm(x - query, order, axis=1) for query in queries]).reshape(
        len(queries), len(x)
    )


def reported_distances(queries, x):
    """(Q, N) as every engine must report them. test_distance.py holds these to the true ones."""
    x = list(as_vectors(x))
    return np.array(
        [[euclidean(query, row, np.inf) for row in x] for query in as_vectors(queries)], np.float32
    )


def best_of(distances, k):
    """The k least finite entries of each row, in (distance, id) order, padded."""
    padded = np.pad(distances, ((0, 0), (0, k)), constant_values=np.inf)
    ids = np.argsort(padded, axis=1, kind="stable")[:, :k]
    nearest = np.take_along_axis(padded, ids, axis=1).astype(np.float32)
    return nearest, np.where(np.isinf(nearest), -1, ids)


def assert_same(found, expected):
    """Of a `SearchResult`, all but the probed categories, which `scanned` stands for."""
    found, expected = (each[:4] if isinstance(each, SearchResult) else each for each in (found, expected))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def insert_one_by_one(x, radius):
    """The two-level paper's insertion, literally."""
    distances, labels = true_distances(x, x).astype(np.float32), []
    for row in range(len(x)):
        earlier = distances[row, :row]
        joins = row > 0 and float(earlier.min()) < radius
        labels.append(labels[earlier.argmin()] if joins else max(labels, default=-1) + 1)
    return np.array(labels)


def query_one_by_one(labels, to_categories, to_objects, k, probes, auto_neighbours=None):
    """What SearchResult holds, from distances (Q, N) at both levels. A left-out image is at infinity."""
    allowed, first = np.zeros(to_objects.shape, bool), []
    for query, distances in enumerate(to_categories):
        ranking = np.argsort(distances, kind="stable")[: np.isfinite(distances).sum()]
        if probes == "auto":
            probed = list(labels[ranking[:auto_neighbours]])
        else:
            probed = list(dict.fromkeys(labels[ranking].tolist()))[:probes]
        allowed[query] = np.isin(labels, probed) & np.isfinite(distances)
        first.append(probed[0] if probed else -1)
    return *best_of(np.where(allowed, to_objects, np.inf), k), first, allowed.sum(axis=1)


def clustered(count, dimensions, seed=0, clusters=6):
    """Blobs whose variance falls off along random directions, as that of real descriptors does."""
    random = np.random.default_rng(seed)
    rank = min(dimensions, 40)
    points = (
        random.normal(size=(count, rank))
        + 2 * random.normal(size=(clusters, rank))[np.arange(count) % clusters]
    )
    x = (points / np.arange(1, rank + 1)) @ random.normal(size=(rank, dimensions))
    return (x + 0.02 * random.normal(size=x.shape)).astype(np.float32)


def on_a_grid(count, dimensions, seed=0, side=4):
    """Small whole numbers: many ties and copies, and sums that float32 holds exactly."""
    return np.random.default_rng(seed).integers(side, size=(count, dimensions)).astype(np.float32)


def awkward(kind, count, dimensions):
    x, random = clustered(count, dimensions), np.random.default_rng(1)
    rows = np.arange(count)[:, None]
    return AWKWARD[kind](x, rows, random).astype(np.float32)


AWKWARD = {
    "clustered": lambda x, rows, random: x,
    "noise": lambda x, rows, random: random.normal(size=x.shape),
    "offset": lambda x, rows, random: x + 1e6,
    "far clusters": lambda x, rows, random: x + 1e4 * (rows % 3),
    "counts": lambda x, rows, random: random.poisson(np.exp(x / 4) * 10.0 ** (rows % 4)),
    "huge": lambda x, rows, random: x * 1e28,
    "tiny": lambda x, rows, random: x * 1e-30,
    "subnormal": lambda x, rows, random: x.astype(np.float64) * 1e-44,
    "every scale": lambda x, rows, random: x * 10.0 ** (rows % 50 - 25),
    "outliers": lambda x, rows, random: np.where(rows % 97 == 0, x * 1e25, x * 1e-3),
    "constant": lambda x, rows, random: np.full(x.shape, 0.3),
    "copies": lambda x, rows, random: x[random.integers(20, size=len(x))],
    "near copies": lambda x, rows, random: x[rows[:, 0] % 9] * (1 + 2e-7 * random.normal(size=x.shape)),
    "ties": lambda x, rows, random: np.round(x / 3),
}

seeds = st.integers(0, 2**16)


class KdTree(Engine):
    """An engine as a user would write it."""

    def __init__(self, leaf_size: int = 16):
        self.leaf_size = leaf_size

    def build(self, start):
        self.tree = KDTree(self.vectors_, self.leaf_size)

    def candidates(self, queries, k):
        return self.tree.query(queries, k)[1]


EXACT_ENGINES = [ExactIndex(), SlimTree()]
ENGINES = [*EXACT_ENGINES, HnswIndex()]


def search_each(x, partitions, queries, k, probes=1, engine=None, ranking="probed", **options):
    """`x` and any `queries` are pairs of arrays."""
    index = TwoLevelIndex(engine=engine, probes=probes, ranking=ranking).adopt(Embeddings.of(*x))
    return index.search_each(partitions, queries and Embeddings.of(*queries), k, **options)
