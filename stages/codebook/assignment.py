"""Each vector's nearest centre: by one matrix product, or in k-means' later steps by Elkan's bounds."""

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.jit import compiled
from pictier.stages.simd import LANES, at_least, kernel, load, lowest_bit, spread

_BLOCK_ROWS = 512
# With fewer, the bounds save too little. More pairs would take over 64 MB.
_FEWEST_CENTRES, _BOUNDED_PAIRS = 40, range(2**19, 2**24)
# A pair costs about this many times as much on its own as in a matrix product.
_PAIR_COST = 4
_ROUNDING = 1e-5  # of a squared distance from the product, as a share of the two squared lengths
_TIE = 0.04  # the share of that by which another place in the product can change a gap between scores


class NearestCentre:
    """|x - c|² = |x|² - 2 (x·c - |c|²/2), so one product and an argmax find the nearest c."""

    def __init__(self, centres: Vectors) -> None:
        self._columns = centres.T
        self._half_norms = squared_norms(centres) / 2

    def __call__(self, x: Vectors) -> tuple[Ids, Array]:
        """(N, d) -> each row's nearest centre, and its squared distance less the row's own |x|²."""
        labels = np.empty(len(x), np.int64)
        best = np.empty(len(x), np.float32)
        for rows in blocks(len(x), _BLOCK_ROWS):
            scores = self.scores(x[rows])
            labels[rows] = scores.argmax(axis=1)
            best[rows] = scores[np.arange(len(scores)), labels[rows]]
        return labels, -2 * best

    def scores(self, x: Vectors) -> Array:
        scores = x @ self._columns
        scores -= self._half_norms
        return scores


def squared_norms(x: Array) -> Array:
    return np.einsum("ij,ij->i", x, x)


class Assignment:
    """The nearest centres of the same rows, again and again, as the centres move a little.

    A centre that has moved by m is at most m nearer to any row, so most pairs need no new distance (Elkan).
    A row that is left with many pairs, or with a near tie, goes to `NearestCentre`, so the labels are its.
    """

    def __init__(self, x: Vectors, centres: Vectors) -> None:
        self._x, self._norms, self._centres = x, squared_norms(x), centres
        self._has_bounds = len(centres) >= _FEWEST_CENTRES and len(x) * len(centres) in _BOUNDED_PAIRS
        self._labels = np.full(len(x), -1)
        # How far each centre has moved in all. A bound is stored with this added, so it needs no update.
        self._moved = np.zeros(-(-len(centres) // LANES) * LANES, np.float32)
        self._bounds = np.full((len(x) * self._has_bounds, len(self._moved)), np.inf, np.float32)

    def move_to(self, centres: Vectors) -> None:
        self._moved[: len(centres)] += np.sqrt(squared_norms(centres - self._centres))
        self._centres, self._nearest = centres, NearestCentre(centres)
        self._slack = np.float32(_ROUNDING) * (self._norms + squared_norms(centres).max())

    def nearest(self, part: slice) -> tuple[Ids, Array]:
        """The nearest centres of these rows, and their squared distances."""
        x, norms = self._x[part], self._norms[part]
        if not self._has_bounds:
            labels, squares = self._nearest(x)
            return labels, squares + norms
        labels, bounds, slack = self._labels[part], self._bounds[part], self._slack[part]
        squares = np.empty(len(x), np.float32)
        _search_within_bounds(x, self._centres, self._moved, slack, bounds, labels, squares)
        unsure, is_tied = np.flatnonzero(labels < 0), np.zeros(len(x), bool)
        for rows in (unsure[block] for block in blocks(len(unsure), _BLOCK_ROWS)):
            scores = self._nearest.scores(x[rows])
            labels[rows] = scores.argmax(axis=1)
            best = scores[np.arange(len(rows)), labels[rows]]
            squares[rows] = norms[rows] - 2 * best
            is_tied[rows] = (scores >= (best - _TIE * slack[rows])[:, None]).sum(axis=1) > 1
            _renew_bounds(scores, rows, norms - slack, self._moved, bounds)
        # A row's rounding depends on its place in the product, and it must decide a tie as it would there.
        for block in blocks(len(x), _BLOCK_ROWS):
            if is_tied[block].any():
                labels[block] = self._nearest(x[block])[0]
        return labels, squares


@kernel
def _renew_bounds(scores: Array, rows: Ids, norms: Array, moved: Array, bounds: Array) -> None:
    for i in range(len(rows)):
        own, norm, row = bounds[rows[i]], norms[rows[i]], scores[i]
        for j in range(len(row)):
            own[j] = np.sqrt(max(norm - row[j] - row[j], np.float32(0))) + moved[j]


@compiled(fastmath={"reassoc", "contract"})
def squared_distance(a: Vectors, i: int, b: Vectors, j: int) -> np.float32:
    total = np.float32(0)
    for column in range(a.shape[1]):
        difference = a[i, column] - b[j, column]
        total += difference * difference
    return total


@kernel
def _search_within_bounds(
    x: Vectors, centres: Vectors, moved: Array, slack: Array, bounds: Array, labels: Ids, squares: Array
) -> None:
    """Sets a label to -1 where it gives up."""
    for i in range(len(x)):
        label = labels[i]
        if label < 0:
            continue
        least, second, own = squared_distance(x, i, centres, label), np.float32(np.inf), bounds[i]
        reach = np.sqrt(least + slack[i])
        own[label] = np.sqrt(least) + moved[label]
        count = 0
        for j in range(len(moved)):
            count += own[j] - moved[j] <= reach
        if _PAIR_COST * count > len(centres):
            labels[i] = -1
            continue
        for start in range(0, len(moved), LANES):
            within = at_least(spread(reach), load(own, start) - load(moved, start))
            while within:
                j = start + lowest_bit(within)
                within &= within - 1
                if j != labels[i]:
                    square = squared_distance(x, i, centres, j)
                    own[j] = np.sqrt(square) + moved[j]
                    second = min(second, max(square, least))
                    if square < least:
                        least, label = square, j
        labels[i], squares[i] = (label if second - least > slack[i] else -1), least
