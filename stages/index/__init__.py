"""The two-level index, the rules that form its categories, and the search engines under it."""

from typing import TYPE_CHECKING, Any

from pictier.stages.index.classifiers.discriminant import Discriminant
from pictier.stages.index.classifiers.voting import Vote
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import ExactIndex, engine_like
from pictier.stages.index.engines.hnsw import HnswIndex
from pictier.stages.index.engines.self_search import Links, find_links, neighbours_within
from pictier.stages.index.engines.slim.slim_tree import SlimTree
from pictier.stages.index.rules.graph.graph_rule import GraphRule
from pictier.stages.index.rules.radius import AUTO_QUANTILES, RadiusRule, categories_at, radius_at
from pictier.stages.index.search import Found, TwoLevelSearch
from pictier.stages.index.two_level import TwoLevelIndex

if TYPE_CHECKING:
    from pictier.stages.index.classifiers.two_level_classifier import TwoLevelClassifier

__all__ = [
    "AUTO_QUANTILES",
    "Discriminant",
    "Engine",
    "ExactIndex",
    "Found",
    "GraphRule",
    "HnswIndex",
    "Links",
    "RadiusRule",
    "SlimTree",
    "TwoLevelClassifier",
    "TwoLevelIndex",
    "TwoLevelSearch",
    "Vote",
    "categories_at",
    "engine_like",
    "find_links",
    "neighbours_within",
    "radius_at",
]


def __getattr__(name: str) -> Any:
    # On first use, as it imports scikit-learn, which takes longer than a whole search.
    if name == "TwoLevelClassifier":
        from pictier.stages.index.classifiers.two_level_classifier import TwoLevelClassifier

        return TwoLevelClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
