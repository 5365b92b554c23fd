"""The unscaled inverse DFT of a 32x32 array, laid out for vector instructions.

A complex array is a flat float32 one: 1024 real parts by rows, then 1024 imaginary parts. Columns are
transformed side by side, so the innermost loops run along a row, at offsets known when compiling.
"""

import numpy as np

from pictier.stages.arrays import Array
from pictier.stages.jit import compiled, compiled_inline

SIDE = 32
AREA = SIDE * SIDE

_TWIDDLES = np.exp(2j * np.pi * np.arange(SIDE) / SIDE).astype(np.complex64)
_HALF_ROOT = np.float32(0.5**0.5)

_kernel = compiled(fastmath={"contract"})
_inlined = compiled_inline(fastmath={"contract"})


@_inlined
def _get(array: Array, row: int, column: int) -> np.complex64:
    return np.complex64(complex(array[row * SIDE + column], array[AREA + row * SIDE + column]))


@_inlined
def _put(array: Array, row: int, column: int, value: np.complex64) -> None:
    array[row * SIDE + column] = value.real
    array[AREA + row * SIDE + column] = value.imag


@_inlined
def _times_i(z: np.complex64) -> np.complex64:
    return np.complex64(complex(-z.imag, z.real))


@_inlined
def _eighth_turn(z: np.complex64) -> np.complex64:
    return np.complex64(complex((z.real - z.imag) * _HALF_ROOT, (z.real + z.imag) * _HALF_ROOT))


@_inlined
def _dft4(a: np.complex64, b: np.complex64, c: np.complex64, d: np.complex64) -> tuple[np.complex64, ...]:
    turned = _times_i(b - d)
    return (a + c) + (b + d), (a - c) + turned, (a + c) - (b + d), (a - c) - turned


# With w = exp(2πi/32), n = 8a + b and k = c + 4d:
#   X[k] = Σ_b w^(4bd) · w^(bc) Σ_a w^(8ac) x[n]
# that is, eight transforms of length 4, a twiddle, and four transforms of length 8.
@_kernel
def _transform_columns(array: Array, scratch: Array) -> None:
    for b in range(8):
        x, y = array[b * SIDE :], scratch[b * SIDE :]
        w1, w2, w3 = _TWIDDLES[b], _TWIDDLES[2 * b], _TWIDDLES[3 * b]
        for j in range(SIDE):
            y0, y1, y2, y3 = _dft4(_get(x, 0, j), _get(x, 8, j), _get(x, 16, j), _get(x, 24, j))
            _put(y, 0, j, y0)
            _put(y, 8, j, y1 * w1)
            _put(y, 16, j, y2 * w2)
            _put(y, 24, j, y3 * w3)
    for c in range(4):
        y, x = scratch[8 * c * SIDE :], array[c * SIDE :]
        for j in range(SIDE):
            e0, e1, e2, e3 = _dft4(_get(y, 0, j), _get(y, 2, j), _get(y, 4, j), _get(y, 6, j))
            o0, o1, o2, o3 = _dft4(_get(y, 1, j), _get(y, 3, j), _get(y, 5, j), _get(y, 7, j))
            o1, o2, o3 = _eighth_turn(o1), _times_i(o2), _times_i(_eighth_turn(o3))
            _put(x, 0, j, e0 + o0)
            _put(x, 4, j, e1 + o1)
            _put(x, 8, j, e2 + o2)
            _put(x, 12, j, e3 + o3)
            _put(x, 16, j, e0 - o0)
            _put(x, 20, j, e1 - o1)
            _put(x, 24, j, e2 - o2)
            _put(x, 28, j, e3 - o3)


@_kernel
def inverse_dft_transposed(array: Array, out: Array) -> None:
    """out[x, y] = Σ array[v, u] exp(2πi (ux + vy) / 32). Overwrites `array`."""
    _transform_columns(array, out)
    for row in range(SIDE):
        for column in range(SIDE):
            _put(out, row, column, _get(array, column, row))
    _transform_columns(out, array)
