"""The reduction of global descriptors: PCA as far as the training images support it."""

from typing import Self

import numpy as np

from pictier.stages.arrays import Array, Vectors
from pictier.stages.checks import check_count
from pictier.stages.codebook.blas import blas_threads_as_pool
from pictier.stages.codebook.norms import unit_length
from pictier.stages.codebook.reduction.product import project_rows
from pictier.stages.codebook.reduction.spectrum import singular_directions
from pictier.stages.errors import SettingTooLarge
from pictier.stages.estimator import Estimator

_SAMPLE_VALUES = 1 << 27  # 512 MB
_SAMPLE_ROWS = 4096
_ROWS_FOR_HALF_THE_MEAN = 16
_ROWS_PER_DIRECTION = 8
_LEAST_DIRECTIONS = 32
_ROWS_PER_WHITENED = 32
_SKETCH_NOISE = 512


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
