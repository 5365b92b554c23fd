"""k-means codebooks: Lloyd's algorithm, and Hartigan's refinement.

Lloyd's starts from greedy k-means++ seeds. Hartigan's moves one point at a time, whenever that lowers the
squared error.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.codebook.assignment import Assignment, NearestCentre, squared_distance, squared_norms
from pictier.stages.codebook.svd import isometric_rows
from pictier.stages.errors import PictierError, check_count
from pictier.stages.estimator import Estimator
from pictier.stages.jit import compiled
from pictier.stages.threads import Mapper, blas_threads_as_pool

_TASK_ROWS = 4096
_SEEDING_ROWS = 2048
_SEEDING_ROWS_PER_CLUSTER = 12
_LARGEST_ROTATED = 1024
_MOST_MOVED = 8  # if more than one row in this many changes its cluster, adding up afresh is as quick

# A move must win by more than float32 rounding, or a point could pass back and forth for ever.
_MARGIN = 1 - 1e-5

# Later steps only fit the sample's noise.
WORD_TOLERANCE = 1e-3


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


class Clustering(NamedTuple):
    centres: Vectors
    labels: Ids


def lloyd(
    x: Vectors,
    clusters: int,
    seed: int = 0,
    *,
    restarts: int = 1,
    tolerance: float = 1e-4,
    iterations: int = 100,
) -> Clustering:
    """(N, d) -> centres (C, d), each the mean of its rows, and labels (N,) in 0..C-1.

    C is `clusters`, or less if the rows have fewer distinct values. A run ends when a step lowers the
    squared error by no more than the share `tolerance`. Of `restarts` runs, the least error wins.
    """
    check_count("clusters", clusters)
    check_count("restarts", restarts)
    x = np.asarray(x, np.float32)
    if not len(x):
        raise PictierError("k-means needs at least one vector")
    labels = number_distinct_rows(x, clusters)
    if labels is None:
        random = np.random.default_rng(seed)
        with blas_threads_as_pool() as spread:
            # The expanded form of a distance loses digits far from the origin.
            points = x - x.mean(axis=0, dtype=np.float64).astype(np.float32)
            if len(x) <= min(_LARGEST_ROTATED, x.shape[1] // 4):
                points = isometric_rows(points)
            spread = spread if len(x) > _TASK_ROWS else map
            runs = (
                _descend(points, _seeds(points, clusters, random), tolerance, iterations, spread)
                for _ in range(restarts)
            )
            labels = np.unique(min(runs, key=lambda run: run[0])[1], return_inverse=True)[1]
    return Clustering(means_by_label(x, labels, int(labels.max()) + 1), labels)


def number_distinct_rows(x: Vectors, limit: int) -> Ids | None:
    """Numbers equal rows alike, by first appearance. None as soon as more than `limit` rows differ."""
    numbers: dict[bytes, int] = {}
    labels = np.empty(len(x), np.int64)
    for i, row in enumerate(x):
        labels[i] = numbers.setdefault((row + 0).tobytes(), len(numbers))  # adding 0 turns -0.0 into 0.0
        if len(numbers) > limit:
            return None
    return labels


def count_distinct_rows(x: Vectors, limit: int) -> int:
    """The number of distinct rows, or `limit` if there are more."""
    labels = number_distinct_rows(x, limit)
    return limit if labels is None else int(labels.max(initial=-1)) + 1


def _seeds(x: Vectors, clusters: int, random: np.random.Generator) -> Vectors:
    """Each seed is the best of a few rows drawn in proportion to their squared distance from the seeds."""
    size = max(_SEEDING_ROWS, _SEEDING_ROWS_PER_CLUSTER * clusters)
    if len(x) > size:
        x = x[np.sort(random.choice(len(x), size, replace=False))]
    norms, columns = squared_norms(x), np.ascontiguousarray(x.T)
    trials = 2 + int(math.log(clusters))
    nearest = np.full(len(x), np.inf, np.float32)
    candidates = random.integers(len(x), size=1)
    chosen = []
    for _ in range(clusters):
        distances = (-2 * x[candidates]) @ columns
        distances += norms
        distances += norms[candidates, None]
        np.minimum(distances, nearest, out=distances)
        best = distances.sum(axis=1).argmin()
        chosen.append(candidates[best])
        nearest = np.maximum(distances[best], 0)
        cumulative = np.cumsum(nearest, dtype=np.float64)
        candidates = np.searchsorted(cumulative, random.random(trials) * cumulative[-1])
    return x[chosen]


def _descend(
    x: Vectors, centres: Vectors, tolerance: float, iterations: int, spread: Mapper
) -> tuple[float, Ids]:
    """Alternates assignment and means. Returns the squared error and the labels."""
    assignment, error = Assignment(x, centres), math.inf
    sums, summed = np.zeros(centres.shape), None
    for _ in range(iterations):
        assignment.move_to(centres)
        found = list(spread(assignment.nearest, blocks(len(x), _TASK_ROWS)))
        labels, distances = (np.concatenate(column) for column in zip(*found, strict=True))
        previous, error = error, float(distances.sum(dtype=np.float64))
        _refill_empty(x, labels, distances, len(centres))
        if previous - error <= tolerance * abs(error):
            break
        if summed is None or len(moved := np.flatnonzero(labels != summed)) > len(x) // _MOST_MOVED:
            sums = sums_by_label(x, labels, len(centres))
        else:
            rows = x[moved]
            sums += sums_by_label(rows, labels[moved], len(sums)) - sums_by_label(
                rows, summed[moved], len(sums)
            )
        sizes = np.bincount(labels, minlength=len(sums))[:, None]
        centres, summed = (sums * (sizes > 0) / np.maximum(sizes, 1)).astype(np.float32), labels
    return error, labels


def _refill_empty(x: Vectors, labels: Ids, distances: Array, clusters: int) -> None:
    """Gives each empty cluster the row farthest from its centre, with that row's copies."""
    sizes = np.bincount(labels, minlength=clusters)
    empty = np.flatnonzero(sizes == 0).tolist()
    if not empty:
        return
    tried = np.zeros(len(x), bool)
    for row in np.argsort(-distances, kind="stable"):
        if tried[row]:
            continue
        members = np.flatnonzero(labels == labels[row])
        copies = members[(x[members] == x[row]).all(axis=1)]
        tried[copies] = True
        if len(copies) < len(members):
            labels[copies] = empty.pop()
        if not empty:
            return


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


# Taking x out of its cluster i saves N_i / (N_i - 1) |x - c_i|². Putting it in j costs
# N_j / (N_j + 1) |x - c_j|². If neither cluster changed since x's last turn, the answer is still no.
@compiled()
def _transfer_pass(
    x: Vectors, labels: Ids, centres: Vectors, sums: Array, sizes: Ids, changed_at: Ids, clock: int
) -> float:
    gain = 0.0
    for row in range(len(x)):
        current = labels[row]
        if sizes[current] == 1:
            continue
        last_turn = clock + row - len(x)
        saving = sizes[current] / (sizes[current] - 1) * squared_distance(x, row, centres, current)
        target, least = current, saving * _MARGIN
        for other in range(len(centres)):
            if other != current and max(changed_at[current], changed_at[other]) >= last_turn:
                cost = sizes[other] / (sizes[other] + 1) * squared_distance(x, row, centres, other)
                if cost < least:
                    target, least = other, cost
        if target != current:
            gain += saving - least
            labels[row] = target
            for cluster, sign in ((current, -1), (target, 1)):
                sizes[cluster] += sign
                changed_at[cluster] = clock + row
                for column in range(x.shape[1]):
                    sums[cluster, column] += sign * x[row, column]
                    centres[cluster, column] = sums[cluster, column] / sizes[cluster]
    return gain


class KMeans(Estimator):
    """Lloyd's k-means. `centres_` is (words, d)."""

    version = 1  # of `lloyd`, wherever it is used

    def __init__(self, words: int, seed: int = 0) -> None:
        self.words = words
        self.seed = seed

    def fit(self, x: Vectors) -> Self:
        self.centres_ = self._cluster(x).centres
        return self

    def predict(self, x: Vectors) -> Ids:
        return NearestCentre(self.centres_)(x)[0]

    def _cluster(self, x: Vectors) -> Clustering:
        return lloyd(x, self.words, self.seed, tolerance=WORD_TOLERANCE)


class PointTransfer(KMeans):
    """Hartigan's point transfers, starting where Lloyd's k-means ends."""

    version = 1

    def _cluster(self, x: Vectors) -> Clustering:
        return hartigan(x, super()._cluster(x), tolerance=WORD_TOLERANCE / 10)
