"""From images to vectors: the one path by which experiments, collections and saved models read images.

An `Extraction` says what to compute from each image. Workers read each file once, for its hash and for all of
those tasks. `extract` streams the results, and keeps them in the cache, so that a command that broke off
resumes. `Embedder` and `embed` extract the vectors of a pair of fitted levels.
"""

import struct
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pictier.pipeline.datasets import Item
from pictier.pipeline.datasets.images import (
    ImageSet,
    LostImage,
    ReadingPlan,
    Source,
    pixel_ids,
    pixel_settings_of,
    read_ahead,
    with_bytes,
)
from pictier.pipeline.datasets.in_memory import Images, paths_and_items
from pictier.pipeline.model.describer import Describer
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.model.measurements import early_rows, is_measured_early
from pictier.pipeline.model.token_cache import token_cache
from pictier.pipeline.runtime.files import encodable
from pictier.pipeline.runtime.filesystem.contents import SourceError
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Progress, Runner
from pictier.stages.arrays import Array, Image, batched, blocks
from pictier.stages.errors import PictierError
from pictier.stages.explore.edit_detection import preview_of
from pictier.stages.extract import (
    LOADER_VERSION,
    STATS_LENGTH,
    Loading,
    TemporarilyUnreadable,
    UnreadableImage,
    fit_value_range,
    has_deep_values,
    image_sizes,
    inspect_image,
    load_image,
)
from pictier.stages.extract.descriptor_steps import run_chain
from pictier.stages.extract.image_stats import colour_layouts, inspect_and_load
from pictier.stages.extract.loading.settings_and_limits import NO_MEMORY
from pictier.stages.extract.pretrained.shared_passes import PassStore, sharing_passes
from pictier.stages.index.embeddings import Embeddings, Featureless
from pictier.stages.threads import core_count

# The most images and bytes of pixels in a batch. A pretrained model gets as many as its default `batch`.
_BATCH_LIMITS, _MODEL_BATCH_LIMITS = (32, 48_000_000), (128, 96_000_000)
QUIET_QUERIES = 100  # up to this many, no progress is shown
_LOOKED_UP_AT_ONCE = 2048
_DIGESTS_KEY = fingerprint("digests of members")
_SECONDS = struct.Struct("<f")  # the start of a task's cached row
_DIGEST_AND_STATS = struct.Struct(
    f"32s{4 * STATS_LENGTH}s"
)  # the start of an inspection's; any preview follows


@dataclass(slots=True)
class FileFeatures:
    """What is known of one image."""

    digest: str | None = None
    reason: str = ""  # why it can't be read
    may_pass: bool = False  # the reason, which then lies with the machine and not with the file
    stats: Array | None = None
    preview: bytes = b""
    early: Mapping[str, bytes] | None = (
        None  # a large file's rows for later commands, on their way to the cache
    )
    rows: dict[int, Array] = field(default_factory=dict)  # by the place of their task
    seconds: float = 0  # what the rows took to compute, even when they now came from the cache

    def require_readable(self, name: str) -> None:
        """For an image that has been read before."""
        if self.reason:
            raise LostImage(f"{name} can no longer be read: {self.reason}. Run again.")


class Task(NamedTuple):
    """Something to compute from each image's pixels."""

    transform: Callable[[Sequence[Image]], Any]  # gives a row for each image
    side: int | None  # it needs no more pixels on the shorter side
    key: str | None = None  # of all that a row depends on, but for the image. Without one, nothing is cached.
    dtype: DTypeLike = "<f4"  # of cached rows, which come back flat
    uses_all_cores: bool = False
    reads_tokens: bool = False  # so it runs first: its pass through a model may serve the other tasks


class Inspection(NamedTuple):
    """How to get an image's stats, and perhaps its preview, which is made from its pixels at `side`."""

    side: int | None = None
    shares_decoding: bool = False  # the stats come from those pixels too, and not from a small decoding
    previews: bool = False


_Decoded = tuple[FileFeatures, dict[int | None, Image]]  # with the pixels at each side that its tasks need


@dataclass(frozen=True)
class Extraction:
    """What to compute from each image. It travels to the workers, which call `run`."""

    loading: Loading
    tasks: Sequence[Task] = ()
    inspection: Inspection | None = None
    awaits_range: bool = False  # the value range is yet to be fitted, so a deep image gives only its stats
    tokens: PassStore | None = None  # where patch tokens are cached

    @property
    def uses_all_cores(self) -> bool:
        return any(task.uses_all_cores for task in self.tasks)

    @property
    def inspection_key(self) -> str | None:
        if self.inspection is None:
            return None
        if self.inspection.shares_decoding or self.inspection.previews:
            return fingerprint("inspection", self.inspection, pixel_settings_of(self.loading))
        return fingerprint("inspection", LOADER_VERSION, self.loading.bands, self.loading.nodata)

    def must_wait(self, features: FileFeatures) -> bool:
        return self.awaits_range and features.stats is not None and _is_deep(features)

    def tasks_left(self, features: FileFeatures) -> list[int]:
        if len(features.rows) == len(self.tasks) or features.reason or self.must_wait(features):
            return []
        return [place for place in range(len(self.tasks)) if place not in features.rows]

    def run(self, shard: Sequence[tuple[Source, FileFeatures]]) -> list[FileFeatures]:
        """What was known of each image, with all that it lacked."""
        found, start = [], time.perf_counter()
        images = zip(read_ahead(source for source, _ in shard), (known for _, known in shard), strict=True)
        batches = (
            self._decoded_ahead(images) if self.uses_all_cores else self._batches(map(self._decode, images))
        )
        for batch in batches:
            with sharing_passes(self.tokens):
                for place, task in sorted(enumerate(self.tasks), key=lambda each: not each[1].reads_tokens):
                    if todo := [(own, pixels) for own, pixels in batch if pixels and place not in own.rows]:
                        rows = task.transform([pixels[task.side] for _, pixels in todo])
                        for (own, _), row in zip(todo, rows, strict=True):
                            own.rows[place] = row
            found += [own for own, _ in batch]
        seconds = (time.perf_counter() - start) / len(found)
        for own in found:
            own.seconds = seconds
        return found

    def _decode(self, image: tuple[Source, FileFeatures]) -> _Decoded:
        source, known = image
        own = FileFeatures(known.digest, stats=known.stats, preview=known.preview, rows=dict(known.rows))
        box, pixels = source.item.box, {}
        if source.pixels is not None:
            return own, {task.side: source.pixels for task in self.tasks}
        with _noting_failure(own), source.with_digest(known.digest).open() as (own.digest, content):
            if self.inspection and own.stats is None:
                side, shares_decoding, previews = self.inspection
                if shares_decoding:
                    own.stats, pixels[side] = inspect_and_load(content, self.loading, side, box)
                    if previews and not box and is_measured_early(content, own.stats, self.loading, side):
                        own.early = early_rows(pixels[side], own.stats, content, self.loading)
                else:
                    own.stats = inspect_image(content, self.loading, box=box)
                if previews:
                    if side not in pixels:
                        pixels[side] = load_image(content, self.loading, box=box, min_side=side)
                    own.preview = preview_of(pixels[side], image_sizes(own.stats[None])[0])
            for side in {self.tasks[place].side for place in self.tasks_left(own)} - pixels.keys():
                pixels[side] = load_image(content, self.loading, box=box, min_side=side)
        return own, pixels if self.tasks_left(own) else {}

    def _decoded_ahead(self, shard: Iterable[tuple[Source, FileFeatures]]) -> Iterator[list[_Decoded]]:
        """A model is called from one thread, so others decode the next batch while it runs."""
        # Not thread_count(): a Dask worker is given one thread, and one can't feed a GPU.
        with ThreadPoolExecutor(core_count()) as decoders, ThreadPoolExecutor(1) as gatherer:
            parts = batched(shard, 4 * core_count())
            batches = self._batches(chain.from_iterable(decoders.map(self._decode, part) for part in parts))
            coming: Future[list[_Decoded] | None] = gatherer.submit(next, batches, None)
            while batch := coming.result():
                coming = gatherer.submit(next, batches, None)
                yield batch

    def _batches(self, decoded: Iterable[_Decoded]) -> Iterator[list[_Decoded]]:
        """Few enough images at a time that large ones fit in memory."""
        most_images, most_bytes = _MODEL_BATCH_LIMITS if self.uses_all_cores else _BATCH_LIMITS
        batch, size = [], 0
        for own, pixels in decoded:
            batch.append((own, pixels))
            size += sum(image.nbytes for image in pixels.values())
            if len(batch) == most_images or size >= most_bytes:
                yield batch
                batch, size = [], 0
        yield batch


def extract(
    runner: Runner,
    extraction: Extraction,
    sources: Sequence[Source],
    progress: Progress,
    stats: Array | None = None,
) -> Iterator[tuple[int, FileFeatures]]:
    """Yields each source's place and features, in any order: from the cache, or else from the workers.

    `stats` are those of sources that have been hashed and inspected already. Without them, the extraction
    needs an inspection.
    """
    is_cached = all(task.key for task in extraction.tasks)
    waiting: dict[str | int, tuple[FileFeatures, list[int]]] = {}  # equal images are worked on once
    for part in blocks(len(sources), _LOOKED_UP_AT_ONCE):
        cached = _look_up(runner, extraction, sources[part], None if stats is None else stats[part])
        for row, own in enumerate(cached, part.start):
            if own.stats is None or extraction.tasks_left(own):
                content = sources[row].content_id if is_cached and sources[row].digest else row
                waiting.setdefault(content, (own, []))[1].append(row)
            else:
                progress.skip(1)
                yield row, own
    if not waiting:
        return
    progress.advance(0)
    plan = ReadingPlan.of(sources[rows[0]] for _, rows in waiting.values())
    known, places = zip(*plan.in_order(list(waiting.values())), strict=True)
    work = list(zip(plan.sources, known, strict=True))
    for part, shard in runner.spread(
        None, extraction.run, work, extraction.uses_all_cores, plan.largest_shard, with_bytes
    ):
        _store(runner, extraction, work[part], shard)
        for rows, own in zip(places[part], shard, strict=True):
            yield from ((row, own) for row in rows)
        progress.advance(sum(map(len, places[part])))


def extract_all(
    runner: Runner, extraction: Extraction, sources: Sequence[Source], progress: Progress
) -> list[FileFeatures]:
    """What `extract` yields, in the sources' order."""
    found = dict(extract(runner, extraction, sources, progress))
    return [found[row] for row in range(len(sources))]


def extract_rows(
    runner: Runner, label: str, images: ImageSet, task: Task, *others: Task
) -> tuple[Array, float]:
    """The task's (N, D) rows for images that have proved readable, and the seconds that they took.

    The rows of any `others` are computed on the way, and only cached.
    """
    table, seconds = np.empty(0), 0.0
    for row, own in stream_rows(runner, label, images, task, *others):
        if not len(table):
            table = np.empty((len(images), own.rows[0].size), task.dtype)
        table[row] = own.rows[0]
        seconds += own.seconds
    return table, seconds


def stream_rows(
    runner: Runner, label: str, images: ImageSet, task: Task, *others: Task
) -> Iterator[tuple[int, FileFeatures]]:
    """As `extract` does it for one task. Jobs that want the same rows wait for the one that computes them."""
    extraction = Extraction(images.loading, [task, *others], tokens=token_cache(runner, len(images)))
    with runner.exclusively(task.key), runner.progress(label, len(images)) as progress:
        for row, own in extract(runner, extraction, images.sources, progress, images.stats):
            own.require_readable(images.names[row])
            yield row, own


def hash_images(runner: Runner, sources: Sequence[Source]) -> list[tuple[Source, FileFeatures]]:
    """Each source with its digest and stamp, and its features, which hold only the digest or a reason."""
    plan, found = ReadingPlan.of(sources), dict[int, tuple[Source, FileFeatures]]()
    work = _with_cached_digests(runner, plan.sources)
    for part, shard in runner.spread(None, _hash_shard, work, largest_shard=plan.largest_shard):
        found |= dict(zip(plan.order[part], shard, strict=True))
        read = (hashed for given, (hashed, _) in zip(work[part], shard, strict=True) if given.needs_hashing)
        if runner.cache and (new := {each.member_id: each.digest.encode() for each in read if each.digest}):
            runner.cache.put_rows(_DIGESTS_KEY, new)
    return [found[row] for row in range(len(sources))]


def _with_cached_digests(runner: Runner, sources: list[Source]) -> list[Source]:
    """A file on disk is hashed each time. A member is hashed once for each version, as it may be remote."""
    if not runner.cache or not (ids := [source.member_id for source in sources if source.needs_hashing]):
        return sources
    digests = (row and row.decode() for row in runner.cache.get_rows(_DIGESTS_KEY, ids))
    return [
        source.with_digest(next(digests) or None) if source.needs_hashing else source for source in sources
    ]


def keep_rows(runner: Runner, task: Task, ids: Sequence[str], found: Iterable[tuple[Array, float]]) -> None:
    """Caches a row and its seconds for each of these pixel ids."""
    if runner.cache and task.key:
        packed = (_SECONDS.pack(seconds) + np.asarray(row, task.dtype).tobytes() for row, seconds in found)
        runner.cache.put_rows(task.key, dict(zip(ids, packed, strict=True)))


def each(measure: Callable[[Image], Array], images: Sequence[Image]) -> list[Array]:
    """With `partial`, a task's `transform` from a function of one image."""
    return list(map(measure, images))


def describing(describer: Describer, loading: Loading, is_cached: bool = True) -> Task:
    """The task that gives a fitted describer's vectors."""
    key = fingerprint(describer.identity(), pixel_settings_of(loading), describer.side) if is_cached else None
    transform = partial(run_chain, describer.steps.chain)
    uses_all_cores, reads_tokens = describer.traits.uses_all_cores, describer.patches is not None
    return Task(transform, describer.side, key, uses_all_cores=uses_all_cores, reads_tokens=reads_tokens)


def inspection_of(describer: Describer, previews: bool = False) -> Inspection:
    return Inspection(describer.side, describer.decodes_once, previews)


def previews_of(runner: Runner, images: ImageSet, describer: Describer) -> list[bytes]:
    """The pixels of the previews that a collection with this describer keeps, without the images' sizes."""
    key = fingerprint("preview", pixel_settings_of(images.loading), describer.side)
    task = Task(partial(each, _preview_row), describer.side, key, np.uint8)
    return [row.tobytes() for row in extract_rows(runner, "Comparing close images", images, task)[0]]


def _preview_row(image: Image) -> Array:
    return np.frombuffer(preview_of(image, np.zeros(2)), np.uint8)


def stats_of(found: Sequence[FileFeatures]) -> Array:
    return np.array([own.stats for own in found], np.float32).reshape(-1, STATS_LENGTH)


class Embedder:
    """Gives images the vectors of a pair of fitted levels.

    With `is_ingesting`, the images are joining a collection. They get previews, and if `loading` has no value
    range yet, the first deep images to arrive fix it for all later ones.
    """

    def __init__(self, levels: Levels, loading: Loading, runner: Runner, is_ingesting: bool = False) -> None:
        self.levels, self.loading, self.runner = levels, loading, runner
        self._is_ingesting = is_ingesting
        self._tasks = [describing(level.describer, loading, bool(runner.cache)) for level in levels.levels]
        self._progress = Progress()
        self._blanks: list[list[str]] = [[] for _ in levels.levels]  # the featureless images so far

    @contextmanager
    def showing_progress(self, total: int) -> Iterator[None]:
        """One bar for all that is read inside the block."""
        names = " and ".join(dict.fromkeys(level.describer.name for level in self.levels.levels))
        with self.runner.progress(f"Extracting {names}", total) as self._progress:
            yield
        self._progress = Progress()

    def read(self, sources: Sequence[Source]) -> list[FileFeatures]:
        """Each has its describers' vectors as `rows`, or else the `reason` why it can't be read."""
        inspection = inspection_of(self.levels.category.describer, previews=self._is_ingesting)
        awaits_range = self._is_ingesting and self.loading.value_range is None
        extraction = Extraction(self.loading, self._tasks, inspection, awaits_range)
        found = extract_all(self.runner, extraction, sources, self._progress)
        if awaits_range and (deep := [n for n, own in enumerate(found) if not own.reason and _is_deep(own)]):
            value_range = fit_value_range(stats_of([found[row] for row in deep]))
            self.loading = replace(self.loading, value_range=value_range)
            extraction = Extraction(self.loading, self._tasks, inspection)
            again = extract_all(self.runner, extraction, [sources[row] for row in deep], Progress())
            for row, own in zip(deep, again, strict=True):
                found[row] = own
        return found

    def embeddings(self, names: Sequence[str], found: Sequence[FileFeatures]) -> Embeddings:
        """Of images that `read` could read."""
        stats, xs, masks = stats_of(found), [], []
        for place, level in enumerate(self.levels.levels):
            x = np.stack([own.rows[place] for own in found])
            level.describer.check_finite(x, names)
            masks.append(level.describer.finds_nothing(x, stats))
            self._blanks[place] += [names[row] for row in np.flatnonzero(masks[-1]).tolist()]
            xs.append(level.reduce(x))
        mask = masks[0] | masks[-1]
        return Embeddings((xs[0], xs[-1]), Featureless.where(mask, colour_layouts(stats[mask])))

    def tell_of_blanks(self) -> None:
        for level, names in zip(self.levels.levels, self._blanks, strict=True):
            level.describer.tell_of_blanks(self.runner, names)


def embed(levels: Levels, loading: Loading, images: Images) -> Embeddings:
    """Both levels' vectors of some images. Nothing is cached or written.

    Parameters
    ----------
    levels
        The fitted levels.
    loading
        How their training images were loaded, with any value range that was fitted on those.
    images
        One or several, each a path, the bytes of a file, a PIL image or an array.

    Returns
    -------
    Embeddings with a row for each image. A `PictierError` names the first image that can't be read, by its
    path or else by its position from 0, and says why.
    """
    sources = [
        Source(image) if isinstance(image, Item) else Source.of_file(image)
        for image in paths_and_items(images, loading)
    ]
    if not sources:
        raise PictierError("There is no image to describe.")
    embedder = Embedder(levels, loading, Runner(show_progress=len(sources) > QUIET_QUERIES))
    with embedder.showing_progress(len(sources)):
        names, found = [source.item.name for source in sources], embedder.read(sources)
    for name, own in zip(names, found, strict=True):
        if own.reason:
            raise PictierError(f"{name} can't be read: {own.reason}")
    return embedder.embeddings(names, found)


def _look_up(
    runner: Runner, extraction: Extraction, sources: Sequence[Source], stats: Array | None
) -> list[FileFeatures]:
    """What the cache holds of these images."""
    found = [FileFeatures(source.digest) for source in sources]
    if stats is not None:
        for own, own_stats in zip(found, stats, strict=True):
            own.stats = own_stats
    if not (cache := runner.cache):
        return found
    if stats is None and (key := extraction.inspection_key):
        for own, row in zip(found, cache.get_rows(key, [source.cache_id for source in sources]), strict=True):
            if row:
                digest, stored_stats = _DIGEST_AND_STATS.unpack_from(row)
                own.digest, own.stats = digest.decode(), np.frombuffer(stored_stats, "<f4")
                own.preview = row[_DIGEST_AND_STATS.size :]
    inspected = [(source, own) for source, own in zip(sources, found, strict=True) if own.stats is not None]
    ids = _pixel_ids(inspected, extraction.loading) if extraction.tasks else []
    for place, task in enumerate(extraction.tasks):
        if task.key and ids:
            for (_, own), row in zip(inspected, cache.get_rows(task.key, ids), strict=True):
                if row:
                    own.rows[place] = np.frombuffer(row, task.dtype, offset=_SECONDS.size)
                    own.seconds += _SECONDS.unpack_from(row)[0]
    return found


def _store(
    runner: Runner,
    extraction: Extraction,
    work: Sequence[tuple[Source, FileFeatures]],
    shard: Sequence[FileFeatures],
) -> None:
    """Caches what the workers have added. The cause of a failure may pass, so failures are left out."""
    if not runner.cache:
        return
    sound = [(*given, own) for given, own in zip(work, shard, strict=True) if not own.reason]
    for place, task in enumerate(extraction.tasks):
        if new := [
            (source, own) for source, known, own in sound if place in own.rows and place not in known.rows
        ]:
            found = ((own.rows[place], own.seconds) for _, own in new)
            keep_rows(runner, task, _pixel_ids(new, extraction.loading), found)
    inspected = {}
    for source, known, own in sound:
        # An image that waits for the value range does not have its final preview yet.
        if known.stats is None and source.cache_id and not extraction.must_wait(own):
            start = _DIGEST_AND_STATS.pack(str(own.digest).encode(), np.asarray(own.stats, "<f4").tobytes())
            inspected[source.cache_id] = start + own.preview
    if inspected and (key := extraction.inspection_key):
        runner.cache.put_rows(key, inspected)
    early = {str(own.digest): own.early for own in shard if own.early}
    for key in next(iter(early.values()), ()):
        runner.cache.put_rows(key, {digest: rows[key] for digest, rows in early.items()})


def _pixel_ids(images: Sequence[tuple[Source, FileFeatures]], loading: Loading) -> list[str]:
    content_ids = (source.with_digest(own.digest).content_id for source, own in images)
    return pixel_ids(content_ids, stats_of([own for _, own in images]), loading)


def _is_deep(features: FileFeatures) -> bool:
    return bool(has_deep_values(stats_of([features]))[0])


def _hash_shard(sources: Sequence[Source]) -> list[tuple[Source, FileFeatures]]:
    found = []
    for source in read_ahead(sources, only_unhashed=True):
        own, hashed = FileFeatures(), source
        with _noting_failure(own):
            hashed = source.hashed()
            own.digest = hashed.digest
        found.append((hashed._replace(fetched=None), own))
    return found


@contextmanager
def _noting_failure(features: FileFeatures) -> Iterator[None]:
    try:
        yield
    except SourceError:
        raise
    except UnreadableImage as error:
        features.reason, features.may_pass = encodable(str(error)), isinstance(error, TemporarilyUnreadable)
    except MemoryError:
        features.reason, features.may_pass = NO_MEMORY, True
    except OSError as error:
        features.reason, features.may_pass = str(error.strerror), True
