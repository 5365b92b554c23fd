"""Adds caching, parallel work, progress and tracking to every stage, for experiments and collections."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pictier.pipeline.runtime.cache import Cache, CacheEntry
from pictier.pipeline.runtime.compute import Compute, LocalCompute
from pictier.pipeline.runtime.console import progress, say
from pictier.pipeline.runtime.files import fingerprint
from pictier.pipeline.runtime.recent import Recent
from pictier.stages.arrays import Array, blocks
from pictier.stages.errors import PictierError
from pictier.stages.threads import thread_count

Arrays = dict[str, Array]
Artifacts = Mapping[str, str | bytes]

# A column of `per_image`'s work: why an image failed, or "". The cause may pass, so such rows aren't cached.
FAILURES = "failures"

_LARGEST_SHARD = 256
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


@dataclass(frozen=True)
class Runner:
    """With no cache, nothing is written. With no `record`, nothing is tracked."""

    cache: Cache | None = None
    compute: Compute = field(default_factory=LocalCompute)
    record: Callable[[StageRecord], object] = lambda _: None
    show_progress: bool = True
    told: set[str] = field(default_factory=set)
    recent: Recent = field(default_factory=lambda: Recent(0))  # descriptors' vectors, for the next job
    hold: Callable[[Array], Array] = np.asarray  # gives those vectors in the form that they are kept in

    def tell(self, message: str, details: Sequence[str] = ()) -> None:
        """Says it once, however many jobs of a sweep come across it."""
        if message not in self.told:
            self.told.add(message)
            say(message, details)

    def once(self, stage: str, inputs: Any, compute: Callable[[], Mapping[str, Any]]) -> Output:
        """`inputs` must hold all that the result depends on: content, settings and algorithm versions."""
        key = fingerprint(stage, inputs)
        with self._entry(stage, key) as entry:
            arrays = next(entry.read(), None) if entry else None
            if arrays is None:
                start = time.perf_counter()
                arrays = {name: np.asarray(value) for name, value in compute().items()}
                arrays["seconds"] = np.asarray(time.perf_counter() - start)
                if entry:
                    entry.write(arrays)
        return Output(arrays, key, float(arrays.pop("seconds")))

    def per_image(
        self,
        label: str,
        inputs: Any,
        ids: Sequence[str],
        images: Sequence[Any],
        work: Callable[[Sequence[Any]], Arrays],
        uses_all_cores: bool = False,
    ) -> Output:
        """Runs `work`, which gives a row per image in each array, on the images whose id is not cached."""
        key = fingerprint("extract", inputs)
        table = _Table(ids)
        with self._entry("extract", key) as entry:
            for shard in entry.read() if entry else ():
                table.fill(shard)
                if not table.missing:
                    break
            missing = [rows[0] for rows in table.missing.values()]
            if cached := len(ids) - sum(map(len, table.missing.values())):
                label += f" ({cached:,} cached)"
            last = time.perf_counter()
            for part, shard in self.spread(label, work, [images[row] for row in missing], uses_all_cores):
                shard["ids"] = np.array([ids[row] for row in missing[part]])
                spent, last = time.perf_counter() - last, time.perf_counter()
                shard["seconds"] = np.full(len(shard["ids"]), spent / len(shard["ids"]))
                if entry and (sound := _without_failures(shard))["ids"].size:
                    entry.write(sound)
                table.fill(shard)
        seconds = float(table.columns.pop("seconds").sum())
        return Output(table.columns, fingerprint(key, list(ids)), seconds)

    def keep(self, inputs: Any, ids: Sequence[str], compute: Callable[[], Arrays]) -> None:
        """Caches rows that were nearly made on the way, so that `per_image` need not make them again."""
        with self._entry("extract", fingerprint("extract", inputs)) as entry:
            if entry:
                start, rows = time.perf_counter(), compute()
                seconds = np.full(len(ids), (time.perf_counter() - start) / len(ids))
                entry.write(rows | {"ids": np.array(ids), "seconds": seconds})

    def spread(
        self,
        label: str | None,
        work: Callable[[Any], Any],
        images: Sequence[Any],
        uses_all_cores: bool = False,
    ) -> Iterator[tuple[slice, Any]]:
        """Runs `work` on shards of the images. Yields each shard's place and result, in any order."""
        if not images:
            return
        size = -(-len(images) // (_SHARDS_PER_WORKER * self.compute.workers))
        # Work that has its own threads needs several images for each.
        parts = blocks(len(images), min(_LARGEST_SHARD, max(size, 8 * thread_count() * uses_all_cores)))
        shards = [images[part] for part in parts]
        bar = progress(label, len(images)) if label and self.show_progress else nullcontext(lambda _: None)
        with bar as advance:
            try:
                for position, result in self.compute.map(work, shards, uses_all_cores):
                    yield parts[position], result
                    advance(len(shards[position]))
            except MemoryError as error:
                raise PictierError(
                    "There is not enough memory. Free some, shrink the largest images, or use fewer "
                    "threads (OMP_NUM_THREADS), then run the same command again."
                ) from error

    def gather(self, label: str | None, work: Callable[[Any], Any], images: Sequence[Any]) -> list[Any]:
        """The results of `spread`, in the images' order."""
        return [result for _, result in sorted(self.spread(label, work, images), key=lambda r: r[0].start)]

    def _entry(self, stage: str, key: str) -> AbstractContextManager[CacheEntry | None]:
        return self.cache.entry(stage, key) if self.cache else nullcontext()


def _without_failures(shard: Arrays) -> Arrays:
    if FAILURES not in shard:
        return shard
    return {name: column[shard[FAILURES] == ""] for name, column in shard.items()}


class _Table:
    """Rows wanted by id, filled from shards that may hold any ids in any order."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.length = len(ids)
        self.columns: Arrays = {}
        self.missing: dict[str, list[int]] = {}
        for row, image_id in enumerate(ids):
            self.missing.setdefault(image_id, []).append(row)

    def fill(self, shard: Arrays) -> None:
        ids = shard["ids"].tolist()
        pairs = [(row, place) for place, found in enumerate(ids) for row in self.missing.pop(found, ())]
        if not pairs:
            return
        rows, places = np.array(pairs).T
        for name in shard.keys() - {"ids"}:
            values = shard[name]
            if name not in self.columns:
                dtype = object if values.dtype.kind == "U" else values.dtype
                self.columns[name] = np.empty((self.length, *values.shape[1:]), dtype)
            self.columns[name][rows] = values[places]
