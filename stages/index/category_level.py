"""The category level of a search: which categories each query looks in."""

from typing import Any, Literal, TypeAlias

import numpy as np

from pictier.stages.arrays import Ids
from pictier.stages.errors import check_count
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import ExactIndex
from pictier.stages.index.engines.top_k import Nearest, Neighbours, nothing_yet

Probes: TypeAlias = int | Literal["auto"]
# With "auto", a query looks in the categories of this many of its nearest category vectors.
AUTO_PROBE_NEIGHBOURS = 10


def check_probes(probes: Any) -> None:
    if probes != "auto":
        check_count("probes, if not auto,", probes)


def probe_depth(probes: Probes) -> int:
    """How many nearest category vectors mostly show a query's categories."""
    return AUTO_PROBE_NEIGHBOURS if probes == "auto" else 1 if probes == 1 else min(4 * probes, 64)


def _first_of_each(categories: Ids) -> Ids:
    """Each row's distinct categories in their order, then -1."""
    if categories.shape[1] == 1:
        return categories
    order = np.argsort(categories, axis=1, kind="stable")
    ranked = np.take_along_axis(categories, order, axis=1)
    ranked[:, 1:][ranked[:, 1:] == ranked[:, :-1]] = -1
    distinct = np.empty_like(categories)
    np.put_along_axis(distinct, order, ranked, axis=1)
    return np.take_along_axis(distinct, np.argsort(distinct < 0, axis=1, kind="stable"), axis=1)


class Prober:
    """Finds the queries' nearest category vectors once, since they do not depend on the categories."""

    def __init__(self, engine: Engine, nearest: Nearest, probes: Probes, known: Neighbours | None) -> None:
        """`nearest` is still empty, and `probe_depth` deep."""
        self.engine, self.probes, self.nearest = engine, probes, nearest
        depth = nearest.ids.shape[1]
        if known and known.ids.shape[1] >= depth:
            whole = known.ids[:, depth - 1] >= 0
            nearest.distances[whole], nearest.ids[whole] = (each[whole, :depth] for each in known)
        if engine.count and len(pending := np.flatnonzero(nearest.ids[:, 0] < 0)):
            engine.collect(nearest, pending)

    def categories(self, labels: Ids) -> Ids:
        """(Q, P) categories, nearest first, padded with -1. The labels count from 0 with no gaps."""
        probed = _first_of_each(np.append(labels, -1)[self.nearest.ids])
        if self.probes == "auto":
            return probed[:, : (probed >= 0).sum(axis=1).max(initial=1)]
        wanted = min(self.probes, int(labels.max(initial=0)) + 1)
        probed = np.pad(probed, ((0, 0), (0, wanted)), constant_values=-1)[:, :wanted]
        short = np.flatnonzero((probed[:, -1] < 0) & (self.nearest.ids[:, -1] >= 0))
        if len(short):
            # Deep inside a large category, the next one may be thousands of neighbours away.
            if not self.engine.is_exact:
                self.engine = ExactIndex().adopt(self.engine.vectors_)
            members = nothing_yet(
                self.nearest.queries,
                wanted,
                skip=self.nearest.skip,
                groups=self.nearest.groups,
                labels=labels,
            )
            self.engine.collect(members, short)
            probed[short] = np.append(labels, -1)[members.ids[short]]
        return probed
