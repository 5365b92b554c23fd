"""Linear discriminants: one for all images, and one inside each category that borrows from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.codebook.kmeans import means_by_label, sums_by_label
from pictier.stages.index.engines.vectors import AnyVectors

# A category's own estimate counts as much as the global one when it has this many images:
_IMAGES_A_VALUE = 0.5  # for the covariance
_IMAGES_A_CLASS = 20  # for a class's mean
_FEWEST_FOR_A_MODEL = 16


class Moments(NamedTuple):
    """All that takes a pass over every image."""

    means: Array  # (C, D)
    covariance: Array  # (D, D)
    # () With one image a class nothing is known of its spread, and the nearest mean decides.
    least_variance: Array


class ClassGaussians:
    """Classes 0..C-1, each with an image in x, as Gaussians that share a covariance.

    Given the `moments` of an earlier fit, it reads only the rows of the categories that queries lie in.
    """

    def __init__(self, x: AnyVectors, labels: Ids, categories: Ids, moments: Moments | None = None) -> None:
        self._x, self._labels, self._categories = x, labels, categories
        self._freedom = max(len(x) - int(labels.max() + 1), 1) / len(x)
        self.moments = moments or self._moments_of(np.asarray(x))
        self._means, self._covariance, _ = self.moments

    def _moments_of(self, x: Vectors) -> Moments:
        means = means_by_label(x, self._labels, self._labels.max() + 1)
        least_variance = 1e-3 * float(x.var(axis=0).mean()) or 1.0
        return Moments(means, self._scatter(x - means[self._labels]) / len(x), np.asarray(least_variance))

    def log_odds(self, queries: Vectors, near_categories: Ids | None, shrinkage: float) -> Array:
        """(Q, C): the mean over the models of each query's `near_categories` (Q, k), or the global one's."""
        if near_categories is None:
            return self._scores(queries, self._means, self._covariance, shrinkage)
        return self.log_odds_by_shrinkage(queries, near_categories, [shrinkage])[0]

    def log_odds_by_shrinkage(
        self, queries: Vectors, near_categories: Ids, shrinkages: Sequence[float]
    ) -> Array:
        """(S, Q, C): `log_odds` with each of the shrinkages. A category's model is fitted once for all."""
        sizes = np.bincount(self._categories, minlength=near_categories.max() + 1)
        has_model = (sizes >= _FEWEST_FOR_A_MODEL) & (sizes < len(self._labels))
        models = np.where(has_model[near_categories], near_categories, -1)
        total = np.zeros((len(shrinkages), len(queries), len(self._means)))
        for category in np.unique(models):
            weights = (models == category).mean(axis=1)
            rows, model = np.flatnonzero(weights), self._model(category)
            for own, shrinkage in zip(total, shrinkages, strict=True):
                own[rows] += weights[rows, None] * self._scores(queries[rows], *model, shrinkage)
        return total

    def _model(self, category: int) -> tuple[Array, Array]:
        if category < 0:
            return self._means, self._covariance
        members = np.flatnonzero(self._categories == category)
        labels, classes = self._labels[members], len(self._means)
        residuals = self._x[members] - self._means[labels]
        counts = np.bincount(labels, minlength=classes)
        shifts = sums_by_label(residuals, labels, classes) / (counts[:, None] + _IMAGES_A_CLASS)
        borrowed = _IMAGES_A_VALUE * residuals.shape[1]
        scatter = self._scatter(residuals - shifts[labels].astype(np.float32))
        return self._means + shifts, (scatter + borrowed * self._covariance) / (len(residuals) + borrowed)

    def _scatter(self, residuals: Vectors) -> Array:
        return (residuals.T @ residuals).astype(np.float64) / self._freedom

    def _scores(self, queries: Vectors, means: Array, covariance: Array, shrinkage: float) -> Array:
        """Log-likelihoods, less the greatest. `shrinkage` draws the covariance towards a sphere."""
        variance = max(float(covariance.trace()) / len(covariance), float(self.moments.least_variance))
        slopes = np.linalg.solve(
            (1 - shrinkage) * covariance + shrinkage * variance * np.eye(len(covariance)), means.T
        )
        scores = queries @ slopes - (means * slopes.T).sum(axis=1) / 2
        return scores - scores.max(axis=1, keepdims=True)
