"""Every stored row in the order of its distance from a query, for the scores that look that far."""

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.distance import measure
from pictier.stages.index.engines.simd import kernel

_ID_BITS = 2**32 - 1


@kernel
def _measure_all(x: Vectors, queries: Vectors, l1: bool, out: Array) -> None:
    for row in range(len(x)):
        for query in range(len(queries)):
            out[query, row] = measure(queries[query], x[row], np.float32(np.inf), l1)


def whole_ranking(x: Vectors, queries: Vectors, l1: bool = False) -> Ids:
    """(Q, N) ids in (distance, id) order, as any exact engine gives them. Both come from `as_vectors`."""
    distances = np.empty((len(queries), len(x)), np.float32)
    _measure_all(x, queries, l1, distances)
    # Floats of one sign order as their bits do, so one sort of whole numbers also settles the ties.
    keys = distances.view(np.int32).astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(x))
    keys.sort()
    keys &= _ID_BITS
    return keys
