"""Exact search where principal axes do not prune: the whole product, then the few pairs that it leaves."""

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.exact.basis import Basis, floor, project, slabs
from pictier.stages.index.engines.exact.bounded import consider
from pictier.stages.index.engines.exact.tiles import TILE, group_size, multiply, pack, round_up
from pictier.stages.index.engines.lanes import LANES, at_least, inlined, kernel, load, spread
from pictier.stages.index.engines.nearest import Nearest, rival
from pictier.stages.threads import in_slices

_GROUP_TILES = 40


@inlined
def _kth_score(nearest: Nearest, query: int, ids: Ids, scores: Array, best: Array) -> float:
    best[:] = -np.inf
    for start in range(0, len(ids), LANES):
        if at_least(load(scores, start), spread(best[-1])):
            for i in range(start, min(start + LANES, len(ids))):
                if scores[i] > best[-1] and rival(nearest, query, ids[i]) >= 0:
                    place = len(best) - 1
                    while place and scores[i] > best[place - 1]:
                        best[place] = best[place - 1]
                        place -= 1
                    best[place] = scores[i]
    return best[-1]


@kernel
def _finish(
    basis: Basis, x: Vectors, ids: Ids, nearest: Nearest, which: Ids, own: Array, scores: Array, best: Array
) -> int:
    measured = 0
    for q, query in enumerate(which):
        cut = _kth_score(nearest, query, ids, scores[q], best)
        # The k best scores go first, and leave the rest almost no room.
        for first in (True, False):
            least = cut if first else floor(basis, own[q], nearest.distances[query, -1])
            for start in range(0, len(ids), LANES):
                if at_least(load(scores[q], start), spread(least)):
                    for i in range(start, min(start + LANES, len(ids))):
                        if (scores[q, i] >= cut) == first:
                            measured += consider(basis, x, nearest, query, own[q], ids[i], scores[q, i])
    return measured


class DenseSearch:
    """Keeps nothing: these coordinates are as large as x, so they are made a slab at a time."""

    def __init__(self, basis: Basis, x: Vectors) -> None:
        self.basis, self.x = basis, x

    def collect(self, nearest: Nearest, which: Ids, rows: Ids | None) -> int:
        """Offers the queries `which` these rows, in ascending order, or all. Counts the pairs measured."""
        ids = np.arange(len(self.x)) if rows is None else rows
        return sum(self._search(slab, nearest, which) for slab in slabs(self.basis, ids))

    def _search(self, ids: Ids, nearest: Nearest, which: Ids) -> int:
        which, measured = which[nearest.before[which] > ids[0]], []
        panels = pack(project(self.basis, self.x, ids), np.arange(len(ids)))

        def work(part: slice) -> None:
            queries = which[part]
            wanted = ids[: np.searchsorted(ids, nearest.before[queries].max())]
            group = project(self.basis, nearest.queries, np.resize(queries, round_up(len(queries), TILE)))
            own = group[:, :1].copy()
            # The product then takes in the row's own term, -|z|²/2.
            group[:, 0] = 1
            scores = np.empty((len(group), round_up(len(wanted), LANES)), np.float32)
            multiply(group, panels[: scores.shape[1] // LANES], scores)
            best = np.empty(nearest.ids.shape[1], np.float32)
            measured.append(_finish(self.basis, self.x, wanted, nearest, queries, own, scores, best))

        in_slices(work, len(which), group_size(len(which), _GROUP_TILES))
        return sum(measured)
