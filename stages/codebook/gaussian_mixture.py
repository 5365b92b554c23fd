"""A Gaussian mixture with diagonal covariances, fitted by EM."""

from typing import NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.codebook.kmeans import WORD_TOLERANCE, lloyd, sums_by_label
from pictier.stages.estimator import Estimator
from pictier.stages.threads import blas_threads_as_pool

_BLOCK_ROWS = 1024
_TASK_ROWS = 8192
# A posterior below e^-20 of the largest counts as 0, which keeps slow subnormal numbers out of products.
_LEAST_LOG_RATIO = -20
_LEAST_MASS = 1e-6


class Moments(NamedTuple):
    """With q the posteriors and y = x - origin: Σ q (words,), Σ q y and Σ q y² (words, d)."""

    mass: Array
    first: Array
    second: Array
    log_likelihood: float


class GaussianMixture(Estimator):
    """`weights_` (words,), and `centres_` and `variances_` (words, d). A word is the likeliest component.

    No variance falls below `variance_floor` times the data's mean variance, so that no component
    collapses on repeated descriptors. EM starts from k-means, and ends when a step adds less than
    `tolerance` to the log-likelihood per value.
    """

    version = 1

    def __init__(
        self,
        words: int,
        seed: int = 0,
        variance_floor: float = 0.01,
        tolerance: float = 2e-4,
        iterations: int = 30,
    ) -> None:
        self.words = words
        self.seed = seed
        self.variance_floor = variance_floor
        self.tolerance = tolerance
        self.iterations = iterations

    def fit(self, x: Vectors) -> Self:
        floor = self.variance_floor * (float(x.var(axis=0, dtype=np.float64).mean()) or 1.0)
        self._start(x, floor)
        tasks = [x[rows] for rows in blocks(len(x), _TASK_ROWS)]
        previous = -np.inf
        with blas_threads_as_pool() as spread:
            for _ in range(self.iterations):
                moments = _total(list(spread(self.moments, tasks)))
                self._maximise(moments, self.origin, floor)
                if moments.log_likelihood - previous < self.tolerance * x.size:
                    break
                previous = moments.log_likelihood
        return self

    @property
    def origin(self) -> Vectors:
        """The mixture's mean. Squares are expanded about it, where float32 loses least."""
        return np.average(self.centres_, axis=0, weights=self.weights_).astype(np.float32)

    def predict(self, x: Vectors) -> Ids:
        origin, slopes, intercepts = self._log_density_terms()
        parts = blocks(max(len(x), 1), _BLOCK_ROWS)
        return np.concatenate(
            [(_with_squares(x[rows] - origin) @ slopes + intercepts).argmax(axis=1) for rows in parts]
        )

    def moments(self, x: Vectors) -> Moments:
        """The E step, which is also all that a Fisher vector needs."""
        origin, slopes, intercepts = self._log_density_terms()
        mass, sums, log_likelihood = np.zeros(len(intercepts)), np.zeros(slopes.T.shape), 0.0
        for rows in blocks(len(x), _BLOCK_ROWS):
            powers = _with_squares(x[rows] - origin)
            q = powers @ slopes
            q += intercepts
            peak = q.max(axis=1, keepdims=True)
            q -= peak
            counted = q > _LEAST_LOG_RATIO
            np.exp(np.maximum(q, _LEAST_LOG_RATIO, out=q), out=q)
            q *= counted
            total = q.sum(axis=1, keepdims=True)
            q /= total
            mass += q.sum(axis=0)
            sums += q.T @ powers
            log_likelihood += float((peak + np.log(total)).sum(dtype=np.float64))
        first, second = np.hsplit(sums, 2)
        return Moments(mass, first, second, log_likelihood)

    def _log_density_terms(self) -> tuple[Vectors, Vectors, Vectors]:
        """log w N(y; μ, σ²) = [y, y²] · [μ/σ², -1/2σ²] + log w - Σ (μ²/σ² + log 2πσ²) / 2."""
        origin = self.origin
        means, precisions = self.centres_ - origin, 1 / self.variances_
        slopes = np.hstack([means * precisions, -precisions / 2]).T
        spread = means * means * precisions + np.log(2 * np.pi * self.variances_)
        return origin, slopes, np.log(self.weights_) - spread.sum(axis=1) / 2

    def _start(self, x: Vectors, floor: float) -> None:
        centres, labels = lloyd(x, self.words, self.seed, tolerance=3 * WORD_TOLERANCE)
        squares = sums_by_label(np.square(x - centres[labels]), labels, len(centres))
        self._maximise(Moments(np.bincount(labels), np.zeros_like(squares), squares, 0.0), centres, floor)

    def _maximise(self, moments: Moments, origin: Vectors, floor: float) -> None:
        mass = np.maximum(moments.mass, _LEAST_MASS)
        means = moments.first / mass[:, None]
        self.weights_ = (mass / mass.sum()).astype(np.float32)
        self.centres_ = (origin + means).astype(np.float32)
        self.variances_ = np.maximum(moments.second / mass[:, None] - means**2, floor).astype(np.float32)


def _with_squares(y: Vectors) -> Vectors:
    return np.hstack([y, y * y])


def _total(parts: list[Moments]) -> Moments:
    return Moments._make(sum(column) for column in zip(*parts, strict=True))
