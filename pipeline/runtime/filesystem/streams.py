"""Reading at any offset of a stored file, or of a compressed stream that itself only goes forward."""

import bz2
import io
import lzma
import os
import threading
import zlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from typing import IO, Any, Generic, TypeVar

from cachetools import LRUCache

from pictier.pipeline.runtime.filesystem import stores
from pictier.pipeline.runtime.filesystem.contents import SourceError, StoredFile
from pictier.pipeline.runtime.filesystem.locations import is_url
from pictier.stages.threads import core_count

BLOCK_BYTES = 2**20  # of inflated content, kept or dropped as one
FETCH_BYTES = 2**22  # in one request; its 30 ms of latency then equal the transfer at 1 Gbit/s
SHARD_BYTES = 2**23  # of images that a thread takes from a stream in one turn
_INFLATED_AT_ONCE = 2**14  # compressed bytes; a checkpoint holds up to so many beside its 40 KB of state
_MOST_CHECKPOINTS = 256  # in one gzip file, which bounds their memory to 15 MB
_SIGNATURES = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_SIGNATURES |= {b"BZh%d" % level: "bz2" for level in range(1, 9)}

T = TypeVar("T")


class _RecentBytes:
    """What was last inflated or downloaded. Threads that take neighbouring shards then share one pass."""

    def __init__(self) -> None:
        # Room for a shard on each core, and for two that wait. An entry's own bytes count too.
        room = SHARD_BYTES * (core_count() + 2)
        self._kept: LRUCache[Hashable, tuple[Any, int]] = LRUCache(room, lambda kept: kept[1] + 200)
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._kept.get(key, (None,))[0]

    def put(self, key: Hashable, value: Any, size: int) -> None:
        with self._lock, suppress(ValueError):  # it is larger than the whole cache
            self._kept[key] = value, size

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()


recent = _RecentBytes()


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


def open_stored(file: StoredFile, buffer: int = FETCH_BYTES) -> IO[bytes]:
    """It holds no file descriptor or connection, so it need not be closed."""
    return open_ranges(partial(read_range, file), file.size, buffer if is_url(file.path) else 2**16)


def open_ranges(read: Callable[[int, int], bytes], size: int, buffer: int) -> IO[bytes]:
    return io.BufferedReader(_Ranges(read, size), buffer)


class _Ranges(io.RawIOBase):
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

    def readinto(self, buffer: Any) -> int:
        content = self._read(self._at, self._at + len(buffer))
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._at)) or b""


class Blocks(Generic[T]):
    """The numbered blocks of a stream that can only be entered at some of them.

    Reading in order takes one pass. A block that is no longer kept is reached from the entry before it.
    """

    def __init__(self, key: Hashable) -> None:
        self.lock = threading.RLock()  # hold it to read several blocks without another thread between them
        self._key, self._next = key, 0
        self._coming: Iterator[tuple[T, int]] | None = None

    def entry_before(self, number: int) -> int:
        return 0

    def blocks_from(self, entry: int) -> Iterator[tuple[T, int]]:
        """Each block with its size in bytes."""
        raise NotImplementedError

    def block(self, number: int) -> T | None:
        """None beyond the end."""
        with self.lock:
            if (kept := recent.get((self._key, number))) is not None:
                return kept
            coming, self._coming = self._coming, None  # an error ends it
            if coming is None or not self.entry_before(number) <= self._next <= number:
                self._next = self.entry_before(number)
                coming = self.blocks_from(self._next)
            for block, size in coming:
                recent.put((self._key, self._next), block, size)
                self._next += 1
                if self._next > number:
                    self._coming = coming
                    return block
            self._coming = coming
            return None


def compression_of(start: bytes) -> str:
    """By a file's first bytes, as downloads are often inflated or compressed without being renamed."""
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), "")


class Inflated(Blocks[bytes]):
    """A compressed file's content. If the file is cut short, so is its content."""

    def __init__(self, file: StoredFile, compression: str) -> None:
        super().__init__(file)
        self._file, self._compression = file, compression
        # gzip alone lets its state be copied, so that a single image costs no pass over all before it.
        self._spacing = max(FETCH_BYTES, file.size // _MOST_CHECKPOINTS) // BLOCK_BYTES
        self._checkpoints = [(0, _gzip_inflater())]

    def read(self, start: int, end: int) -> bytes:
        parts = []
        with self.lock:
            try:
                for number in range(start // BLOCK_BYTES, -(-end // BLOCK_BYTES)):
                    first = number * BLOCK_BYTES
                    parts.append((self.block(number) or b"")[max(0, start - first) : end - first])
            except SourceError:
                raise
            except (zlib.error, lzma.LZMAError, OSError) as error:
                raise SourceError(f"{self._file.path} is damaged: {error}. Fetch it again.") from error
        return b"".join(parts)

    def entry_before(self, number: int) -> int:
        return min(number // self._spacing, len(self._checkpoints) - 1) * self._spacing

    def blocks_from(self, entry: int) -> Iterator[tuple[bytes, int]]:
        blocks = self._gzip_blocks(entry) if self._compression == "gzip" else self._other_blocks()
        return ((block, len(block)) for block in iter(blocks.__next__, b""))

    def _gzip_blocks(self, entry: int) -> Iterator[bytes]:
        offset, inflater = self._checkpoints[entry // self._spacing]
        file, inflater, waiting = open_stored(self._file), inflater.copy(), b""
        file.seek(offset)
        for number in count(entry):
            if number == len(self._checkpoints) * self._spacing:
                self._checkpoints.append((file.tell() - len(waiting), inflater.copy()))
            block = bytearray()
            while len(block) < BLOCK_BYTES:
                given = waiting or file.read(_INFLATED_AT_ONCE)
                if inflater.eof:  # pigz and bgzip write several streams in a row, and tapes pad with zeros
                    if not given.strip(b"\0"):
                        break
                    inflater = _gzip_inflater()
                block += (inflated := inflater.decompress(given, BLOCK_BYTES - len(block)))
                waiting = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                if not given and not inflated:
                    break
            yield bytes(block)

    def _other_blocks(self) -> Iterator[bytes]:
        file: Any = open_stored(self._file)
        if self._compression == "zstd":
            import pyarrow

            read = pyarrow.CompressedInputStream(file, "zstd").read
        else:
            read = (bz2.BZ2File if self._compression == "bz2" else lzma.LZMAFile)(file).read1
        while True:
            block = bytearray()
            with suppress(EOFError):
                while len(block) < BLOCK_BYTES and (inflated := read(BLOCK_BYTES - len(block))):
                    block += inflated
            yield bytes(block)


def _gzip_inflater() -> Any:
    return zlib.decompressobj(16 + zlib.MAX_WBITS)


_streams: LRUCache[Hashable, Any] = LRUCache(core_count() + 2)
_streams_lock = threading.Lock()


def release() -> None:
    with _streams_lock:
        _streams.clear()
    recent.clear()


def shared(kind: Callable[[StoredFile, str], T], file: StoredFile, coding: str) -> T:
    """The one stream of this file that all threads read, so that none starts from its beginning again."""
    with _streams_lock:
        if (stream := _streams.get((file, coding))) is None:
            stream = _streams[file, coding] = kind(file, coding)
        return stream
