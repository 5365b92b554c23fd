"""Keeps faiss in a process of its own on macOS.

There the wheels of faiss, torch and scikit-learn each bring a copy of OpenMP's runtime, and a process that
runs faiss beside another copy aborts or crashes. Elsewhere they get on, and faiss is called directly.
"""

import atexit
import os
import pickle
import subprocess
import sys
import weakref
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import count
from threading import Lock
from typing import Any, TypeVar, cast

from pictier.stages.errors import PictierError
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
    """Not from multiprocessing, whose children import the user's main module, and with it torch."""

    def __init__(self) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", faiss_graphs.__file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._parent, self._lock = os.getpid(), Lock()
        self.numbers = count()
        self.dropped: deque[int] = (
            deque()
        )  # they go with the next request, as a finaliser can't take the lock
        atexit.register(self.stop)

    @property
    def is_running(self) -> bool:
        return self._parent == os.getpid() and self._process.poll() is None

    def call(self, number: int, name: str, *arguments: Any) -> Any:
        with self._lock:
            if not self.is_running:
                raise PictierError(_ENDED)
            dropped = [self.dropped.popleft() for _ in range(len(self.dropped))]
            try:
                pickle.dump((dropped, number, name, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL)
                self._process.stdin.flush()
                result = pickle.load(self._process.stdout)
            except BaseException as error:
                self.stop()  # or the next request would get this one's reply
                if isinstance(error, (EOFError, OSError, pickle.UnpicklingError)):
                    raise PictierError(_ENDED) from error
                raise
        if isinstance(result, Exception):
            raise result
        return result

    def stop(self) -> None:
        if self._parent == os.getpid():
            with suppress(BrokenPipeError), self._process:
                self._process.kill()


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
        if _server is None or not _server.is_running:
            _server = _Server()
        return _server
