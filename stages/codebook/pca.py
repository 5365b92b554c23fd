"""Principal component analysis: plain, and regularised for global descriptors of few training images.

A projected row is the same, bit for bit, whatever rows come with it.
"""

from typing import Self

import numpy as np

from pictier.stages.arrays import Array, Vectors, blocks, unit_length
from pictier.stages.codebook.svd import POWER_STEPS, singular_directions
from pictier.stages.errors import SettingTooLarge, check_count
from pictier.stages.estimator import Estimator
from pictier.stages.jit import compiled
from pictier.stages.threads import blas_threads_as_pool, in_slices

_SHORTER_SIDE = 4096
# Whitening raises no direction by more than 100 times the first: the weakest hold only noise.
_LEAST_SPREAD = 0.01

_SAMPLE_VALUES = 1 << 27  # 512 MB
_SAMPLE_ROWS = 4096
_ROWS_FOR_HALF_THE_MEAN = 16
_ROWS_PER_DIRECTION = 8
_LEAST_DIRECTIONS = 32
_ROWS_PER_WHITENED = 32
_SKETCH_NOISE = 512

_BLOCK_ROWS = 64
_TILE = 64
_THREAD_PRODUCTS = 2**28


class Pca(Estimator):
    """(N, D) -> (N, n): `mean_` is (D,) and `components_` (D, n), with any whitening folded in.

    Columns beyond the data's rank are zero. Very many long rows are sampled, to bound memory.
    """

    version = 1
    power_steps = POWER_STEPS
    lsa_sizes = ("n",)  # as a semantic map

    def __init__(self, n: int, whiten: bool = False, seed: int = 0) -> None:
        self.n = n
        self.whiten = whiten
        self.seed = seed

    def check(self) -> None:
        check_count("n", self.n)

    def fit(self, x: Vectors) -> Self:
        self.check()
        rows, width = x.shape
        if min(rows, width) > _SHORTER_SIDE:
            rows = min(rows, max(_SHORTER_SIDE, self.n + 1))
            x = x[np.sort(np.random.default_rng(self.seed).choice(len(x), rows, replace=False))]
        largest = max(min(rows - 1, width), 1)
        if self.n > largest:
            raise SettingTooLarge("n", self.n, largest, f"PCA is fitted on {rows} vectors of {width} values")
        mean = x.mean(axis=0, dtype=np.float64)
        values, directions = singular_directions(
            x, centre=mean, count=self.n, seed=self.seed, steps=self.power_steps
        )
        if self.whiten:
            directions *= np.sqrt(rows - 1) / np.maximum(values, _LEAST_SPREAD * values.max(initial=0))
        self.mean_ = mean.astype(np.float32)
        self.components_ = np.zeros((width, self.n), np.float32)
        self.components_[:, : len(values)] = directions
        return self

    def transform(self, x: Vectors) -> Vectors:
        return project_rows(x, self.mean_, self.components_)


class Projection(Estimator):
    """(N, D) -> (N, pca) unit vectors. Zero rows stay zero.

    Plain PCA overfits few images: two land at opposite poles however alike they are, later images lose
    all that lies outside the training images' span, and whitening makes training images equidistant. So:

    - the mean of N rows is shrunk by N / (N + 16);
    - only N / 8 outputs (or 32, if that is more) are principal directions. Any others are a random
      projection of the remainder, which treats old and new images alike;
    - whitening levels only the N / 32 strongest directions, down to the strength of the next.
    """

    version = 1

    def __init__(self, pca: int, whiten: bool = False, seed: int = 0) -> None:
        self.pca = pca
        self.whiten = whiten
        self.seed = seed

    def check(self) -> None:
        check_count("pca", self.pca)

    def sample_rows(self, dimensions: int) -> int:
        """How many encodings `fit` should be given, at most."""
        return max(min(_SAMPLE_ROWS, _SAMPLE_VALUES // dimensions), 1)

    def fit(self, x: Vectors) -> Self:
        self.check()
        width = x.shape[1]
        if self.pca > width:
            raise SettingTooLarge("pca", self.pca, width, f"the encoding has {width} values")
        described = x.any(axis=1)
        if not described.all():
            x = x[described]
        mean = x.sum(axis=0, dtype=np.float64) / (len(x) + _ROWS_FOR_HALF_THE_MEAN)
        count = min(self.pca, max(len(x) // _ROWS_PER_DIRECTION, _LEAST_DIRECTIONS))
        values, directions = singular_directions(x, centre=mean, count=count, seed=self.seed)
        sketch = _sketch_of_remainder(directions, self.pca - len(values), self.seed)
        if self.whiten and len(values):
            level = values[min(len(x) // _ROWS_PER_WHITENED, len(values) - 1)]
            directions *= level / np.maximum(values, level)
        self.mean_ = mean.astype(np.float32)
        self.components_ = np.ascontiguousarray(np.hstack([directions, sketch], dtype=np.float32))
        return self

    def transform(self, x: Vectors) -> Vectors:
        projected = project_rows(x, self.mean_, self.components_)
        projected[~x.any(axis=1)] = 0
        return unit_length(projected)


def _sketch_of_remainder(directions: Array, count: int, seed: int) -> Array:
    """(D, count) random orthogonal columns, orthogonal to `directions`.

    Scaled by √(remaining / count) they would keep lengths on average, but add noise of variance
    (1 - count / remaining) / count to cosines. As in a Wiener filter, the noisier weigh less.
    """
    width, taken = directions.shape
    columns = np.random.default_rng(seed).standard_normal((width, count))
    if not count:
        return columns
    with blas_threads_as_pool():
        columns -= directions @ (directions.T @ columns)
        # With CᵀC = L Lᵀ, the columns of C L⁻ᵀ are orthonormal.
        inverse = np.linalg.inv(np.linalg.cholesky(columns.T @ columns))
        remaining = width - taken
        scale = np.sqrt(remaining / (count + _SKETCH_NOISE * (1 - count / remaining)))
        return columns @ (inverse.T * scale)


def project_rows(x: Vectors, centre: Vectors, matrix: Vectors) -> Vectors:
    """(x - centre) @ matrix. BLAS would pick its order of summation by the number of rows."""
    out = np.zeros((len(x), matrix.shape[1]), np.float32)

    def project(part: slice) -> None:
        for rows in blocks(part.stop - part.start, _BLOCK_ROWS):
            _accumulate(np.ascontiguousarray(x[part][rows] - centre, np.float32), matrix, out[part][rows])

    # One image's features stay on the thread that extracts them.
    in_slices(project, len(x), max(_THREAD_PRODUCTS // max(matrix.size, 1), _BLOCK_ROWS))
    return out


# A tile of the matrix stays in cache for all rows. Four of its rows at a time save loads and stores of
# the output; vector lanes run across the output, so no sum is reordered.
@compiled()
def _accumulate(x: Vectors, matrix: Vectors, out: Vectors) -> None:
    depth = x.shape[1]
    whole = depth - depth % 4
    for start in range(0, whole, _TILE):
        for i in range(len(x)):
            for k in range(start, min(start + _TILE, whole), 4):
                a, b, c, d = x[i, k], x[i, k + 1], x[i, k + 2], x[i, k + 3]
                for j in range(out.shape[1]):
                    out[i, j] += (a * matrix[k, j] + b * matrix[k + 1, j]) + (
                        c * matrix[k + 2, j] + d * matrix[k + 3, j]
                    )
    for i in range(len(x)):
        for k in range(whole, depth):
            for j in range(out.shape[1]):
                out[i, j] += x[i, k] * matrix[k, j]
