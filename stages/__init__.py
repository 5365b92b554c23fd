"""The algorithms: arrays in, arrays out."""

from typing import TYPE_CHECKING

from pictier.stages.lazy_imports import lazy_imports

__all__ = ["codebook", "errors", "evaluate", "extract", "index", "protocols", "semantic_map"]

if TYPE_CHECKING:
    from pictier.stages import codebook, errors, evaluate, extract, index, protocols, semantic_map
else:
    __getattr__, __dir__ = lazy_imports(__name__)
