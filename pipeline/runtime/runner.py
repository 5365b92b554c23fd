"""Adds caching, parallel work, progress and tracking to every stage, for experiments and collections."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pictier.pipeline.runtime.cache import Cache, CacheEntry, MemoryCache
from pictier.pipeline.runtime.compute import Compute, LocalCompute
from pictier.pipeline.runtime.console import progress, say
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.worker_processes import SharedWork
from pictier.stages.arrays import Array, blocks
from pictier.stages.errors import PictierError
from pictier.stages.threads import thread_count

Arrays = dict[str, Array]
Artifacts = Mapping[str, str | bytes]

_SMALLEST_SHARD, _LARGEST_SHARD = 8, 256
_SHARDS_PER_WORKER = 8


class Output(NamedTuple):
    arrays: Arrays
    key: str
    seconds: float  # what it took to compute, even when it now came from the cache


@dataclass(frozen=True)
class StageRecord:
    stage: str
    subject: str
    key: str
    settings: Mapping[str, Any]
    metrics: Mapping[str, float]
    artifacts: Callable[[], Artifacts]
    depends_on_split: bool = True


class Progress(ExitStack):
    """A bar that appears once there is work to do, so that cached work prints nothing."""

    def __init__(self, label: str | None = None, total: int = 0) -> None:
        super().__init__()
        self._label, self._total, self._cached = label, total, 0
        self._advance: Callable[[int], None] | None = None

    def skip(self, count: int) -> None:
        """These were cached."""
        self._cached += count
        if self._advance:
            self._advance(count)

    def advance(self, count: int) -> None:
        if self._label and not self._advance:
            label = self._label + (f" ({self._cached:,} cached)" if self._cached else "")
            self._advance = self.enter_context(progress(label, self._total - self._cached))
        if self._advance:
            self._advance(count)


@dataclass(frozen=True)
class Runner:
    """With no cache, nothing is written. With no `record`, nothing is tracked."""

    cache: Cache | None = None
    compute: Compute = field(default_factory=LocalCompute)
    record: Callable[[StageRecord], object] = lambda _: None
    show_progress: bool = True
    told: set[str] = field(default_factory=set)
    recent: MemoryCache = field(
        default_factory=lambda: MemoryCache(0)
    )  # descriptors' vectors, for the next job
    hold: Callable[[Array], Array] = np.asarray  # gives those vectors in the form that they are kept in
    # Patch tokens are cached for sets of up to this many images, which is a vocabulary's usual sample.
    token_images: int = 1000

    def tell(self, message: str, details: Sequence[str] = (), *, is_warning: bool = False) -> None:
        """Says it once, however many jobs of a sweep come across it."""
        if message not in self.told:
            self.told.add(message)
            say(message, details, is_warning=is_warning)

    def once(self, stage: str, inputs: Any, compute: Callable[[], Mapping[str, Any]]) -> Output:
        """`inputs` must hold all that the result depends on: content, settings and algorithm versions."""
        key = fingerprint(stage, inputs)
        with self._entry(stage, key) as entry:
            arrays = entry.read() if entry else None
            if arrays is None:
                start = time.perf_counter()
                arrays = {name: np.asarray(value) for name, value in compute().items()}
                arrays["seconds"] = np.asarray(time.perf_counter() - start)
                if entry:
                    entry.write(arrays)
        return Output(arrays, key, float(arrays.pop("seconds")))

    def exclusively(self, key: str | None) -> AbstractContextManager[object]:
        """Until the block ends, other jobs that want these cached rows wait rather than compute them too."""
        return self._entry("extract", key) if key else nullcontext()

    def progress(self, label: str, total: int) -> Progress:
        return Progress(label if self.show_progress else None, total)

    def spread(
        self,
        label: str | None,
        work: Callable[[Any], Any],
        images: Sequence[Any],
        uses_all_cores: bool = False,
        largest_shard: int | None = None,
        pack: Callable[[Any], Any] | None = None,
    ) -> Iterator[tuple[slice, Any]]:
        """Runs `work` on shards of the images. Yields each shard's place and result, in any order.

        With `pack`, other processes on this machine may help; see `SharedWork`.
        """
        if not images:
            return
        workers = self.compute.workers
        size = min(-(-len(images) // (_SHARDS_PER_WORKER * workers)), _LARGEST_SHARD)
        if uses_all_cores:  # its own threads need several images each
            parts = blocks(len(images), min(max(size, 8 * thread_count()), _LARGEST_SHARD))
        else:
            parts = list(_shrinking(len(images), min(size, largest_shard or size), workers))
        shards = [images[part] for part in parts]
        if pack and not uses_all_cores and isinstance(self.compute, LocalCompute):
            work = SharedWork(work, pack, len(images), min(self.compute.workers, len(shards)))
        with self.progress(label, len(images)) if label else Progress() as bar:
            bar.advance(0)
            try:
                for position, result in self.compute.map(work, shards, uses_all_cores):
                    yield parts[position], result
                    bar.advance(len(shards[position]))
            except MemoryError as error:
                raise PictierError(
                    "There is not enough memory. Free some, shrink the largest images, or use fewer "
                    "threads (OMP_NUM_THREADS), then run the same command again."
                ) from error

    def _entry(self, stage: str, key: str) -> AbstractContextManager[CacheEntry | None]:
        return self.cache.entry(stage, key) if self.cache else nullcontext()


def _shrinking(count: int, size: int, workers: int) -> Iterator[slice]:
    """The last shards are smaller, so that the workers finish together."""
    start = 0
    while start < count:
        own = min(size, max((count - start) // (2 * workers), _SMALLEST_SHARD), count - start)
        yield slice(start, start := start + own)
