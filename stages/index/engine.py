"""What the search engines share: they store vectors, number them as they come, and find the nearest."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.checks import check_count
from pictier.stages.estimator import Estimator
from pictier.stages.index.checks import as_vectors, read_only
from pictier.stages.index.nearest import Nearest, nothing_yet


class Engine(Estimator):
    """A new engine implements `_index` and `collect`."""

    version = 1
    is_exact: ClassVar[bool] = True
    # A category of up to this many images is scanned, which is faster than giving it an engine.
    largest_scanned: ClassVar[int] = 64

    vectors_: Vectors
    _spare: Vectors | None = None

    def check(self) -> None:
        """Refuses bad parameters."""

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
            self._index(0)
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
        self._index(start)
        return self

    def search(self, queries: Vectors, k: int = 5) -> tuple[Array, Ids]:
        """Distances and ids (Q, k), in (distance, id) order. A missing neighbour is id -1 at infinity."""
        check_count("k", k)
        return self.fill(nothing_yet(self._checked(queries), k))

    def fill(self, nearest: Nearest) -> tuple[Array, Ids]:
        """Answers all the queries of `nearest`."""
        if self.count and len(nearest.queries):
            self.collect(nearest, np.arange(len(nearest.queries)))
        return nearest.distances, nearest.ids

    def nearest_earlier(self, x: Vectors, start: int) -> tuple[Array, Ids]:
        """The nearest earlier row (N - start, 1) of each of x[start:]. This uses up an empty engine."""
        queries = x[start:] if start else x
        return self.adopt(x).fill(nothing_yet(queries, 1, before=np.arange(start, len(x))))

    def statistics(self) -> dict[str, float]:
        return {"vectors": self.count}

    def set_state(self, state: Mapping[str, Array]) -> Self:
        """Indexes the stored vectors again."""
        if state:
            self.vectors_, self._spare = as_vectors(state["vectors_"]), None
            self._index(0)
        return self

    def collect(self, nearest: Nearest, which: Ids) -> None:
        """Offers the queries `which` every stored row that could enter their lists."""
        raise NotImplementedError

    def _index(self, start: int) -> None:
        """Takes in vectors_[start:]."""
        raise NotImplementedError

    def _checked(self, x: Vectors) -> Vectors:
        return as_vectors(x, self.vectors_.shape[1] if self.count else None)
