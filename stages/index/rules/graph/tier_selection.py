"""Picks a few partitions of the resolution sweep as tiers, and makes them nest around the default one."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, component_labels, members_of
from pictier.stages.codebook.kmeans import means_by_label
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.rules.graph.knn_graph import nearest_nodes, neighbour_graph
from pictier.stages.index.rules.graph.leiden import Graph, compact, contract, leiden, sources_of, subgraph
from pictier.stages.index.rules.graph.partition_quality import Support, beats_noise, partition_scores
from pictier.stages.index.rules.graph.resolution_sweep import RESOLUTIONS, consensus_sweep, intersection
from pictier.stages.index.rules.tiers import Tiers

MOST_TIERS = 4  # from one sweep
_STEP = 2.2  # between two partitions' numbers of categories
_LEAST_STEP = 1.2  # between two tiers', once the splits that noise could give are undone
_COARSER_SHARE = 0.5  # of the best partition's score
_NEGLIGIBLE_SHARE = 0.005  # of the smaller category's weight
_ROWS_A_CHILD = 60  # for the silhouette
_CENTRE_GAP = 1.5
_MOST_CENTRES = 2000


class Space(NamedTuple):
    graph: Graph
    x: Vectors  # its nodes, in a shuffled order

    @classmethod
    def of(cls, x: Vectors, neighbours: int, engine: Engine | None) -> Self:
        return cls(neighbour_graph(*nearest_nodes(x, neighbours, engine)), x)


class Sweep(NamedTuple):
    """A space's partitions at each resolution, fine to coarse, with their scores."""

    space: Space
    resolutions: Sequence[float]
    partitions: list[Ids]
    scores: Array
    best: Ids


def plain_sweep(space: Space, rng: np.random.Generator, most: float = np.inf) -> Sweep:
    """The best has the best score of those with at most that many categories; the coarsest, if they tie."""
    partitions, support = consensus_sweep(space.graph, rng), Support(*space)
    scores = partition_scores(partitions, np.array(list(map(support, partitions))))
    allowed = scores * [_count(partition) <= most for partition in partitions]
    best = without_noise_splits(partitions[::-1][allowed[::-1].argmax()], space)
    return Sweep(space, RESOLUTIONS, partitions, scores, best)


def nested_tiers(default: Ids, sweep: Sweep, plain: Space, rng: np.random.Generator) -> Tiers:
    """A learned metric finds structure even in noise, so finer tiers must beat noise in the `plain` space."""
    (graph, x), resolutions = sweep.space, sweep.resolutions
    finer_steps, coarser_steps = _other_steps(_count(default), sweep.partitions, sweep.scores)
    finer, coarser = [default], [default]
    for step in finer_steps:
        divided = _divided(finer[-1], sweep.partitions[step], resolutions[step], graph, rng)
        if _count(split := _significant(divided, finer[-1], *plain)) >= _LEAST_STEP * _count(finer[-1]):
            finer.append(split)
    for step in coarser_steps:
        merged = leiden(contract(graph, coarser[-1]), resolutions[step], rng)[coarser[-1]]
        if 1 < _count(merged) <= _count(coarser[-1]) / _LEAST_STEP:
            coarser.append(merged)
    while len(finer) + len(coarser) <= MOST_TIERS and (joined := _joined_centres(coarser[-1], x)) is not None:
        coarser.append(joined)
    return Tiers(np.array([*coarser[::-1], *finer[1:]]), len(coarser) - 1)


def distinct_tiers(tiers: Tiers) -> Tiers:
    """Without the tiers that differ too little from the next one out from the default, or from the first."""
    counts, kept = [_count(tier) for tier in tiers.categories], [tiers.default]
    for tier in range(tiers.default + 1, len(counts)):
        if counts[tier] >= _LEAST_STEP * counts[kept[-1]]:
            kept.append(tier)
    for tier in reversed(range(tiers.default)):
        if _LEAST_STEP * counts[tier] <= counts[kept[0]] and (not tier or counts[tier] >= _STEP * counts[0]):
            kept.insert(0, tier)
    return Tiers(tiers.categories[kept], kept.index(tiers.default))


def without_noise_splits(labels: Ids, space: Space) -> Ids:
    """Makes one category of each island of the graph that divides no better than noise does."""
    links = contract(space.graph, labels)
    sources = sources_of(links)
    bridges = links.weights > _NEGLIGIBLE_SHARE * np.minimum(
        links.masses[sources], links.masses[links.targets]
    )
    islands = component_labels(len(links.masses), np.column_stack([sources, links.targets])[bridges])
    return _significant(labels, islands[labels], *space)


def _count(labels: Ids) -> int:
    return int(labels.max()) + 1


def _other_steps(default_count: int, partitions: list[Ids], scores: Array) -> tuple[list[int], list[int]]:
    """The best partitions that differ enough in size: finer and coarser, each from the default out."""
    counts, steps = [default_count], []
    for step in np.argsort(-scores, kind="stable").tolist():
        count = _count(partitions[step])
        least = _COARSER_SHARE * scores.max() if count < default_count else 0
        differs = all(max(count / other, other / count) >= _STEP for other in counts)
        if scores[step] > least and differs and len(counts) < MOST_TIERS:
            counts.append(count)
            steps.append(step)
    if len(counts) < MOST_TIERS and _count(partitions[0]) >= _STEP**0.5 * max(counts):
        steps.append(0)  # room that is left goes to the finest partition
    finer = sorted((step for step in steps if _count(partitions[step]) > default_count), reverse=True)
    return finer, sorted(set(steps) - set(finer))


def _divided(parents: Ids, partition: Ids, resolution: float, graph: Graph, rng: np.random.Generator) -> Ids:
    """The partition, cut at the parents' borders. The slivers that this leaves join a sibling."""
    inside = parents[sources_of(graph)] == parents[graph.targets]
    starts = np.append(0, np.cumsum(inside))[graph.starts]
    within = Graph(starts, graph.targets[inside], graph.weights[inside], graph.masses)
    return leiden(within, resolution, rng, intersection(parents, partition))


def _significant(children: Ids, parents: Ids, graph: Graph, x: Vectors) -> Ids:
    """Undoes the division of each parent that divides no better than noise does."""
    kept = children.copy()
    for members in members_of(parents):
        division = compact(children[members])
        if not division.any():
            continue
        whole = (graph, x) if len(members) == len(x) else (subgraph(graph, members), x[members])
        if not beats_noise(
            Support(*whole, _ROWS_A_CHILD * _count(division))(division), len(members), x.shape[1]
        ):
            kept[members] = children[members[0]]
    return compact(kept)


def _joined_centres(labels: Ids, x: Vectors) -> Ids | None:
    """No edge joins categories that lie far apart, but their centres may form groups, with a clear gap."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if not 4 <= _count(labels) <= _MOST_CENTRES:
        return None
    merges = linkage(means_by_label(x, labels, _count(labels)), "average")
    heights = merges[_count(labels) // 2 - 1 :, 2]  # from where about half of the categories are left
    gaps = np.flatnonzero(heights[1:] > _CENTRE_GAP * heights[:-1])
    return (
        compact(fcluster(merges, heights[gaps[0]], "distance").astype(np.int64))[labels]
        if len(gaps)
        else None
    )
