"""A matrix product whose every row is the same, bit for bit, whatever rows come with it."""

import numpy as np

from pictier.stages.arrays import Vectors, blocks
from pictier.stages.kernels import compiled

_BLOCK_ROWS = 64
_TILE = 64


def project_rows(x: Vectors, centre: Vectors, matrix: Vectors) -> Vectors:
    """(x - centre) @ matrix. BLAS would pick its order of summation by the number of rows."""
    out = np.zeros((len(x), matrix.shape[1]), np.float32)
    for rows in blocks(len(x), _BLOCK_ROWS):
        _accumulate(np.ascontiguousarray(x[rows] - centre, np.float32), matrix, out[rows])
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
