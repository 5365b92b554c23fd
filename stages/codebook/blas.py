"""Matrix work on all cores whose result does not depend on how many there are."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias

Mapper: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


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
