"""Bag of words, VLAD and Fisher vectors: an image's local descriptors (n, d) become one vector.

With n = 0 each encoder gives zeros.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pictier.stages.arrays import Array, Image, Vectors, hellinger, signed_sqrt, unit_length
from pictier.stages.codebook.gaussian_mixture import GaussianMixture
from pictier.stages.codebook.kmeans import sums_by_label
from pictier.stages.codebook.vocabulary import Codebook, Vocabulary, descriptors_of, identity_with_features
from pictier.stages.protocols import LocalFeature
from pictier.stages.threads import blas_threads_as_pool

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


@dataclass(frozen=True)
class Encoding:
    """Encodes each image's local features as one vector, with a fitted vocabulary.

    Parameters
    ----------
    vocabulary : Vocabulary
        The fitted vocabulary. A Fisher vector needs one whose codebook is "mixture".
    features : sequence of LocalFeature
        The local features. Each is encoded apart, and the results are joined.
    encoder : {"bow", "vlad", "fisher"}
        Counts of words, VLAD or the Fisher vector.
    signed_root : bool
        Whether VLAD and Fisher vectors get a signed square root.
    word_l2 : bool
        Whether each word's block of a VLAD or Fisher vector is scaled to unit length.
    normalise : bool
        Whether counts of words are divided by their sum, and then get a square root.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from pictier.stages.codebook import Encoding, Vocabulary
    >>> from pictier.stages.extract import Sift
    >>> images, sift = load_sample_images().images, Sift(max_working_side=256)
    >>> vocabulary = Vocabulary([sift], words=8).fit(sift.extract(images[0]))
    >>> Encoding(vocabulary, [sift], encoder="vlad").transform(images).shape
    (2, 1024)
    """

    version: ClassVar[int] = 2

    vocabulary: Vocabulary
    features: Sequence[LocalFeature]
    encoder: str = "bow"
    signed_root: bool = False
    word_l2: bool = False
    normalise: bool = False

    @property
    def dimensions(self) -> int:
        return len(self.features) * encoded_size(self.encoder, *self.vocabulary.codebook_.centres_.shape)

    def identity(self) -> dict[str, Any]:
        """What bears on the values, beside the vocabulary."""
        return identity_with_features({name: v for name, v in vars(self).items() if name != "vocabulary"})

    def transform(self, images: Sequence[Image]) -> Vectors:
        """Describe each image by one vector.

        Parameters
        ----------
        images : sequence of ndarray of shape (height, width, 3)
            RGB images as uint8.

        Returns
        -------
        ndarray of shape (n_images, n_values)
            The vectors, as float32. A row is all zeros if, and only if, its image has no local features.
        """
        vectors = np.empty((len(images), self.dimensions), np.float32)
        described = descriptors_of(self.features, images)
        # Other features come from one of the caller's own threads.
        has_all_cores = any(feature.uses_all_cores for feature in self.features)
        with blas_threads_as_pool() if has_all_cores else nullcontext(map) as spread:
            for row, vector in enumerate(spread(self._encode_all, described)):
                vectors[row] = vector
        return vectors

    def encode(self, local: Vectors) -> Array:
        """(n, d) local descriptors -> one part of an image's vector."""
        x, codebook = self.vocabulary.reduce(local), self.vocabulary.codebook_
        if self.encoder == "bow":
            return bag_of_words(x, codebook)
        if self.encoder == "vlad":
            return vlad(x, codebook, signed_root=self.signed_root, word_l2=self.word_l2)
        assert isinstance(codebook, GaussianMixture)
        return fisher(x, codebook, signed_root=self.signed_root, word_l2=self.word_l2)

    def _encode_all(self, parts: list[Vectors]) -> Array:
        joined = np.concatenate(list(map(self.encode, parts)))
        if self.encoder == "bow":
            return hellinger(joined) if self.normalise else joined
        return unit_length(joined)
