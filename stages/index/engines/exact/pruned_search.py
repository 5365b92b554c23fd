"""Exact search on principal axes, measuring only the pairs whose score (see pca_bounds.py) could still win.

A tile of the product takes in more axes, stage by stage, and stops once all its pairs are below their floors.
Rows and queries are ordered so that a tile's pairs are alike, and near rows come first, so floors rise early.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.distance import euclidean
from pictier.stages.index.engines.exact.pca_bounds import Basis, floor, leading_values, project, slabs
from pictier.stages.index.engines.exact.row_ordering import local_order, nearest_gaps
from pictier.stages.index.engines.exact.tiled_matmul import TILE, add_products, group_size, pack, round_up
from pictier.stages.index.engines.top_k import Nearest, offer, rival
from pictier.stages.simd import (
    LANES,
    at_least,
    kernel,
    load,
    lowest_bit,
    spread,
    store,
)
from pictier.stages.threads import in_slices

_BLOCK_PANELS = 4
_BLOCK = _BLOCK_PANELS * LANES
_GROUP_TILES = 20
_ERAS = 8
_LAYOUT_QUERIES = 128  # laying a row out costs about as much as its products with this many


class Blocks(NamedTuple):
    """Stored rows, laid out for the product."""

    ids: Ids  # (N,), with -1 for a row that does not count
    panels: Array  # their coordinates
    centres: Array  # (blocks, LANES)
    least_ids: Ids  # (blocks,)


def masking_pays(count: int, rows: Ids, queries: int) -> bool:
    """Is it less work to pass over all other rows than to lay these out?"""
    return queries * (count - len(rows)) < _LAYOUT_QUERIES * len(rows)


def masked(ids: Ids, rows: Ids, count: int) -> Ids:
    """`ids`, with -1 for those not in `rows`."""
    kept = np.full(count, -1)
    kept[rows] = rows
    return kept[ids]


@kernel
def consider_tile(
    basis: Basis,
    x: Vectors,
    ids: Ids,
    nearest: Nearest,
    which: Ids,
    group: Array,
    top: int,
    floors: Array,
    scores: Array,
) -> int:
    """Measures and offers the rows `ids` whose scores allow, for the queries from `top` on. Counts them."""
    measured = 0
    for i in range(top, min(top + TILE, len(which))):
        query = which[i]
        alive = at_least(load(scores[i - top], 0), spread(floors[i])) & ((1 << len(ids)) - 1)
        while alive:
            lane = lowest_bit(alive)
            alive &= alive - 1
            place = rival(nearest, query, ids[lane]) if ids[lane] >= 0 else -1
            limit = np.float64(nearest.distances[query, place])
            if place >= 0 and scores[i - top, lane] >= floor(basis, group[i], limit):
                distance = euclidean(nearest.queries[query], x[ids[lane]], limit)
                offer(nearest, query, place, ids[lane], distance)
                floors[i] = floor(basis, group[i], nearest.distances[query, -1])
                measured += 1
    return measured


@kernel
def _search_group(
    basis: Basis,
    x: Vectors,
    blocks: Blocks,
    visits: Ids,
    nearest: Nearest,
    which: Ids,
    group: Array,
    floors: Array,
    scores: Array,
) -> int:
    ends, measured = basis.ends, 0
    for i in range(len(which)):
        floors[i] = floor(basis, group[i], nearest.distances[which[i], -1])
    for block in visits:
        for p in range(block * _BLOCK_PANELS, min((block + 1) * _BLOCK_PANELS, len(blocks.panels))):
            panel = blocks.panels[p]
            for top in range(0, len(which), TILE):
                start = load(panel, 0)
                sums = (start, start, start, start, start, start)
                for stage in range(1, len(ends)):
                    sums = add_products(sums, group, top, panel, ends[stage - 1], ends[stage])
                    with_tails = add_products(sums, group, top, panel, stage, stage + 1)
                    alive = 0
                    for i in range(TILE):
                        alive |= at_least(with_tails[i], spread(floors[top + i]))
                    if not alive:
                        break
                if not alive:
                    continue
                for i in range(TILE):
                    store(scores, i * LANES, with_tails[i])
                ids = blocks.ids[p * LANES : (p + 1) * LANES]
                measured += consider_tile(basis, x, ids, nearest, which, group, top, floors, scores)
    return measured


class BoundedSearch:
    """Keeps the coordinates of x, and their local order."""

    def __init__(self, basis: Basis, x: Vectors) -> None:
        self.basis, self.x = basis, x
        self.coordinates = project(basis, x, np.arange(len(x)))
        self.leading = leading_values(basis, self.coordinates)
        self.order = local_order(self.leading)
        self.rank = np.argsort(self.order)

    def collect(self, nearest: Nearest, which: Ids, rows: Ids | None) -> int:
        """Offers the queries `which` these rows, or all. Counts the pairs measured."""
        # Where only earlier rows count, sorting them into eras lets blocks of later ones be passed over.
        by_era = nearest.before[which].min() < len(self.x)
        if by_era or not (rows is None or masking_pays(len(self.x), rows, len(which))):
            ids = self.order if rows is None else self.order[np.sort(self.rank[rows])]
            blocks = self._blocks(ids[self._era_order(ids)] if by_era else ids)
        else:
            blocks = self._all_blocks
            blocks = blocks if rows is None else blocks._replace(ids=masked(self.order, rows, len(self.x)))
        measured = 0
        for queries in slabs(self.basis, which):
            if nearest.queries is self.x:
                coordinates, order = self.coordinates[queries], np.argsort(self.rank[queries])
            else:
                coordinates = project(self.basis, nearest.queries, queries)
                order = local_order(leading_values(self.basis, coordinates))
            order = order[self._era_order(nearest.before[queries[order]])] if by_era else order
            measured += self._search(blocks, nearest, queries, coordinates, order)
        return measured

    def _era_order(self, ids: Ids) -> Ids:
        return np.argsort(ids * _ERAS // len(self.x), kind="stable")

    @cached_property
    def _all_blocks(self) -> Blocks:
        return self._blocks(self.order)

    def _blocks(self, ids: Ids) -> Blocks:
        filled = np.pad(ids, (0, -len(ids) % _BLOCK), "edge").reshape(-1, _BLOCK)
        centres = self.leading[filled[:, ::4].T].mean(axis=0)
        return Blocks(ids, pack(self.coordinates, ids), centres, filled.min(axis=1))

    def _search(self, blocks: Blocks, nearest: Nearest, which: Ids, coordinates: Array, order: Ids) -> int:
        measured = []

        def work(part: slice) -> None:
            queries = which[order[part]]
            group = np.zeros((round_up(len(queries), TILE), coordinates.shape[1]), np.float32)
            group[: len(queries)] = coordinates[order[part]]
            gaps = np.empty(len(blocks.centres), np.float32)
            nearest_gaps(blocks.centres, leading_values(self.basis, group[: len(queries) : 3]), gaps)
            visits = np.argsort(gaps)
            visits = visits[blocks.least_ids[visits] < nearest.before[queries].max()]
            room = np.full(len(group), np.inf, np.float32), np.empty((TILE, LANES), np.float32)
            measured.append(_search_group(self.basis, self.x, blocks, visits, nearest, queries, group, *room))

        in_slices(work, len(which), group_size(len(which), _GROUP_TILES))
        return sum(measured)
