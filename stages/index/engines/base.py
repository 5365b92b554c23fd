"""What the search engines share: they store vectors, number them as they come, and find the nearest."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import PictierError, check_count
from pictier.stages.estimator import Estimator
from pictier.stages.index.engines.top_k import Nearest, empty_top_k, scan, scan_candidates
from pictier.stages.index.engines.vectors import as_vectors, read_only

_MOST_CANDIDATES = 256  # beyond which a scan is as quick


class Engine(Estimator):
    """The base of the search engines, which store vectors and find the nearest ones.

    A subclass implements `build` and `candidates`. pictier measures and orders the candidates itself, so
    all engines give their results in the same form.

    Attributes
    ----------
    vectors_ : ndarray of shape (n_vectors, n_values)
        The stored vectors, as float32. A vector's row number is its id.

    Examples
    --------
    >>> from scipy.spatial import KDTree
    >>> from pictier.stages.index import Engine
    >>> class KdTree(Engine):
    ...     def build(self, start):
    ...         self.tree = KDTree(self.vectors_)
    ...
    ...     def candidates(self, queries, k):
    ...         return self.tree.query(queries, k)[1]
    >>> distances, ids = KdTree().add([[0], [1], [5], [9]]).search([[4]], k=2)
    >>> ids
    array([[2, 1]])
    """

    is_exact: ClassVar[bool] = False
    # A category of up to this many images is scanned, which is faster than giving it an engine.
    largest_scanned: ClassVar[int] = 64

    vectors_: Vectors
    _spare: Vectors | None = None

    @property
    def count(self) -> int:
        return len(getattr(self, "vectors_", ()))

    @property
    def l1(self) -> bool:
        """Whether distances are sums of absolute differences, and not Euclidean."""
        return False

    def set_params(self, **params: Any) -> Self:
        """Indexes any stored vectors again, as what was built may no longer hold."""
        super().set_params(**params)
        if self.count:
            self.check()
            self.build(0)
        return self

    def add(self, x: Vectors) -> Self:
        """Store a copy of more vectors.

        Parameters
        ----------
        x : array-like of shape (n_new, n_values)
            The vectors. They get the next ids, which start at 0.

        Returns
        -------
        Engine
            This engine.
        """
        x = self._checked(x)
        return self.adopt(x if self.count else read_only(x.copy()))

    def adopt(self, x: Vectors) -> Self:
        """`add` for vectors from `as_vectors` that will not change. An empty engine does not copy them."""
        self.check()
        start, stop = self.count, self.count + len(x)
        if start == stop:
            return self
        if start == 0:
            self.vectors_ = x
        else:
            if self._spare is None or len(self._spare) < stop:
                self._spare = np.empty((stop + start // 2, x.shape[1]), np.float32)
                self._spare[:start] = self.vectors_
            self._spare[start:stop] = x
            self.vectors_ = read_only(self._spare[:stop])
        self.build(start)
        return self

    def search(self, queries: Vectors, k: int = 5) -> tuple[Array, Ids]:
        """Find the nearest stored vectors of each query.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_values)
            The query vectors.
        k : int
            The number of neighbours to find.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            The distances, nearest first. A missing neighbour is at infinity.
        ids : ndarray of shape (n_queries, k)
            The neighbours' ids. Equal distances are ordered by id, and a missing neighbour is -1.
        """
        check_count("k", k)
        return self.fill(empty_top_k(self._checked(queries), k))

    def fill(self, nearest: Nearest) -> tuple[Array, Ids]:
        """Answers all the queries of `nearest`."""
        if self.count and len(nearest.queries):
            self.collect(nearest, np.arange(len(nearest.queries)))
        return nearest.distances, nearest.ids

    def nearest_earlier(self, x: Vectors, start: int) -> tuple[Array, Ids]:
        """The nearest earlier row (N - start, 1) of each of x[start:]. This uses up an empty engine."""
        queries = x[start:] if start else x
        return self.adopt(x).fill(empty_top_k(queries, 1, before=np.arange(start, len(x))))

    def statistics(self) -> dict[str, float]:
        return {"vectors": self.count}

    def set_state(self, state: Mapping[str, Array]) -> Self:
        """Indexes the stored vectors again."""
        if state:
            self.vectors_, self._spare = as_vectors(state["vectors_"]), None
            self.build(0)
        return self

    def build(self, start: int) -> None:
        """Index the vectors that have just been added. A subclass implements this.

        Parameters
        ----------
        start : int
            The id of the first new vector, so the new ones are `vectors_[start:]`.
        """
        raise NotImplementedError

    def candidates(self, queries: Vectors, k: int) -> Ids:
        """Propose the nearest stored vectors of each query. A subclass implements this.

        Parameters
        ----------
        queries : ndarray of shape (n_queries, n_values)
            The query vectors.
        k : int
            The number of candidates to propose. It is less than the number of stored vectors.

        Returns
        -------
        ndarray of shape (n_queries, k)
            Different ids for each query, in any order. Use -1 to leave a gap.
        """
        raise NotImplementedError

    def collect(self, nearest: Nearest, which: Ids) -> None:
        """Offers the queries `which` every stored row that could enter their lists.

        Candidates are measured and ordered as by every engine. A query that may not take some of them,
        such as its own row, asks again for more.
        """
        depth = nearest.ids.shape[1] + 1
        while len(which) and depth < min(self.count, _MOST_CANDIDATES):
            distances, ids = nearest.distances[which], nearest.ids[which]
            proposed = np.ascontiguousarray(self.candidates(nearest.queries[which], depth), np.int64)
            if proposed.shape != (len(which), depth) or proposed.max() >= self.count:
                raise PictierError(f"{type(self).__name__}.candidates must give k stored ids for each query.")
            scan_candidates(self.vectors_, proposed, nearest, which)
            short = nearest.ids[which, -1] < 0
            which, depth = which[short], 4 * depth
            nearest.distances[which], nearest.ids[which] = distances[short], ids[short]
        scan(self.vectors_, np.arange(self.count), nearest, which)

    def _checked(self, x: Vectors) -> Vectors:
        return as_vectors(x, self.vectors_.shape[1] if self.count else None)
