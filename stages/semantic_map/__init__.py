"""LSA, and the merging of a descriptor's terms into semantic words."""

from pictier.stages.semantic_map.lsa import MAX_TERMS, Lsa
from pictier.stages.semantic_map.merging import RandomMerge, SemanticMap

__all__ = ["MAX_TERMS", "Lsa", "RandomMerge", "SemanticMap"]
