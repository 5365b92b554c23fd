"""Semantic maps: transformers that learn a shorter or better vector from the training images' descriptors."""

from pictier.stages.semantic_map.lsa import MAX_TERMS, PAPERS_CONCEPTS, Lsa, RandomMerge, SemanticMap
from pictier.stages.semantic_map.topics import Lda, Nmf, Plsa

__all__ = ["MAX_TERMS", "PAPERS_CONCEPTS", "Lda", "Lsa", "Nmf", "Plsa", "RandomMerge", "SemanticMap"]
