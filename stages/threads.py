"""Runs compiled kernels and matrix products on every core, with results that don't depend on how many."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias

from pictier.stages.arrays import blocks

Mapper: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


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


@contextmanager
def blas_threads_as_pool() -> Iterator[Mapper]:
    """Holds BLAS to one thread, and gives an ordered `map` over as many threads as BLAS had.

    BLAS divides a product by its number of threads, which changes the rounding. Fixed blocks don't.
    """
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    threads = min((library["num_threads"] for library in blas.info()), default=1)
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield pool.map if threads > 1 else map
