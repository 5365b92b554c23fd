"""Codebooks in which a descriptor's word is its nearest centre."""

from typing import Self

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.codebook.words.assignment import NearestCentre
from pictier.stages.codebook.words.hartigan import hartigan
from pictier.stages.codebook.words.kmeans import Clustering, lloyd
from pictier.stages.estimator import Estimator

# Later steps only fit the sample's noise.
WORD_TOLERANCE = 1e-3


class KMeans(Estimator):
    """Lloyd's k-means. `centres_` is (words, d)."""

    version = 1  # of `lloyd`, wherever it is used

    def __init__(self, words: int, seed: int = 0) -> None:
        self.words = words
        self.seed = seed

    def fit(self, x: Vectors) -> Self:
        self.centres_ = self._cluster(x).centres
        return self

    def predict(self, x: Vectors) -> Ids:
        return NearestCentre(self.centres_)(x)[0]

    def _cluster(self, x: Vectors) -> Clustering:
        return lloyd(x, self.words, self.seed, tolerance=WORD_TOLERANCE)


class PointTransfer(KMeans):
    """Hartigan's point transfers, starting where Lloyd's k-means ends."""

    version = 1

    def _cluster(self, x: Vectors) -> Clustering:
        return hartigan(x, super()._cluster(x), tolerance=WORD_TOLERANCE / 10)
