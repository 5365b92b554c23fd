"""Kinds that are too rare for the graph's sample of nodes, or so tight that they count as one burst."""

import numpy as np

from pictier.stages.arrays import Array, Ids, component_labels
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.self_search import neighbours_within
from pictier.stages.index.engines.vectors import AnyVectors

REACH_NEIGHBOURS = 10
_REMOTE_SHARE, _MOST_REMOTE = 0.05, 4000
_FEWEST = 12
_BURSTS = 4  # where most images come in bursts, a kind is several times the size of one
_LINKS = 5
_ISOLATION = 1.4


def rare_clusters(
    x: AnyVectors, rows: Ids, reach: Array, nodes: Engine, node_rows: Ids, burst: float
) -> list[Ids]:
    """Groups of the most remote `rows` that lie close together, and far from everything else.

    `reach` is each row's distance to its tenth nearest node, which lies outside such a kind.
    `nodes` holds x[node_rows], and stands for `burst` rows each. The groups are places in `rows`.
    """
    fewest = max(_FEWEST, _BURSTS * burst)
    remote = np.argsort(-reach, kind="stable")[: min(int(_REMOTE_SHARE * len(rows)), _MOST_REMOTE)]
    if len(remote) < fewest:
        return []
    x_remote = x[rows[remote]]
    distances, ids = neighbours_within(x_remote, _LINKS)
    sources, places = np.nonzero(_ISOLATION * distances < np.minimum(reach[remote, None], reach[remote[ids]]))
    groups = component_labels(len(remote), np.column_stack([sources, ids[sources, places]]))
    kinds = []
    for group in np.flatnonzero(np.bincount(groups) >= fewest):
        members = groups == group
        member_rows = rows[remote[members]]
        to_nodes, node_ids = nodes.search(x_remote[members], REACH_NEIGHBOURS + 1)
        outside = np.where(np.isin(node_rows[node_ids], member_rows), np.inf, to_nodes).min(axis=1)
        if np.quantile(outside, 0.1) > _ISOLATION * np.median(distances[members, -1]):
            kinds.append(remote[members])
    return kinds
