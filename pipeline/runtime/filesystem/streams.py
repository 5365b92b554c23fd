"""Reading at any offset of a stored file, or of a stream that itself only goes forward."""

import io
import math
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import IO, Any, Generic, TypeVar

from cachetools import LRUCache, cached

from pictier.pipeline.runtime.filesystem import stores
from pictier.pipeline.runtime.filesystem.contents import SourceError, StoredFile
from pictier.pipeline.runtime.filesystem.locations import is_url
from pictier.pipeline.runtime.filesystem.recent_bytes import recent
from pictier.stages.threads import core_count

BLOCK_BYTES = 2**20  # of inflated content, kept or dropped as one
FETCH_BYTES = 2**22  # in one request; its 30 ms of latency then equal the transfer at 1 Gbit/s

T = TypeVar("T")


def version_on_disk(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def read_range(file: StoredFile, start: int, end: int) -> bytes:
    """The bytes from `start` to `end`, or to the file's end if that comes first."""
    if (end := min(end, file.size)) <= start:
        return b""
    if is_url(file.path):
        return stores.read_range(file, start, end)
    try:
        with open(file.path, "rb") as opened:  # noqa: PTH123
            opened.seek(start)
            content = opened.read(end - start)
            is_unchanged = version_on_disk(os.stat(file.path)) == file.version  # noqa: PTH116
    except OSError as error:
        raise SourceError(f"{file.path} can't be read: {error.strerror}.") from error
    if not is_unchanged:
        raise SourceError(f"{file.path} changed while it was being read. Run again.")
    return content


def open_stored(file: StoredFile) -> IO[bytes]:
    """It holds no file descriptor or connection, so it need not be closed."""
    return io.BufferedReader(open_unbuffered(file), FETCH_BYTES if is_url(file.path) else 2**16)


def open_unbuffered(file: StoredFile) -> "RangeFile":
    return RangeFile(partial(read_range, file), file.size)


class RangeFile(io.RawIOBase):
    """A file for the libraries that read archives, made of a function that gives a range of its bytes."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._at = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (at := offset + (0, self._at, self._size)[whence]) < 0:
            raise OSError("seek before the start")
        self._at = at
        return at

    def read(self, size: int = -1) -> bytes:
        content = self._read(self._at, self._size if size < 0 else self._at + size)
        self._at += len(content)
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


class Blocks(Generic[T]):
    """The numbered blocks of a stream that can only be entered at some of them.

    Reading in order takes one pass. A block that is no longer kept is reached from the entry before it.
    """

    def __init__(self, key: Hashable) -> None:
        self.lock = threading.RLock()  # hold it to read several blocks without another thread between them
        self._key = key
        self.position = 0  # the block that comes next
        self._coming: Iterator[tuple[T, int]] | None = None
        self._count = math.inf  # until the end is reached

    def entry_before(self, number: int) -> int:
        return 0

    def blocks_from(self, entry: int) -> Iterator[tuple[T, int]]:
        """Each block with its size in bytes.

        The iterator must not refer to `self`: that cycle would keep its buffers until a full collection.
        """
        raise NotImplementedError

    def block(self, number: int) -> T | None:
        """None beyond the end."""
        with self.lock:
            if (kept := recent.get((self._key, number))) is not None or number >= self._count:
                return kept
            coming, self._coming = self._coming, None  # an error ends it
            entry = self.entry_before(number)
            if coming is None or not entry <= self.position <= number:
                self.position = entry
                coming = self.blocks_from(self.position)
            for block, size in coming:
                recent.put((self._key, self.position), block, size)
                self.position += 1
                if self.position > number:
                    self._coming = coming
                    return block
            self._count, self.position = self.position, 0
            return None


@cached(LRUCache(core_count() + 2), condition=threading.Condition())
def shared(kind: Callable[..., T], file: StoredFile, *options: str) -> T:
    """The one reader of this file that all threads use, so that none starts from its beginning again."""
    return kind(file, *options)


def release() -> None:
    shared.cache_clear()
    recent.clear()
