"""Exact search where principal axes prune little, as in learned vectors: a bound from 8-bit codes.

With z = s c + r, where c are a vector's codes, s their step and r what they miss,

    z·z'  ≤  s s' c·c' + |r| L' + L |r'|,   where L = |z| + |r|.

That gives a pair's score, as in pca_bounds.py. The few pairs whose score could still win are measured.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.exact.int8_products import (
    LARGEST_SIGNED,
    add_byte_products,
    as_floats,
    unsigned_zero,
)
from pictier.stages.index.engines.exact.pca_bounds import LEAST_SQUARE, Basis, floor, project, slabs
from pictier.stages.index.engines.exact.pruned_search import consider_tile, masked, masking_pays
from pictier.stages.index.engines.exact.tiled_matmul import TILE, group_size, pack, round_up
from pictier.stages.index.engines.top_k import Nearest
from pictier.stages.jit import compiled
from pictier.stages.simd import (
    LANES,
    at_least,
    inlined,
    kernel,
    load,
    multiply_add,
    spread,
    store,
)
from pictier.stages.threads import in_slices

# A coded row: -|z|²/2, s, |r|, L, the int32 that undoes the queries' unsigned zero, then four codes a column.
_OWN, _STEP, _MISSED, _LENGTH, _UNDO, _CODES = range(6)
_MOST_VALUES = 2**17  # more could overflow the sums
_GROUP_TILES = 40
_ROWS_AT_ONCE = 1024


class Slab(NamedTuple):
    ids: Ids
    panels: Array


# The slack covers any order of summation, and no distance is made here.
@compiled(_nrt=False, fastmath={"reassoc", "nsz"})
def _encode(
    basis: Basis,
    coordinates: Array,
    query_zero: int,
    as_queries: bool,
    rows: Array,
    words: Array,
    codes: Array,
) -> None:
    """`words` and `codes` are `rows`, seen as int32 and as bytes."""
    largest, zero = (query_zero - 1, query_zero) if as_queries else (LARGEST_SIGNED, 0)
    for i in range(len(rows)):
        z, row_codes = coordinates[i, basis.ends[0] :], codes[i, 4 * _CODES :]
        peak = np.float32(math.sqrt(LEAST_SQUARE))
        for c in range(len(z)):
            peak = max(peak, abs(z[c]))
        step, per_step = np.float32(peak / largest), np.float32(largest / peak * (len(z) <= _MOST_VALUES))
        square, missed, total = np.float32(0), np.float32(0), np.int32(0)
        for c in range(len(z)):
            code = np.rint(z[c] * per_step)
            row_codes[c] = np.int32(code) + zero
            total += np.int32(code)
            square += z[c] * z[c]
            missed += (z[c] - step * code) ** 2
        rows[i, _OWN], rows[i, _STEP] = coordinates[i, 0], step
        rows[i, _MISSED] = math.sqrt(missed * (1 + len(z) * 2.0**-22) + LEAST_SQUARE)
        rows[i, _LENGTH] = math.sqrt(square * (1 + len(z) * 2.0**-22) + LEAST_SQUARE) + rows[i, _MISSED]
        words[i, _UNDO] = -query_zero * total


def _coded(basis: Basis, x: Vectors, ids: Ids, as_queries: bool) -> Array:
    rows = np.zeros((len(ids), _CODES + round_up(x.shape[1], 4) // 4), np.float32)
    zero = unsigned_zero()

    def work(part: slice) -> None:
        block = rows[part]
        _encode(
            basis,
            project(basis, x, ids[part]),
            zero,
            as_queries,
            block,
            block.view(np.int32),
            block.view(np.uint8),
        )

    in_slices(work, len(ids), _ROWS_AT_ONCE)
    return rows


@inlined
def _tile_scores(group: Array, top: int, panel: Array, floors: Array, scores: Array) -> int:
    """Not zero if a pair reaches its floor."""
    s0 = s1 = s2 = s3 = s4 = s5 = load(panel, _UNDO * LANES)
    r0, r1, r2 = group[top], group[top + 1], group[top + 2]
    r3, r4, r5 = group[top + 3], group[top + 4], group[top + 5]
    for c in range(np.uint64(_CODES), np.uint64(len(panel))):
        column = load(panel, np.int64(c) * LANES)
        s0 = add_byte_products(spread(r0[c]), column, s0)
        s1 = add_byte_products(spread(r1[c]), column, s1)
        s2 = add_byte_products(spread(r2[c]), column, s2)
        s3 = add_byte_products(spread(r3[c]), column, s3)
        s4 = add_byte_products(spread(r4[c]), column, s4)
        s5 = add_byte_products(spread(r5[c]), column, s5)
    sums, alive = (s0, s1, s2, s3, s4, s5), 0
    for i in range(TILE):
        query = group[top + i]
        score = multiply_add(spread(query[_MISSED]), load(panel, _LENGTH * LANES), load(panel, _OWN * LANES))
        score = multiply_add(spread(query[_LENGTH]), load(panel, _MISSED * LANES), score)
        score = multiply_add(spread(query[_STEP]) * load(panel, _STEP * LANES), as_floats(sums[i]), score)
        store(scores, i * LANES, score)
        alive |= at_least(score, spread(floors[top + i]))
    return alive


@kernel
def _search_group(
    basis: Basis,
    x: Vectors,
    slab: Slab,
    nearest: Nearest,
    which: Ids,
    group: Array,
    floors: Array,
    scores: Array,
) -> int:
    measured = 0
    for i in range(len(which)):
        floors[i] = floor(basis, group[i], nearest.distances[which[i], -1])
    for p in range(-(-len(slab.ids) // LANES)):
        ids = slab.ids[p * LANES : (p + 1) * LANES]
        for top in range(0, len(which), TILE):
            if _tile_scores(group, top, slab.panels[p], floors, scores):
                measured += consider_tile(basis, x, ids, nearest, which, group, top, floors, scores)
    return measured


class CodedSearch:
    """Keeps the codes of x, which take a quarter of its memory."""

    def __init__(self, basis: Basis, x: Vectors) -> None:
        self.basis, self.x = basis, x

    def collect(self, nearest: Nearest, which: Ids, rows: Ids | None) -> int:
        """Offers the queries `which` these rows, in ascending order, or all. Counts the pairs measured."""
        if rows is None or masking_pays(len(self.x), rows, len(which)):
            return sum(self._search(slab, nearest, which, rows) for slab in self._all_slabs)
        return sum(self._search(self._slab(ids), nearest, which, None) for ids in slabs(self.basis, rows))

    @cached_property
    def _all_slabs(self) -> list[Slab]:
        return list(map(self._slab, slabs(self.basis, np.arange(len(self.x)))))

    def _slab(self, ids: Ids) -> Slab:
        return Slab(ids, pack(_coded(self.basis, self.x, ids, as_queries=False), np.arange(len(ids))))

    def _search(self, slab: Slab, nearest: Nearest, which: Ids, rows: Ids | None) -> int:
        which, measured = which[nearest.before[which] > slab.ids[0]], []
        ids = slab.ids if rows is None else masked(slab.ids, rows, len(self.x))

        def work(part: slice) -> None:
            queries = which[part]
            wanted = slab._replace(ids=ids[: np.searchsorted(slab.ids, nearest.before[queries].max())])
            filled = np.resize(queries, round_up(len(queries), TILE))
            group = _coded(self.basis, nearest.queries, filled, as_queries=True)
            room = np.full(len(group), np.inf, np.float32), np.empty((TILE, LANES), np.float32)
            measured.append(_search_group(self.basis, self.x, wanted, nearest, queries, group, *room))

        in_slices(work, len(which), group_size(len(which), _GROUP_TILES))
        return sum(measured)
