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
    """A new engine implements `build`, and either `candidates` or `collect`."""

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
        """Stores x (N, D) under the next N ids."""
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
        """Distances and ids (Q, k), in (distance, id) order. A missing neighbour is id -1 at infinity."""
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
        """Takes in vectors_[start:]."""
        raise NotImplementedError

    def candidates(self, queries: Vectors, k: int) -> Ids:
        """(Q, k) different ids of the stored rows nearest each query, in any order. -1 is a gap."""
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
