"""An image's nearest examples: which they are, which of them are its copies, and how far they lie."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.classifiers.base import JoinedLevels
from pictier.stages.index.engines.exact.exact_index import ExactIndex
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.index.probed_search import AUTO_PROBE_NEIGHBOURS
from pictier.stages.protocols import Examples

# A copy's object vector is nearer than this share of the farthest neighbour's. Chosen on resized and
# recompressed photos of dogs, under GIST and DINOv2.
_COPY_DISTANCE = 1 / 3


class Neighbours(NamedTuple):
    """A row for each image, in the order of the category vectors' distances."""

    ids: Ids
    distances: Array  # over both levels
    is_copy: Array

    @property
    def copies(self) -> Ids:
        """The `ids`, with -1 for each that is no copy."""
        return np.where(self.is_copy, self.ids, -1)


class Neighbourhoods:
    def __init__(self, examples: Examples, joined: JoinedLevels) -> None:
        self._examples, self._joined, self._scales = examples, joined, joined.scales
        self._index = ExactIndex().adopt(as_vectors(examples.x_category))
        # Among few examples, that many neighbours would reach across whole categories.
        self._count = min(AUTO_PROBE_NEIGHBOURS, self._index.count // 4 + 1)

    def nearest(self, x_category: Vectors) -> Ids:
        return self._index.search(x_category, self._count)[1]

    def around(self, x_category: Vectors, x_object: Vectors) -> Neighbours:
        distances, ids = self._index.search(x_category, self._count)
        of_objects = distances
        if self._scales is not None:
            stored = self._examples.x_object
            of_objects = np.column_stack([np.linalg.norm(stored[own] - x_object, axis=1) for own in ids.T])
            distances = np.hypot(self._scales[0] * distances, self._scales[1] * of_objects)
        farthest = of_objects.max(axis=1, keepdims=True)
        return Neighbours(ids, distances, of_objects <= _COPY_DISTANCE * farthest)

    def around_examples(self, rows: Ids) -> Neighbours:
        return self.around(self._examples.x_category[rows], self._examples.x_object[rows])

    def with_copies(self, rows: Ids) -> Ids:
        found = self.around_examples(rows)
        return np.union1d(rows, found.ids[found.is_copy])

    def joined(self, rows: Ids) -> Vectors:
        """These examples' vectors, in the space whose distances `around` gives."""
        return self._joined(self._examples.x_category[rows], self._examples.x_object[rows])
