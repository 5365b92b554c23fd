"""Re-ranking: a second look at a search's first results, by query expansion or by matching local features.

`reranked` applies any re-ranker to any search, so experiments and collections share it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks, unit_length
from pictier.stages.errors import PictierError, check_count
from pictier.stages.estimator import Estimator
from pictier.stages.index.embeddings import Embeddings
from pictier.stages.index.engines.top_k import Neighbours
from pictier.stages.index.probed_search import SearchResult
from pictier.stages.protocols import Keypoints, PairScorer, QueryExpander, Reranker
from pictier.stages.threads import blas_threads_as_pool

Found = TypeVar("Found", Neighbours, SearchResult)
ReadKeypoints = Callable[[Ids], Sequence[Keypoints | None]]

# A match counts if this many others lie within this share of both images' sides. On a grid of 16 by 16, that
# is two patches each way. docs/results/patches.md names the sets that they were chosen on.
_LEAST_SUPPORT, _SUPPORT_REACH = 2, 0.15
_IMAGES_AT_ONCE = 256  # whose vectors or local features are in memory
_ROWS_AT_ONCE = 1024  # of a table of all pairs of features


class QueryExpansion(Estimator):
    """A re-ranker that averages a query with its first results, and searches again.

    This is α-weighted query expansion (Radenović, Tolias and Chum, 2019), and the setting `rerank=expand`.

    Parameters
    ----------
    candidates : int
        How many of the first results are averaged with the query.
    alpha : float
        A result's weight is its cosine with the query, raised to this power. 0 gives the plain average.

    Examples
    --------
    >>> import numpy as np
    >>> from pictier.stages.index import QueryExpansion
    >>> QueryExpansion(alpha=0).expand(np.array([1.0, 0.0]), np.array([[0.0, 1.0]])).round(2)
    array([0.71, 0.71])
    """

    version = 1

    def __init__(self, candidates: int = 3, alpha: float = 3) -> None:
        self.candidates = candidates
        self.alpha = alpha

    def check(self) -> None:
        if not self.alpha >= 0:
            raise PictierError(f"alpha={self.alpha} must be 0 or more")

    def expand(self, query: Array, neighbours: Vectors) -> Array:
        """Make a new query from a query and its first results.

        Parameters
        ----------
        query : ndarray of shape (n_values,)
            The query's vector.
        neighbours : ndarray of shape (n_results, n_values)
            The vectors of its first results.

        Returns
        -------
        ndarray of shape (n_values,)
            The new query. Its length is the weighted mean of theirs, so unit vectors give a unit vector.
        """
        x = np.vstack([query, neighbours])
        weights = np.append(1, (unit_length(neighbours) @ unit_length(query)).clip(0, 1) ** self.alpha)
        return unit_length(weights @ x) * np.average(np.linalg.norm(x, axis=1), weights=weights)


class LocalMatching(Estimator):
    """A re-ranker that scores each result by the local features that it shares with the query.

    Two features match if each is the other's nearest. A match counts only if it has others near it in both
    images, as in grid-based motion statistics (Bian et al., 2017). That needs no model of the motion, so it
    allows for parallax. This is the setting `rerank=match`.

    Parameters
    ----------
    candidates : int
        How many of the first results are put in a new order.
    layer : int, optional
        The layer whose patch tokens are matched, if the features are patch tokens. By default it lies two
        thirds of the way through the model.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from pictier.stages.extract import Sift
    >>> from pictier.stages.index import LocalMatching
    >>> temple, flower = load_sample_images().images
    >>> crop, whole, other = Sift(max_working_side=256).detect([temple[50:, 50:], temple, flower])
    >>> LocalMatching().score(crop, whole) > LocalMatching().score(crop, other)
    True
    """

    version = 1

    def __init__(self, candidates: int = 10, layer: int | None = None) -> None:
        self.candidates = candidates
        self.layer = layer

    def score(self, query: Keypoints, candidate: Keypoints) -> float:
        """Score how well two images match.

        Parameters
        ----------
        query : Keypoints
            The query's local features.
        candidate : Keypoints
            The local features of one of its results.

        Returns
        -------
        float
            The sum of the cosines of the matches that count. Higher is better, and 0 means no match.
        """
        ours, theirs, cosines = mutual_matches(query.descriptors, candidate.descriptors)
        places = np.hstack([query.positions[ours], candidate.positions[theirs]]).astype(np.float32)
        return float(cosines[_counts_near(places) > _LEAST_SUPPORT].sum())


def mutual_matches(a: Vectors, b: Vectors) -> tuple[Ids, Ids, Array]:
    """The rows of a (n, d) and of b (m, d) that are each other's nearest by cosine, and those cosines."""
    if not (len(a) and len(b)):
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    a, b = unit_length(a), unit_length(b)
    nearest, cosines, best_of_b = np.empty(len(a), np.int64), np.empty(len(a)), np.zeros(len(b))
    for rows in blocks(len(a), _ROWS_AT_ONCE):
        products = a[rows] @ b.T
        nearest[rows], cosines[rows] = products.argmax(axis=1), products.max(axis=1)
        best_of_b = np.maximum(best_of_b, products.max(axis=0))
    mutual = np.flatnonzero((cosines == best_of_b[nearest]) & (cosines > 0))
    theirs, first = np.unique(nearest[mutual], return_index=True)  # of equal rows, only the first
    return mutual[first], theirs, cosines[mutual[first]]


def _counts_near(places: Array) -> Ids:
    """For each row, how many rows are within reach in every column. That includes itself."""
    counts = np.empty(len(places), np.int64)
    for rows in blocks(len(places), _ROWS_AT_ONCE):
        is_near = [abs(column[rows, None] - column) < _SUPPORT_REACH for column in places.T]
        counts[rows] = np.logical_and.reduce(is_near).sum(axis=1)
    return counts


class Lookups(NamedTuple):
    """How a re-ranker gets what it needs. Keypoints are None for an image that can't be read."""

    vectors: Callable[[Ids], Embeddings]  # of the indexed images with these ids
    keypoints: ReadKeypoints  # likewise
    query_keypoints: ReadKeypoints  # of the queries at these places
    advance: Callable[[int], None] = lambda _: None  # is told of this many more queries that are matched


def check_reranker(reranker: object) -> None:
    if not isinstance(reranker, QueryExpander | PairScorer):
        raise PictierError(
            "A re-ranker needs `candidates`, and the method expand(query, neighbours) or "
            "score(query, candidate)."
        )
    check_count("candidates", reranker.candidates)


def reranked(
    reranker: Reranker,
    queries: Embeddings,
    k: int,
    search: Callable[[Embeddings, int], Found],
    lookups: Lookups,
) -> tuple[Embeddings, Found]:
    """Each query's first results after re-ranking.

    Parameters
    ----------
    reranker : one that has both `expand` and `score` expands first.
    queries : Q queries.
    k : how many results each needs. There are more if the re-ranker scores more candidates.
    search : gives that many results for each of some queries, padded with the id -1.

    Returns
    -------
    The queries of the last search, and its results in their new order. Each keeps its distance.
    """
    if isinstance(reranker, QueryExpander):
        queries = _expanded(reranker, queries, search(queries, reranker.candidates).ids, lookups)
    if not isinstance(reranker, PairScorer):
        return queries, search(queries, k)
    found = search(queries, max(k, reranker.candidates))
    order = np.tile(np.arange(found.ids.shape[1]), (queries.size, 1))
    for row, scores in enumerate(_scores(reranker, found.ids[:, : reranker.candidates], lookups)):
        scored = np.flatnonzero(~np.isnan(scores))  # the others keep their ranks
        order[row, scored] = scored[np.argsort(-scores[scored], kind="stable")]
    distances, ids = (np.take_along_axis(each, order, axis=1) for each in (found.distances, found.ids))
    return queries, found._replace(distances=distances, ids=ids)


def _expanded(expander: QueryExpander, queries: Embeddings, ids: Ids, lookups: Lookups) -> Embeddings:
    """Each level is expanded by itself. A featureless image has no vector to expand or to add."""
    levels = [np.array(x, np.float32) for x in queries.by_level]
    for rows, wanted in _query_blocks(ids):
        stored = lookups.vectors(wanted)
        for row in rows[~queries.featureless.mask[rows]].tolist():
            own = np.searchsorted(wanted, ids[row][ids[row] >= 0])
            own = own[~stored.featureless.mask[own]]
            for x, of_stored in zip(levels, stored.pair, strict=False):
                x[row] = _checked(expander.expand(x[row], of_stored[own]), x.shape[1:], "expand")
    return Embeddings.from_levels(levels, queries.featureless)


def _scores(scorer: PairScorer, ids: Ids, lookups: Lookups) -> Array:
    """(Q, candidates), with NaN where an image is missing."""

    def score(pair: tuple[Keypoints | None, Keypoints | None]) -> Array | float:
        query, candidate = pair
        return _checked(scorer.score(query, candidate), (), "score") if query and candidate else np.nan

    scores = np.full(ids.shape, np.nan)
    for rows, wanted in _query_blocks(ids):
        stored = dict(zip(wanted.tolist(), lookups.keypoints(wanted), strict=True))
        asked = zip(lookups.query_keypoints(rows), ids[rows].tolist(), strict=True)
        pairs = [(query, stored.get(candidate)) for query, own in asked for candidate in own]
        with blas_threads_as_pool() as spread:
            scores[rows] = np.reshape(list(spread(score, pairs)), (len(rows), -1))
        lookups.advance(len(rows))
    return scores


def _query_blocks(ids: Ids) -> list[tuple[Ids, Ids]]:
    """A few of the queries that have results at a time, with the sorted ids of those results."""
    rows = np.flatnonzero((ids >= 0).any(axis=1))
    parts = (rows[part] for part in blocks(len(rows), max(1, _IMAGES_AT_ONCE // (ids.shape[1] + 1))))
    return [(some, np.setdiff1d(ids[some], -1)) for some in parts]


def _checked(result: object, shape: tuple[int, ...], method: str) -> Array:
    values = np.asarray(result, np.float64)
    if values.shape != shape or not np.isfinite(values).all():
        wanted = f"{shape[0]} finite numbers" if shape else "one finite number"
        raise PictierError(f"The re-ranker's {method} must return {wanted}.")
    return values
