"""The two-level index, the rules that form its categories, and the search engines under it."""

from typing import TYPE_CHECKING

from pictier.stages.lazy_imports import lazy_imports

if TYPE_CHECKING:
    from pictier.stages.index.classifiers.base import IndexClassifier
    from pictier.stages.index.classifiers.discriminant import Discriminant
    from pictier.stages.index.classifiers.two_level_classifier import TwoLevelClassifier
    from pictier.stages.index.classifiers.vote import Vote
    from pictier.stages.index.engines.base import Engine
    from pictier.stages.index.engines.exact.exact_index import ExactIndex, engine_like
    from pictier.stages.index.engines.hnsw import HnswIndex
    from pictier.stages.index.engines.self_search import Links, find_links, neighbours_within
    from pictier.stages.index.engines.slim.slim_tree import SlimTree
    from pictier.stages.index.neighbour_metric import NeighbourMetric
    from pictier.stages.index.probed_search import SearchResult
    from pictier.stages.index.rerank import LocalMatching, QueryExpansion
    from pictier.stages.index.rules.graph.graph_rule import GraphRule
    from pictier.stages.index.rules.radius import AUTO_QUANTILES, RadiusRule, categories_at, radius_at
    from pictier.stages.index.two_level import TwoLevelIndex
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = [
    "AUTO_QUANTILES",
    "Discriminant",
    "Engine",
    "ExactIndex",
    "GraphRule",
    "HnswIndex",
    "IndexClassifier",
    "Links",
    "LocalMatching",
    "NeighbourMetric",
    "QueryExpansion",
    "RadiusRule",
    "SearchResult",
    "SlimTree",
    "TwoLevelClassifier",
    "TwoLevelIndex",
    "Vote",
    "categories_at",
    "engine_like",
    "find_links",
    "neighbours_within",
    "radius_at",
]
