"""Finds categories recursively: broad ones first, and then each one's own, in a metric learned inside it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, members_of, unit_length
from pictier.stages.codebook.kmeans import means_by_label
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.neighbour_metric import FEWEST_TO_LEARN, NeighbourMetric
from pictier.stages.index.rules.graph.knn_graph import nearest_nodes, neighbour_graph
from pictier.stages.index.rules.graph.leiden import Graph, compact, contract, sources_of
from pictier.stages.index.rules.graph.partition_quality import Support, learned_partition_scores, most_agreed
from pictier.stages.index.rules.graph.resolution_sweep import (
    consensus_sweep,
    resolutions_for,
    with_category_count,
)
from pictier.stages.index.rules.graph.tier_selection import (
    Space,
    Sweep,
    distinct_tiers,
    nested_tiers,
    without_noise_splits,
)
from pictier.stages.index.rules.tiers import Tiers, joined_branches
from pictier.stages.threads import blas_threads_as_pool

# The first six were chosen on the development sets. docs/results/categories.md says what each is worth.
# A metric is learned only if the plain distance gives a partition with this support, as pretrained models do.
# GIST and Fisher vectors mostly don't, and a metric makes their few, broad categories worse.
_LEAST_SUPPORT, _LEAST_SUPPORT_IF_SMALL = 0.6, 0.65
_SCORED_NEIGHBOURS = 8  # with more, a small class could not hold its members' neighbours
_NEAR_TIE = 0.9  # broad categories are formed from the finest partition with this share of the best score
_LEAST_SILHOUETTE = 0.4  # of broad categories, as a share of that of their parts
_CUT_PRICE = 5  # what broad categories pay in silhouette for the share of the edges' weight between them

_MOST_CUT = 0.01  # categories "lie apart" if no more of the edges' weight lies between them
_FEWEST_CHILDREN = 4  # categories are "broad" if they have this many parts, on average
_MANY_CHILDREN = 16  # with so many parts each, categories that lie apart are too broad to be the default
# A metric fits so few nodes so closely that it would cut up categories with no more than this weight between
# them. Chosen on drawn textures.
_CLEAN_NODES, _CLEAN_CUT = 300, 0.02
_SMALL = 1000  # nodes; among fewer, every descriptor's support is higher

_MOST_CHILDREN = 128  # more are grouped in any case, as one metric and one resolution can't suit them all
_MOST_BRANCHES = 32
# Among more nodes, the finer tiers come from their parent's metric, which halves the time.
_MOST_NODES_FOR_FINER_METRICS = 10_000
_FINER = 16  # times the resolutions, for a second sweep if the finest partition of the first is its best


class _Spaces(NamedTuple):
    """Some nodes, by the plain distance and by their own metric."""

    plain: Space
    learned: Space
    closest: Graph  # in that metric, with fewer neighbours


class RecursivePartitioner:
    """Finds the tiers of one fit, from a sweep of all its nodes by the `plain` distance.

    `neighbours` and `engine` are those of the graphs.
    """

    def __init__(
        self, plain: Sweep, neighbours: int, engine: Engine | None, rng: np.random.Generator
    ) -> None:
        self._plain, self._neighbours, self._engine, self._rng = plain, neighbours, engine, rng

    def tiers(self) -> Tiers:
        """The tiers that the data suggests."""
        plain = self._plain
        if self._may_learn():
            return distinct_tiers(self._branches(self._whole, plain.best.max() + 1))
        return nested_tiers(plain.best, plain, plain.space, self._rng)

    def tiers_with(self, categories: int) -> Tiers:
        """Tiers whose default one has exactly that many categories."""
        plain = self._plain
        sweep = self._learned_sweep(self._whole) if self._may_learn() else plain
        default = with_category_count(categories, sweep.partitions, *sweep.space, self._rng)
        return nested_tiers(default, sweep, plain.space, self._rng)

    @cached_property
    def _whole(self) -> _Spaces:
        return self._with_learned(self._plain.space)

    def _spaces(self, x: Vectors) -> _Spaces:
        return self._with_learned(Space.of(x, self._neighbours, self._engine))

    def _with_learned(self, plain: Space) -> _Spaces:
        x = NeighbourMetric().fit_transform(plain.x)
        distances, ids = nearest_nodes(x, self._neighbours, self._engine)
        closest = neighbour_graph(distances[:, :_SCORED_NEIGHBOURS], ids[:, :_SCORED_NEIGHBOURS])
        return _Spaces(plain, Space(neighbour_graph(distances, ids), x), closest)

    def _may_learn(self) -> bool:
        (graph, x), best = self._plain.space, self._plain.best
        is_clean = len(x) < _CLEAN_NODES and _cut_share(graph, best) <= _CLEAN_CUT
        least = _LEAST_SUPPORT_IF_SMALL if len(x) < _SMALL else _LEAST_SUPPORT
        return len(x) >= FEWEST_TO_LEARN and not is_clean and Support(graph, x)(best) >= least

    def _branches(self, spaces: _Spaces, fewest: int) -> Tiers:
        plain, learned = spaces.plain, self._learned_sweep(spaces, fewest)
        # Broad categories may score as well as their parts do.
        scores = _with_floor(learned.scores, learned.partitions, fewest)
        finest = learned.partitions[np.argmax(scores >= _NEAR_TIE * scores.max())]
        first = max(learned.best, without_noise_splits(finest, plain), key=np.max)
        broad = _broad_categories(first, plain)
        if broad is None or np.bincount(broad).max() < FEWEST_TO_LEARN:
            return self._with_finer_branches(nested_tiers(learned.best, learned, plain, self._rng), plain)
        branches = []
        for rows in members_of(broad):
            found = Tiers.single(compact(first[rows]))
            if len(rows) >= FEWEST_TO_LEARN and found.labels.max() + 1 >= _FEWEST_CHILDREN:
                found = self._branches(self._spaces(plain.x[rows]), found.labels.max() + 1)
            branches.append((rows, found))
        return joined_branches(Tiers.single(broad), branches, keep_default=False)

    def _with_finer_branches(self, tiers: Tiers, space: Space) -> Tiers:
        """Each large category of the default tier is divided again, in its own metric.

        If those categories lie wholly apart, and have many parts each, they are broad ones after all.
        """
        x, branches, children = space.x, [], 0.0
        lie_apart = _cut_share(space.graph, tiers.labels) <= _MOST_CUT
        if not lie_apart and len(self._plain.space.x) > _MOST_NODES_FOR_FINER_METRICS:
            return tiers

        def spaces_of(rows: Ids) -> _Spaces | None:
            return self._spaces(x[rows]) if FEWEST_TO_LEARN <= len(rows) < len(x) else None

        members = members_of(tiers.labels)
        with blas_threads_as_pool() as spread:  # the sweeps stay in order, as they share the random numbers
            for rows, spaces in zip(members, spread(spaces_of, members), strict=True):
                finer = Tiers(tiers.categories[tiers.default :, rows])
                if spaces:
                    learned = self._learned_sweep(spaces)
                    found = nested_tiers(learned.best, learned, spaces.plain, self._rng)
                    finer = Tiers(found.categories[found.default :])
                    children += (finer.labels.max() + 1) * len(rows) / len(x)
                branches.append((rows, finer))
        above = Tiers(tiers.categories[: tiers.default + 1], tiers.default)
        return joined_branches(above, branches, not (lie_apart and children >= _MANY_CHILDREN))

    def _learned_sweep(self, spaces: _Spaces, fewest: int = 1) -> Sweep:
        """A sweep in the metric of these nodes, among which an earlier one found `fewest` categories."""
        plain, space, closest = spaces
        resolutions = resolutions_for(len(plain.x))
        for scale in (1, _FINER):
            resolutions = [scale * resolution for resolution in resolutions]
            partitions = consensus_sweep(space.graph, self._rng, resolutions)
            scores = learned_partition_scores(partitions, closest, plain.x)
            if scores.argmax() or not scores.any():
                break
        agreed = most_agreed(partitions, _with_floor(scores, partitions, fewest))
        best = without_noise_splits(_by_nearest_centre(agreed, space), plain)
        return Sweep(space, resolutions, partitions, scores, best)


def _with_floor(scores: Array, partitions: list[Ids], fewest: int) -> Array:
    """A partition loses in proportion as it has fewer categories. Those belong to a coarser tier."""
    return scores * [min((partition.max() + 1) / fewest, 1) for partition in partitions]


def _by_nearest_centre(labels: Ids, space: Space) -> Ids:
    """A node at a border has few edges to go by, so it takes the nearest of its neighbours' centres."""
    (graph, x), sources = space, sources_of(space.graph)
    nearest = (x @ unit_length(means_by_label(x, labels, labels.max() + 1)).T).argmax(axis=1)
    linked = np.bincount(sources, labels[graph.targets] == nearest[sources], len(x))
    return compact(np.where(linked, nearest, labels))


def _broad_categories(labels: Ids, space: Space) -> Ids | None:
    """Groups of these categories that lie apart, or None.

    The centres are merged by average linkage. Of the cuts that part almost no neighbours, the one with the
    best silhouette is taken, at a price for those that it parts.
    """
    from scipy.cluster.hierarchy import cut_tree, linkage

    count, x = labels.max() + 1, space.x
    # A few categories of a large set may be broad themselves, which `_with_finer_branches` finds out.
    children = _FEWEST_CHILDREN if len(x) < _SMALL else 2 * _FEWEST_CHILDREN
    if (most := min(count // children, _MOST_BRANCHES)) < 2:
        return None
    support = Support(*space)
    centres = means_by_label(x, labels, count) - x.mean(axis=0, dtype=np.float64)
    merges = linkage(unit_length(centres), "average", "sqeuclidean")
    cuts = [cut[labels] for cut in cut_tree(merges, range(2, most + 1)).T.astype(np.int64)]
    parted = np.array([_cut_share(space.graph, cut) for cut in cuts])
    scores = np.array(list(map(support.silhouette, cuts))) - _CUT_PRICE * parted
    allowed = (parted <= _MOST_CUT) & (scores >= _LEAST_SILHOUETTE * support.silhouette(labels))
    if not allowed.any() and count > _MOST_CHILDREN:
        allowed[: count // _MOST_BRANCHES - 1] = True
    return cuts[np.where(allowed, scores, -np.inf).argmax()] if allowed.any() else None


def _cut_share(graph: Graph, labels: Ids) -> float:
    return float(contract(graph, labels).weights.sum() / graph.masses.sum())
