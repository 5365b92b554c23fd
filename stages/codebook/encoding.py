"""Images to vectors, through a fitted vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pictier.stages.arrays import Array, Image, Vectors
from pictier.stages.codebook.encoders import bag_of_words, encoded_size, fisher, vlad
from pictier.stages.codebook.norms import hellinger, unit_length
from pictier.stages.codebook.vocabulary import Vocabulary
from pictier.stages.codebook.words.mixture import GaussianMixture
from pictier.stages.extract import Sift


@dataclass(frozen=True)
class Encoding:
    """Made by `LocalDescriptor.encoding`, which explains the settings. Those with no bearing are None."""

    version: ClassVar[int] = 1 + Sift.version

    vocabulary: Vocabulary
    sampling: tuple[str, ...]
    edge_distance: float | None
    halvings: int | None
    encoder: str
    signed_root: bool
    word_l2: bool
    normalise: bool

    @property
    def min_side(self) -> int | None:
        return self.vocabulary.min_side

    @property
    def dimensions(self) -> int:
        return len(self.sampling) * encoded_size(self.encoder, *self.vocabulary.codebook_.centres_.shape)

    @property
    def features(self) -> list[Sift]:
        """One local feature for each part of the vector."""
        own: dict[str, dict[str, float | None]] = {
            "edges": {"edge_distance": self.edge_distance},
            "pyramid": {"halvings": self.halvings},
        }
        return [self.vocabulary.sift(sampling, **own.get(sampling, {})) for sampling in self.sampling]

    def identity(self) -> dict[str, Any]:
        """What bears on the values, beside the vocabulary."""
        settings = {name: value for name, value in vars(self).items() if name != "vocabulary"}
        return settings | {"sampling": list(self.sampling)}

    def transform(self, images: Sequence[Image]) -> Vectors:
        """(N, dimensions) float32. A row is all zeros if, and only if, its image has no local features."""
        features = self.features
        vectors = np.empty((len(images), self.dimensions), np.float32)
        for row, image in enumerate(images):
            vectors[row] = self._join([self.encode(feature.extract(image)) for feature in features])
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

    def _join(self, parts: list[Array]) -> Array:
        joined = np.concatenate(parts)
        if self.encoder == "bow":
            return hellinger(joined) if self.normalise else joined
        return unit_length(joined)
