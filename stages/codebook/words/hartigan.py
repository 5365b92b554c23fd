"""Hartigan's k-means: move one point at a time, whenever that lowers the squared error."""

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.codebook.words.assignment import means_by_label, sums_by_label
from pictier.stages.codebook.words.kmeans import Clustering
from pictier.stages.kernels import compiled

# A move must win by more than float32 rounding, or a point could pass back and forth for ever.
_MARGIN = 1 - 1e-5


def hartigan(x: Vectors, start: Clustering, *, tolerance: float = 0.0, passes: int = 100) -> Clustering:
    """Refines a clustering of (N, d) rows, until a pass gains no more than the share `tolerance`."""
    x = np.require(x, np.float32, ("C", "W"))
    centres, labels = start.centres.copy(), start.labels.copy()
    sizes = np.bincount(labels, minlength=len(centres))
    sums = sums_by_label(x, labels, len(centres))
    error = float(np.square(x - centres[labels]).sum(dtype=np.float64))
    changed_at = np.zeros(len(centres), np.int64)
    for sweep in range(passes):
        gain = _transfer_pass(x, labels, centres, sums, sizes, changed_at, sweep * len(x))
        error -= gain
        if gain <= tolerance * max(error, 0):
            break
    return Clustering(means_by_label(x, labels, len(centres)), labels)


@compiled(fastmath={"reassoc", "contract"})
def squared_distance(a: Vectors, i: int, b: Vectors, j: int) -> np.float32:
    total = np.float32(0)
    for column in range(a.shape[1]):
        difference = a[i, column] - b[j, column]
        total += difference * difference
    return total


# Taking x out of its cluster i saves N_i / (N_i - 1) |x - c_i|². Putting it in j costs
# N_j / (N_j + 1) |x - c_j|². If neither cluster changed since x's last turn, the answer is still no.
@compiled()
def _transfer_pass(
    x: Vectors, labels: Ids, centres: Vectors, sums: Array, sizes: Ids, changed_at: Ids, clock: int
) -> float:
    gain = 0.0
    for row in range(len(x)):
        own = labels[row]
        if sizes[own] == 1:
            continue
        last_turn = clock + row - len(x)
        saving = sizes[own] / (sizes[own] - 1) * squared_distance(x, row, centres, own)
        target, least = own, saving * _MARGIN
        for other in range(len(centres)):
            if other != own and max(changed_at[own], changed_at[other]) >= last_turn:
                cost = sizes[other] / (sizes[other] + 1) * squared_distance(x, row, centres, other)
                if cost < least:
                    target, least = other, cost
        if target != own:
            gain += saving - least
            labels[row] = target
            for cluster, sign in ((own, -1), (target, 1)):
                sizes[cluster] += sign
                changed_at[cluster] = clock + row
                for column in range(x.shape[1]):
                    sums[cluster, column] += sign * x[row, column]
                    centres[cluster, column] = sums[cluster, column] / sizes[cluster]
    return gain
