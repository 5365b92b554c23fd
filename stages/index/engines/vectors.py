"""The vectors that engines take: checked arrays, and lazy ones that may not fit in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.errors import PictierError

LEAST_SQUARE = 1e-30  # a smaller square may underflow in float32, so bounds leave this much room

# Beyond this, a distance might not fit in float32.
_GREATEST_VALUE = 1e32

_VALUES_AT_ONCE = 2**24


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
                f"Vector {row} holds NaN, infinity or a value beyond ±{_GREATEST_VALUE:g}. Correct or remove "
                "it."
            )


@dataclass(frozen=True)
class LazyVectors:
    """Row i is `read(keys[i])`, and is read each time that it is asked for."""

    keys: Ids
    width: int
    read: Callable[[Ids], Vectors]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.keys), self.width

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Ids | slice) -> Vectors:
        return as_vectors(self.read(self.keys[rows]), trusted=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Vectors:
        x = np.empty(self.shape, np.float32)
        for rows in row_blocks(self):
            x[rows] = self[rows]
        return x


AnyVectors = Vectors | LazyVectors


def row_blocks(x: AnyVectors, count: int | None = None) -> list[slice]:
    """Of x, or of `count` rows as wide as its own. Each takes a bounded amount of memory."""
    return blocks(len(x) if count is None else count, max(1, _VALUES_AT_ONCE // x.shape[1]))


def subset(x: AnyVectors, rows: Ids) -> AnyVectors:
    if isinstance(x, LazyVectors):
        return LazyVectors(x.keys[rows], x.width, x.read)
    return x[rows]
