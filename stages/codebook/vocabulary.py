"""What is learned from local descriptors: their PCA, and the codebook."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from pictier.stages.arrays import Array, Image, Vectors
from pictier.stages.codebook.gaussian_mixture import GaussianMixture
from pictier.stages.codebook.kmeans import KMeans, PointTransfer, count_distinct_rows
from pictier.stages.codebook.pca import Pca
from pictier.stages.codebook.vocabulary_tree import VocabularyTree
from pictier.stages.errors import PictierError, SettingTooLarge
from pictier.stages.estimator import Estimator
from pictier.stages.extract.pretrained.shared_passes import sharing_passes
from pictier.stages.protocols import LocalFeature

Codebook: TypeAlias = KMeans | VocabularyTree | GaussianMixture

CODEBOOKS = ("kmeans", "hartigan", "tree", "mixture")


class Vocabulary(Estimator):
    """A codebook of local features, with an optional PCA before it.

    Use it with `Encoding` to encode a local feature of your own. `LocalDescriptor` does both steps for the
    built-in features.

    Parameters
    ----------
    features : sequence of LocalFeature
        The local features whose descriptors are pooled. They must have the same length.
    words : int
        The number of words.
    codebook : {"kmeans", "hartigan", "tree", "mixture"}
        How the words are learned: by Lloyd's k-means, Hartigan's k-means, a vocabulary tree or a Gaussian
        mixture.
    branching : int, optional
        The number of children of each node. Give it for a tree, and only for a tree.
    local_pca : int, optional
        How many values a PCA keeps of each descriptor. By default there is no PCA.
    local_whiten : bool
        Whether those values get equal variance.
    sample_size : int
        About how many descriptors `sample` draws from all images together.
    seed : int
        Seeds the sample, the PCA and the codebook.

    Attributes
    ----------
    codebook_ : estimator
        The fitted codebook. Its `centres_` has a row for each word.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from pictier.stages.codebook import Vocabulary
    >>> from pictier.stages.extract import Sift
    >>> images = load_sample_images().images
    >>> vocabulary = Vocabulary([Sift(max_working_side=256)], words=8)
    >>> vocabulary.fit(vocabulary.sample(images, len(images))).codebook_.centres_.shape
    (8, 128)
    """

    version = 2

    def __init__(
        self,
        features: Sequence[LocalFeature],
        words: int,
        codebook: str = "kmeans",
        branching: int | None = None,
        local_pca: int | None = None,
        local_whiten: bool = False,
        sample_size: int = 100_000,
        seed: int = 0,
    ) -> None:
        self.features = features
        self.words = words
        self.codebook = codebook
        self.branching = branching
        self.local_pca = local_pca
        self.local_whiten = local_whiten
        self.sample_size = sample_size
        self.seed = seed

    def uses(self) -> list[type]:
        return [
            *map(type, self.features),
            KMeans,
            type(self._new_codebook()),
            *([Pca] if self.local_pca else []),
        ]

    def identity(self) -> dict[str, Any]:
        """Its parameters as plain values, for the cache's key."""
        return identity_with_features(self.get_params(deep=False))

    def sample(self, images: Sequence[Image], images_in_sample: int) -> Vectors:
        """Draw local descriptors to learn from.

        What is drawn from an image depends only on the seed and its pixels, so images may come in batches.

        Parameters
        ----------
        images : sequence of ndarray of shape (height, width, 3)
            RGB images as uint8.
        images_in_sample : int
            The number of images in all batches together. Each gets an equal share of `sample_size`.

        Returns
        -------
        ndarray of shape (n_descriptors, n_values)
            The descriptors that were drawn.
        """
        share = -(-self.sample_size // images_in_sample)
        described = zip(images, descriptors_of(self.features, images), strict=True)
        return np.concatenate([self._drawn(image, np.concatenate(each), share) for image, each in described])

    def _drawn(self, image: Image, local: Vectors, share: int) -> Vectors:
        if len(local) <= share:
            return local
        random = np.random.default_rng([self.seed, zlib.crc32(np.ascontiguousarray(image).data)])
        return local[np.sort(random.choice(len(local), share, replace=False))]

    def fit(self, local_descriptors: Vectors) -> Self:
        """Learn the PCA and the codebook.

        Parameters
        ----------
        local_descriptors : ndarray of shape (n_descriptors, n_values)
            The descriptors to learn from, such as those from `sample`.

        Returns
        -------
        Vocabulary
            This vocabulary.
        """
        x = np.asarray(local_descriptors, np.float32)
        if not len(x):
            raise PictierError(
                "No image gave a local feature to learn a vocabulary from: they are blank or too smooth. "
                "Add images with some detail, or use the gist descriptor."
            )
        self._require_words(x)
        self.pca_ = self._new_pca()
        if self.pca_ is not None:
            try:
                self.pca_.fit(x)
            except SettingTooLarge as error:
                raise SettingTooLarge("local_pca", error.value, error.largest, error.reason) from None
            x = self.pca_.transform(x)
        self.codebook_ = self._new_codebook().fit(x)
        return self

    def reduce(self, local: Vectors) -> Vectors:
        """One image's (n, d) descriptors, in the codebook's space."""
        if self.pca_ is None:
            return local
        # Centring after the product touches 64 values a descriptor, say, not 384.
        reduced = local @ self.pca_.components_
        reduced -= self.pca_.mean_ @ self.pca_.components_
        return reduced

    def get_state(self) -> dict[str, Array]:
        return {name: value for part in self._parts() for name, value in part.get_state().items()}

    def set_state(self, state: Mapping[str, Array]) -> Self:
        self.pca_, self.codebook_ = self._new_pca(), self._new_codebook()
        of_pca = ("mean_", "components_")
        for part in self._parts():
            part.set_state({name: state[name] for name in state if (name in of_pca) == (part is self.pca_)})
        return self

    def _parts(self) -> list[Estimator]:
        return [self.codebook_] if self.pca_ is None else [self.pca_, self.codebook_]

    def _require_words(self, x: Vectors) -> None:
        distinct = count_distinct_rows(x, self.words)
        if distinct < self.words:
            reason = f"the sample holds {distinct} distinct local descriptors"
            if len(x) >= self.sample_size:
                reason += f" (sample_size={self.sample_size})"
            raise SettingTooLarge("words", self.words, distinct, reason)

    def _new_pca(self) -> Pca | None:
        return None if self.local_pca is None else Pca(self.local_pca, self.local_whiten, self.seed)

    def _new_codebook(self) -> Codebook:
        if self.codebook == "tree":
            assert self.branching is not None
            return VocabularyTree(self.words, self.branching, self.seed)
        if self.codebook == "mixture":
            return GaussianMixture(self.words, self.seed)
        return (PointTransfer if self.codebook == "hartigan" else KMeans)(self.words, self.seed)


def descriptors_of(features: Sequence[LocalFeature], images: Sequence[Image]) -> Iterator[list[Vectors]]:
    """For each image in turn, its (n, d) descriptors by each of the features."""
    with sharing_passes():
        detected = [feature.detect(images) for feature in features]
    return ([found.descriptors for found in of_image] for of_image in zip(*detected, strict=True))


def identity_with_features(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters, with each of the `features` spelled out as `feature_0.NAME` and so on."""
    identity = {name: value for name, value in parameters.items() if name != "features"}
    for place, feature in enumerate(parameters["features"]):
        settings = {
            "algorithm": type(feature).__name__,
            "version": feature.version,
            **feature.identity(),
        }
        identity |= {f"feature_{place}.{name}": value for name, value in settings.items()}
    return identity
