"""A matrix product, a tile at a time: TILE rows against a panel of LANES rows stored column by column."""

from typing import Any

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.index.lanes import LANES, inlined, kernel, load, multiply_add, spread
from pictier.stages.index.threads import in_slices

# Six sums of sixteen lanes, and their operands, just fit AVX2's registers.
TILE = 6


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


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@kernel
def _pack(matrix: Array, rows: Ids, panels: Array) -> None:
    for p in range(len(panels)):
        panel = panels[p]
        for lane in range(LANES):
            row = matrix[rows[min(p * LANES + lane, len(rows) - 1)]]
            for c in range(len(row)):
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
