"""A matrix product whose every row is the same, bit for bit, whatever rows come with it."""

import numpy as np

from pictier.stages.arrays import Vectors, blocks
from pictier.stages.kernels import compiled
from pictier.stages.threads import in_slices

_BLOCK_ROWS = 64
_TILE = 64
_THREAD_PRODUCTS = 2**28


def project_rows(x: Vectors, centre: Vectors, matrix: Vectors) -> Vectors:
    """(x - centre) @ matrix. BLAS would pick its order of summation by the number of rows."""
    out = np.zeros((len(x), matrix.shape[1]), np.float32)

    def project(part: slice) -> None:
        for rows in blocks(part.stop - part.start, _BLOCK_ROWS):
            _accumulate(np.ascontiguousarray(x[part][rows] - centre, np.float32), matrix, out[part][rows])

    # One image's features stay on the thread that extracts them.
    in_slices(project, len(x), max(_THREAD_PRODUCTS // max(matrix.size, 1), _BLOCK_ROWS))
    return out


# A tile of the matrix stays in cache for all rows. Four of its rows at a time save loads and stores of
# the output; vector lanes run across the output, so no sum is reordered.
@compiled()
def _accumulate(x: Vectors, matrix: Vectors, out: Vectors) -> None:
    depth = x.shape[1]
    whole = depth - depth % 4
    for start in range(0, whole, _TILE):
        for i in range(len(x)):
            for k in range(start, min(start + _TILE, whole), 4):
                a, b, c, d = x[i, k], x[i, k + 1], x[i, k + 2], x[i, k + 3]
                for j in range(out.shape[1]):
                    out[i, j] += (a * matrix[k, j] + b * matrix[k + 1, j]) + (
                        c * matrix[k + 2, j] + d * matrix[k + 3, j]
                    )
    for i in range(len(x)):
        for k in range(whole, depth):
            for j in range(out.shape[1]):
                out[i, j] += x[i, k] * matrix[k, j]
