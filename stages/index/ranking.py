"""One ranking of all images by both levels: the geometric mean of the two distances.

It needs no weights, as a level's scale multiplies every distance alike. And unlike a sum, it stays small for
a copy that only one level recognises.
"""

import math

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.distance import measure
from pictier.stages.index.engines.exact.exact_index import ExactIndex
from pictier.stages.index.engines.simd import kernel
from pictier.stages.index.engines.top_k import Nearest, nothing_yet, offer
from pictier.stages.index.search import as_pair
from pictier.stages.threads import in_slices

Pair = tuple[Vectors, Vectors]  # category vectors and object vectors

_QUERIES_AT_ONCE = 32
_ROWS_AT_ONCE = 32
# If one level can't tell some images apart, the other still does.
_LEAST_SHARE = 1e-6


def rank(images: Pair, queries: Pair, k: int, l1: bool = False) -> tuple[Array, Ids]:
    """Distances and ids (Q, k), in (distance, id) order. `l1` sums absolute differences at each level."""
    x_category, x_object = as_pair(*images, trusted=True)
    q_category, q_object = as_pair(*queries)
    if x_object is x_category and not l1:
        return ExactIndex().adopt(x_object).search(q_object, k)
    nearest = nothing_yet(q_object, k)

    def work(part: slice) -> None:
        _scan(x_category, x_object, q_category, nearest, part.start, part.stop, l1)

    in_slices(work, len(q_object), _QUERIES_AT_ONCE)
    return nearest.distances, nearest.ids


# √(c · o) can only beat the query's last distance d if o < d² / c, so most sums for o are given up early.
@kernel
def _scan(
    x_category: Vectors,
    x_object: Vectors,
    q_category: Vectors,
    nearest: Nearest,
    start: int,
    stop: int,
    l1: bool,
) -> None:
    last = nearest.ids.shape[1] - 1
    for first in range(0, len(x_object), _ROWS_AT_ONCE):
        for query in range(start, stop):
            for row in range(first, min(first + _ROWS_AT_ONCE, len(x_object))):
                c = np.float64(measure(q_category[query], x_category[row], np.inf, l1))
                limit = np.float64(nearest.distances[query, last]) ** 2 / c if c else np.inf
                o = np.float64(measure(nearest.queries[query], x_object[row], limit, l1))
                product = max(c * o, (_LEAST_SHARE * max(c, o)) ** 2)
                offer(nearest, query, last, row, np.float32(math.sqrt(product)))
