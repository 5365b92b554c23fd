"""A linear metric that is learned without labels, from which rows are each other's nearest neighbours.

Neighbours mostly show the same kind of thing. So the directions in which they differ (pose, light,
background) should count less, and those in which they vary together should count more. That is linear
discriminant analysis, with the linked pairs in place of classes.
"""

from functools import partial
from numbers import Real
from operator import call
from typing import Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks, unit_length
from pictier.stages.codebook.pca import project_rows
from pictier.stages.codebook.svd import singular_directions
from pictier.stages.errors import PictierError, check_count
from pictier.stages.estimator import Transformer
from pictier.stages.index.engines.self_search import neighbours_within
from pictier.stages.threads import Mapper, blas_threads_as_pool

# The next three were chosen on the development sets that docs/results/categories.md lists.
_LINKS = 5  # from each row
_ROUNDS = 2  # the second finds the neighbours again, by the first one's metric
_LEAST_SHRINKAGE = 0.3  # of the pairs' covariance towards a sphere; it is more where the rows are few

FEWEST_TO_LEARN = 100  # rows; the index learns no metric from fewer
_MOST_ROWS, _MOST_VALUES = 8192, 384  # these bound the time of a fit
# One more coordinate, of this share of the usual length, keeps rows apart that differ only in length.
_LIFT = 0.5
_BLOCK_ROWS = 1024


class NeighbourMetric(Transformer):
    """A linear metric that is learned without labels, from which vectors are each other's neighbours.

    It maps vectors to unit vectors whose Euclidean distance is the learned one. Directions in which
    neighbours differ count less in it. The fewer vectors it learns from, the more it keeps of the plain
    distance.

    Parameters
    ----------
    n : int
        The number of values in the result. Those that the data can't fill are zero.
    plain_weight : float
        How much of the plain distance is blended in. It is above 0.
    seed : int
        Seeds the sample that it learns from, if there are more than 8,192 vectors.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of the training vectors.
    components_ : ndarray of shape (n_features, n - 1)
        The learned projection. The result's last value comes from a constant that is added before scaling.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from pictier.stages.index import NeighbourMetric
    >>> NeighbourMetric(n=16).fit_transform(load_digits().data[:200]).shape
    (200, 16)
    """

    version = 1
    lsa_sizes = ("n",)  # as a semantic map

    def __init__(self, n: int = 128, plain_weight: float = 0.5, seed: int = 0) -> None:
        self.n = n
        self.plain_weight = plain_weight
        self.seed = seed

    def check(self) -> None:
        check_count("n", self.n, 2)
        if not (isinstance(self.plain_weight, Real) and 0 < self.plain_weight < np.inf):
            raise PictierError(f"plain_weight must be a number above 0, not {self.plain_weight!r}.")

    def fit(self, x: Vectors, y: object = None) -> Self:
        """Learn the metric.

        Parameters
        ----------
        x : array-like of shape (n_samples, n_features)
            The training vectors.
        y : None
            Ignored.

        Returns
        -------
        NeighbourMetric
            This transformer.
        """
        self.check()
        x = self._validated(x, fitting=True)
        if len(x) > _MOST_ROWS:
            x = x[np.sort(np.random.default_rng(self.seed).choice(len(x), _MOST_ROWS, replace=False))]
        self.mean_ = x.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.components_ = np.zeros((x.shape[1], self.n - 1), np.float32)
        values, axes = singular_directions(x, centre=self.mean_, count=_MOST_VALUES, seed=self.seed)
        if len(values):
            axes /= np.sqrt(np.square(values).sum() / len(x))
            with blas_threads_as_pool() as spread:
                rows = _product(x - self.mean_, axes.astype(np.float32), spread).astype(np.float64)
            width = min(x.shape[1], _MOST_VALUES)
            shrinkage = max(_LEAST_SHRINKAGE, width / (width + len(x)))
            found = _discriminant_axes(rows, shrinkage, self.plain_weight, self.n - 1)
            self.components_[:, : found.shape[1]] = axes @ found
        return self

    def transform(self, x: Vectors) -> Vectors:
        """Map vectors into the learned metric.

        Parameters
        ----------
        x : array-like of shape (n_samples, n_features)
            The vectors. A row's result does not depend on the other rows, to the last bit.

        Returns
        -------
        ndarray of shape (n_samples, n)
            Unit vectors.
        """
        self._require_fitted("components_")
        return lifted_projection(self._validated(x), self.mean_, self.components_)


def lifted_projection(x: Vectors, mean: Vectors, matrix: Vectors) -> Vectors:
    """`NeighbourMetric.transform`, given what it has learned."""
    return unit_length(np.column_stack([project_rows(x, mean, matrix), np.full(len(x), _LIFT, np.float32)]))


def _product(x: Array, matrix: Array, spread: Mapper) -> Array:
    return np.vstack(list(spread(lambda rows: x[rows] @ matrix, blocks(len(x), _BLOCK_ROWS))))


def _linked_scatter(rows: Array, ids: Ids) -> Array:
    """What each row has in common with those that it is linked to."""
    shared = rows.T @ sum(rows[column] for column in ids.T)
    return (shared + shared.T) / 2


def _scatter(rows: Array, ids: Ids) -> Array:
    """Each row weighs by its links."""
    return (rows.T * ((ids.shape[1] + np.bincount(ids.ravel(), minlength=len(rows))) / 2)) @ rows


def _discriminant_axes(rows: Array, shrinkage: float, plain_weight: float, most: int) -> Array:
    """(d, most or fewer), for centred rows (N, d). Their mean square is 1, before and after."""
    mapped, sphere = rows, np.eye(rows.shape[1])
    for _ in range(_ROUNDS):
        ids = neighbours_within(unit_length(mapped).astype(np.float32), min(_LINKS, len(rows) - 1))[1]
        with blas_threads_as_pool() as spread:
            shared, total = spread(call, [partial(each, rows, ids) for each in (_linked_scatter, _scatter)])
            within = total - shared
            level = max(within.trace(), 1e-6 * total.trace()) / len(sphere)
            whiten = np.linalg.inv(
                np.linalg.cholesky((1 - shrinkage) * within + shrinkage * level * sphere)
            ).T
            ratios, directions = np.linalg.eigh(whiten.T @ shared @ whiten)
            # Each direction weighs by the share of its variance that neighbours have in common.
            matrix = whiten @ directions * np.sqrt(ratios.clip(0) / (1 + ratios.clip(0)))
            mapped = _product(rows, matrix, spread)
    with blas_threads_as_pool() as spread:
        learned = (1 - shrinkage) / (np.square(mapped).sum() / len(rows) or 1) * matrix @ matrix.T
        # The blend's metric is root @ root.T. Its strongest directions over these rows are kept.
        root = np.linalg.cholesky(learned + plain_weight * shrinkage * sphere)
        mapped = _product(rows, root, spread)
        squares, directions = np.linalg.eigh(mapped.T @ mapped / len(rows))
        return root @ directions[:, ::-1][:, :most] / np.sqrt(squares[::-1][:most].sum())
