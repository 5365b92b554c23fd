"""Searches of a set of vectors within itself."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.checks import check_count
from pictier.stages.index.checks import as_vectors
from pictier.stages.index.engine import Engine
from pictier.stages.index.engines import fresh
from pictier.stages.index.nearest import nothing_yet


class Links(NamedTuple):
    parents: Ids  # (N,) each row's nearest earlier row, the earliest if they tie; -1 for row 0
    lengths: Array  # (N,) the distance to it; infinity for row 0


def find_links(x: Vectors, engine: Engine | str = "exact", start: int = 0) -> Links:
    """The links of rows `start` onwards. They do not depend on the radius, so they serve a whole sweep."""
    lengths, parents = fresh(engine).nearest_earlier(as_vectors(x), start)
    return Links(parents[:, 0], lengths[:, 0])


def neighbours_within(
    x: Vectors, k: int, engine: Engine | str = "exact", groups: Ids | None = None
) -> tuple[Array, Ids]:
    """Distances and ids (N, k) of each row's nearest other rows, outside its own of any `groups` (N,)."""
    check_count("k", k)
    x = as_vectors(x)
    skip = np.arange(len(x)) if groups is None else groups
    return fresh(engine).adopt(x).fill(nothing_yet(x, k, skip=skip, groups=groups))
