"""A 2-D map on which similar images lie together."""

import numpy as np

from pictier.stages.arrays import Array, Vectors
from pictier.stages.index import ExactIndex, neighbours_within

MAP_VERSION = 1
_NEIGHBOURS = 10
_STRANGERS = 16
_STEPS = 250
_CLOSE = 0.04


def map_positions(x: Vectors) -> Array:
    """(N, D) -> (N, 2) in 0..1. Categories play no part, so the map is a check on them.

    From the first two principal components, each point is pulled to its nearest neighbours and pushed from
    random others, with the kernel 1 / (1 + d²) of t-SNE and UMAP. Points are complex numbers.
    """
    count = len(x)
    if count < 2:
        return np.full((count, 2), 0.5)
    rng = np.random.default_rng(0)
    points = 2 * _principal_plane(x, rng)
    _, near = neighbours_within(x, min(_NEIGHBOURS, max(1, count // 4)), ExactIndex())
    degrees = near.shape[1] + np.bincount(near.ravel(), minlength=count)
    for step in range(_STEPS):
        pull = points[near] - points[:, None]
        pull /= 1 + np.abs(pull) ** 2
        pulled = pull.sum(axis=1) - _sum_by(near.ravel(), pull.ravel(), count)
        push = points[:, None] - points[rng.integers(count, size=(count, _STRANGERS))]
        squares = np.abs(push) ** 2
        pushed = (push / ((0.05 + squares) * (1 + squares))).mean(axis=1)
        # Repulsion starts weak, so that groups gather before they spread.
        progress = step / _STEPS
        points += (1 - progress) * (1.5 * pulled / degrees + min(1.0, 0.1 + 2 * progress) * 3 * pushed)
    plane = np.column_stack([points.real, points.imag])
    extent = np.ptp(plane, axis=0)
    return (plane - plane.min(axis=0) + (extent == 0) / 2) / np.where(extent == 0, 1, extent)


def positions_among(x: Vectors, positions: Array, queries: Vectors) -> Array:
    """Near each query's nearest row of x, and a little towards those of its next ones that lie close by."""
    near = positions[ExactIndex().adopt(x).search(queries, min(_NEIGHBOURS // 2, len(x)))[1]]
    steps = near - near[:, :1]
    steps[np.abs(steps).max(axis=2) > _CLOSE] = 0
    return (near[:, 0] + steps.mean(axis=1)).clip(0, 1)


def _principal_plane(x: Vectors, rng: np.random.Generator) -> Array:
    centred = x - x.mean(axis=0)
    scores = rng.standard_normal((len(x), 2), dtype=np.float32)
    for _ in range(8):
        scores = np.linalg.qr(centred @ (centred.T @ scores))[0]
    # The jitter parts copies, which would otherwise never push each other.
    scores = scores * len(x) ** 0.5 + 0.01 * rng.standard_normal(scores.shape)
    return scores @ np.array([1, 1j])


def _sum_by(rows: Array, values: Array, count: int) -> Array:
    return np.bincount(rows, values.real, count) + 1j * np.bincount(rows, values.imag, count)
