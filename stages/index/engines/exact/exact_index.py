"""The default engine: a scan for a few queries, and matrix products with lower bounds for many."""

from typing import Self

import numpy as np

from pictier.stages.arrays import Ids
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.pca_bounds import fit_basis
from pictier.stages.index.engines.exact.pruned_search import BoundedSearch
from pictier.stages.index.engines.exact.quantised_search import CodedSearch
from pictier.stages.index.engines.top_k import Nearest, scan

# A scan waits on memory, so this many queries cost about twice what one does.
_QUERIES_PER_PASS = 8
# What the bounds cost to prepare, in passes over the vectors, and the fewest rows for which they pay.
_PASSES_TO_PREPARE = 24
_FEWEST_ROWS = 256
# A scan of this many values takes a tenth of a second, and loading or compiling the bounds' kernels longer.
SMALL_SCAN = 2**32
_VALUES_A_PAIR = 512  # what a pair costs beside its own values


class ExactIndex(Engine):
    """Exact Euclidean search in bounded memory. It is the default engine.

    Adding vectors builds nothing. A few queries simply scan the vectors. Once the scans have cost as much
    as preparing lower bounds would, the engine prepares those, and skips the vectors that they rule out.
    The results are the same either way.

    Examples
    --------
    >>> from pictier.stages.index import ExactIndex
    >>> distances, ids = ExactIndex().add([[0, 0], [3, 4], [6, 8]]).search([[0, 0]], k=2)
    >>> print(distances, ids)
    [[0. 5.]] [[0 1]]
    """

    is_exact = True
    # Laying out rows for the product costs about as much as scanning them for this many queries.
    few_queries = 16

    _bounds: BoundedSearch | CodedSearch | None = None
    _passes = 0.0
    _pairs = _measured = 0

    def __init__(self) -> None:
        pass

    def prepare(self) -> Self:
        """Prepares the bounds now, rather than during a search."""
        if self._bounds is None and self.count >= _FEWEST_ROWS:
            basis = fit_basis(self.vectors_)
            self._bounds = (BoundedSearch if basis.rotates else CodedSearch)(basis, self.vectors_)
        return self

    def collect(self, nearest: Nearest, which: Ids, rows: Ids | None = None) -> None:
        """With `rows`, which ascend, as though only those were stored."""
        size = self.count if rows is None else len(rows)
        self._pairs += len(which) * size
        self._passes += (1 + len(which) / _QUERIES_PER_PASS) * size / self.count
        scanned = self.count * max(self.count, len(which)) * (self.vectors_.shape[1] + _VALUES_A_PAIR)
        if self._passes > _PASSES_TO_PREPARE and scanned > SMALL_SCAN:
            self.prepare()
        bounds = self._bounds
        if bounds is not None and (rows is None or len(which) > self.few_queries):
            self._measured += bounds.collect(nearest, which, rows)
        else:
            scan(self.vectors_, np.arange(size) if rows is None else rows, nearest, which)
            self._measured += len(which) * size

    def statistics(self) -> dict[str, float]:
        """`search_distances` of the `search_pairs` were measured; the bounds ruled out the rest."""
        return super().statistics() | {"search_pairs": self._pairs, "search_distances": self._measured}

    def build(self, start: int) -> None:
        self._bounds, self._passes = None, 0.0


def engine_like(engine: Engine | None) -> Engine:
    """An empty engine with the same parameters. None stands for this one, the default."""
    return ExactIndex() if engine is None else type(engine)(**engine.get_params(deep=False))
