"""Semantic maps: transformers that learn a shorter or better vector from the training images' descriptors."""

from typing import TYPE_CHECKING

from pictier.stages.lazy_imports import lazy_imports

if TYPE_CHECKING:
    from pictier.stages.semantic_map.lsa import MAX_TERMS, PAPERS_CONCEPTS, Lsa, RandomMerge, SemanticMap
    from pictier.stages.semantic_map.topics import Lda, Nmf, Plsa
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = ["MAX_TERMS", "PAPERS_CONCEPTS", "Lda", "Lsa", "Nmf", "Plsa", "RandomMerge", "SemanticMap"]
