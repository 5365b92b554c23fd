"""Orders that put near rows together. They bear on speed alone, never on a result."""

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.simd import LANES, kernel, load, multiply_add, spread, total

_SMALLEST_SPLIT = 6
_DEEPEST = 64


@kernel
def _bisect(points: Array, order: Ids, pending: Ids) -> None:
    pending[0, 0], pending[0, 1], depth = 0, len(order), 1
    while depth:
        depth -= 1
        start, stop = pending[depth, 0], pending[depth, 1]
        if stop - start < _SMALLEST_SPLIT or depth + 2 > len(pending):
            continue
        mean = spread(0)
        for i in range(start, stop):
            mean = multiply_add(load(points, order[i] * LANES), spread(1 / (stop - start)), mean)
        # Power iteration towards the direction in which these rows vary most.
        direction = load(points, order[start] * LANES) - mean
        for _ in range(3):
            pull = spread(0)
            for i in range(start, stop, 1 + (stop - start) // 256):
                offset = load(points, order[i] * LANES) - mean
                pull = multiply_add(offset, spread(total(offset * direction)), pull)
            direction = pull * spread(1 / (np.sqrt(total(pull * pull)) + 1e-30))
        middle = start
        for i in range(start, stop):
            if total((load(points, order[i] * LANES) - mean) * direction) < 0:
                order[i], order[middle] = order[middle], order[i]
                middle += 1
        if start < middle < stop:
            pending[depth, 0], pending[depth, 1] = middle, stop
            pending[depth + 1, 0], pending[depth + 1, 1] = start, middle
            depth += 2


def local_order(points: Array) -> Ids:
    """The rows of points (N, LANES), in the order of the leaves of a tree that keeps halving them."""
    order = np.arange(len(points))
    _bisect(points, order, np.empty((_DEEPEST, 2), np.int64))
    return order


@kernel
def nearest_gaps(centres: Array, points: Array, gaps: Array) -> None:
    """gaps[i] = the least squared distance from centres[i] to one of the points."""
    for i in range(len(centres)):
        least = np.float32(np.inf)
        for j in range(len(points)):
            offset = load(centres, i * LANES) - load(points, j * LANES)
            least = min(least, total(offset * offset))
        gaps[i] = least
