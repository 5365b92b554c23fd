"""Which of the images that come later are of a kind that no category holds."""

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.rules.graph.knn_graph import (
    NEAR_COPY_SPACINGS,
    distinct_rows,
    edge_weights,
    spacing,
)
from pictier.stages.index.rules.graph.leiden import leiden, sources_of, undirected

SMALLEST_NOVEL_CLUSTER = 5
_MOST_MIXING = 0.5
_LEAST_RESOLUTION = 0.1
_SCALE_ROWS = 128
_SCALE_NEIGHBOURS = 10
_LONELY_QUANTILE = 0.95
_FAR_FACTOR = 1.25
_FAR_GROWTH = 0.025


def copy_and_outlier_distances(old: Engine, new_rows: int, seed: int) -> tuple[float, float]:
    """Up to the first distance from the stored rows lies a near copy; beyond the second, an outlier.

    An outlier is well beyond the distance at which even the lonelier of those rows have a neighbour.
    The bar rises with the number of new rows, since a large batch holds more outliers by chance.
    """
    sample = old.vectors_[np.random.default_rng(seed).permutation(old.count)[:_SCALE_ROWS]]
    usual = spacing(sample, distinct_rows(sample, seed)[0])
    if usual == 0:
        return 0.0, np.inf
    near = NEAR_COPY_SPACINGS * usual
    distances, _ = old.search(sample, _SCALE_NEIGHBOURS)
    to_another = np.where(distances > near, distances, np.inf).min(axis=1)
    to_another[np.isinf(to_another)] = usual
    return near, _FAR_FACTOR * new_rows**_FAR_GROWTH * float(np.quantile(to_another, _LONELY_QUANTILE))


def in_novel_cluster(distances: Array, ids: Ids, labels: Ids, nearest_category: Ids, seed: int) -> Array:
    """Marks the M new rows that keep to themselves, however near the old ones they lie.

    `distances` and `ids` (M, k) are their neighbours among the old rows, which have `labels`, and then the
    new ones. If they were just more of their `nearest_category`, old and new rows would be their neighbours
    in proportion to that category's old and new members. A new kind is a community that falls far short.
    """
    weights, is_new = edge_weights(distances), ids >= len(labels)
    to_old = (weights * ~is_new).sum(axis=1)
    sources, targets = np.nonzero(is_new)[0], ids[is_new] - len(labels)
    graph = undirected(len(ids), sources, targets, weights[is_new])
    # Where old rows are scarce, a small community could lack them by chance.
    resolution = max(len(labels) / (len(labels) + len(ids)), _LEAST_RESOLUTION)
    groups = leiden(graph, resolution, np.random.default_rng(seed))

    old_members = np.bincount(labels)[nearest_category]
    expected = old_members / (old_members + np.bincount(nearest_category)[nearest_category] - 1)
    # Of a category with few old rows, all may happen to be outliers that nothing counts as a neighbour.
    expected *= old_members / (old_members + SMALLEST_NOVEL_CLUSTER)
    apart = np.bincount(groups, to_old) < _MOST_MIXING * np.bincount(groups, expected)
    in_kind = (apart & (np.bincount(groups) >= SMALLEST_NOVEL_CLUSTER))[groups]

    # A row at the rim goes by which is likelier to put a new row there: the kind, or the rest of the batch,
    # which is spread as the old rows are.
    ends = sources_of(graph)
    to_kind = np.bincount(ends, graph.weights * in_kind[graph.targets], len(ids)) / 2
    return to_kind > to_old * np.count_nonzero(~in_kind) / len(labels)
