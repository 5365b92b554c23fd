"""A matrix product, a tile at a time: TILE rows against a panel of LANES rows stored column by column."""

from typing import Any

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.index.engines.distance import LONGEST_SUM
from pictier.stages.simd import LANES, inlined, kernel, load, multiply_add, spread, store
from pictier.stages.threads import in_slices, thread_count

# Six sums of sixteen lanes, and their operands, just fit AVX2's registers.
TILE = 6
_CHUNK_PANELS = 4
_FEWEST_TILES = 3
_PACKED_AT_ONCE = 256


@inlined
def add_products(sums: Any, rows: Array, top: int, panel: Array, start: int, stop: int) -> Any:
    """sums[i][lane] + Σ rows[top + i, c] panel[c, lane], over columns c from start to stop."""
    s0, s1, s2, s3, s4, s5 = sums
    r0, r1, r2, r3, r4, r5 = (
        rows[top],
        rows[top + 1],
        rows[top + 2],
        rows[top + 3],
        rows[top + 4],
        rows[top + 5],
    )
    # An unsigned index spares numba's test for negative ones.
    for c in range(np.uint64(start), np.uint64(stop)):
        column = load(panel, np.int64(c) * LANES)
        s0 = multiply_add(spread(r0[c]), column, s0)
        s1 = multiply_add(spread(r1[c]), column, s1)
        s2 = multiply_add(spread(r2[c]), column, s2)
        s3 = multiply_add(spread(r3[c]), column, s3)
        s4 = multiply_add(spread(r4[c]), column, s4)
        s5 = multiply_add(spread(r5[c]), column, s5)
    return s0, s1, s2, s3, s4, s5


@kernel
def multiply(rows: Array, panels: Array, out: Array) -> None:
    """out = rows times the panels' rows, transposed. There must be a whole number of tiles."""
    width, zero = rows.shape[1], spread(0)
    # A stretch of a tile stays in the first cache, and one of a chunk of panels in the second.
    for chunk in range(0, len(panels), _CHUNK_PANELS):
        for start in range(0, width, LONGEST_SUM):
            for top in range(0, len(rows), TILE):
                for p in range(chunk, min(chunk + _CHUNK_PANELS, len(panels))):
                    sums = (zero, zero, zero, zero, zero, zero)
                    sums = add_products(sums, rows, top, panels[p], start, min(start + LONGEST_SUM, width))
                    for i in range(TILE):
                        at = (top + i) * out.shape[1] + p * LANES
                        store(out, at, sums[i] + load(out, at) if start else sums[i])


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def group_size(rows: int, most_tiles: int) -> int:
    """Rows in a group of whole tiles, such that every thread gets as many groups."""
    groups = round_up(rows // (most_tiles * TILE) + 1, thread_count())
    return max(round_up(-(-rows // groups), TILE), _FEWEST_TILES * TILE)


@kernel
def _pack(matrix: Array, rows: Ids, panels: Array) -> None:
    for p in range(len(panels)):
        panel = panels[p]
        for start in range(0, len(panel), _PACKED_AT_ONCE):
            for lane in range(LANES):
                row = matrix[rows[min(p * LANES + lane, len(rows) - 1)]]
                for c in range(np.uint64(start), np.uint64(min(start + _PACKED_AT_ONCE, len(row)))):
                    panel[c, lane] = row[c]


def pack(matrix: Array, rows: Ids) -> Array:
    """These rows as panels (⌈len(rows) / LANES⌉, columns, LANES). The last row repeats to fill its panel."""
    shape = (round_up(len(rows), LANES) // LANES, matrix.shape[1], LANES)
    # Each column of a panel is then one cache line.
    memory = np.empty(shape[0] * shape[1] * LANES + LANES, np.float32)
    panels = memory[-memory.ctypes.data // 4 % LANES :][: len(memory) - LANES].reshape(shape)
    step = max(1, 2**16 // shape[1])
    in_slices(lambda part: _pack(matrix, rows[part.start * LANES :], panels[part]), len(panels), step)
    return panels
