"""Where an image's bytes come from, and a set of readable images, each known by its content."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from pictier.pipeline.datasets import Item
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.filesystem.contents import Member
from pictier.pipeline.runtime.filesystem.locations import as_path
from pictier.pipeline.runtime.filesystem.reading import Outcome, read_members
from pictier.pipeline.runtime.filesystem.recent_bytes import SHARD_BYTES
from pictier.pipeline.runtime.hashing import bytes_digest, content_digest, file_digest
from pictier.pipeline.runtime.runner import Runner
from pictier.pipeline.runtime.stamps import stamp_of, version_of
from pictier.stages import extract
from pictier.stages.arrays import Array, Ids, Image
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading, UnreadableImage
from pictier.stages.extract.loading.decoding import OpenFile
from pictier.stages.extract.loading.settings_and_limits import check_suffix

if TYPE_CHECKING:
    from pictier.pipeline.config.schema import DatasetSettings

MAX_IMAGES = 1_000_000
_MOST_BYTES_IN_MEMORY = 2**28  # a larger file is hashed first, and then decoded from the disk
_MOST_BYTES_SENT = 2**26
_REQUEST_BYTES = 2**19  # what a request counts as, so that about 30 small objects are fetched at a time

T = TypeVar("T")


class Skipped(NamedTuple):
    path: str
    reason: str


class LostImage(PictierError):
    """An image has changed or become unreadable since it was hashed."""


class Source(NamedTuple):
    """One image: a file on disk, a member of an archive or a store, the bytes of a file, or an array.

    Only this module tells these kinds apart.
    """

    item: Item
    digest: str | None = None  # of its content, once that is known
    stamp: int | None = None  # the file's version when it was listed or hashed
    pixels: Image | None = None  # as a descriptor needs them, if they are at hand already
    member: Member | None = None  # where it lies, so that a worker need not list its archive or store
    fetched: Outcome | None = None  # the member's bytes or their fault, if they were read ahead

    @classmethod
    def of_file(cls, path: str, stamp: int | None = None, name: str | None = None) -> Self:
        return cls(Item(name or path, as_path(path)), stamp=stamp)

    @property
    def content_id(self) -> str:
        return f"{self.digest} {self.item.box}" if self.item.box else str(self.digest)

    @property
    def cache_id(self) -> str:
        """Its content, or else this version of the file, which needs no reading. Empty without either."""
        if self.digest:
            return self.content_id
        return "" if self.stamp is None else f"{self.stamp} {self.item.source!s}"

    def with_digest(self, digest: str | None) -> Self:
        return self if digest == self.digest else self._replace(digest=digest)

    def located(self) -> Self:
        """With its `member`, if it is one."""
        path = self.item.source
        if self.member or self.pixels is not None or not isinstance(path, Path):
            return self
        return self._replace(member=member) if (member := filesystem.member_at(path)) else self

    @property
    def member_id(self) -> str:
        """This version of a located member. Empty for any other source."""
        return f"{version_of(self.member)} {self.item.source!s}" if self.member else ""

    @property
    def needs_hashing(self) -> bool:
        """Whether it is a located member whose digest only its bytes can give."""
        return self.member is not None and not (self.digest or self.member.digest)

    def hashed(self) -> Self:
        """With its digest, and a file's stamp. Raises `UnreadableImage` or `OSError`."""
        content = self.item.source
        if isinstance(content, Path) and (member := self.located().member):
            check_suffix(content)
            digest = self.digest or member.digest or bytes_digest(self._content_of(member))
            return self._replace(stamp=stamp_of(str(content), member), digest=digest)
        if isinstance(content, Path):
            return self._replace(stamp=_stamp(content), digest=file_digest(content))
        if isinstance(content, np.ndarray):
            content = f"{content.shape} {content.dtype}".encode() + content.tobytes()
        return self._replace(digest=bytes_digest(content))

    @contextmanager
    def open(self) -> Iterator[tuple[str, OpenFile | Array]]:
        """Its digest, and its content for the loader. A file is read once for both."""
        path = self.item.source
        if not isinstance(path, Path):
            digest = self.digest or str(self.hashed().digest)
            yield digest, OpenFile(Path(), io.BytesIO(path)) if isinstance(path, bytes) else path
            return
        if member := self.located().member:
            digest = bytes_digest(stored := self._content_of(member))
            self._require({self.digest, member.digest} <= {None, digest})
            yield digest, OpenFile(path, io.BytesIO(stored))
            return
        stamp = _stamp(path)
        with path.open("rb") as file:
            is_large = file.seek(0, io.SEEK_END) > _MOST_BYTES_IN_MEMORY
            file.seek(0)
            content: IO[bytes] = file if is_large else io.BytesIO(file.read())
            is_known = self.digest and self.stamp == stamp == _stamp(path)
            digest = str(self.digest) if is_known else content_digest(content)
            self._require(self.digest in (None, digest))
            yield digest, OpenFile(path, content)
            self._require(not is_large or stamp == _stamp(path))

    def read(self) -> bytes:
        """A file's bytes. Raises `LostImage` if they no longer have its digest."""
        with self.open() as (_, opened):
            assert isinstance(opened, OpenFile)
            opened.content.seek(0)
            return opened.content.read()

    def load(self, loading: Loading, min_side: int | None) -> Image:
        """For an image that has been read before. Raises `LostImage` if it has changed or gone since."""
        try:
            with self.open() as (_, content):
                return extract.load_image(content, loading, box=self.item.box, min_side=min_side)
        except (UnreadableImage, OSError) as error:
            raise LostImage(f"{self.item.name} can no longer be read: {error}. Run again.") from error

    def _content_of(self, member: Member) -> bytes:
        outcome = read_members([member])[0] if self.fetched is None else self.fetched
        if not isinstance(outcome, bytes):
            raise outcome
        return outcome

    def _require(self, is_unchanged: bool) -> None:
        """Else the new picture would be cached under the old one's hash."""
        if not is_unchanged:
            raise LostImage(f"{self.item.name} changed while it was being read. Run again.")


class ReadingPlan(NamedTuple):
    """How to hand some sources to workers, so that each archive is read from front to back."""

    order: list[int]  # their places; files on disk keep their order
    sources: list[Source]  # in that order, and located
    largest_shard: int | None  # threads take turns on a stream, so each must take a whole shard at once

    @classmethod
    def of(cls, sources: Iterable[Source]) -> Self:
        located = [source.located() for source in sources]
        positions = [source.member.position if source.member else () for source in located]
        order = sorted(range(len(located)), key=positions.__getitem__)
        sizes = [source.member.st_size for source in located if source.member and source.member.is_streamed]
        largest = max(1, SHARD_BYTES * len(sizes) // (1 + sum(sizes))) if sizes else None
        return cls(order, [located[place] for place in order], largest)

    def in_order(self, beside: Sequence[T]) -> list[T]:
        """Values that belong to the given sources, in the plan's order."""
        return [beside[place] for place in self.order]


def read_ahead(sources: Iterable[Source], only_unhashed: bool = False) -> Iterator[Source]:
    """The sources, with the bytes of the members among them, which are fetched early and many at a time."""
    groups = _groups([source.located() for source in sources])
    fetch = partial(_fetched, only_unhashed=only_unhashed)
    if len(groups) == 1:
        yield from fetch(groups[0])
        return
    with ThreadPoolExecutor(1) as fetcher:
        coming = fetcher.submit(fetch, groups[0])
        for group in [*groups[1:], []]:
            ready, coming = coming.result(), fetcher.submit(fetch, group)
            yield from ready


def with_bytes(shard: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """The rows, for another process: it could not share this one's streams, or the bytes that it has kept."""
    sources, *more = _groups([each.located() for row in shard for each in row if isinstance(each, Source)])
    held = (each for source in sources for each in (source.item.source, source.pixels))
    size = sum(len(x) if isinstance(x, bytes) else getattr(x, "nbytes", 0) for x in held)
    if more or size > _MOST_BYTES_SENT:
        raise MemoryError("they are too large to send at once")
    fetched = iter(_fetched(sources, only_unhashed=False))
    return [tuple(next(fetched) if isinstance(each, Source) else each for each in row) for row in shard]


def _groups(sources: list[Source]) -> list[list[Source]]:
    """Each is fetched as one. A shard of a stream fits into one, unless its images are unusually large."""
    groups, size = [list[Source]()], 0
    for source in sources:
        own = 0
        if member := source.member:
            # An object is a request of its own, and decoding should start before a shard's last one is done.
            own = member.st_size + (_REQUEST_BYTES if member.format == "object" else 0)
        if size and size + own > 2 * SHARD_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(source)
        size += own
    return groups


def _fetched(sources: list[Source], only_unhashed: bool) -> list[Source]:
    wanted = (
        source.member
        for source in sources
        if source.fetched is None and (source.needs_hashing or not only_unhashed)
    )
    if not (members := list(filter(None, wanted))):
        return sources
    found: dict[Member | None, Outcome] = dict(zip(members, read_members(members), strict=True))
    return [source._replace(fetched=found.get(source.member, source.fetched)) for source in sources]


@dataclass(frozen=True)
class ImageSet:
    sources: list[Source]
    stats: Array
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
        return pixel_ids((source.content_id for source in self.sources), self.stats, self.loading)

    @property
    def pixel_settings(self) -> list[object]:
        return pixel_settings_of(self.loading)

    def take(self, rows: Iterable[int]) -> Self:
        rows = list(rows)
        return replace(self, sources=[self.sources[row] for row in rows], stats=self.stats[rows])

    def with_range_from(self, rows: Ids | range) -> Self:
        """Fits the range of deep values on these rows, unless the user set one."""
        deep = np.intersect1d(np.flatnonzero(extract.has_deep_values(self.stats)), np.asarray(rows, np.int64))
        value_range = self.loading.value_range or extract.fit_value_range(self.stats[deep])
        if value_range == self.loading.value_range:
            return self
        return replace(self, loading=replace(self.loading, value_range=value_range))


def pixel_ids(content_ids: Iterable[str], stats: Array, loading: Loading) -> list[str]:
    scaling = f" {loading.value_range}" + (" clipped" if loading.clips else "")
    deep = extract.has_deep_values(stats)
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


def _stamp(path: Path) -> int:
    check_suffix(path)  # before hashing, as from then on files of equal content share one fate
    return stamp_of(str(path), filesystem.status_of(path))
