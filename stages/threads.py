"""Runs kernels, which release the GIL, on every core."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from pictier.stages.arrays import blocks


def thread_count() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS, which BLAS and faiss obey too."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdecimal() and int(wanted) > 0:
        return int(wanted)
    return core_count()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_slices(work: Callable[[slice], object], count: int, step: int) -> None:
    """Calls `work` on each slice of `step` items out of `count`."""
    slices = blocks(count, step)
    threads = min(thread_count(), len(slices))
    if threads <= 1:
        for part in slices:
            work(part)
        return
    # A pool that outlived the call would hang a forked child.
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, slices))
