"""Nearest centres, and sums over each centre's rows."""

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.kernels import compiled

_BLOCK_ROWS = 512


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
            scores = x[rows] @ self._columns
            scores -= self._half_norms
            labels[rows] = scores.argmax(axis=1)
            best[rows] = scores[np.arange(len(scores)), labels[rows]]
        return labels, -2 * best


def squared_norms(x: Array) -> Array:
    return np.einsum("ij,ij->i", x, x)


def sums_by_label(x: Vectors, labels: Ids, count: int) -> Array:
    """(N, d) -> (count, d) float64."""
    sums = np.zeros((count, x.shape[1]))
    _add_rows(np.require(x, np.float32, ("C", "W")), labels, sums)
    return sums


def means_by_label(x: Vectors, labels: Ids, count: int) -> Vectors:
    """(N, d) -> (count, d); zero for a label that no row has."""
    sizes = np.maximum(np.bincount(labels, minlength=count), 1)
    return (sums_by_label(x, labels, count) / sizes[:, None]).astype(np.float32)


@compiled()
def _add_rows(x: Vectors, labels: Ids, sums: Array) -> None:
    for i in range(len(x)):
        row, total = x[i], sums[labels[i]]
        for j in range(len(row)):
            total[j] += row[j]
