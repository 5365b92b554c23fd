"""Topic models as semantic maps: NMF, pLSA and latent Dirichlet allocation, all fitted by scikit-learn.

Each describes an image as a mixture of `n` topics, and each topic as a distribution over the descriptor's
terms. scikit-learn's `NMF.transform` stops when a whole batch has converged, so that an image's vector would
depend on the images beside it. NMF and pLSA therefore solve for each image separately.
"""

import warnings
from typing import Any, Self

import numpy as np

from pictier.stages.arrays import Array, Vectors, blocks
from pictier.stages.codebook.pca import project_rows
from pictier.stages.errors import PictierError, SettingTooLarge, check_count
from pictier.stages.estimator import Transformer
from pictier.stages.semantic_map.lsa import PAPERS_WORDS, Tables
from pictier.stages.threads import blas_threads_as_pool

_BLOCK_ROWS = 1024  # bounds the memory of a transform
_LISTED_TERMS = 10
# Steps of EM for an image's mixture. On BAG of five_domains, ten times as many gain under 0.0001 nats a word.
_FOLD_IN_STEPS = 50
# Added to a term's probability, so that a term which no topic holds divides nothing by zero.
_LEAST_PROBABILITY = np.float32(1e-12)


class TopicModel(Transformer):
    """A semantic map that describes an image by the weights of topics. `Nmf`, `Plsa` and `Lda` are its kinds.

    Parameters
    ----------
    n : int, optional
        The number of topics. By default it is 100, or as many as the data supports.
    iterations : int
        The most passes over the training images.
    seed : int
        Seeds the start of the fit.
    """

    takes_raw_counts = True
    needs_non_negative = True
    lsa_sizes = ("n",)

    def __init__(self, n: int | None = None, iterations: int = 200, seed: int = 0) -> None:
        self.n = n
        self.iterations = iterations
        self.seed = seed

    def check(self) -> None:
        if self.n is not None:
            check_count("n", self.n)
        check_count("iterations", self.iterations)

    def fit(self, x: Vectors, y: object = None) -> Self:
        """Learn the topics.

        This sets `topics_`, of shape (n, n_terms). Each of its rows sums to 1, or to 0 for an unused topic.

        Parameters
        ----------
        x : array-like of shape (n_samples, n_terms)
            The training images' descriptors, as counts or other values that are never negative.
        y : None
            Ignored.

        Returns
        -------
        TopicModel
            This map.
        """
        from sklearn.exceptions import ConvergenceWarning

        self.check()
        x = self._counts(x, fitting=True)
        if not x.any():
            raise PictierError(f"{type(self).__name__} has nothing to learn from: every descriptor is zero.")
        if self.n is not None and self.n > min(x.shape):
            reason = f"the topics are fitted on {len(x)} vectors of {x.shape[1]} terms"
            raise SettingTooLarge("n", self.n, min(x.shape), reason)
        # With one thread, the topics don't depend on the number of cores.
        with blas_threads_as_pool(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            components = self._components(x, self.n or min(PAPERS_WORDS, *x.shape))
        self.topics_ = _summing_to_one(components).astype(np.float32)
        return self

    def transform(self, x: Vectors) -> Vectors:
        """Describe each image by the weights of the topics.

        Parameters
        ----------
        x : array-like of shape (n_samples, n_terms)
            The descriptors. A row's result does not depend on the other rows, and zeros are mapped to zeros.

        Returns
        -------
        ndarray of shape (n_samples, n)
            The weights.
        """
        self._require_fitted("topics_")
        x, (topics, terms) = self._counts(x), self.topics_.shape
        if x.shape[1] != terms:
            raise PictierError(f"The map was fitted on {terms} terms, not {x.shape[1]}")
        weights = np.empty((len(x), topics), np.float32)
        for rows in blocks(len(x), _BLOCK_ROWS):
            weights[rows] = self._weights(x[rows])
        weights[~x.any(axis=1)] = 0
        return weights

    def tables(self) -> Tables:
        likeliest = np.argsort(-self.topics_, axis=1, kind="stable")[:, :_LISTED_TERMS].tolist()
        rows = [
            (z, term, float(self.topics_[z, term])) for z, terms in enumerate(likeliest) for term in terms
        ]
        return {"topics": (["topic", "term", "probability"], rows)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _counts(self, x: Any, fitting: bool = False) -> Vectors:
        counts = self._validated(x, fitting)
        if counts.min() < 0:
            raise PictierError(
                f"Negative values in data: {type(self).__name__} takes a descriptor's values as counts, and "
                f"one is {counts.min():.3g}. Use a descriptor such as bag or gist, or the map pca."
            )
        return counts

    def _components(self, x: Vectors, topics: int) -> Array:
        """(topics, terms), at any scale."""
        raise NotImplementedError

    def _weights(self, x: Vectors) -> Array:
        raise NotImplementedError


class Nmf(TopicModel):
    """Non-negative matrix factorisation with the squared error (Lee and Seung, 1999).

    An image's weights are the non-negative least-squares fit of its descriptor by the topics.

    Parameters
    ----------
    n : int, optional
        The number of topics. By default it is 100, or as many as the data supports.
    iterations : int
        The most passes over the training images.
    seed : int
        Seeds the start of the fit.

    Examples
    --------
    >>> from pictier.stages.semantic_map import Nmf
    >>> Nmf(n=2).fit([[4, 4, 1], [2, 2, 0], [0, 0, 3]]).transform([[1, 1, 6]]).round(1)
    array([[2., 6.]], dtype=float32)
    """

    version = 1

    def _components(self, x: Vectors, topics: int) -> Array:
        return _factorised(x, topics, self.iterations, self.seed, solver="cd", beta_loss="frobenius")

    def _weights(self, x: Vectors) -> Array:
        from scipy.optimize import nnls

        # With topicsᵀ = Q R, |topicsᵀ w - x| is least where |R w - Qᵀ x| is, which is a smaller problem.
        with blas_threads_as_pool():
            q, r = np.linalg.qr(self.topics_.T.astype(np.float64))
            return np.array([nnls(r, row)[0] for row in _product(x, q).astype(np.float64)])


class Plsa(TopicModel):
    """Probabilistic latent semantic analysis (Hofmann, 1999). An image's weights are P(topic | image).

    It is fitted as NMF with the Kullback-Leibler loss, which has the same optima (Gaussier and Goutte, 2005).
    An image is then folded in by EM, with the topics held fixed.

    Parameters
    ----------
    n : int, optional
        The number of topics. By default it is 100, or as many as the data supports.
    iterations : int
        The most passes over the training images.
    seed : int
        Seeds the start of the fit.

    Examples
    --------
    >>> from pictier.stages.semantic_map import Plsa
    >>> Plsa(n=2).fit([[4, 4, 0], [2, 2, 0], [0, 0, 3]]).transform([[1, 1, 6]]).round(2)
    array([[0.25, 0.75]], dtype=float32)
    """

    version = 1

    def _components(self, x: Vectors, topics: int) -> Array:
        return _factorised(x, topics, self.iterations, self.seed, solver="mu", beta_loss="kullback-leibler")

    def _weights(self, x: Vectors) -> Array:
        shares = _summing_to_one(x)
        weights = np.full((len(x), len(self.topics_)), 1 / len(self.topics_), np.float32)
        for _ in range(_FOLD_IN_STEPS):
            expected = _product(weights, self.topics_) + _LEAST_PROBABILITY
            weights *= _product(shares / expected, self.topics_.T)
            weights[weights < _LEAST_PROBABILITY] = 0  # or they become subnormal numbers, which are slow
        return _summing_to_one(weights)


class Lda(TopicModel):
    """Latent Dirichlet allocation (Blei, Ng and Jordan, 2003), by variational Bayes with priors of 1 / n.

    An image's weights are its expected mixture of topics.

    Parameters
    ----------
    n : int, optional
        The number of topics. By default it is 100, or as many as the data supports.
    iterations : int
        The number of passes over the training images.
    seed : int
        Seeds the start of the fit.

    Attributes
    ----------
    pseudo_counts_ : ndarray of shape (n, n_terms)
        The parameters of each topic's Dirichlet posterior.

    Examples
    --------
    >>> from pictier.stages.semantic_map import Lda
    >>> Lda(n=2).fit_transform([[4, 4, 0], [2, 2, 0], [0, 0, 3]]).shape
    (3, 2)
    """

    version = 1

    def __init__(self, n: int | None = None, iterations: int = 20, seed: int = 0) -> None:
        super().__init__(n, iterations, seed)

    def _components(self, x: Vectors, topics: int) -> Array:
        from sklearn.decomposition import LatentDirichletAllocation

        model = LatentDirichletAllocation(topics, max_iter=self.iterations, random_state=self.seed)
        self.pseudo_counts_: Array = model.fit(x.astype(np.float64)).components_
        return self.pseudo_counts_

    def _weights(self, x: Vectors) -> Array:
        from scipy.special import digamma
        from sklearn.decomposition import LatentDirichletAllocation

        counts = self.pseudo_counts_
        model = LatentDirichletAllocation(len(counts))
        model.components_, model.doc_topic_prior_ = counts, 1 / len(counts)
        model.exp_dirichlet_component_ = np.exp(digamma(counts) - digamma(counts.sum(axis=1, keepdims=True)))
        with blas_threads_as_pool():
            return np.asarray(model.transform(x.astype(np.float64)))


def _factorised(x: Vectors, topics: int, iterations: int, seed: int, **options: str) -> Array:
    from sklearn.decomposition import NMF

    model = NMF(topics, init="nndsvda", max_iter=iterations, random_state=seed, **options)
    return np.asarray(model.fit(x).components_)


def _product(x: Vectors, matrix: Array) -> Vectors:
    """x @ matrix, with each row the same whatever rows come with it."""
    return project_rows(x, np.zeros(x.shape[1], np.float32), np.ascontiguousarray(matrix, np.float32))


def _summing_to_one(x: Array) -> Array:
    """Rows of zeros stay as they are."""
    sums = np.ascontiguousarray(x).sum(axis=1, keepdims=True)
    return x / np.where(sums > 0, sums, 1)
