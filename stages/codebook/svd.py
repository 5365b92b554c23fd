"""Singular values and vectors from the Gram matrix of a matrix's shorter side, built in blocks."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from pictier.stages.arrays import Array, Vectors, blocks
from pictier.stages.threads import Mapper, blas_threads_as_pool

_BLOCK_VALUES = 1 << 22
_BAND_ROWS = 256  # of a Gram matrix, for one thread at a time
_LARGEST_EXACT = 1024
POWER_STEPS = 4
# Below this share of the Frobenius norm, a singular value is the rounding of float32 data.
_ROUNDING = 1e-6


def singular_directions(
    x: Vectors,
    *,
    centre: Array | float = 0.0,
    count: int | None = None,
    seed: int = 0,
    steps: int = POWER_STEPS,
) -> tuple[Array, Array]:
    """The singular values (r,), descending, and right singular vectors (D, r) of `x - centre`, as float64.

    r is the numerical rank, or `count` if that is less. A few directions of a large matrix are found
    by seeded subspace iteration; all others exactly. Each vector's largest entry is positive.
    """
    height, width = x.shape
    if not x.size:
        return np.empty(0), np.empty((width, 0))
    wide, side = height < width, min(height, width)
    offset = np.broadcast_to(np.asarray(centre, np.float64), width)
    parts = blocks(max(height, width), max(_BLOCK_VALUES // side, 1024))

    def slab(part: slice) -> Array:
        return (x[:, part] - offset[part]).T if wide else x[part] - offset

    with blas_threads_as_pool() as spread:
        gram = _gram(map(slab, parts), side, spread)
        if count is not None and side > max(_LARGEST_EXACT, 3 * count):
            squares, vectors = _leading_eigenpairs(gram, count, seed, steps, spread)
        else:
            squares, vectors = np.linalg.eigh(gram)
        kept = np.flatnonzero(squares > _ROUNDING**2 * np.trace(gram))[::-1][:count]
        values, vectors = np.sqrt(squares[kept]), vectors[:, kept]
        if wide:
            left = vectors / values
            vectors = np.concatenate(list(spread(lambda part: slab(part) @ left, parts)))
    vectors *= np.where(vectors.max(axis=0) >= -vectors.min(axis=0), 1, -1)
    return values, vectors


def isometric_rows(x: Vectors) -> Vectors:
    """(N, D) -> (N, N) with the same distances between rows: X Xᵀ = V Λ Vᵀ gives the rows of V √Λ."""
    slabs = (x[:, part].T.astype(np.float64) for part in blocks(x.shape[1], max(_BLOCK_VALUES // len(x), 1)))
    squares, vectors = np.linalg.eigh(_gram(slabs, len(x), map))
    return np.ascontiguousarray(vectors * np.sqrt(np.maximum(squares, 0)), np.float32)


def _gram(slabs: Iterable[Array], side: int, spread: Mapper) -> Array:
    """Σ SᵀS, by bands of its lower triangle. A whole product for each slab would take far more memory."""
    gram, bands = np.zeros((side, side)), blocks(side, _BAND_ROWS)[::-1]  # the longest first

    def add(slab: Array, rows: slice) -> None:
        gram[rows, : rows.start] += slab[:, rows].T @ slab[:, : rows.start]
        gram[rows, rows] += slab[:, rows].T @ slab[:, rows]

    for slab in slabs:
        list(spread(partial(add, slab), bands))
    for rows in bands:
        gram[: rows.start, rows] = gram[rows, : rows.start].T
    return gram


def _leading_eigenpairs(
    gram: Array, count: int, seed: int, steps: int, spread: Mapper
) -> tuple[Array, Array]:
    """Subspace iteration (Halko, Martinsson and Tropp). Ascending, as `eigh` is."""

    def times_gram(basis: Array) -> Array:
        return np.concatenate(list(spread(lambda rows: gram[rows] @ basis, blocks(len(gram), 512))))

    basis = np.random.default_rng(seed).standard_normal((len(gram), count + max(count // 4, 16)))
    for _ in range(steps):
        basis = np.linalg.qr(times_gram(basis)).Q
    squares, rotation = np.linalg.eigh(basis.T @ times_gram(basis))
    return squares, basis @ rotation
