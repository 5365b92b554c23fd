"""How much an image is like each class's members, by kernel ridge regression of that class against the rest.

Unlike a discriminant's chances, the scores need not add up to 1. They fall for an image that is far from all
the examples, or that lies between classes. Only a sample of the examples carry a kernel, as in the subset of
regressors (Rasmussen and Williams, 2006).
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks

# The kernel's exponent at the mean squared distance, and the ridge. Both were chosen on five_domains,
# ucmerced, eurosat, DTD and birds.
_DECAY, _RIDGE = 2.5, 0.2
_MOST_CENTRES = 1024  # bounds the time and the size of a fit
_JITTER = 0.01  # keeps equal centres apart
_ROWS_AT_ONCE = 2048

Rows = Callable[[Ids], Vectors]  # the vectors of some examples


class Membership(NamedTuple):
    centres: Ids
    variance: float  # the kernel is exp(-squared distance / variance)
    whitening: Array  # (centres, centres): of the kernel's values, such that their products are leverages
    weights: Array  # (centres, classes)

    @classmethod
    def fit(cls, vectors_of: Rows, labels: Ids) -> Self:
        """Classes count from 0. An example with the label -1 is a member of none."""
        from scipy.linalg import solve_triangular

        centres = np.sort(np.random.default_rng(0).permutation(len(labels))[:_MOST_CENTRES])
        at = vectors_of(centres)
        variance = 2 * float(at.var(axis=0).sum()) / _DECAY or 1.0
        normal = _RIDGE * (_kernel(at, at, variance) + _JITTER * np.eye(len(at)))
        sums = np.zeros((len(at), labels.max() + 1))
        for rows in blocks(len(labels), _ROWS_AT_ONCE):
            values = _kernel(vectors_of(np.arange(len(labels))[rows]), at, variance).astype(np.float64)
            normal += values.T @ values
            sums += values.T @ _targets(labels[rows], sums.shape[1])
        whitening = solve_triangular(np.linalg.cholesky(normal), np.eye(len(at)), lower=True).T
        weights = whitening @ (whitening.T @ sums)
        return cls(centres, variance, whitening.astype(np.float32), weights.astype(np.float32))

    def scores(self, x: Vectors, vectors_of: Rows, labels: Ids, without: Ids) -> Array:
        """(Q, classes), each row as if its examples `without` (Q, k, padded with -1) had not been fitted."""
        at = vectors_of(self.centres)
        values = _kernel(x, at, self.variance)
        scores = values @ self.weights
        counts, without = (without >= 0).sum(axis=1), -np.sort(-without, axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            for part in blocks(len(alike), _ROWS_AT_ONCE // count):
                left_out = without[rows := alike[part], :count]
                theirs = _kernel(vectors_of(left_out.ravel()), at, self.variance)
                errors = _targets(labels[left_out.ravel()], scores.shape[1]) - theirs @ self.weights
                theirs = (theirs @ self.whitening).reshape(len(rows), count, -1)
                # The closed form of leaving rows out of a ridge regression.
                pulls = np.linalg.solve(
                    np.eye(count) - theirs @ theirs.swapaxes(1, 2),
                    theirs @ (values[rows] @ self.whitening)[..., None],
                )
                scores[rows] -= (pulls * errors.reshape(len(rows), count, -1)).sum(axis=1)
        return scores


def _kernel(x: Vectors, centres: Vectors, variance: float) -> Array:
    mean = centres.mean(axis=0)  # or float32 would lose the differences of vectors far from 0
    x, centres = x - mean, centres - mean
    squares = np.square(x).sum(axis=1)[:, None] + np.square(centres).sum(axis=1) - 2 * x @ centres.T
    return np.exp(-squares.clip(0) / np.float32(variance))


def _targets(labels: Ids, classes: int) -> Array:
    return labels[:, None] == np.arange(classes)
