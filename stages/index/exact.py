"""The default engine: a scan for a few queries, and matrix products with lower bounds for many."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.bounded import Blocks, make_blocks, search_blocks
from pictier.stages.index.engine import Engine
from pictier.stages.index.frame import fit_frame, leading_values, project
from pictier.stages.index.locality import local_order
from pictier.stages.index.nearest import Nearest, scan

# A scan waits on memory, so this many queries cost about twice what one does.
_QUERIES_PER_PASS = 8
# What the bounds cost to prepare, in passes over the vectors, and the fewest rows for which they pay.
_PASSES_TO_PREPARE = 24
_FEWEST_ROWS = 256
_SLAB_VALUES = 2**24
_ERAS = 8


class _Bounds:
    """The stored vectors' coordinates. Unrotated ones are as large as the vectors, and are made as needed."""

    def __init__(self, x: Vectors) -> None:
        self.x, self.frame = x, fit_frame(x)
        if self.frame.rotates:
            self.coordinates = project(self.frame, x, np.arange(len(x)))
            self.leading = leading_values(self.frame, self.coordinates)
            self.order = local_order(self.leading)
            self.rank = np.argsort(self.order)

    def collect(self, nearest: Nearest, which: Ids, rows: Ids | None) -> int:
        # Where only earlier rows count, whole blocks of later ones can be passed over.
        by_era = bool(nearest.before[which].min() < len(self.x))
        measured = 0
        for queries, coordinates, places in self._query_slabs(nearest, which):
            if by_era:
                order = self._era_order(nearest.before[queries])
                queries, places = queries[order], places[order]
            for blocks in self._row_slabs(rows, by_era, int(nearest.before[queries].max())):
                measured += search_blocks(self.frame, self.x, blocks, nearest, queries, coordinates, places)
        return measured

    def _era_order(self, ids: Ids) -> Ids:
        return np.argsort(ids * _ERAS // len(self.x), kind="stable")

    def _slabs(self, rows: Ids) -> list[Ids]:
        return np.array_split(rows, 1 + len(rows) * self.frame.ends[-1] // _SLAB_VALUES)

    def _query_slabs(self, nearest: Nearest, which: Ids) -> Iterator[tuple[Ids, Array, Ids]]:
        """Queries in local order, some coordinates, and the queries' places among those."""
        if self.frame.rotates and nearest.queries is self.x:
            queries = which[np.argsort(self.rank[which])]
            yield queries, self.coordinates, queries
            return
        for queries in self._slabs(which):
            coordinates = project(self.frame, nearest.queries, queries)
            order = local_order(leading_values(self.frame, coordinates))
            yield queries[order], coordinates, order

    def _row_slabs(self, rows: Ids | None, by_era: bool, before: int) -> Iterator[Blocks]:
        if not self.frame.rotates:
            for ids in self._slabs(np.arange(min(len(self.x), max(before, 1))) if rows is None else rows):
                coordinates = project(self.frame, self.x, ids)
                yield make_blocks(
                    ids, coordinates, leading_values(self.frame, coordinates), np.arange(len(ids))
                )
        elif rows is None and not by_era:
            yield self._all_blocks
        else:
            ids = self.order if rows is None else self.order[np.sort(self.rank[rows])]
            ids = ids[self._era_order(ids)] if by_era else ids
            yield make_blocks(ids, self.coordinates, self.leading, ids)

    @cached_property
    def _all_blocks(self) -> Blocks:
        return make_blocks(self.order, self.coordinates, self.leading, self.order)


class ExactIndex(Engine):
    """Exact Euclidean search in bounded memory.

    Adding costs nothing. Searches scan until they have spent what preparing the bounds would cost,
    so one query reads the vectors once, and a batch prepares at once. The results are the same either way.
    """

    # Laying out rows for the product costs about as much as scanning them for this many queries.
    few_queries = 16

    _bounds: _Bounds | None = None
    _passes = 0.0
    _pairs = _measured = 0

    def __init__(self) -> None:
        pass

    def prepare(self) -> Self:
        """Prepares the bounds now, rather than during a search."""
        if self._bounds is None and self.count >= _FEWEST_ROWS:
            self._bounds = _Bounds(self.vectors_)
        return self

    def collect(self, nearest: Nearest, which: Ids, rows: Ids | None = None) -> None:
        """With `rows`, as though only those were stored."""
        size = self.count if rows is None else len(rows)
        self._pairs += len(which) * size
        self._passes += (1 + len(which) / _QUERIES_PER_PASS) * size / self.count
        if self._passes > _PASSES_TO_PREPARE:
            self.prepare()
        bounds = self._bounds
        laid_out = bounds is not None and bounds.frame.rotates and rows is None
        if bounds is not None and (laid_out or len(which) > self.few_queries):
            self._measured += bounds.collect(nearest, which, rows)
        else:
            scan(self.vectors_, np.arange(size) if rows is None else rows, nearest, which)
            self._measured += len(which) * size

    def statistics(self) -> dict[str, float]:
        """`search_distances` of the `search_pairs` were measured; the bounds ruled out the rest."""
        return super().statistics() | {"search_pairs": self._pairs, "search_distances": self._measured}

    def _index(self, start: int) -> None:
        self._bounds, self._passes = None, 0.0
