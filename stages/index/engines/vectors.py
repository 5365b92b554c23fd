"""Checks of the vectors that callers pass in."""

from typing import Any

import numpy as np

from pictier.stages.arrays import Array, Vectors
from pictier.stages.errors import PictierError

# Beyond this, a distance might not fit in float32.
_GREATEST_VALUE = 1e32


def read_only(array: Array) -> Array:
    """numba compiles a kernel again for read-only arrays, such as memory maps, so it is given no others."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def as_vectors(x: Any, width: int | None = None, *, trusted: bool = False) -> Vectors:
    """x as read-only contiguous float32 rows, copied only if need be. `trusted` values are not read."""
    try:
        with np.errstate(over="ignore"):
            vectors = np.ascontiguousarray(x, np.float32)
    except (TypeError, ValueError) as error:
        raise PictierError("Vectors must be rows of numbers, all of one length.") from error
    if vectors.ndim != 2 or vectors.shape[1] == 0:
        raise PictierError(f"Vectors must have the shape (count, values), not {vectors.shape}.")
    if width is not None and vectors.shape[1] != width:
        raise PictierError(
            f"These vectors have {vectors.shape[1]} values, but those in the index have {width}. "
            "Use the same descriptor for both."
        )
    if not trusted:
        _check_values(vectors)
    return read_only(vectors)


def _check_values(x: Vectors) -> None:
    step = max(1, 2**17 // x.shape[1])
    for start in range(0, len(x), step):
        rows = x[start : start + step]
        if not -_GREATEST_VALUE <= rows.min() <= rows.max() <= _GREATEST_VALUE:
            row = start + np.argmin((np.abs(rows) <= _GREATEST_VALUE).all(axis=1))
            raise PictierError(
                f"Vector {row} holds NaN, infinity or a value beyond ±{_GREATEST_VALUE:g}. Mend or remove it."
            )
