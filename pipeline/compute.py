"""Where shards of images are worked on: in threads here, or on a Dask cluster."""

import atexit
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from importlib.util import find_spec
from typing import Any, Protocol

from threadpoolctl import threadpool_limits

from pictier.pipeline.settings import ComputeSettings
from pictier.stages.errors import PictierError
from pictier.stages.threads import thread_count

Work = Callable[[Any], Any]


class Compute(Protocol):
    @property
    def workers(self) -> int: ...

    def map(self, work: Work, shards: Sequence[Any], uses_all_cores: bool) -> Iterator[tuple[int, Any]]:
        """Yields (the shard's position, its result), as each is finished."""


def make_compute(settings: ComputeSettings) -> Compute:
    if settings.name == "local":
        return LocalCompute(settings.workers)
    if not find_spec("distributed"):
        raise PictierError(
            'compute=dask needs the cluster extra. In a clone of pictier, run: pip install ".[cluster]"'
        )
    return DaskCompute(settings.address, settings.workers)


class LocalCompute:
    """Threads, since decoding and the kernels release the GIL, and a fork after OpenMP can hang."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = workers or thread_count()

    def map(self, work: Work, shards: Sequence[Any], uses_all_cores: bool) -> Iterator[tuple[int, Any]]:
        if uses_all_cores:
            yield from enumerate(map(work, shards))
            return
        pool = ThreadPoolExecutor(self.workers)
        try:
            with threadpool_limits(1, "blas"):
                positions = {pool.submit(work, shard): position for position, shard in enumerate(shards)}
                for future in as_completed(positions):
                    yield positions.pop(future), future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


class DaskCompute:
    """Workers read the images by path and send back vectors; only this process writes the cache."""

    def __init__(self, address: str | None, workers: int | None) -> None:
        self._cluster = (address, workers or thread_count())

    @property
    def workers(self) -> int:
        return max(1, sum(_client(*self._cluster).nthreads().values()))

    def map(self, work: Work, shards: Sequence[Any], uses_all_cores: bool) -> Iterator[tuple[int, Any]]:
        import distributed

        client = _client(*self._cluster)
        # A task, not scattered data: it travels once to each worker, and outlives the one that held it.
        shared_work = client.submit(_Parcel(work).open, pure=False)
        positions = {
            client.submit(_apply, shared_work, _Parcel(shard), pure=False): position
            for position, shard in enumerate(shards)
        }
        try:
            for future in distributed.as_completed(positions):
                yield positions.pop(future), future.result()
        except distributed.KilledWorker as error:
            raise PictierError("Dask workers keep dying on one shard. Give them more memory.") from error
        finally:
            client.cancel(list(positions))


class _Parcel:
    """Keeps Dask from searching a value for tasks and futures."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def open(self) -> Any:
        return self._content


def _apply(work: Work, shard: _Parcel) -> Any:
    return work(shard.open())


@cache
def _client(address: str | None, workers: int) -> Any:
    """One client for the whole process, made when the first shard needs it."""
    import distributed

    if address is None:
        client = distributed.Client(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )
    else:
        try:
            client = distributed.Client(address)
        except (OSError, ValueError) as error:
            raise PictierError(f"compute.address={address} can't be reached: {error}") from error
    atexit.register(client.close)
    return client
