"""The fused ranking of vectors on disk. Lower bounds spare it the reading of most of them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.index.category_metric import CategoryMetric, LearnedVectors
from pictier.stages.index.embeddings import Embeddings, Featureless, Pair
from pictier.stages.index.engines.top_k import Neighbours
from pictier.stages.index.fused_search import bounds_with_learned, fused_search

# More queries would together need most of a store's vectors, and are faster with all at hand.
MOST_BOUNDED_QUERIES = 32
_VALUES_AT_ONCE = 2**25
_ROWS_BETWEEN_LIMITS = 4096
_SPARE_SEEDS = 16  # rows with the least bounds, beyond k, that are measured first to set the limits
_MOST_WAITING_BOUNDS = 2**24


class VectorStore(Protocol):
    """Embeddings on disk, by key. A search reads only those that cheap lower bounds can't rule out."""

    @property
    def diameters(self) -> Sequence[float]:
        """Of each level that is stored: one, if both have the same vectors."""

    @property
    def l1(self) -> bool:
        """Whether its distances are sums of absolute differences."""

    @property
    def has_featureless(self) -> bool: ...

    @property
    def metric(self) -> CategoryMetric | None:
        """If there is one, its vectors have bounds too, as the level after those that are stored."""

    def __len__(self) -> int: ...

    def keys(self) -> Ids: ...

    def read(self, level: int, keys: Ids) -> tuple[Ids, Vectors]:
        """The ids that a search reports for these keys, and their vectors."""

    def featureless(self, keys: Ids) -> Featureless: ...

    def lower_bounds(
        self, queries: Mapping[int, Vectors], first_key: int
    ) -> Iterator[tuple[Ids, list[Array]]]:
        """For blocks of the keys from `first_key` on, bounds (Q, keys) of the distances at those levels."""

    def propose(self, queries: Mapping[int, Vectors], k: int) -> tuple[Ids, int]:
        """Any approximate index's candidates, and the first key that it does not hold."""


class StoreSearch:
    """One `fused_search` among a store's vectors. `queries` maps the levels to search by to their vectors."""

    def __init__(
        self,
        store: VectorStore,
        queries: Mapping[int, Vectors],
        featureless: Featureless | None,
        k: int,
        l1: bool,
        learned: Vectors | None = None,
    ) -> None:
        """With `featureless`, that of the queries, such images are set apart.

        `learned` are the queries' vectors in the store's metric.
        """
        self.learned = learned if learned is not None and learned.any() else None
        self.bounded = dict(queries) | ({} if self.learned is None else {len(queries): self.learned})
        self.store, self.queries, self.featureless, self.l1 = store, queries, featureless, l1
        self.diameters = [store.diameters[level] for level in queries]
        self.measured_queries = self._pair(list(queries.values()), featureless)
        self.k = min(k, len(store))
        self.distances = np.full((len(self.measured_queries[0]), self.k), np.inf, np.float32)
        self.ids = np.full(self.distances.shape, -1)

    def run(self, exact: bool) -> Neighbours:
        if len(self.distances) > MOST_BOUNDED_QUERIES:
            keys, width = self.store.keys(), sum(x.shape[1] for x in self.queries.values())
            for part in blocks(len(keys), max(1, _VALUES_AT_ONCE // width)):
                self._measure(keys[part])
        elif not exact and len((proposal := self.store.propose(self.bounded, self.k))[0]) >= self.k:
            self._measure(proposal[0])
            self._scan(proposal[1])
        else:
            self._scan(0)
        return Neighbours(self.distances, self.ids)

    def _scan(self, first_key: int) -> None:
        """Each block's likeliest rows are measured at once. The others wait, as the limits only fall."""
        waiting: list[tuple[Ids, Array]] = []
        for keys, by_level in self.store.lower_bounds(self.bounded, first_key):
            bounds, seeds = self._fused_bounds(keys, by_level), np.zeros(len(keys), bool)
            depth = min(self.k + _SPARE_SEEDS, len(keys))
            seeds[bounds.argpartition(depth - 1)[:, :depth]] = True
            self._measure(keys[seeds & self._may_win(bounds)])
            rest = ~seeds & self._may_win(bounds)
            waiting.append((keys[rest], bounds[:, rest]))
            if sum(bounds.size for _, bounds in waiting) > _MOST_WAITING_BOUNDS:
                self._settle(waiting)
        self._settle(waiting)

    def _fused_bounds(self, keys: Ids, by_level: list[Array]) -> Array:
        by_level, of_learned = by_level[: len(self.queries)], by_level[-1]
        if self.featureless is not None:
            unlike = self.featureless.mask[:, None] != self.store.featureless(keys).mask
            by_level = [
                np.maximum(bounds, unlike * np.float32(0.999 * diameter))  # less a margin for rounding
                for bounds, diameter in zip(by_level, self.diameters, strict=True)
            ]
        plain = np.sqrt(by_level[0]) * np.sqrt(by_level[-1])
        if self.learned is None or not (metric := self.store.metric):
            return plain
        is_learned = np.asarray(self.learned.any(axis=1))
        return bounds_with_learned(plain, of_learned, is_learned, metric.spacings[int(self.l1)])

    def _settle(self, waiting: list[tuple[Ids, Array]]) -> None:
        while waiting:
            keys, bounds = waiting.pop()
            for part in blocks(len(keys), _ROWS_BETWEEN_LIMITS):
                self._measure(keys[part][self._may_win(bounds[:, part])])

    def _may_win(self, bounds: Array) -> Array:
        return np.asarray((bounds <= self.distances[:, -1:]).any(axis=0))

    def _measure(self, keys: Ids) -> None:
        if not len(keys):
            return
        read = [self.store.read(level, keys) for level in self.queries]
        ids, xs = read[0][0], [x for _, x in read]
        if (np.diff(ids) < 0).any():  # ties go to the earlier row
            order = ids.argsort()
            keys, ids, xs = keys[order], ids[order], [x[order] for x in xs]
        featureless = self.store.featureless(keys)
        images, learned = self._pair(xs, None if self.featureless is None else featureless), None
        if self.learned is not None and (metric := self.store.metric):
            learned = LearnedVectors(
                metric.transform(Embeddings.from_levels(xs, featureless)), self.learned, metric.spacings
            )
        depth = min(self.k, len(keys))
        distances, rows = fused_search(images, self.measured_queries, depth, self.l1, learned=learned)
        distances, ids = np.hstack([self.distances, distances]), np.hstack([self.ids, ids[rows]])
        best = np.lexsort((ids, distances))[:, : self.k]
        self.distances, self.ids = (np.take_along_axis(each, best, 1) for each in (distances, ids))

    def _pair(self, xs: list[Vectors], featureless: Featureless | None) -> Pair:
        xs = xs if featureless is None else list(map(featureless.set_apart, xs, self.diameters))
        return xs[0], xs[-1]
