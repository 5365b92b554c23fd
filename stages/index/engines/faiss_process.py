"""Keeps faiss in a process of its own on macOS.

There the wheels of faiss, torch and scikit-learn each bring a copy of OpenMP's runtime, and a process that
runs faiss beside another copy aborts or crashes. Elsewhere they get on, and faiss is called directly.
"""

import atexit
import sys
import weakref
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import count
from threading import Lock
from typing import Any, TypeVar, cast

from pictier.stages.child_process import ChildProcess
from pictier.stages.index.engines import faiss_graphs

G = TypeVar("G", bound=faiss_graphs.Graph)

KEPT_APART = sys.platform == "darwin"

_ENDED = "The process that held the HNSW graph has ended, perhaps for lack of memory. Build the index again."


def make_graph(kind: type[G], *arguments: Any) -> G:
    """`kind(*arguments)`, or a stand-in for one in faiss's process. Methods take positional arguments."""
    if not KEPT_APART:
        return kind(*arguments)
    return cast(G, _RemoteGraph(_running_server(), kind.__name__, arguments))


class _Server:
    def __init__(self) -> None:
        self.process, self.numbers = ChildProcess(f"{faiss_graphs.__name__}:Graphs", ended=_ENDED), count()
        self.dropped = deque[int]()  # they go with the next call, as a finaliser can't take the pipe's lock
        atexit.register(self.process.close)

    def call(self, number: int, name: str, *arguments: Any) -> Any:
        dropped = []
        with suppress(IndexError):  # other threads take from it too
            while True:
                dropped.append(self.dropped.popleft())
        return self.process.call("call", dropped, number, name, *arguments)


class _RemoteGraph:
    def __init__(self, server: _Server, kind: str, arguments: tuple[Any, ...]) -> None:
        number = next(server.numbers)
        self._call = partial(server.call, number)
        self._call(kind, *arguments)
        weakref.finalize(self, server.dropped.append, number)

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda *arguments: self._call(method, *arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return make_graph, (faiss_graphs.CopiedGraph, self.serialised())


_server: _Server | None = None
_starting = Lock()


def _running_server() -> _Server:
    """One for all graphs, as an index has one for each large category."""
    global _server
    with _starting:
        if _server is None or not _server.process.is_running:
            _server = _Server()
        return _server
