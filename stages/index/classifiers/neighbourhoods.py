"""An image's nearest examples: which they are, which of them are its copies, and how far they lie."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.exact.exact_index import ExactIndex
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.index.probed_search import AUTO_PROBE_NEIGHBOURS
from pictier.stages.protocols import Examples

# A copy's object vector is nearer than this share of the farthest neighbour's. Chosen on resized and
# recompressed photos of dogs, under GIST and DINOv2.
_COPY_DISTANCE = 1 / 3
_TINY = 1e-30


class Neighbours(NamedTuple):
    """A row for each image, in the order of the category vectors' distances."""

    ids: Ids
    distances: Array  # over both levels
    is_copy: Array


class Neighbourhoods:
    """`scales` weigh the two levels in a distance, if they differ."""

    def __init__(self, examples: Examples, scales: Array | None) -> None:
        self._examples, self._scales = examples, scales
        self._index = ExactIndex().adopt(as_vectors(examples.x_category))
        # Among few examples, that many neighbours would reach across whole categories.
        self._count = min(AUTO_PROBE_NEIGHBOURS, self._index.count // 4 + 1)
        self._radii = np.full(self._index.count, np.nan)  # measured when first needed
        self._others = np.zeros((self._index.count, self._count), np.int64)

    def nearest(self, x_category: Vectors) -> Ids:
        return self._index.search(x_category, self._count)[1]

    def around(self, x_category: Vectors, x_object: Vectors, count: int | None = None) -> Neighbours:
        distances, ids = self._index.search(x_category, count or self._count)
        of_objects = distances
        if self._scales is not None:
            stored = self._examples.x_object
            of_objects = np.column_stack([np.linalg.norm(stored[own] - x_object, axis=1) for own in ids.T])
            distances = np.hypot(self._scales[0] * distances, self._scales[1] * of_objects)
        farthest = of_objects[:, : self._count].max(axis=1, keepdims=True)
        return Neighbours(ids, distances, of_objects <= _COPY_DISTANCE * farthest)

    def with_copies(self, rows: Ids) -> Ids:
        found = self.around(*self._vectors_of(rows))
        return np.union1d(rows, found.ids[found.is_copy])

    def outlier_factors(self, found: Neighbours) -> Array:
        """The logarithm of each image's mean distance to its neighbours, over that of theirs to their own.

        This is the simplified local outlier factor, which treats tight and loose classes alike.
        """
        return np.log((found.distances.mean(axis=1) + _TINY) / self._radii_of(found.ids).mean(axis=1))

    def own_outlier_factors(self, rows: Ids) -> Array:
        """Those of examples, as if they and their copies were not among the examples."""
        return np.log(self._radii_of(rows) / self._radii_of(self._others[rows]).mean(axis=1))

    def _vectors_of(self, rows: Ids) -> tuple[Vectors, Vectors]:
        return self._examples.x_category[rows], self._examples.x_object[rows]

    def _radii_of(self, rows: Ids) -> Array:
        if len(new := np.unique(rows[np.isnan(self._radii[rows])])):
            found = self.around(*self._vectors_of(new), min(2 * self._count, self._index.count))
            others = np.argsort(found.is_copy, axis=1, kind="stable")[:, : self._count]
            self._others[new] = np.take_along_axis(found.ids, others, axis=1)
            self._radii[new] = np.take_along_axis(found.distances, others, axis=1).mean(axis=1, dtype=float)
        return self._radii[rows] + _TINY
