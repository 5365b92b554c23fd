"""Vectors that may not fit in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pictier.stages.arrays import Ids, Vectors, blocks
from pictier.stages.index.engines.vectors import as_vectors

_VALUES_AT_ONCE = 2**24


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
