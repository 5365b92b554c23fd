"""Processes that take shards off the threads, which would otherwise spend much time waiting for the GIL.

A small image needs hundreds of short calls to NumPy and OpenCV. Two threads measure such images only 1.3
times as fast as one, and more threads gain next to nothing. A process takes a second to start, so only a
large job starts any, and they wait a little for the next job.

They are never needed: if anything goes wrong in one, the thread does that shard itself, and raises any error.
"""

import atexit
import io
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock, Timer
from types import FunctionType
from typing import Any

from pictier.pipeline.runtime.memory import reuse_freed_memory
from pictier.stages.child_process import ChildProcess
from pictier.stages.extract.loading.memory_budget import DECODING_BUDGET, OverBudget

Work = Callable[[Any], Any]

FEWEST_IMAGES = 1500  # of a job that starts processes
_MOST_PROCESSES = 7  # each takes about 0.2 GB
_IDLE_SECONDS = 10
_LARGEST_DECODING = 2**27  # bytes; larger images are left to the threads, which share one budget
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
_OWN_PACKAGES = {"pictier", "numpy", *sys.stdlib_module_names} - {"__main__"}


class Worker:
    """What runs in a process."""

    def __init__(self) -> None:
        DECODING_BUDGET.largest = _LARGEST_DECODING
        reuse_freed_memory()

    def run(self, folder: Path, work: bytes, shard: bytes) -> Any:
        os.chdir(folder)
        try:
            return pickle.loads(work)(pickle.loads(shard))
        except OverBudget as error:
            raise MemoryError from error


class _OwnCodePickler(pickle.Pickler):
    """Refuses a user's own code, which may depend on what has happened in this process."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__.partition(".")[0] not in _OWN_PACKAGES:
            raise pickle.PicklingError
        return NotImplemented


def _pickled(value: Any) -> bytes:
    _OwnCodePickler(content := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return content.getvalue()


class _Pool:
    """The processes of all jobs."""

    def __init__(self) -> None:
        self._lock, self._timer = Lock(), Timer(0, self.stop_idle)
        self._idle: list[ChildProcess] = []
        self._busy = 0

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    @contextmanager
    def lending(self, most: int, may_start: bool) -> Iterator[ChildProcess | None]:
        """None if `most` are busy already."""
        process = None
        with self._lock:
            self._idle = [each for each in self._idle if each.is_running]
            if self._busy < most and (self._idle or may_start):
                process = self._idle.pop() if self._idle else _started()
                self._busy += 1
        try:
            yield process
        finally:
            if process:
                self._take_back(process)

    def stop_idle(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _take_back(self, process: ChildProcess) -> None:
        with self._lock:
            self._busy -= 1
            self._idle.append(process)
            self._timer.cancel()
            self._timer = Timer(_IDLE_SECONDS, self.stop_idle)
            self._timer.daemon = True
            self._timer.start()


def _started() -> ChildProcess:
    return ChildProcess(f"{__name__}:Worker", ended="A worker process has ended.", variables=_ONE_THREAD)


_pool = _Pool()
stop_idle_processes = _pool.stop_idle
atexit.register(stop_idle_processes)


class SharedWork:
    """`work` for some threads, all but one of which hand their shards to a process if they can.

    `pack` gives a shard in a form that needs nothing more of this process, or raises if it has none.
    """

    def __init__(self, work: Work, pack: Work, images: int, threads: int) -> None:
        self._work, self._pack, self._may_start = work, pack, images >= FEWEST_IMAGES
        self._most = 0
        if threads > 1 and (self._may_start or _pool.has_idle):
            with suppress(Exception):  # pickle raises errors of many classes
                self._pickled_work, self._most = _pickled(work), min(threads - 1, _MOST_PROCESSES)

    def __call__(self, shard: Any) -> Any:
        try:
            with _pool.lending(self._most, self._may_start) as process:
                if process:
                    shard = self._pack(shard)
                    return process.call("run", Path.cwd(), self._pickled_work, _pickled(shard))
        except Exception:
            self._most = 0
        return self._work(shard)
