"""Categories with no labels and no radius: the steadiest communities of the nearest-neighbour graph."""

import math
from numbers import Real

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.checks import check_count
from pictier.stages.errors import PictierError, SettingTooLarge
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import engine_like
from pictier.stages.index.engines.links import neighbours_within
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.index.rules.graph.ladder import exactly, ladder, steadiest
from pictier.stages.index.rules.graph.neighbours import (
    NEAR_COPY_SPACINGS,
    VOTERS,
    choose_nodes,
    distinct_rows,
    nearest_of_both,
    neighbour_graph,
    spacing,
    weighted_vote,
)
from pictier.stages.index.rules.graph.novelty import FEWEST_OF_A_KIND, near_and_far, of_a_new_kind
from pictier.stages.index.rules.incremental import IncrementalRule
from pictier.stages.index.rules.radius import RadiusRule


class GraphRule(IncrementalRule):
    """`granularity` multiplies the number of categories that the data suggests; `categories` replaces it.

    The categories depend neither on the order of the rows nor on how often a row is repeated.
    """

    version = 1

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
        """The categories of the rows of x that come after those with `labels`.

        A row joins its neighbours' category, unless it is one of a new kind or far from all.
        """
        self.check()
        x, labels = as_vectors(x), np.asarray(labels, np.int64)
        if len(labels) == len(x):
            return np.empty(0, np.int64)
        if len(labels) == 0:
            return self._group(x)
        old = engine_like(self.engine).adopt(x[: len(labels)])
        distinct, places = distinct_rows(x[len(labels) :], self.seed)
        new = x[len(labels) + distinct]
        near, far = near_and_far(old, len(new), self.seed)
        distances, ids = old.search(new, min(self.neighbours, len(labels)))
        voters, unused = labels[ids], labels.max() + 1

        founders = self._founders(new, distances, ids, labels, near)
        if len(founders):
            share = len(founders) / (len(founders) + len(labels))
            founded = unused + self._communities(new[founders], None, share)
            to_founders, founder_ids = engine_like(self.engine).add(new[founders]).search(new, VOTERS)
            distances, voters = nearest_of_both(
                (distances, voters), (to_founders, founded[founder_ids]), VOTERS
            )
            unused = founded.max() + 1
        added = weighted_vote(distances, voters)
        strangers = distances[:, 0] > far
        added[strangers] = unused + RadiusRule(far, self.engine).extend(new[strangers], labels[:0])
        return added[places]

    def _group(self, x: Vectors) -> Ids:
        """Categories (N,) of the rows of x, numbered from the one with the most different rows."""
        distinct, places = distinct_rows(x, self.seed)
        wanted = self.categories or 0
        if wanted > len(distinct):
            raise SettingTooLarge("categories", wanted, len(distinct), "there are too few different images")
        if len(distinct) < 2:
            return np.zeros(len(x), np.int64)
        nodes = choose_nodes(x, distinct, NEAR_COPY_SPACINGS * spacing(x, distinct), self.engine)
        if wanted > len(nodes):
            nodes = np.arange(len(distinct))
        x_nodes = x[distinct[nodes]]
        labels = np.full(len(distinct), -1)
        labels[nodes] = self._communities(x_nodes, self.categories)
        rest = np.flatnonzero(labels < 0)
        distances, ids = engine_like(self.engine).add(x_nodes).search(x[distinct[rest]], VOTERS)
        labels[rest] = weighted_vote(distances, labels[nodes[ids]])
        return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels[places]]

    def _founders(self, new: Vectors, distances: Array, ids: Ids, labels: Ids, near: float) -> Ids:
        """The rows of `new` that stand for new kinds. `distances` and `ids` are their nearest old rows."""
        unseen = np.flatnonzero(distances[:, 0] > near)
        nodes = unseen[choose_nodes(new, unseen, near, self.engine)]
        if len(nodes) < FEWEST_OF_A_KIND:
            return nodes[:0]
        to_new, new_ids = neighbours_within(new[nodes], min(self.neighbours, len(nodes) - 1), self.engine)
        joint = nearest_of_both(
            (distances[nodes], ids[nodes]), (to_new, new_ids + len(labels)), self.neighbours
        )
        return nodes[
            of_a_new_kind(*joint, labels, weighted_vote(distances[nodes], labels[ids[nodes]]), self.seed)
        ]

    def _communities(self, x: Vectors, categories: int | None, share: float = 1.0) -> Ids:
        if len(x) == 1:
            return np.zeros(1, np.int64)
        graph, rng = neighbour_graph(x, self.neighbours, self.engine), np.random.default_rng(self.seed)
        rungs = ladder(graph, rng, share)
        if categories is None:
            labels = steadiest(rungs, graph)
            if self.granularity == 1:
                return labels
            # Rounded away from the count found, so that asking always has an effect.
            wanted = min(self.granularity * (labels.max() + 1), len(x))
            categories = math.ceil(wanted) if self.granularity > 1 else max(math.floor(wanted), 1)
        return exactly(categories, rungs, graph, x, rng)
