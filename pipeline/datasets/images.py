"""A data set's readable images, each known by its content."""

import hashlib
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from pictier.pipeline.config.schema import DatasetSettings
from pictier.pipeline.datasets import Item
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import file_digest
from pictier.pipeline.runtime.runner import FAILURES, Arrays, Runner
from pictier.stages import extract
from pictier.stages.arrays import Array, Ids, Image
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading, UnreadableImage
from pictier.stages.extract.loading.formats import check_suffix

MAX_IMAGES = 1_000_000
_BATCH_IMAGES = 32
_BATCH_PIXELS = 16_000_000


class Skipped(NamedTuple):
    path: str
    reason: str


class Source(NamedTuple):
    """An item and its content's hash. `stamp` is the file's size and time when it was hashed."""

    item: Item
    digest: str
    stamp: tuple[int, int] | None

    def load(self, loading: Loading, min_side: int | None) -> Image:
        try:
            image = extract.load_image(self.item.source, loading, box=self.item.box, min_side=min_side)
            self.check_unchanged()
        except (UnreadableImage, OSError) as error:
            raise PictierError(f"{self.item.name} can no longer be read: {error}. Run again.") from error
        return image

    def check_unchanged(self) -> None:
        """Else the new picture would be cached under the old one's hash."""
        if isinstance(self.item.source, Path) and _stamp(self.item.source) != self.stamp:
            raise PictierError(f"{self.item.name} changed while it was being read. Run again.")


@dataclass(frozen=True)
class ImageSet:
    sources: list[Source]
    facts: Array
    loading: Loading
    skipped: list[Skipped]

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def items(self) -> list[Item]:
        return [source.item for source in self.sources]

    @cached_property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    @cached_property
    def ids(self) -> list[str]:
        """Equal ids load as equal pixels, given equal `pixel_settings`."""
        return pixel_ids(map(_content_id, self.sources), self.facts, self.loading)

    @property
    def pixel_settings(self) -> list[object]:
        return pixel_settings_of(self.loading)

    def take(self, rows: Iterable[int]) -> Self:
        rows = list(rows)
        return replace(self, sources=[self.sources[row] for row in rows], facts=self.facts[rows])

    def with_range_from(self, rows: Ids | range) -> Self:
        """Fits the range of deep values on these rows, unless the user set one."""
        deep = np.intersect1d(np.flatnonzero(extract.has_deep_values(self.facts)), np.asarray(rows, np.int64))
        value_range = self.loading.value_range or extract.fit_value_range(self.facts[deep])
        if value_range == self.loading.value_range:
            return self
        return replace(self, loading=replace(self.loading, value_range=value_range))


def pixel_ids(content_ids: Iterable[str], facts: Array, loading: Loading) -> list[str]:
    scaling = f" {loading.value_range}" + (" clipped" if loading.clips else "")
    deep = extract.has_deep_values(facts)
    return [id_ + (scaling if is_deep else "") for id_, is_deep in zip(content_ids, deep, strict=True)]


def pixel_settings_of(loading: Loading) -> list[object]:
    return [extract.LOADER_VERSION, loading.size, loading.bands, loading.nodata]


def tell_of_skipped(runner: Runner, skipped: Sequence[Skipped], any_readable: bool) -> None:
    if not any_readable:
        example = f" {skipped[0].path}: {skipped[0].reason}" if skipped else ""
        raise PictierError(f"No readable image among {counted(len(skipped), 'file')}.{example}")
    if skipped:
        runner.tell(f"Skipped {counted(len(skipped), 'file')}:", [": ".join(pair) for pair in skipped])


def loading_of(dataset: DatasetSettings) -> Loading:
    return Loading(
        size=dataset.size,
        bands=tuple(dataset.bands) if dataset.bands else None,
        nodata=dataset.nodata,
        value_range=(dataset.value_range[0], dataset.value_range[1]) if dataset.value_range else None,
    )


def check_image_count(count: int, limit: int) -> None:
    if count > limit:
        raise PictierError(f"{count:,} images are more than the limit of {limit:,}.")


def read_images(
    items: Sequence[Item], loading: Loading, runner: Runner, skipped: Iterable[tuple[str, str]] = ()
) -> ImageSet:
    """Proves each image readable first, so that a broken file can't shift the split or a sample."""
    check_image_count(len(items), MAX_IMAGES)
    hashed = [source for shard in runner.gather(None, _hash_shard, items) for source in shard]
    sources = [source for source in hashed if isinstance(source, Source)]
    left_out = [*(Skipped(*pair) for pair in skipped), *(s for s in hashed if isinstance(s, Skipped))]
    readable: list[int] = []
    if sources:
        inputs = ["facts", extract.LOADER_VERSION, loading.bands, loading.nodata]
        ids = [_content_id(source) for source in sources]
        found = runner.per_image("Checking", inputs, ids, sources, partial(_inspect_shard, loading)).arrays
        reasons = found[FAILURES].tolist()
        left_out += [
            Skipped(s.item.name, reason) for s, reason in zip(sources, reasons, strict=True) if reason
        ]
        readable = [row for row, reason in enumerate(reasons) if not reason]
    tell_of_skipped(runner, left_out, bool(readable))
    return ImageSet(sources, found["facts"], loading, left_out).take(readable)


@dataclass(frozen=True)
class LazyImages(Sequence[Image]):
    """Each is decoded when it is asked for, by the thread that asks."""

    sources: Sequence[Source]
    loading: Loading
    min_side: int | None

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return replace(self, sources=self.sources[row])
        return self.sources[row].load(self.loading, self.min_side)


def batches(sources: Sequence[Source], loading: Loading, min_side: int | None) -> Iterator[list[Image]]:
    """Loaded images, few enough at a time that large ones fit in memory."""
    batch: list[Image] = []
    for source in sources:
        batch.append(source.load(loading, min_side))
        if len(batch) == _BATCH_IMAGES or sum(image.size for image in batch) >= 3 * _BATCH_PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch


def _content_id(source: Source) -> str:
    return f"{source.digest} {source.item.box}" if source.item.box else source.digest


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "not a regular file")
    return status.st_size, status.st_mtime_ns


def _hash_shard(items: Sequence[Item]) -> list[Source | Skipped]:
    return [_hash(item) for item in items]


def _hash(item: Item) -> Source | Skipped:
    if not isinstance(item.source, Path):
        pixels = f"{item.source.shape} {item.source.dtype}".encode() + item.source.tobytes()
        return Source(item, hashlib.sha256(pixels).hexdigest()[:32], None)
    try:
        check_suffix(item.source)  # here, as from now on files of equal content share one fate
        stamp = _stamp(item.source)
        return Source(item, file_digest(item.source), stamp)
    except UnreadableImage as error:
        return Skipped(item.name, str(error))
    except OSError as error:
        return Skipped(item.name, str(error.strerror))


def _inspect_shard(loading: Loading, sources: Sequence[Source]) -> Arrays:
    facts = np.zeros((len(sources), extract.FACTS), np.float32)
    reasons = [""] * len(sources)
    for row, source in enumerate(sources):
        try:
            facts[row] = extract.inspect_image(source.item.source, loading, box=source.item.box)
        except UnreadableImage as error:
            reasons[row] = str(error)
        source.check_unchanged()
    return {"facts": facts, FAILURES: np.array(reasons)}
