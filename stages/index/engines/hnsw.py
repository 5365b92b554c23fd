"""Approximate search in faiss's HNSW graph, for collections where quadratic work is too slow."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from xxhash import xxh3_128_intdigest

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import check_count
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.distance import unit_scale
from pictier.stages.index.engines.exact.exact_index import ExactIndex
from pictier.stages.index.engines.faiss_graphs import Graph, MappedGraph, QuantisedGraph
from pictier.stages.index.engines.faiss_process import make_graph
from pictier.stages.index.engines.top_k import Nearest, empty_top_k, scan, scan_candidates
from pictier.stages.index.engines.vectors import read_only

_BATCH = 4096
_RECALL_SAMPLE, _RECALL_DEPTH = 256, 5


class HnswIndex(Engine):
    """Approximate search in faiss's HNSW graph, for several hundred thousand vectors or more.

    The graph may miss some neighbours, but the distances of those that it finds are exact.

    Parameters
    ----------
    links : int
        The number of edges for each vector. The lowest layer has twice as many.
    build_effort : int
        How many candidates an insertion keeps. faiss calls it efConstruction.
    search_effort : int
        How many candidates a query keeps. faiss calls it efSearch. Raise it to miss fewer neighbours.
    seed : int
        Seeds the graph's layers.

    Examples
    --------
    >>> from pictier.stages.index import HnswIndex
    >>> distances, ids = HnswIndex().add([[0, 0], [3, 4], [6, 8]]).search([[0, 0]], k=2)
    >>> print(distances, ids)
    [[0. 5.]] [[0 1]]
    """

    largest_scanned = 2048

    _graph: Graph
    _asked: Nearest | None = None

    def __init__(
        self, links: int = 16, build_effort: int = 48, search_effort: int = 96, seed: int = 0
    ) -> None:
        self.links = links
        self.build_effort = build_effort
        self.search_effort = search_effort
        self.seed = seed

    def check(self) -> None:
        check_count("links", self.links, 2)
        check_count("build_effort", self.build_effort)
        check_count("search_effort", self.search_effort)
        check_count("seed", self.seed, 0)

    def build(self, start: int) -> None:
        if start == 0:
            settings = map(int, (self.links, self.build_effort, self.seed))
            self._graph = make_graph(Graph, self.vectors_.shape[1], *settings)
            self._scale = np.float32(unit_scale(self.vectors_))
            self._last_copy: dict[int, int] = {}
            self._row_of_node = self._next_copy = np.empty(0, np.int64)
        rows = self._chain_copies(start)
        self._row_of_node = np.concatenate([self._row_of_node, rows])
        new = self.vectors_[rows]
        new *= self._scale
        self._graph.add(new)

    def _chain_copies(self, start: int) -> Ids:
        """The new rows that are not copies. Copies share a node, or they would use up each other's edges."""
        self._next_copy = np.concatenate([self._next_copy, np.full(self.count - start, -1)])
        originals = []
        for row in range(start, self.count):
            digest = xxh3_128_intdigest(self.vectors_[row])
            if digest in self._last_copy:
                self._next_copy[self._last_copy[digest]] = row
            else:
                originals.append(row)
            self._last_copy[digest] = row
        return np.array(originals, np.int64)

    def collect(self, nearest: Nearest, which: Ids) -> None:
        sample = which[:: -(-len(which) // _RECALL_SAMPLE)]
        if self._asked is None or len(which) >= len(self._asked.queries):
            queries = read_only(nearest.queries[sample])
            self._asked = empty_top_k(queries, 1, skip=nearest.skip[sample], groups=nearest.groups)
        self._propose(nearest, which)

    def _propose(self, nearest: Nearest, which: Ids) -> None:
        # One more, for a query that is to skip itself.
        k = nearest.ids.shape[1] + 1
        depth = min(k, len(self._row_of_node))
        effort = max(int(self.search_effort), depth)
        step = max(1, min(_BATCH, 2**23 // (k * depth)))
        for start in range(0, len(which), step):
            queries = which[start : start + step]
            with np.errstate(over="ignore"):
                nodes = self._graph.search(nearest.queries[queries] * self._scale, depth, effort)
            # A walk can end early, in a part of the graph that has no way out.
            lost = nodes[:, -1] < 0
            if len(nearest.groups):  # or find little but the group that the query skips
                skipped = nearest.groups[self._row_of_node[nodes]] == nearest.skip[queries, None]
                lost |= skipped.sum(axis=1) > 1
            if lost.any():
                scan(self.vectors_, np.arange(self.count), nearest, queries[lost])
            copies = [self._row_of_node[nodes[~lost]]]
            while len(copies) < k and (copies[-1] >= 0).any():
                copies.append(np.where(copies[-1] >= 0, self._next_copy[copies[-1]], -1))
            scan_candidates(self.vectors_, np.hstack(copies), nearest, queries[~lost])

    def nearest_earlier(self, x: Vectors, start: int) -> tuple[Array, Ids]:
        """Each batch is searched for in the graph of the rows before it, and exactly within itself."""
        if len(x) - start <= _BATCH:
            # One batch would not repay a graph of the earlier rows.
            return ExactIndex().nearest_earlier(x, start)
        self.adopt(x[:start])
        nearest = empty_top_k(x[start:], 1)
        for first in range(start, len(x), _BATCH):
            batch = x[first : first + _BATCH]
            which = np.arange(len(batch)) + first - start
            if self.count:
                self._propose(nearest, which)
            distances, ids = ExactIndex().nearest_earlier(batch, 0)
            nearer = distances[:, 0] < nearest.distances[which, 0]
            nearest.distances[which[nearer]], nearest.ids[which[nearer]] = (
                distances[nearer],
                ids[nearer] + first,
            )
            if first + _BATCH < len(x):
                self.adopt(batch)
        return nearest.distances, nearest.ids

    def saved_graph(self, sample: Vectors, blocks: Iterable[tuple[Ids, Vectors]]) -> Array:
        """The bytes of a graph of vectors that need not fit in memory, given as blocks of ids and rows.

        It keeps each value in a byte, over the range that the `sample` shows.
        """
        graph = make_graph(QuantisedGraph, sample, *map(int, (self.links, self.build_effort, self.seed)))
        for ids, x in blocks:
            graph.add_with_ids(x, ids)
        return graph.serialised()

    def search_saved(self, path: Path, queries: Vectors, k: int) -> Ids:
        """The ids that the `saved_graph` in this file proposes for any of the queries, k or more for each."""
        count = max(int(self.search_effort), k)
        ids = make_graph(MappedGraph, path.absolute()).search(queries, count, count)
        return np.unique(ids[ids >= 0])

    def statistics(self) -> dict[str, float]:
        """`recall_at_5` is on a sample of the queries or, before any search, of the stored rows."""
        if not self.count:
            return super().statistics()
        if self._asked is None:
            skip = np.arange(0, self.count, -(-self.count // _RECALL_SAMPLE))
            queries, groups = read_only(self.vectors_[skip]), None
        else:
            queries, skip, groups = self._asked.queries, self._asked.skip, self._asked.groups
        found, exact = (empty_top_k(queries, _RECALL_DEPTH, skip=skip, groups=groups) for _ in range(2))
        self._propose(found, np.arange(len(queries)))
        true, _ = ExactIndex().adopt(self.vectors_).fill(exact)
        return super().statistics() | {"recall_at_5": float((found.distances <= true[:, -1:]).mean())}
