"""Codebooks, the encoders BoW, VLAD and Fisher, and PCA."""

from typing import TYPE_CHECKING

from pictier.stages.lazy_imports import lazy_imports

if TYPE_CHECKING:
    from pictier.stages.codebook.encoders import Encoding, bag_of_words, fisher, vlad
    from pictier.stages.codebook.gaussian_mixture import GaussianMixture
    from pictier.stages.codebook.kmeans import Clustering, KMeans, PointTransfer, lloyd
    from pictier.stages.codebook.local_descriptor import LocalDescriptor
    from pictier.stages.codebook.pca import Pca, Projection
    from pictier.stages.codebook.vocabulary import Vocabulary
    from pictier.stages.codebook.vocabulary_tree import VocabularyTree
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = [
    "Clustering",
    "Encoding",
    "GaussianMixture",
    "KMeans",
    "LocalDescriptor",
    "Pca",
    "PointTransfer",
    "Projection",
    "Vocabulary",
    "VocabularyTree",
    "bag_of_words",
    "fisher",
    "lloyd",
    "vlad",
]
