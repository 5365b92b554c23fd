"""Codebooks, the encoders BoW, VLAD and Fisher, and PCA."""

from pictier.stages.codebook.descriptor import LocalDescriptor
from pictier.stages.codebook.encoders import bag_of_words, fisher, vlad
from pictier.stages.codebook.encoding import Encoding
from pictier.stages.codebook.reduction.pca import Pca
from pictier.stages.codebook.reduction.projection import Projection
from pictier.stages.codebook.vocabulary import Vocabulary
from pictier.stages.codebook.words.centres import KMeans, PointTransfer
from pictier.stages.codebook.words.kmeans import Clustering, lloyd
from pictier.stages.codebook.words.mixture import GaussianMixture
from pictier.stages.codebook.words.tree import VocabularyTree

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
