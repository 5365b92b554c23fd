"""Searches of a set of vectors within itself."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import check_count
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import engine_like
from pictier.stages.index.engines.top_k import empty_top_k
from pictier.stages.index.engines.vectors import as_vectors


class Links(NamedTuple):
    parents: Ids  # (N,) each row's nearest earlier row, the earliest if they tie; -1 for row 0
    lengths: Array  # (N,) the distance to it; infinity for row 0


def find_links(x: Vectors, engine: Engine | None = None, start: int = 0) -> Links:
    """The links of rows `start` onwards. They do not depend on the radius, so they serve a whole sweep."""
    lengths, parents = engine_like(engine).nearest_earlier(as_vectors(x), start)
    return Links(parents[:, 0], lengths[:, 0])


def neighbours_within(
    x: Vectors, k: int, engine: Engine | None = None, groups: Ids | None = None
) -> tuple[Array, Ids]:
    """Distances and ids (N, k) of each row's nearest other rows, outside its own of any `groups` (N,)."""
    check_count("k", k)
    x = as_vectors(x)
    skip = np.arange(len(x)) if groups is None else groups
    return engine_like(engine).adopt(x).fill(empty_top_k(x, k, skip=skip, groups=groups))
