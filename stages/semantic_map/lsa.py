"""Latent semantic analysis: the SVD of the matrix of terms by training images."""

from typing import Self

import numpy as np

from pictier.stages.arrays import Vectors
from pictier.stages.codebook.reduction.spectrum import singular_directions
from pictier.stages.errors import PictierError
from pictier.stages.estimator import Estimator

# The decomposition holds several float64 matrices of terms by terms: about 0.7 GB at this size.
MAX_TERMS = 4096


class Lsa(Estimator):
    """A = U Σ Vᵀ, uncentred, where A is the transpose of the (N, terms) descriptors.

    `singular_values_` is (rank,), descending, and `term_vectors_` is U, (terms, rank). The first k
    columns are U_k, so one fit serves every k.
    """

    version = 1

    def fit(self, x: Vectors) -> Self:
        if x.shape[1] > MAX_TERMS:
            raise PictierError(
                f"LSA takes at most {MAX_TERMS} terms, and the descriptor has {x.shape[1]}. "
                "Use a shorter descriptor, or no LSA."
            )
        values, vectors = singular_directions(x)
        if not len(values):
            raise PictierError("LSA has nothing to learn from: every training image's descriptor is zero")
        self.singular_values_ = values
        self.term_vectors_ = vectors.astype(np.float32)
        return self
