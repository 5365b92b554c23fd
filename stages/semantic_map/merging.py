"""Shorter descriptors made by summing the values of terms that share a word."""

from typing import Self

import numpy as np

from pictier.stages.arrays import Ids, Vectors, blocks
from pictier.stages.checks import check_count
from pictier.stages.codebook.flat import KMeans
from pictier.stages.codebook.kmeans import lloyd
from pictier.stages.errors import PictierError, SettingTooLarge
from pictier.stages.estimator import Estimator
from pictier.stages.semantic_map.lsa import Lsa

_BLOCK_ROWS = 1024
_RESTARTS = 4


class _Merge(Estimator):
    n: int
    word_of_term_: Ids

    def check(self) -> None:
        check_count("n", self.n)

    def transform(self, x: Vectors) -> Vectors:
        """(N, terms) -> (N, n). Terms are added in their order, so a row's sums don't depend on its batch."""
        if x.shape[1] != len(self.word_of_term_):
            raise PictierError(f"The map was fitted on {len(self.word_of_term_)} terms, not {x.shape[1]}")
        merged = np.empty((len(x), self.n), np.float32)
        for rows in blocks(len(x), _BLOCK_ROWS):
            block = x[rows]
            cells = np.arange(len(block))[:, None] * self.n + self.word_of_term_
            merged[rows] = np.bincount(cells.ravel(), block.ravel(), len(block) * self.n).reshape(-1, self.n)
        return merged

    def _check_terms(self, terms: int) -> None:
        self.check()
        if self.n > terms:
            raise SettingTooLarge("n", self.n, terms, f"the descriptor has {terms} terms to merge")


class SemanticMap(_Merge):
    """Groups terms into `n` semantic words by k-means on their `k` LSA concepts, the rows of U_k.

    `word_of_term_` is (terms,). If fewer than `n` terms differ in their concepts, the last words are empty.
    """

    version = 1

    def __init__(self, k: int, n: int = 100, seed: int = 0) -> None:
        self.k = k
        self.n = n
        self.seed = seed

    def uses(self) -> list[type]:
        return [Lsa, KMeans]

    def check(self) -> None:
        check_count("k", self.k)
        super().check()

    def fit(self, x: Vectors) -> Self:
        self._check_terms(x.shape[1])
        return self.fit_concepts(Lsa().fit(x))

    def fit_concepts(self, lsa: Lsa) -> Self:
        terms, rank = lsa.term_vectors_.shape
        self._check_terms(terms)
        if self.k > rank:
            raise SettingTooLarge("k", self.k, rank, f"the training descriptors have rank {rank}")
        concepts = lsa.term_vectors_[:, : self.k]
        self.word_of_term_ = lloyd(concepts, self.n, self.seed, restarts=_RESTARTS, tolerance=0).labels
        return self


class RandomMerge(_Merge):
    """The control for `SemanticMap`: terms are dealt at random into `n` words of equal size."""

    version = 1

    def __init__(self, n: int = 100, seed: int = 0) -> None:
        self.n = n
        self.seed = seed

    def fit(self, x: Vectors) -> Self:
        self._check_terms(x.shape[1])
        self.word_of_term_ = np.random.default_rng(self.seed).permutation(x.shape[1]) % self.n
        return self
