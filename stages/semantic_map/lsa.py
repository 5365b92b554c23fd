"""The two-level paper's semantic map, which sums terms that LSA finds alike, and its random control."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.codebook.kmeans import KMeans, lloyd, sums_by_label
from pictier.stages.codebook.svd import singular_directions
from pictier.stages.errors import PictierError, SettingTooLarge, check_count
from pictier.stages.estimator import Estimator, Transformer
from pictier.stages.threads import in_slices

_BLOCK_ROWS = 200
_RESTARTS = 4
PAPERS_CONCEPTS, PAPERS_WORDS = 25, 100
Tables = dict[str, tuple[list[str], Iterable[Any]]]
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

    def metrics(self) -> dict[str, float]:
        return {"rank": len(self.singular_values_)}

    def tables(self) -> Tables:
        return {"singular_values": (["concept", "value"], enumerate(self.singular_values_.tolist()))}


class _Merge(Transformer):
    takes_raw_counts = True
    needs_summable = True

    n: int | None
    word_of_term_: Ids

    def check(self) -> None:
        if self.n is not None:
            check_count("n", self.n)

    def transform(self, x: Vectors) -> Vectors:
        """Sum each vector's terms over each word.

        Parameters
        ----------
        x : array-like of shape (n_samples, n_terms)
            The descriptors. Terms are added in their order, so a row's sums don't depend on its batch.

        Returns
        -------
        ndarray of shape (n_samples, n)
            The shortened vectors.
        """
        self._require_fitted("word_of_term_")
        x, terms = self._validated(x), len(self.word_of_term_)
        if x.shape[1] != terms:
            raise PictierError(f"The map was fitted on {terms} terms, not {x.shape[1]}")
        words = self._words(terms)
        merged = np.empty((len(x), words), np.float32)

        def merge(rows: slice) -> None:
            merged[rows] = sums_by_label(x[rows].T, self.word_of_term_, words).T

        in_slices(merge, len(x), _BLOCK_ROWS)
        return merged

    def tables(self) -> Tables:
        return {"word_map": (["term", "word"], enumerate(self.word_of_term_.tolist()))}

    def _words(self, terms: int) -> int:
        self.check()
        if self.n is not None and self.n > terms:
            raise SettingTooLarge("n", self.n, terms, f"the descriptor has {terms} terms to merge")
        return self.n or min(PAPERS_WORDS, terms)


class SemanticMap(_Merge):
    """The two-level paper's semantic map, which shortens a descriptor by latent semantic analysis (LSA).

    The descriptor's values are called terms. An SVD gives each term `k` concepts, and k-means groups the
    terms by their concepts into `n` words. An image's new vector holds the sum of its terms in each word.

    Parameters
    ----------
    k : int, optional
        The number of concepts. By default it is 25, or the rank of the training data if that is lower.
    n : int, optional
        The number of words. By default it is 100, or the number of terms if that is lower.
    seed : int
        Seeds k-means.

    Attributes
    ----------
    word_of_term_ : ndarray of shape (n_terms,)
        The word of each term. If fewer than `n` terms differ in their concepts, the last words are empty.

    Examples
    --------
    The first two terms occur together, so they become one word.

    >>> from pictier.stages.semantic_map import SemanticMap
    >>> lsa = SemanticMap(k=2, n=2).fit([[1, 1, 0], [2, 2, 0], [0, 0, 3]])
    >>> sorted(lsa.transform([[1, 2, 7]])[0].tolist())
    [3.0, 7.0]
    """

    version = 1
    max_terms = MAX_TERMS
    lsa_sizes = ("k", "n")
    has_basis = True

    def __init__(self, k: int | None = None, n: int | None = None, seed: int = 0) -> None:
        self.k = k
        self.n = n
        self.seed = seed

    def uses(self) -> list[type]:
        return [Lsa, KMeans]

    def check(self) -> None:
        if self.k is not None:
            check_count("k", self.k)
        super().check()

    def fit(self, x: Vectors, y: object = None) -> Self:
        """Group the terms into words.

        Parameters
        ----------
        x : array-like of shape (n_samples, n_terms)
            The training images' descriptors, with at most 4,096 terms.
        y : None
            Ignored.

        Returns
        -------
        SemanticMap
            This map.
        """
        x = self._validated(x, fitting=True)
        try:
            self._words(x.shape[1])
            return self.fit_from_basis(Lsa().fit(x))
        except SettingTooLarge as limit:
            limit.reason += f" (n_samples={len(x)}, n_features={x.shape[1]})"
            raise

    def make_basis(self) -> Lsa:
        """One SVD serves every `k` and `n`."""
        return Lsa()

    def fit_from_basis(self, lsa: Lsa) -> Self:
        terms, rank = lsa.term_vectors_.shape
        words = self._words(terms)
        if self.k is not None and self.k > rank:
            raise SettingTooLarge("k", self.k, rank, f"the training descriptors have rank {rank}")
        concepts = lsa.term_vectors_[:, : self.k or PAPERS_CONCEPTS]
        self.word_of_term_ = lloyd(concepts, words, self.seed, restarts=_RESTARTS, tolerance=0).labels
        return self


class RandomMerge(_Merge):
    """The control for `SemanticMap`: terms are dealt at random into `n` words of equal size."""

    version = 1
    lsa_sizes = ("n",)

    def __init__(self, n: int | None = None, seed: int = 0) -> None:
        self.n = n
        self.seed = seed

    def fit(self, x: Vectors, y: object = None) -> Self:
        terms = self._validated(x, fitting=True).shape[1]
        self.word_of_term_ = np.random.default_rng(self.seed).permutation(terms) % self._words(terms)
        return self
