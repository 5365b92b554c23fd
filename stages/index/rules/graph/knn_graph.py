"""Which rows become nodes of the graph, how their edges are weighted, and how the other rows follow them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from xxhash import xxh3_64_intdigest

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.self_search import find_links, neighbours_within
from pictier.stages.index.engines.vectors import AnyVectors, row_blocks
from pictier.stages.index.rules.graph.leiden import Graph, undirected

# Says of pairs of rows (M, 2) whether their images plainly differ, and so are no copies of each other.
Differ: TypeAlias = Callable[[Ids], Array]

MOST_NODES = 20_000
NEAR_COPY_SPACINGS = 0.4
VOTERS = 5
SPACING_ROWS = 64  # too few to hold many near copies
_VOTE_POWER = 8
_TINY = 1e-50  # below any float32 distance


def distinct_rows(x: AnyVectors, seed: int) -> tuple[Ids, Ids]:
    """One row of each set of equal rows, and each row's place (N,) among those.

    They are shuffled by a hash of their values, so that nothing after this depends on the order of x.
    """
    values = (row for part in row_blocks(x) for row in x[part] + 0.0)  # -0 + 0 is 0
    hashes = np.fromiter((xxh3_64_intdigest(row.data, seed) for row in values), np.uint64, len(x))
    _, rows, places = np.unique(hashes, return_index=True, return_inverse=True)
    return rows, places


def spacing(x: AnyVectors, shuffled: Ids) -> float:
    """The usual distance between neighbours, in a small sample."""
    if len(shuffled) < 2:
        return 0.0
    return float(np.median(neighbours_within(x[shuffled[:SPACING_ROWS]], 1)[0]))


def link_lengths(
    x: AnyVectors, shuffled: Ids, engine: Engine | None, near: float, differ: Differ | None
) -> Array:
    """For a bounded sample, the first of `shuffled`: how far each row is from the nearest before it.

    That is infinite where the two are `near`, but their images `differ`.
    """
    parents, lengths = find_links(x[shuffled[:MOST_NODES]], engine)
    if differ and len(close := np.flatnonzero(lengths <= near)):
        lengths[close[differ(shuffled[np.column_stack([parents[close], close])])]] = np.inf
    return lengths


def edge_weights(distances: Array) -> Array:
    """(N, k) weights that add up to 1 a row: how much nearer each neighbour is than the last."""
    gaps = distances[:, -1:].astype(np.float64) * (1 + 1e-6) - distances + _TINY
    return gaps / gaps.sum(axis=1, keepdims=True)


def nearest_nodes(x: Vectors, neighbours: int, engine: Engine | None) -> tuple[Array, Ids]:
    # Among few rows, that many neighbours would reach across whole categories.
    return neighbours_within(x, min(neighbours, max(len(x) // 4, 3), len(x) - 1), engine)


def neighbour_graph(distances: Array, ids: Ids) -> Graph:
    sources = np.repeat(np.arange(len(ids)), ids.shape[1])
    return undirected(len(ids), sources, ids.ravel(), edge_weights(distances).ravel())


def weighted_vote(distances: Array, labels: Ids) -> Ids:
    """The winner among each row's neighbours' labels (Q, k). One much nearer than the rest decides alone."""
    distances, labels = distances[:, :VOTERS].astype(np.float64) + _TINY, labels[:, :VOTERS]
    weights = (distances[:, :1] / distances) ** _VOTE_POWER
    support = np.stack([(weights * (labels == label[:, None])).sum(axis=1) for label in labels.T], axis=1)
    return labels[np.arange(len(labels)), support.argmax(axis=1)]


def nearest_of_both(first: tuple[Array, Ids], second: tuple[Array, Ids], k: int) -> tuple[Array, Ids]:
    """The k nearest in two lists of distances (Q, any) and the numbers that go with them."""
    distances, numbers = np.hstack([first[0], second[0]]), np.hstack([first[1], second[1]])
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, axis=1), np.take_along_axis(numbers, order, axis=1)
