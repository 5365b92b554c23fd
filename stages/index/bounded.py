"""Exact search that measures only the pairs whose lower bound could still win.

By frame.py's bound, a row x can be within T of a query q only if

    -|z_x|²/2 + y_q·y_x + t_q t_x  ≥  (|z_q|² - T²) / 2.

The left side is a matrix product, and the right is the query's floor. A tile of the product takes in more of y,
stage by stage, and stops as soon as all its pairs are below their floors. Rows and queries are ordered so that
a tile's pairs are alike, and near rows come first so that T falls early.
"""

import math
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.distance import LEAST_DISTANCE, euclidean
from pictier.stages.index.frame import LEAST_SQUARE, Frame, leading_values
from pictier.stages.index.lanes import LANES, at_least, inlined, kernel, load, lowest_bit, spread, store
from pictier.stages.index.locality import nearest_gaps
from pictier.stages.index.nearest import Nearest, offer, rival
from pictier.stages.index.threads import in_slices
from pictier.stages.index.tiles import TILE, add_products, pack, round_up

_BLOCK_PANELS = 4
_BLOCK = _BLOCK_PANELS * LANES
_GROUP = 16 * TILE


class Blocks(NamedTuple):
    """Stored rows, laid out for the product."""

    ids: Ids  # (N,)
    panels: Array  # their coordinates
    centres: Array  # (blocks, LANES)
    least_ids: Ids  # (blocks,)


def make_blocks(ids: Ids, coordinates: Array, leading: Array, rows: Ids) -> Blocks:
    """The stored rows `ids`, whose coordinates and leading values are at `rows`."""
    starts = np.arange(0, len(ids), _BLOCK)
    filled = np.pad(rows, (0, -len(rows) % _BLOCK), "edge").reshape(-1, _BLOCK)
    centres = leading[filled[:, ::4].T].mean(axis=0)
    return Blocks(ids, pack(coordinates, rows), centres, np.minimum.reduceat(ids, starts))


@inlined
def _floor(frame: Frame, half_square: float, distance: float) -> float:
    reach = (distance + LEAST_DISTANCE) * frame.scale
    return -half_square - reach * reach * (1 + frame.slack) / 2 - LEAST_SQUARE


@kernel
def _search_group(
    frame: Frame,
    x: Vectors,
    blocks: Blocks,
    visits: Ids,
    nearest: Nearest,
    which: Ids,
    group: Array,
    floors: Array,
    products: Array,
) -> int:
    ends, measured = frame.ends, 0
    for i in range(len(which)):
        floors[i] = _floor(frame, group[i, 0], nearest.distances[which[i], -1])
    for block in visits:
        for p in range(block * _BLOCK_PANELS, min((block + 1) * _BLOCK_PANELS, len(blocks.panels))):
            panel = blocks.panels[p]
            for top in range(0, len(which), TILE):
                start = load(panel, 0)
                sums = (start, start, start, start, start, start)
                for stage in range(1, len(ends)):
                    sums = add_products(sums, group, top, panel, ends[stage - 1], ends[stage])
                    bounds = add_products(sums, group, top, panel, stage, stage + 1)
                    alive = 0
                    for i in range(TILE):
                        alive |= at_least(bounds[i], spread(floors[top + i]))
                    if not alive:
                        break
                if not alive:
                    continue
                for i in range(TILE):
                    store(products, i * LANES, bounds[i])
                for i in range(top, min(top + TILE, len(which))):
                    query = which[i]
                    alive = at_least(load(products[i - top], 0), spread(floors[i]))
                    while alive:
                        lane = lowest_bit(alive)
                        alive &= alive - 1
                        if p * LANES + lane >= len(blocks.ids):
                            break
                        row = blocks.ids[p * LANES + lane]
                        place = rival(nearest, query, row)
                        if place < 0:
                            continue
                        limit = np.float64(nearest.distances[query, place])
                        if products[i - top, lane] < np.float32(_floor(frame, group[i, 0], limit)):
                            continue
                        measured += 1
                        if offer(
                            nearest, query, place, row, euclidean(nearest.queries[query], x[row], limit)
                        ):
                            floors[i] = _floor(frame, group[i, 0], nearest.distances[query, -1])
    return measured


def search_blocks(
    frame: Frame, x: Vectors, blocks: Blocks, nearest: Nearest, which: Ids, coordinates: Array, rows: Ids
) -> int:
    """Offers the blocks to the queries `which`, whose coordinates are at `rows`. Counts the pairs measured."""
    measured = []

    def work(part: slice) -> None:
        queries = which[part]
        group = np.zeros((round_up(len(queries), TILE), coordinates.shape[1]), np.float32)
        group[: len(queries)] = coordinates[rows[part]]
        gaps = np.empty(len(blocks.centres), np.float32)
        nearest_gaps(blocks.centres, leading_values(frame, group[: len(queries) : 3]), gaps)
        visits = np.argsort(gaps)
        visits = visits[blocks.least_ids[visits] < nearest.before[queries].max()]
        floors = np.full(len(group), math.inf, np.float32)
        products = np.empty((TILE, LANES), np.float32)
        measured.append(_search_group(frame, x, blocks, visits, nearest, queries, group, floors, products))

    in_slices(work, len(which), _GROUP)
    return sum(measured)
