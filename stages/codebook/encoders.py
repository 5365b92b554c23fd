"""One image's local descriptors (n, d) -> one vector. With n = 0 each encoder gives zeros."""

from typing import TypeAlias

import numpy as np

from pictier.stages.arrays import Array, Vectors
from pictier.stages.codebook.norms import signed_sqrt, unit_length
from pictier.stages.codebook.words.assignment import sums_by_label
from pictier.stages.codebook.words.centres import KMeans
from pictier.stages.codebook.words.mixture import GaussianMixture
from pictier.stages.codebook.words.tree import VocabularyTree

Codebook: TypeAlias = KMeans | VocabularyTree | GaussianMixture

ENCODERS = ("bow", "vlad", "fisher")


def encoded_size(encoder: str, words: int, local_dimensions: int) -> int:
    return words * {"bow": 1, "vlad": local_dimensions, "fisher": 2 * local_dimensions}[encoder]


def bag_of_words(x: Vectors, codebook: Codebook) -> Array:
    """(words,) raw counts."""
    return np.bincount(codebook.predict(x), minlength=len(codebook.centres_)).astype(np.float32)


def vlad(x: Vectors, codebook: Codebook, *, signed_root: bool = False, word_l2: bool = False) -> Array:
    """(words * d,), of unit length: for each word, Σ (x - c) over its descriptors."""
    centres, words = codebook.centres_, codebook.predict(x)
    residuals = sums_by_label(x - centres[words], words, len(centres))
    if not residuals.any():
        # Descriptors that sit on their centres still differ from none at all: say which words they are.
        residuals[words] = 1
    return _normalise(residuals, signed_root, word_l2)


def fisher(
    x: Vectors, mixture: GaussianMixture, *, signed_root: bool = False, word_l2: bool = False
) -> Array:
    """(2 * words * d,), of unit length: `fisher_gradients`, normalised."""
    return _normalise(fisher_gradients(x, mixture), signed_root, word_l2)


def fisher_gradients(x: Vectors, mixture: GaussianMixture) -> Array:
    """(2 * words, d): with z = (x - μ)/σ, the rows Σ q z / (n √w), then the rows Σ q (z² - 1) / (n √(2w))."""
    mass, first, second, _ = mixture.moments(x)
    mass, means, variances = mass[:, None], mixture.centres_ - mixture.origin, mixture.variances_
    residuals = first - mass * means
    squares = second - means * (first + residuals)
    scale = max(len(x), 1) * np.sqrt(mixture.weights_)[:, None]
    return np.vstack(
        [residuals / (np.sqrt(variances) * scale), (squares / variances - mass) / (np.sqrt(2) * scale)]
    )


def _normalise(rows: Array, signed_root: bool, word_l2: bool) -> Array:
    if signed_root:
        rows = signed_sqrt(rows)
    if word_l2:
        rows = unit_length(rows)
    return unit_length(rows.ravel()).astype(np.float32)
