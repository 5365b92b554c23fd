"""The object level of a search: the nearest object vectors inside given categories."""

from hashlib import blake2b

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import ExactIndex, engine_like
from pictier.stages.index.engines.top_k import Nearest, nothing_yet, scan_spans
from pictier.stages.index.engines.vectors import read_only


class Partition:
    """Categories renumbered from 0 with no gaps, and their members."""

    def __init__(self, categories: Ids) -> None:
        self.numbers, self.labels, self.sizes = np.unique(categories, return_inverse=True, return_counts=True)
        self.members = np.argsort(self.labels, kind="stable")
        self.starts = np.cumsum(self.sizes) - self.sizes

    def rows(self, label: int) -> Ids:
        return self.members[self.starts[label] :][: self.sizes[label]]

    def refines(self, coarser: "Partition") -> bool:
        return np.array_equal(coarser.labels[self.members[self.starts]][self.labels], coarser.labels)


class ObjectLevel:
    """Each large category has an engine of its own, made when it is first searched. Small ones are scanned.

    With `exact`, one engine over all the vectors serves every category, so its bounds are prepared once.
    """

    def __init__(self, x: Vectors, engine: Engine, shared: ExactIndex | None) -> None:
        self.x, self.engine, self.shared = x, engine, shared
        self._engines: dict[bytes, Engine] = {}

    def collect(self, partition: Partition, probed: Ids, nearest: Nearest, which: Ids) -> None:
        """Offers query which[i] the members of the categories probed[i]."""
        sizes = np.append(partition.sizes, 0)[probed]
        large = sizes > self.engine.largest_scanned
        if self.shared is not None:
            large &= (
                np.bincount(probed[large], minlength=len(partition.sizes))[probed] > self.shared.few_queries
            )
        # Queries that share their first category are scanned together, while it is in the cache.
        order = np.argsort(probed[:, 0], kind="stable")
        starts = np.ascontiguousarray(partition.starts[probed[order]])
        stops = np.ascontiguousarray(starts + np.where(large, 0, sizes)[order])
        scan_spans(self.x, partition.members, starts, stops, nearest, which[order], self.engine.l1)

        askers, labels = which[np.nonzero(large)[0]], probed[large]
        order = np.argsort(labels, kind="stable")
        distinct, firsts = np.unique(labels[order], return_index=True)
        for label, queries in zip(distinct, np.split(askers[order], firsts)[1:], strict=True):
            self._collect_among(partition.rows(label), nearest, queries)

    def _collect_among(self, rows: Ids, nearest: Nearest, which: Ids) -> None:
        if self.shared is not None:
            self.shared.collect(nearest, which, None if len(rows) == len(self.x) else rows)
            return
        own = nothing_yet(
            read_only(nearest.queries[which]),
            nearest.ids.shape[1],
            skip=nearest.skip[which],
            groups=nearest.groups[rows] if len(nearest.groups) else rows,
        )
        distances, ids = self._engine_of(rows).fill(own)
        distances = np.hstack([nearest.distances[which], distances])
        ids = np.hstack([nearest.ids[which], np.append(rows, -1)[ids]])
        best = np.lexsort((ids, distances))[:, : own.ids.shape[1]]
        nearest.distances[which] = np.take_along_axis(distances, best, axis=1)
        nearest.ids[which] = np.take_along_axis(ids, best, axis=1)

    def _engine_of(self, rows: Ids) -> Engine:
        key = blake2b(rows.tobytes()).digest()
        if key not in self._engines:
            # One partition's engines all fit; those of earlier partitions make room.
            while sum(engine.count for engine in self._engines.values()) + len(rows) > len(self.x):
                del self._engines[next(iter(self._engines))]
            members = self.x if len(rows) == len(self.x) else read_only(self.x[rows])
            self._engines[key] = engine_like(self.engine).adopt(members)
        return self._engines[key]

    def statistics(self) -> dict[str, float]:
        """Those of the largest engine in use, and how many there are."""
        if self.shared is not None:
            return self.shared.statistics()
        largest = max(self._engines.values(), key=lambda engine: engine.count, default=None)
        return {"engines": len(self._engines)} | ({} if largest is None else largest.statistics())
