"""All that is asked of faiss. Run as a program, it holds such graphs for the process that started it.

So it imports nothing of pictier's. Callers get their graphs from `faiss_process.make_graph`.
"""

import mmap
import os
import pickle
import signal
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


def _serve() -> None:
    """Each request names a graph by its number, and a method of it, or else the class to make it of."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # what Ctrl-C ends is for the parent to decide
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing that faiss prints may pass for a reply
    graphs: dict[int, Graph] = {}
    while requests.peek(1):
        dropped, number, name, arguments = pickle.load(requests)
        for each in dropped:
            graphs.pop(each, None)
        result = None
        try:
            if number in graphs:
                result = getattr(graphs[number], name)(*arguments)
            else:
                graphs[number] = globals()[name](*arguments)
        except Exception as error:
            result = error
        pickle.dump(result, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


if __name__ == "__main__":
    _serve()
