"""The two-level index, the rules that form its categories, and the search engines under it."""

from pictier.stages.index.engine import Engine
from pictier.stages.index.engines import ENGINES, fresh
from pictier.stages.index.exact import ExactIndex
from pictier.stages.index.graph import GraphRule
from pictier.stages.index.hnsw import HnswIndex
from pictier.stages.index.levels import Found, Levels
from pictier.stages.index.links import Links, find_links, neighbours_within
from pictier.stages.index.radius import AUTO_QUANTILES, RadiusRule, categories_at, radius_at
from pictier.stages.index.slim import SlimTree
from pictier.stages.index.two_level import TwoLevelIndex

__all__ = [
    "AUTO_QUANTILES",
    "ENGINES",
    "Engine",
    "ExactIndex",
    "Found",
    "GraphRule",
    "HnswIndex",
    "Levels",
    "Links",
    "RadiusRule",
    "SlimTree",
    "TwoLevelIndex",
    "categories_at",
    "find_links",
    "fresh",
    "neighbours_within",
    "radius_at",
]
