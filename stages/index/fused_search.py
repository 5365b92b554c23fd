"""One ranking of all images, by a geometric mean of distances.

The plain distance p is the geometric mean of the two levels' distances. Where the index has learned a metric,
whose distance is l, images are ranked by ∛(l² p). Such a mean needs no scales, as a scale multiplies every
distance alike. And unlike a sum, it stays small for a copy that only one of its factors recognises.

A metric can mistake a shrunk or blurred copy for another kind of image. So l counts as at most (p / s)²,
where s is the usual plain distance between neighbours. Images much nearer than s are thus ranked by p.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.index.category_metric import CategoryMetric, LearnedVectors
from pictier.stages.index.embeddings import Embeddings, Featureless, Pair, as_pair
from pictier.stages.index.engines.distance import measure
from pictier.stages.index.engines.exact.exact_index import ExactIndex
from pictier.stages.index.engines.top_k import Nearest, Neighbours, empty_top_k, offer, rival
from pictier.stages.index.engines.vectors import read_only
from pictier.stages.simd import inlined, kernel
from pictier.stages.threads import in_slices

_QUERIES_AT_ONCE = 32
_ROWS_AT_ONCE = 32
# If one level can't tell some images apart, the other still does.
_LEAST_SHARE = 1e-6
_LEAST_LEARNED = 1e-4  # likewise; learned vectors have a length of 1
_ID_BITS = 2**32 - 1

# More queries would together need most of a store's vectors, and are faster with all at hand.
MOST_BOUNDED_QUERIES = 32
_VALUES_AT_ONCE = 2**25
_ROWS_BETWEEN_LIMITS = 4096
_SPARE_SEEDS = 16  # rows with the least bounds, beyond k, that are measured first to set the limits
_MOST_WAITING_BOUNDS = 2**24


def fused_search(
    images: Pair,
    queries: Pair,
    k: int,
    l1: bool = False,
    skip: Ids | None = None,
    groups: Ids | None = None,
    learned: LearnedVectors | None = None,
) -> Neighbours:
    """Distances and ids (Q, k), in (distance, id) order. `l1` sums absolute differences at each level.

    A query never finds the images whose `groups` (N,) equal its `skip` (Q,).
    """
    x_category, x_object = as_pair(*images, trusted=True)
    q_category, q_object = as_pair(*queries, images)
    nearest = empty_top_k(q_object, k, skip=skip, groups=groups)
    same, vectors = x_object is x_category and q_object is q_category, _learned(images, queries, learned, l1)
    if same and not l1 and not vectors[2].any():
        return Neighbours(*ExactIndex().adopt(x_object).fill(nearest))

    def work(part: slice) -> None:
        _scan(x_category, x_object, q_category, *vectors, nearest, part.start, part.stop, same, l1)

    in_slices(work, len(q_object), _QUERIES_AT_ONCE)
    return Neighbours(nearest.distances, nearest.ids)


def whole_ranking(
    images: Pair, queries: Pair, l1: bool = False, learned: LearnedVectors | None = None
) -> Ids:
    """(Q, N) ids in the order of `fused_search`, for the scores that look that far.

    With one array for both levels, that is any exact engine's order. The arrays come from `as_vectors`.
    """
    distances = np.empty((len(queries[0]), len(images[0])), np.float32)
    _measure_all(
        *images, *queries, *_learned(images, queries, learned, l1), images[0] is images[1], l1, distances
    )
    # Floats of one sign order as their bits do, so one sort of whole numbers also settles the ties.
    keys = distances.view(np.int32).astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(images[0]))
    keys.sort()
    keys &= _ID_BITS
    return keys


def _learned(
    images: Pair, queries: Pair, learned: LearnedVectors | None, l1: bool
) -> tuple[Vectors, Vectors, Array, float]:
    """As the kernels take it, with whether each query uses it."""
    nothing = [np.empty((len(each[0]), 0), np.float32) for each in (images, queries)]
    stored, asked, spacings = learned or LearnedVectors(nothing[0], nothing[1], np.ones(2))
    return read_only(stored), read_only(asked), np.asarray(asked.any(axis=1)), float(spacings[int(l1)])


@inlined
def _with_learned(plain: np.float32, square: float, spacing: float) -> np.float32:
    return np.float32(np.cbrt(min(square, float(plain / spacing) ** 4) * plain))


@inlined
def _learned_square(query: Vectors, image: Vectors) -> float:
    return max(np.float64(measure(query, image, np.inf, False)), _LEAST_LEARNED) ** 2


@inlined
def _fused(c: float, o: float) -> np.float32:
    return np.float32(math.sqrt(max(c * o, (_LEAST_SHARE * max(c, o)) ** 2)))


@kernel
def _measure_all(
    x_category: Vectors,
    x_object: Vectors,
    q_category: Vectors,
    q_object: Vectors,
    x_learned: Vectors,
    q_learned: Vectors,
    is_learned: Array,
    spacing: float,
    same: bool,
    l1: bool,
    out: Array,
) -> None:
    for row in range(len(x_object)):
        for query in range(len(q_object)):
            o = out[query, row] = measure(q_object[query], x_object[row], np.float32(np.inf), l1)
            if not same:
                c = measure(q_category[query], x_category[row], np.float32(np.inf), l1)
                out[query, row] = _fused(np.float64(c), np.float64(o))
            if is_learned[query]:
                out[query, row] = _with_learned(
                    out[query, row], _learned_square(q_learned[query], x_learned[row]), spacing
                )


# An image can only beat the query's last distance d if p < d³ / l² or p⁵ < d³ s⁴, and so if o < p² / c.
# Most sums for o are therefore given up early.
@kernel
def _scan(
    x_category: Vectors,
    x_object: Vectors,
    q_category: Vectors,
    x_learned: Vectors,
    q_learned: Vectors,
    is_learned: Array,
    spacing: float,
    nearest: Nearest,
    start: int,
    stop: int,
    same: bool,
    l1: bool,
) -> None:
    last = nearest.ids.shape[1] - 1
    for first in range(0, len(x_object), _ROWS_AT_ONCE):
        for query in range(start, stop):
            capped = (np.float64(nearest.distances[query, last]) ** 3 * spacing**4) ** 0.2
            for row in range(first, min(first + _ROWS_AT_ONCE, len(x_object))):
                if rival(nearest, query, row) < 0:
                    continue
                limit, square = np.float64(nearest.distances[query, last]), 1.0
                if is_learned[query]:
                    square = _learned_square(q_learned[query], x_learned[row])
                    limit = max(limit**3 / square, capped)
                if same:
                    distance = measure(nearest.queries[query], x_object[row], limit, l1)
                else:
                    c = np.float64(measure(q_category[query], x_category[row], np.inf, l1))
                    o = measure(nearest.queries[query], x_object[row], limit**2 / c if c else np.inf, l1)
                    distance = _fused(c, np.float64(o))
                if is_learned[query]:
                    distance = _with_learned(distance, square, spacing)
                offer(nearest, query, last, row, distance)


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
        with np.errstate(over="ignore"):
            of_learned = np.minimum(of_learned, np.square(plain / np.float32(metric.spacings[int(self.l1)])))
        return np.where(
            self.learned.any(axis=1, keepdims=True), np.cbrt(np.square(of_learned) * plain), plain
        )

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
