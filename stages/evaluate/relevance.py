"""Which images are right for a query, and the scores of a ranking by that, as retrieval papers give them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, places_in_groups

# Junk is neither right nor wrong: it is taken out of a ranking before that is scored.
RELEVANT, IRRELEVANT, JUNK = 1, 0, -1

_EARTH_RADIUS = 6_371_008.8  # its mean, in metres
_ROUNDING = 1e-9  # relative; so that 0.4 lies within 0.3 of 0.1


@dataclass
class SameClass:
    labels: Ids  # -1 for none

    def grades(self, queries: Ids, images: Ids) -> Array:
        asked = self.labels[queries, None]
        return ((asked == self.labels[images]) & (asked >= 0)).astype(np.int8)


@dataclass
class WithinDistance:
    """An image at exactly that distance is relevant. One without a position can't be judged, and is junk."""

    positions: Array  # (N, 2), with NaN for none
    distance: float
    on_earth: bool = False  # positions are degrees of latitude and longitude, and the distance is in metres

    def grades(self, queries: Ids, images: Ids) -> Array:
        from scipy.spatial.distance import cdist

        apart = cdist(self._points[queries], self._points[images])
        if self.on_earth:
            apart = 2 * _EARTH_RADIUS * np.arcsin(np.minimum(apart / 2, 1))
        return np.where(np.isnan(apart), JUNK, apart <= self.distance * (1 + _ROUNDING)).astype(np.int8)

    @cached_property
    def _points(self) -> Array:
        if not self.on_earth:
            return self.positions
        north, east = np.radians(self.positions).T
        return np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])


@dataclass
class Listed:
    pairs: Ids  # (P, 3): a query, an image and its grade. No pair comes twice
    size: int  # of the set of images

    def grades(self, queries: Ids, images: Ids) -> Array:
        return np.asarray(self._table[queries][:, images].toarray())

    @cached_property
    def _table(self) -> Any:
        from scipy.sparse import csr_array

        queries, images, grades = self.pairs.T
        return csr_array((grades.astype(np.int8), (queries, images)), shape=(self.size, self.size))


# `grades` takes Q and N rows of one set of images, and gives (Q, N) of `RELEVANT`, `IRRELEVANT` or `JUNK`.
Relevance = SameClass | WithinDistance | Listed


class QueryScores(NamedTuple):
    """Each array has a value for each query. Scores are NaN for a query with no relevant image."""

    relevant: Ids  # R, the number of its relevant images
    first_rank: Array  # of its first relevant result, from 1, or infinity
    first_hit: Ids  # that image, or -1
    average_precision: Array
    r_precision: Array
    ap_at_r: Array

    def hit_rate(self, rank: int) -> float:
        """Place recognition's Recall@N: the share of queries with a relevant image among the first N."""
        return float(np.mean(self.first_rank[self.relevant > 0] <= rank))


def query_scores(ranking: Ids, grades: Array) -> QueryScores:
    """Scores a ranking (Q, depth) of N images by their `grades` (Q, N). Junk and -1 take no rank.

    Average precision is that of the Oxford Buildings protocol: the area under the curve of precision against
    recall, by the trapezoid rule, from a precision of 1 at rank 0. An image that is never found adds nothing.
    """
    count, relevant = len(ranking), (grades == RELEVANT).sum(axis=1)
    ranked = np.where(ranking >= 0, np.take_along_axis(grades, ranking, axis=1), JUNK)
    query, place = np.nonzero(ranked == RELEVANT)
    rank = (ranked != JUNK).cumsum(axis=1, dtype=np.int32)[query, place]
    found = places_in_groups(query) + 1
    precision = found / rank
    before = np.where(rank > 1, (found - 1) / np.maximum(rank - 1, 1), 1.0)

    def mean_over_relevant(values: Array) -> Array:
        return np.bincount(query, values, count) / np.where(relevant > 0, relevant, np.nan)

    first_rank, first_hit, firsts = np.full(count, np.inf), np.full(count, -1), found == 1
    first_rank[query[firsts]], first_hit[query[firsts]] = rank[firsts], ranking[query, place][firsts]
    in_r = rank <= relevant[query]
    return QueryScores(
        relevant,
        first_rank,
        first_hit,
        mean_over_relevant((before + precision) / 2),
        mean_over_relevant(in_r),
        mean_over_relevant(in_r * precision),
    )
