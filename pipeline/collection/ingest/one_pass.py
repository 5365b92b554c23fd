"""A worker's share of the files. Each is read once and decoded once, for its hash and for both levels."""

import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from pictier.pipeline.collection.storage.stamps import status_of
from pictier.pipeline.runtime.files import content_digest, encodable, file_digest
from pictier.stages.arrays import Array, Image, batched
from pictier.stages.explore.previews import preview_of
from pictier.stages.extract import Loading, TemporarilyUnreadable, UnreadableImage, has_deep_values
from pictier.stages.extract.facts import image_sizes, inspect_and_load
from pictier.stages.extract.loading.decoding import OpenFile
from pictier.stages.extract.loading.formats import NO_MEMORY, check_suffix
from pictier.stages.threads import thread_count

_MOST_BYTES_IN_MEMORY = 2**28  # a larger file is hashed first, and then decoded from the disk
_BATCH_IMAGES, _MODEL_BATCH_IMAGES = 32, 64
_BATCH_VALUES = 48_000_000


@dataclass
class Seen:
    """What is known of a file."""

    digest: str | None = None
    reason: str = ""  # why it can't be read
    may_pass: bool = False  # the reason, which then lies with the machine and not with the file
    facts: Array | None = None
    preview: bytes = b""
    vectors: dict[int, Array] = field(default_factory=dict)  # each describer's, by level
    pixels: dict[int, Image] = field(default_factory=dict)  # for a level that has yet to learn


class Task(NamedTuple):
    level: int
    side: int | None
    work: Callable[[Sequence[Image]], Any]  # it gives something for each image
    keeps_pixels: bool = False


class Job(NamedTuple):
    loading: Loading
    tasks: list[Task]
    awaits_range: bool  # so that a deep image gives only its facts
    uses_all_cores: bool


_Loaded = tuple[Seen, dict[int | None, Image]]  # with an image for each side, if it is to be described


def hash_files(paths: Sequence[str]) -> list[Seen]:
    found = [Seen() for _ in paths]
    for path, seen in zip(map(Path, paths), found, strict=True):
        with _noting_failure(seen):
            _check(path)
            seen.digest = file_digest(path)
    return found


def read_files(job: Job, paths: Sequence[str]) -> list[Seen]:
    found = []
    for batch in (
        _decoded_ahead(job, paths) if job.uses_all_cores else _batches(job, map(partial(_load, job), paths))
    ):
        found += [seen for seen, _ in batch]
        if batch := [(seen, images) for seen, images in batch if images]:
            for task in job.tasks:
                results = task.work([images[task.side] for _, images in batch])
                for (seen, _), result in zip(batch, results, strict=True):
                    (seen.pixels if task.keeps_pixels else seen.vectors)[task.level] = result
    return found


def _load(job: Job, name: str) -> _Loaded:
    seen, path, images = Seen(), Path(name), {}
    with _noting_failure(seen):
        size = _check(path)
        with path.open("rb") as file:
            source = OpenFile(path, io.BytesIO(file.read()) if size <= _MOST_BYTES_IN_MEMORY else file)
            seen.digest = content_digest(source.content)
            for side in dict.fromkeys(task.side for task in job.tasks):
                seen.facts, images[side] = inspect_and_load(source, job.loading, side)
                seen.preview = seen.preview or preview_of(images[side], image_sizes(seen.facts[None])[0])
    must_wait = job.awaits_range and seen.facts is not None and has_deep_values(seen.facts[None])[0]
    return seen, {} if seen.reason or must_wait else images


def _decoded_ahead(job: Job, paths: Sequence[str]) -> Iterator[list[_Loaded]]:
    """A model is called from one thread, so others decode the next batch while it runs."""
    with ThreadPoolExecutor(thread_count()) as decoders, ThreadPoolExecutor(1) as gatherer:
        parts = batched(paths, 4 * thread_count())
        batches = _batches(
            job, chain.from_iterable(decoders.map(partial(_load, job), part) for part in parts)
        )
        coming: Future[list[_Loaded] | None] = gatherer.submit(next, batches, None)
        while batch := coming.result():
            coming = gatherer.submit(next, batches, None)
            yield batch


def _batches(job: Job, loaded: Iterator[_Loaded]) -> Iterator[list[_Loaded]]:
    """Few enough images at a time that large ones fit in memory."""
    most = _MODEL_BATCH_IMAGES if job.uses_all_cores else _BATCH_IMAGES
    batch, values = [], 0
    for seen, images in loaded:
        batch.append((seen, images))
        values += sum(image.size for image in images.values())
        if len(batch) == most or values >= _BATCH_VALUES * most // _BATCH_IMAGES:
            yield batch
            batch, values = [], 0
    yield batch


def _check(path: Path) -> int:
    """Returns its size."""
    check_suffix(path)  # before hashing, as from then on files of equal content share one fate
    return status_of(str(path)).st_size


@contextmanager
def _noting_failure(seen: Seen) -> Iterator[None]:
    try:
        yield
    except UnreadableImage as error:
        seen.reason, seen.may_pass = encodable(str(error)), isinstance(error, TemporarilyUnreadable)
    except MemoryError:
        seen.reason, seen.may_pass = NO_MEMORY, True
    except OSError as error:
        seen.reason, seen.may_pass = str(error.strerror), True
