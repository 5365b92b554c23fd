"""Where shards of images are worked on: in threads here, or on a Dask cluster."""

import atexit
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, Protocol

from threadpoolctl import threadpool_limits

from pictier.pipeline.runtime import gpus
from pictier.pipeline.runtime.environment import temporary_environment
from pictier.pipeline.runtime.memory import reuse_freed_memory
from pictier.stages.errors import PictierError
from pictier.stages.extract.pretrained.devices import default_device, is_cpu, working_for
from pictier.stages.threads import thread_count

Work = Callable[[Any], Any]

_POLL_SECONDS = 0.1


class Compute(Protocol):
    @property
    def workers(self) -> int: ...

    def map(self, work: Work, shards: Sequence[Any], uses_all_cores: bool) -> Iterator[tuple[int, Any]]:
        """Yields (the shard's position, its result), as each is finished."""


def make_compute(name: str, workers: int | None, address: str | None = None) -> Compute:
    if name == "local":
        return LocalCompute(workers)
    if not find_spec("distributed"):
        raise PictierError(
            'compute=dask needs the cluster extra. In a clone of pictier, run: pip install ".[cluster]"'
        )
    return DaskCompute(address, workers)


class LocalCompute:
    """Threads, since decoding and the kernels release the GIL, and a fork after OpenMP can hang."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = workers or thread_count()

    def map(self, work: Work, shards: Sequence[Any], uses_all_cores: bool) -> Iterator[tuple[int, Any]]:
        if uses_all_cores:
            yield from enumerate(map(work, shards))
            return
        reuse_freed_memory()
        pool = ThreadPoolExecutor(self.workers)
        try:
            with threadpool_limits(1, "blas"):
                positions = {pool.submit(work, shard): position for position, shard in enumerate(shards)}
                for future in as_completed(positions):
                    yield positions.pop(future), future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


class DaskCompute:
    """Workers read the images by path or URL and send back vectors; only this process writes the cache."""

    def __init__(self, address: str | None, workers: int | None) -> None:
        self._cluster = (address, workers or thread_count())

    @property
    def workers(self) -> int:
        return max(1, sum(_client(*self._cluster).nthreads().values()))

    def map(self, work: Work, shards: Sequence[Any], uses_all_cores: bool) -> Iterator[tuple[int, Any]]:
        import distributed

        client = _client(*self._cluster)
        device = default_device()
        devices = _model_workers(client) if uses_all_cores and not is_cpu(device) else {}
        # A task, not scattered data: it travels once to each worker, and outlives the one that held it.
        shared_work = client.submit(_Parcel(work).open, pure=False)
        submit = partial(
            client.submit, _apply, _Parcel((device, devices)), workers=list(devices) or None, pure=False
        )
        positions = {submit(shared_work, _Parcel(shard)): position for position, shard in enumerate(shards)}
        finished = distributed.as_completed(positions)
        try:
            while positions:
                # Shards that are bound to workers would wait for ever once those are gone.
                while devices and not finished.has_ready():
                    if devices.keys().isdisjoint(client.nthreads()):
                        raise PictierError("The Dask workers with the GPUs died. Run the same command again.")
                    time.sleep(_POLL_SECONDS)
                future = next(finished)
                yield positions.pop(future), future.result()
        except distributed.KilledWorker as error:
            raise PictierError(
                "Dask workers keep dying on one batch of images. Give them more memory."
            ) from error
        finally:
            client.cancel(list(positions))


def _model_workers(client: Any) -> dict[str, int | None]:
    """The workers that run a model, each with its GPU's index. Empty if no GPU works, and then all do."""
    # Only a GPU's own worker tries it, as every process that does holds some of its memory.
    devices = {
        worker: index
        for worker, index in gpus.share_out(client.run(gpus.visible_gpus)).items()
        if index is None or client.run(gpus.gpu_works, index, workers=[worker])[worker]
    }
    return devices if any(index is not None for index in devices.values()) else {}


class _Parcel:
    """Keeps Dask from searching a value for tasks and futures."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def open(self) -> Any:
        return self._content


def _apply(placement: _Parcel, work: Work, shard: _Parcel) -> Any:
    import distributed

    device, devices = placement.open()
    if (index := devices.get(distributed.get_worker().address)) is not None:
        gpus.use_gpu(index)
    with working_for(device):
        return work(shard.open())


@cache
def _client(address: str | None, workers: int) -> Any:
    """One client for the whole process, made when the first shard needs it."""
    import distributed

    if address is None:
        client = _local_client(workers)
    else:
        try:
            client = distributed.Client(address)
        except (OSError, ValueError) as error:
            raise PictierError(f"compute.address={address} can't be reached: {error}") from error
    atexit.register(client.close)
    return client


def _local_client(workers: int) -> Any:
    import distributed

    # Dask's nannies set a worker's variables, such as OMP_NUM_THREADS=1, in this process's own environment.
    with temporary_environment({"OMP_NUM_THREADS": "1"}):
        client = distributed.Client(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )
    for nanny in client.cluster.workers.values():
        nanny.pre_spawn_env.clear()  # or a restart would set them again; the worker also sets them itself
    return client
