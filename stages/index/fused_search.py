"""One ranking of all images, by a geometric mean of distances.

The plain distance p is the geometric mean of the two levels' distances. Where the index has learned a metric,
whose distance is l, images are ranked by ∛(l² p). Such a mean needs no scales, as a scale multiplies every
distance alike. And unlike a sum, it stays small for a copy that only one of its factors recognises.

A metric can mistake a shrunk or blurred copy for another kind of image. So l counts as at most (p / s)²,
where s is the usual plain distance between neighbours. Images much nearer than s are thus ranked by p.
"""

import math
from collections.abc import Iterator

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.index.category_metric import LearnedVectors
from pictier.stages.index.embeddings import Pair, as_pair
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

# Many queries among many images first measure only the nearest by each factor, which an engine finds quickly.
_FEWEST_FOR_ENGINES = 1000
_DEPTH_PER_NEIGHBOUR, _SPARE_DEPTH = 5, 30
_ROWS_PER_DEPTH = 50
_CANDIDATES_AT_ONCE = 2**19
_ROUNDING = 1e-5  # the share by which a bound is lowered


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

    def scan(which: Ids, candidates: Ids) -> None:
        def work(part: slice) -> None:
            _scan(
                x_category, x_object, q_category, *vectors, nearest, which[part], candidates[part], same, l1
            )

        in_slices(work, len(which), _QUERIES_AT_ONCE)

    needs_scan, depth = np.ones(len(q_object), bool), _DEPTH_PER_NEIGHBOUR * k + _SPARE_DEPTH
    if not l1 and len(q_object) >= _FEWEST_FOR_ENGINES and len(x_object) >= _ROWS_PER_DEPTH * depth:
        levels = [(x_object, q_object)] if same else [(x_category, q_category), (x_object, q_object)]
        for which, candidates, bounds in _candidates(levels, *vectors, nearest, depth):
            scan(which, candidates)
            needs_scan[which] = ~(nearest.distances[which, -1] < bounds)
            if needs_scan[which].mean() > 0.5:  # the factors disagree too much for this to pay
                break
        nearest.distances[needs_scan], nearest.ids[needs_scan] = np.inf, -1
    rest = np.flatnonzero(needs_scan)
    scan(rest, np.empty((len(rest), 0), np.int64))  # with no candidates, so through all rows
    return Neighbours(nearest.distances, nearest.ids)


def _candidates(
    levels: list[Pair],
    x_learned: Vectors,
    q_learned: Vectors,
    is_learned: Array,
    spacing: float,
    nearest: Nearest,
    depth: int,
) -> Iterator[tuple[Ids, Ids, Array]]:
    """Blocks of queries, their `depth` nearest rows by each factor, and lower bounds for all other rows.

    A row that is in no list is at least as far as each list's last, as in Fagin's threshold algorithm.
    `levels` holds the images' and the queries' vectors.
    """
    factors = [*levels, (x_learned, q_learned)] if is_learned.any() else levels
    searches = [(ExactIndex().adopt(x), queries) for x, queries in factors]
    for part in blocks(len(is_learned), _CANDIDATES_AT_ONCE // depth or 1):
        lists = [
            index.fill(empty_top_k(queries[part], depth, skip=nearest.skip[part], groups=nearest.groups))
            for index, queries in searches
        ]
        rows = np.sort(np.hstack([ids for _, ids in lists]))
        rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = -1
        lasts = [distances[:, -1:] for distances, _ in lists]
        plain = np.sqrt(lasts[0]) * np.sqrt(lasts[len(levels) - 1])
        bounds = bounds_with_learned(plain, lasts[-1], is_learned[part], spacing)
        yield np.arange(part.start, part.stop), rows, bounds[:, 0] * (1 - _ROUNDING)


def bounds_with_learned(plain: Array, of_learned: Array, is_learned: Array, spacing: float) -> Array:
    """(Q, M) lower bounds of the ranking's distance, from those of the plain and the learned distance."""
    with np.errstate(over="ignore"):
        of_learned = np.minimum(of_learned, np.square(plain / np.float32(spacing)))
        return np.where(is_learned[:, None], np.cbrt(np.square(of_learned) * plain), plain)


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
    which: Ids,
    candidates: Ids,
    same: bool,
    l1: bool,
) -> None:
    """Offers query which[i] the rows candidates[i], where -1 is a gap, or all rows if there are none."""
    last, count = nearest.ids.shape[1] - 1, candidates.shape[1] or len(x_object)
    for first in range(0, count, _ROWS_AT_ONCE):
        for i in range(len(which)):
            query = which[i]
            capped = (np.float64(nearest.distances[query, last]) ** 3 * spacing**4) ** 0.2
            for place in range(first, min(first + _ROWS_AT_ONCE, count)):
                row = candidates[i, place] if candidates.shape[1] else place
                if row < 0 or rival(nearest, query, row) < 0:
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
