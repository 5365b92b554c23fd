"""Lloyd's k-means from greedy k-means++ seeds."""

import math
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.checks import check_count
from pictier.stages.codebook.blas import Mapper, blas_threads_as_pool
from pictier.stages.codebook.reduction.spectrum import isometric_rows
from pictier.stages.codebook.words.assignment import (
    NearestCentre,
    means_by_label,
    squared_norms,
    sums_by_label,
)
from pictier.stages.errors import PictierError

_TASK_ROWS = 4096
_SEEDING_ROWS = 2048
_SEEDING_ROWS_PER_CLUSTER = 12
_LARGEST_ROTATED = 1024
_MOST_MOVED = 8  # if more than one row in this many changes its cluster, adding up afresh is as quick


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
    norms, error = squared_norms(x), math.inf
    sums, summed = np.zeros(centres.shape), None
    for _ in range(iterations):
        found = list(spread(NearestCentre(centres), (x[rows] for rows in blocks(len(x), _TASK_ROWS))))
        labels, distances = (np.concatenate(column) for column in zip(*found, strict=True))
        distances += norms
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
