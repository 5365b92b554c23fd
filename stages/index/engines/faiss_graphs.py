"""All that is asked of faiss. Callers get their graphs from `faiss_process.make_graph`."""

import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Graph:
    """An HNSW graph, whose nodes are numbered as they come."""

    _index: Any

    def __init__(self, dimensions: int, links: int, build_effort: int, seed: int) -> None:
        import faiss

        self._index = _configured(faiss.IndexHNSWFlat(dimensions, links), build_effort, seed)

    def add(self, x: NDArray[Any]) -> None:
        import faiss

        # Threads would race to link their vectors, and give another graph on every run.
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        try:
            self._index.add(x)
        finally:
            faiss.omp_set_num_threads(threads)

    def search(self, queries: NDArray[Any], k: int, effort: int) -> NDArray[Any]:
        """(Q, k) nodes, nearest first. -1 is a gap."""
        import faiss

        return self._index.search(queries, k, params=faiss.SearchParametersHNSW(efSearch=effort))[1]

    def serialised(self) -> NDArray[Any]:
        import faiss

        return faiss.serialize_index(self._index)


class QuantisedGraph(Graph):
    """Keeps each value in a byte, over the range that `sample` shows, and gives nodes the caller's ids."""

    def __init__(self, sample: NDArray[Any], links: int, build_effort: int, seed: int) -> None:
        import faiss

        graph = faiss.IndexHNSWSQ(sample.shape[1], faiss.ScalarQuantizer.QT_8bit, links)
        self._index = faiss.IndexIDMap(_configured(graph, build_effort, seed))
        self._index.train(sample)

    def add_with_ids(self, x: NDArray[Any], ids: NDArray[Any]) -> None:
        self._index.add_with_ids(x, ids)


class CopiedGraph(Graph):
    def __init__(self, serialised: NDArray[Any]) -> None:
        import faiss

        self._index = faiss.deserialize_index(serialised)


class MappedGraph(Graph):
    """A serialised graph that is searched in its file."""

    def __init__(self, path: Path) -> None:
        import faiss

        with path.open("rb") as file:
            self._content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        self._index = faiss.read_index(
            faiss.ZeroCopyIOReader(faiss.swig_ptr(self._content), len(self._content))
        )


def _configured(graph: Any, build_effort: int, seed: int) -> Any:
    import faiss

    graph.hnsw.efConstruction = build_effort
    graph.hnsw.rng = faiss.RandomGenerator(seed)
    return graph


class Graphs:
    """What faiss's own process holds, where it has one."""

    def __init__(self) -> None:
        self._graphs: dict[int, Graph] = {}

    def call(self, dropped: list[int], number: int, name: str, *arguments: Any) -> Any:
        """`name` is a method of the graph with that number, or else the class to make it of."""
        for each in dropped:
            self._graphs.pop(each, None)
        if number in self._graphs:
            return getattr(self._graphs[number], name)(*arguments)
        self._graphs[number] = globals()[name](*arguments)
        return None
