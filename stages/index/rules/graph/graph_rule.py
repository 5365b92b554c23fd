"""Categories with no labels and no radius: tiers of communities in the nearest-neighbour graph."""

import math
from numbers import Real

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import PictierError, SettingTooLarge, check_count
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import engine_like
from pictier.stages.index.engines.self_search import neighbours_within
from pictier.stages.index.engines.vectors import AnyVectors, LazyVectors, as_vectors, row_blocks
from pictier.stages.index.rules.base import IncrementalRule
from pictier.stages.index.rules.graph.branches import RecursivePartitioner
from pictier.stages.index.rules.graph.knn_graph import (
    MOST_NODES,
    NEAR_COPY_SPACINGS,
    VOTERS,
    Differ,
    distinct_rows,
    link_lengths,
    nearest_nodes,
    nearest_of_both,
    neighbour_graph,
    spacing,
    weighted_vote,
)
from pictier.stages.index.rules.graph.novelty_detection import (
    SMALLEST_NOVEL_CLUSTER,
    copy_and_outlier_distances,
    in_novel_cluster,
)
from pictier.stages.index.rules.graph.rare_clusters import REACH_NEIGHBOURS, rare_clusters
from pictier.stages.index.rules.graph.tier_selection import Space, Sweep, plain_sweep
from pictier.stages.index.rules.radius import RadiusRule
from pictier.stages.index.rules.tiers import Tiers

_FEWEST_BURSTS = 8  # in a category, on average, for close rows to be bursts where no images can tell
_MARGIN = 1.25  # so that sets which are about as wide as a burst are judged whole


class GraphRule(IncrementalRule):
    """A clusterer that finds nested categories, with no need for labels, a radius or a count.

    The categories are communities in the nearest-neighbour graph. They depend neither on the order of the
    rows nor on how often a row is repeated.

    Parameters
    ----------
    granularity : float
        Multiplies the number of categories that the data suggests for the default tier.
    categories : int, optional
        The exact number of categories in the default tier. It can't be combined with `granularity`.
    neighbours : int
        How many nearest neighbours each vector is linked to.
    seed : int
        Seeds the search for communities.
    engine : Engine, optional
        Finds the nearest vectors. The default is `ExactIndex()`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The category of each fitted vector in the default tier. Category 0 has the most different vectors.
    tiers_ : ndarray of shape (n_tiers, n_samples)
        The categories in every tier, from coarse to fine.
    default_tier_ : int
        The row of `tiers_` that `labels_` is.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_blobs
    >>> from pictier.stages.index import GraphRule
    >>> x, _ = make_blobs([40, 30, 20], n_features=16, random_state=0)
    >>> np.bincount(GraphRule().fit_predict(x))
    array([40, 30, 20])
    """

    version = 4

    def __init__(
        self,
        granularity: float = 1.0,
        categories: int | None = None,
        neighbours: int = 20,
        seed: int = 0,
        engine: Engine | None = None,
    ) -> None:
        self.granularity = granularity
        self.categories = categories
        self.neighbours = neighbours
        self.seed = seed
        self.engine = engine

    def check(self) -> None:
        if not (isinstance(self.granularity, Real) and 0 < self.granularity < math.inf):
            raise PictierError(f"granularity must be a number above 0, not {self.granularity!r}.")
        if self.categories is not None:
            check_count("categories", self.categories)
            if self.granularity != 1:
                raise PictierError("Set granularity or categories, not both.")
        check_count("neighbours", self.neighbours, 2)
        check_count("seed", self.seed, 0)

    def extend(self, x: Vectors, labels: Ids) -> Ids:
        """Assign new vectors to the categories of earlier ones.

        A new vector joins its neighbours' category. It starts a new category if it is far from all earlier
        vectors, or if it is one of several new vectors that keep to themselves.

        Parameters
        ----------
        x : ndarray of shape (n_earlier + n_new, n_features)
            The earlier vectors, followed by the new ones.
        labels : ndarray of shape (n_earlier,)
            The categories of the earlier vectors.

        Returns
        -------
        ndarray of shape (n_new,)
            The categories of the new vectors.
        """
        self.check()
        x, labels = as_vectors(x), np.asarray(labels, np.int64)
        if len(labels) == len(x):
            return np.empty(0, np.int64)
        if len(labels) == 0:
            return self.find_tiers(x).labels
        old = engine_like(self.engine).adopt(x[: len(labels)])
        distinct, places = distinct_rows(x[len(labels) :], self.seed)
        new = x[len(labels) + distinct]
        near, far = copy_and_outlier_distances(old, len(new), self.seed)
        distances, ids = old.search(new, min(self.neighbours, len(labels)))
        voters, unused = labels[ids], labels.max() + 1

        novel = self._novel_nodes(new, distances, ids, labels, near)
        if len(novel):
            novel_labels = unused + self._new_categories(new[novel], labels)
            to_novel, novel_ids = engine_like(self.engine).add(new[novel]).search(new, VOTERS)
            distances, voters = nearest_of_both(
                (distances, voters), (to_novel, novel_labels[novel_ids]), VOTERS
            )
            unused = novel_labels.max() + 1
        added = weighted_vote(distances, voters)
        outliers = distances[:, 0] > far
        added[outliers] = unused + RadiusRule(far, self.engine).extend(new[outliers], labels[:0])
        return added[places]

    def find_tiers(self, x: AnyVectors, differ: Differ | None = None) -> Tiers:
        """Find the nested categories of a set of vectors, without fitting the rule.

        Apart from a few numbers for each row, it holds only a bounded number of vectors at a time.

        Parameters
        ----------
        x : ndarray of shape (n_samples, n_features)
            The vectors.
        differ : callable, optional
            Takes row numbers of shape (n_pairs, 2), and says for each pair whether the two images look
            different. That tells a burst of near-duplicates from a tight class. Without it, sets of very
            close vectors are taken for bursts if they fall into categories of many such sets.

        Returns
        -------
        categories : ndarray of shape (n_tiers, n_samples)
            The categories from coarse to fine. In each tier, category 0 has the most different vectors.
        default : int
            The number of the default tier.
        """
        self.check()
        x = x if isinstance(x, LazyVectors) else as_vectors(x)
        distinct, places = distinct_rows(x, self.seed)
        wanted = self.categories or 0
        if wanted > len(distinct):
            raise SettingTooLarge("categories", wanted, len(distinct), "there are too few different images")
        if len(distinct) < 2:
            return Tiers.single(np.zeros(len(x), np.int64))
        nodes = self._nodes(x, distinct, differ)
        if wanted > len(nodes) or len(nodes) < 2:
            nodes = np.arange(len(distinct))
        x_nodes = as_vectors(x[distinct[nodes]], trusted=True)
        among_nodes = nearest_nodes(x_nodes, self.neighbours, self.engine)
        index, depth = engine_like(self.engine).adopt(x_nodes), min(REACH_NEIGHBOURS, among_nodes[1].shape[1])
        of_nodes = self._tiers(Space(neighbour_graph(*among_nodes), x_nodes))

        # The other rows vote in the finest tier, and any node of the winner has its place in all.
        finest = of_nodes.categories[-1]
        first_nodes = np.unique(finest, return_index=True)[1]
        reach, (representatives, nearest_node) = np.empty(len(distinct)), np.full((2, len(distinct)), -1)
        reach[nodes], representatives[nodes], nearest_node[nodes] = (
            among_nodes[0][:, depth - 1],
            np.arange(len(nodes)),
            nodes,
        )
        rest = np.flatnonzero(representatives < 0)
        rest = rest[distinct[rest].argsort()]  # in the order in which they are stored
        for block in (rest[part] for part in row_blocks(x, len(rest))):
            distances, ids = index.search(x[distinct[block]], depth)
            reach[block], nearest_node[block] = distances[:, -1], nodes[ids[:, 0]]
            representatives[block] = first_nodes[weighted_vote(distances, finest[ids])]

        tiers = of_nodes.take(representatives)
        if not wanted and self.granularity == 1:  # a number that was asked for leaves no room for more
            burst = min(len(distinct), MOST_NODES) / len(nodes)
            for members in rare_clusters(x, distinct, reach, index, distinct[nodes], burst):
                nearby = np.flatnonzero(np.isin(nearest_node, members))
                tiers.categories[:, np.append(members, nearby)] = tiers.categories.max() + 1
        return tiers.largest_first().take(places)

    def _nodes(self, x: AnyVectors, distinct: Ids, differ: Differ | None) -> Ids:
        """Places in `distinct`: a bounded sample, with one row of each burst, as a burst is an island."""
        near = NEAR_COPY_SPACINGS * spacing(x, distinct)
        lengths = link_lengths(x, distinct, self.engine, near, differ)
        firsts = np.flatnonzero(lengths > _MARGIN * near)
        if not differ and 1 < len(firsts) < len(lengths) / 2:
            categories = self._sweep(x[distinct[firsts]]).best.max() + 1
            if not 1 < categories <= len(firsts) / _FEWEST_BURSTS:
                return np.arange(len(lengths))
        return np.flatnonzero(lengths > near)

    def _sweep(self, x: Vectors, most: float = math.inf) -> Sweep:
        return plain_sweep(Space.of(x, self.neighbours, self.engine), np.random.default_rng(self.seed), most)

    def _novel_nodes(self, new: Vectors, distances: Array, ids: Ids, labels: Ids, near: float) -> Ids:
        """The rows of `new` that lie in novel clusters. `distances` and `ids` are their nearest old rows."""
        unseen = np.flatnonzero(distances[:, 0] > near)
        nodes = unseen[np.flatnonzero(link_lengths(new, unseen, self.engine, near, None) > near)]
        if len(nodes) < SMALLEST_NOVEL_CLUSTER:
            return nodes[:0]
        to_new, new_ids = neighbours_within(new[nodes], min(self.neighbours, len(nodes) - 1), self.engine)
        joint = nearest_of_both(
            (distances[nodes], ids[nodes]), (to_new, new_ids + len(labels)), self.neighbours
        )
        return nodes[
            in_novel_cluster(*joint, labels, weighted_vote(distances[nodes], labels[ids[nodes]]), self.seed)
        ]

    def _new_categories(self, x: Vectors, old: Ids) -> Ids:
        """Of the novel nodes: on average half an old category's size or more, unless they lie apart."""
        if len(x) == 1:
            return np.zeros(1, np.int64)
        return self._sweep(x, round(2 * len(np.unique(old)) * len(x) / len(old))).best

    def _tiers(self, space: Space) -> Tiers:
        rng, categories = np.random.default_rng(self.seed), self.categories
        partitioner = RecursivePartitioner(plain_sweep(space, rng), self.neighbours, self.engine, rng)
        if categories is None:
            found = partitioner.tiers()
            if self.granularity == 1:
                return found
            # Rounded away from the count found, so that asking always has an effect.
            wanted = min(self.granularity * (found.labels.max() + 1), len(space.x))
            categories = math.ceil(wanted) if self.granularity > 1 else max(math.floor(wanted), 1)
        return partitioner.tiers_with(categories)
