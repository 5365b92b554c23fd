"""The two-level index. Experiments, collections and saved models all group and search through it."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Literal, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.errors import PictierError, check_choice, check_count
from pictier.stages.estimator import Estimator
from pictier.stages.index import grouping
from pictier.stages.index.category_metric import CategoryMetric, LearnedVectors
from pictier.stages.index.embeddings import Embeddings, Pair, as_pair, concatenate
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import engine_like
from pictier.stages.index.engines.top_k import Neighbours
from pictier.stages.index.fused_search import fused_search
from pictier.stages.index.probed_search import Partition, ProbedSearch, Probes, SearchResult, check_probes
from pictier.stages.index.rules.apply_rule import default_probes
from pictier.stages.index.rules.graph.graph_rule import GraphRule
from pictier.stages.index.rules.graph.knn_graph import Differ
from pictier.stages.index.rules.radius import RadiusRule
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.index.store_search import MOST_BOUNDED_QUERIES, StoreSearch, VectorStore
from pictier.stages.protocols import Checked, Rule

Ranking = Literal["probed", "fused"]
RANKINGS = ("probed", "fused")
_ROWS_READ = 2000  # for one query in a large store, at most


class TwoLevelIndex(Estimator):
    """An index that groups images into categories, and finds the neighbours of a query.

    Each image has two vectors. Its category vector decides which category it joins, and its object vector
    ranks it inside that category. The same array may serve as both.

    Parameters
    ----------
    radius : float, optional
        Selects the two-level paper's rule with this radius. It is short for `rule=RadiusRule(radius)`.
    rule : Rule, optional
        Forms the categories. Any scikit-learn clusterer will do. The default is `GraphRule()`.
    engine : Engine, optional
        Finds the nearest vectors at each level. The default is `ExactIndex()`.
    probes : int or "auto", optional
        How many categories a probed search looks in. "auto" takes those of the query's 10 nearest category
        vectors. The default is 1 with the radius rule, and "auto" with any other.
    ranking : {"probed", "fused"}
        "probed" ranks the images of a query's nearest categories by their object vectors, as the paper does.
        "fused" ranks all images, as a collection does. It uses a geometric mean of both levels' distances
        and, with any rule but the paper's, of the distance in a metric that is learned from the categories.
    blend : bool or float
        Whether the rule also sees the object vectors. A number sets their weight.

    Attributes
    ----------
    labels_ : ndarray of shape (n_images,)
        The category of each indexed image, in the default tier.
    tiers_ : Tiers
        Its `categories`, of shape (n_tiers, n_images), are the nested categories from coarse to fine. Its
        `default` is the number of the default tier.

    Examples
    --------
    >>> import numpy as np
    >>> from pictier.stages.index import TwoLevelIndex
    >>> x = np.array([[0, 0], [0, 1], [9, 9], [9, 8]], np.float32)
    >>> index = TwoLevelIndex(radius=2).fit(x, x)
    >>> index.labels_
    array([0, 0, 1, 1])

    The first image's category holds only two images, so a probed search finds no third neighbour.

    >>> distances, ids = index.search(x[:1], x[:1], k=3)
    >>> ids
    array([[ 0,  1, -1]])
    """

    version = 4

    tiers_: Tiers
    metric_: CategoryMetric | None = None
    _vectors: "_InMemory | None" = None
    _store: VectorStore | None = None

    def __init__(
        self,
        radius: float | None = None,
        *,
        rule: Rule | None = None,
        engine: Engine | None = None,
        probes: Probes | None = None,
        ranking: Ranking = "probed",
        blend: bool | float = False,
    ) -> None:
        self.radius = radius
        self.rule = rule
        self.engine = engine
        self.probes = probes
        self.ranking = ranking
        self.blend = blend

    def check(self) -> None:
        if self.radius is not None and self.rule is not None:
            raise PictierError("Give a radius or a rule, not both.")
        if isinstance(rule := self._rule(), Checked):
            rule.check()
        engine_like(self.engine).check()
        check_probes(self._probes())
        check_choice("ranking", self.ranking, RANKINGS)

    @property
    def labels_(self) -> Ids:
        return self.tiers_.labels

    @property
    def embeddings_(self) -> Embeddings:
        return self._fitted().images

    def fit(self, x_category: Vectors, x_object: Vectors) -> Self:
        """Index a set of images and group them into categories.

        The index keeps the arrays without copying them, so do not change them afterwards.

        Parameters
        ----------
        x_category : ndarray of shape (n_images, n_category_values)
            The category vectors. An image's row number becomes its id.
        x_object : ndarray of shape (n_images, n_object_values)
            The object vectors of the same images.

        Returns
        -------
        TwoLevelIndex
            This index.
        """
        self.check()
        return self.fit_images(Embeddings.of(x_category, x_object))

    def fit_images(self, images: Embeddings) -> Self:
        tiers = self.group(images)
        return self.adopt(images, tiers, self.learn_metric(images, tiers))

    def partial_fit(self, x_category: Vectors, x_object: Vectors) -> Self:
        """Add more images. Those that are already indexed keep their ids and categories.

        Parameters
        ----------
        x_category : ndarray of shape (n_new, n_category_values)
            The category vectors of the new images, which get the next ids.
        x_object : ndarray of shape (n_new, n_object_values)
            Their object vectors.

        Returns
        -------
        TwoLevelIndex
            This index.
        """
        if self._vectors is None:
            # Callers that insert in batches often reuse their arrays, and joining copies them.
            return self.fit(*concatenate([Embeddings.of(x_category, x_object)]).pair)
        images = concatenate([self.embeddings_, Embeddings.of(x_category, x_object, self.embeddings_)])
        unused = self.tiers_.categories.max(axis=1, initial=-1) + 1
        tiers, metric = self.place(images, self.tiers_, unused), self.metric_
        if not metric or metric.is_outgrown_by(images.size):
            metric = self.learn_metric(images, tiers)
        return self.adopt(images, tiers, metric)

    def search(self, q_category: Vectors, q_object: Vectors, k: int = 5) -> tuple[Array, Ids]:
        """Find the nearest indexed images of each query.

        Parameters
        ----------
        q_category : ndarray of shape (n_queries, n_category_values)
            The queries' category vectors.
        q_object : ndarray of shape (n_queries, n_object_values)
            The queries' object vectors.
        k : int
            The number of neighbours to find.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            The distances, nearest first. A missing neighbour is at infinity.
        ids : ndarray of shape (n_queries, k)
            The neighbours' ids. If the probed categories hold fewer than k images, the rest are -1.
        """
        found = self.find(q_category, q_object, k)
        return found.distances, found.ids

    def find(self, q_category: Vectors | None, q_object: Vectors | None, k: int = 5) -> SearchResult:
        """Neighbours, with each query's category. Without queries, leaves each stored image out in turn."""
        if (q_category is None) != (q_object is None):
            raise PictierError("Give queries for both levels, or for neither to leave one out.")
        stored = self.embeddings_
        queries = (
            None if q_category is None or q_object is None else Embeddings.of(q_category, q_object, stored)
        )
        return self.search_each([self.labels_], queries, k)[0]

    def group(self, images: Embeddings, differ: Differ | None = None) -> Tiers:
        """The categories that the rule finds among these images. The index stays as it is.

        `differ` lets the graph rule tell bursts of copies from tight classes by the images themselves.
        """
        return grouping.group(self._rule(), images, self.blend_weight(images.size), differ)

    @property
    def learns_metric(self) -> bool:
        """The paper's rule is swept over many radii, which would each need a metric."""
        return self.ranking == "fused" and not isinstance(self._rule(), RadiusRule)

    def learn_metric(self, images: Embeddings, tiers: Tiers) -> CategoryMetric | None:
        return CategoryMetric.fit(images, tiers) if self.learns_metric else None

    def place(self, images: Embeddings, old: Tiers, unused: Sequence[int]) -> Tiers:
        """The same, where the first images keep their `old` tiers. New categories count from `unused`."""
        return grouping.place(self._rule(), images, self.blend_weight(images.size), old, unused)

    def blend_weight(self, images: int) -> float:
        return grouping.blend_weight(max(images, 1)) if self.blend is True else float(self.blend)

    def adopt(
        self, images: Embeddings, tiers: Tiers | None = None, metric: CategoryMetric | None = None
    ) -> Self:
        """Holds images that are already grouped. Without `tiers`, they are all in one category."""
        self._vectors, self.metric_ = _InMemory(images, self.engine), metric
        self.tiers_ = tiers or Tiers.single(np.zeros(images.size, np.int64))
        return self

    def with_tiers(self, tiers: Tiers, metric: CategoryMetric | None = None) -> Self:
        """An index of the same images in other categories. The two share their vectors and engines."""
        other = copy(self)
        other.tiers_, other.metric_ = tiers, metric
        return other

    def attach(self, store: VectorStore) -> Self:
        """From now on, `nearest` searches this store."""
        self._store, self.metric_ = store, store.metric
        return self

    def nearest(
        self, queries: Embeddings, k: int, level: int | None = None, plain: bool = False
    ) -> Neighbours:
        """The k nearest of all the images, whatever their categories.

        That is in the fused ranking, or by the `plain` distance of both levels, or by that of one `level`.
        """
        metric = self.metric_ if level is None and not plain else None
        if (store := self._store) is None:
            pairs, l1 = self._fitted().comparable(queries), engine_like(self.engine).l1
            stored, asked = pairs if level is None else ((pair[level], pair[level]) for pair in pairs)
            return fused_search(stored, asked, k, l1, learned=self.learned(queries) if metric else None)
        if metric and MOST_BOUNDED_QUERIES < queries.size < len(store) / _ROWS_READ:
            # All at once, they would need the learned vector of every image, and those are not stored.
            parts = [
                self.nearest(queries.take(some), k) for some in blocks(queries.size, MOST_BOUNDED_QUERIES)
            ]
            return Neighbours(*map(np.vstack, zip(*parts, strict=True)))
        levels = range(len(store.diameters)) if level is None else [level]
        has_featureless = bool(queries.featureless.mask.any())
        featureless = queries.featureless if has_featureless or store.has_featureless else None
        by_level = {each: queries.pair[each] for each in levels}
        learned = metric.transform_queries(queries) if metric else None
        return StoreSearch(store, by_level, featureless, k, store.l1, learned).run(exact=has_featureless)

    def nearest_to_words(self, x: Vectors, k: int, level: int) -> Neighbours:
        """The k images of the attached store that are nearest to each text's vector, at that level."""
        assert self._store is not None
        # Texts lie far from all images, where a graph of those would lose its way.
        return StoreSearch(self._store, {level: x}, None, k, l1=False).run(exact=True)

    def category_neighbours(self, queries: Embeddings) -> Ids:
        """(Q,) for each query, the image whose category it gets."""
        return self.nearest(queries, 1, 0 if self.ranking == "probed" else None).ids[:, 0]

    def search_each(
        self,
        partitions: Sequence[Ids | Partition],
        queries: Embeddings | None,
        k: int,
        *,
        groups: Ids | None = None,
        hidden: Array | None = None,
        known: tuple[Neighbours | None, Neighbours | None] = (None, None),
    ) -> list[SearchResult]:
        """A result for each partition (N,) of the images, at little more than the cost of one.

        With no queries, each stored image is one, and is left out with the rest of its group in `groups`.
        Other queries never find the images that are `hidden` (N,). `known` are the queries' neighbours at
        each level, whatever their categories. They only save time.
        """
        check_count("k", k)
        vectors = self._fitted()
        stored, asked = vectors.comparable(queries or vectors.images)
        skip = None
        if queries is None:
            skip = groups = np.arange(vectors.images.size) if groups is None else groups
        elif hidden is not None:
            skip, groups = np.ones(queries.size, np.int64), hidden.astype(np.int64)
        divisions = [each if isinstance(each, Partition) else Partition(each) for each in partitions]
        if any(each.labels.shape != (vectors.images.size,) for each in divisions):
            raise PictierError(f"A partition must give one category for each of the {len(stored[0])} images.")
        if self.ranking == "probed":
            return vectors.probed(stored).search(divisions, asked, k, self._probes(), skip, groups, known)
        learned = self.learned(queries or vectors.images)
        found = fused_search(stored, asked, k, engine_like(self.engine).l1, skip, groups, learned)
        return [SearchResult.of_all(found, each) for each in divisions]

    def probe(self, queries: Embeddings) -> Neighbours | None:
        """The first half of a probed search, which no partition bears on, as `search_each` may know it."""
        stored, asked = self._fitted().comparable(queries)
        if self.ranking == "fused":
            return None
        return self._fitted().probed(stored).nearest_category_vectors(asked[0], self._probes())

    def comparable(self, queries: Embeddings) -> tuple[Pair, Pair]:
        """The stored vectors and the queries' as a search measures them: featureless ones set apart."""
        return self._fitted().comparable(queries)

    def learned(self, queries: Embeddings) -> LearnedVectors | None:
        """The stored images' vectors and the queries' in the learned metric, if there is one."""
        metric = self.metric_
        return metric and LearnedVectors(
            self._fitted().learned(metric), metric.transform_queries(queries), metric.spacings
        )

    def statistics(self) -> dict[str, float]:
        """Those of each level's engine."""
        vectors = self._fitted()
        return vectors.probed(vectors.comparable(vectors.images)[0]).statistics()

    def get_state(self) -> dict[str, Array]:
        tiers = {"tiers": self.tiers_.categories, "default_tier": np.asarray(self.tiers_.default)}
        return self.embeddings_.get_state() | tiers | (self.metric_.get_state() if self.metric_ else {})

    def set_state(self, state: Mapping[str, Array]) -> Self:
        tiers = Tiers(state["tiers"], int(state["default_tier"]))
        return self.adopt(Embeddings.from_state(state), tiers, CategoryMetric.from_state(state))

    def _fitted(self) -> "_InMemory":
        if self._vectors is None:
            raise PictierError("The index is empty. Call fit first.")
        return self._vectors

    def _rule(self) -> Rule:
        if self.radius is not None:
            return RadiusRule(self.radius, self.engine)
        return GraphRule(engine=self.engine) if self.rule is None else self.rule

    def _probes(self) -> Probes:
        return default_probes(self._rule()) if self.probes is None else self.probes


class _InMemory:
    """The indexed images, and what searching them needs, each made when it is first needed."""

    def __init__(self, images: Embeddings, engine: Engine | None) -> None:
        self.images, self._engine = images, engine
        self._searches: dict[int, ProbedSearch] = {}
        self._learned: tuple[CategoryMetric, Vectors] | None = None

    def comparable(self, queries: Embeddings) -> tuple[Pair, Pair]:
        if not (self._has_featureless or queries.featureless.mask.any()):
            return self._plain, self._plain if queries is self.images else as_pair(*queries.pair, self._plain)
        diameters, stored = self._set_apart
        return stored, stored if queries is self.images else as_pair(*queries.set_apart(diameters), stored)

    def learned(self, metric: CategoryMetric) -> Vectors:
        if not self._learned or self._learned[0] is not metric:
            self._learned = metric, metric.transform(self.images)
        return self._learned[1]

    def probed(self, stored: Pair) -> ProbedSearch:
        width = stored[0].shape[1]  # it tells the plain vectors from those that are set apart
        if width not in self._searches:
            self._searches[width] = ProbedSearch(*stored, self._engine)
        return self._searches[width]

    @cached_property
    def _has_featureless(self) -> bool:
        return bool(self.images.featureless.mask.any())

    @cached_property
    def _plain(self) -> Pair:
        return as_pair(*self.images.loaded().pair)

    @cached_property
    def _set_apart(self) -> tuple[list[float], Pair]:
        images = Embeddings(self._plain, self.images.featureless)
        diameters = images.diameters()
        return diameters, as_pair(*images.set_apart(diameters), trusted=True)
