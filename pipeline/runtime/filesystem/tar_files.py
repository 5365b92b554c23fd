"""Tar files, compressed or not, and WebDataset's shards. One pass lists and hashes their members."""

import bz2
import gzip
import io
import json
import lzma
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import IO, Any

from pictier.pipeline.runtime.filesystem.contents import (
    LONGEST_VALUE,
    MAX_MEMBER_BYTES,
    Contents,
    ContentsBuilder,
    Member,
    SourceError,
    StoredFile,
    raise_source_error,
)
from pictier.pipeline.runtime.filesystem.locations import is_url
from pictier.pipeline.runtime.filesystem.recent_bytes import recent
from pictier.pipeline.runtime.filesystem.streams import (
    BLOCK_BYTES,
    FETCH_BYTES,
    Blocks,
    RangeFile,
    open_stored,
    read_range,
    shared,
)
from pictier.pipeline.runtime.hashing import bytes_digest
from pictier.stages.extract import IMAGE_SUFFIXES

# Downloads are often inflated or compressed without being renamed, so a file's first bytes decide.
_SIGNATURES = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_SIGNATURES |= {b"BZh%d" % level: "bz2" for level in range(1, 10)}
_ENTRIES_AT_ONCE = 10_000  # that one `TarFile` lists, as it keeps 600 bytes of each
_NEAR_BLOCKS = 32  # so many are inflated in a tenth of a second, and are not worth an index
_LARGEST_ANNOTATION = 2**16  # bytes of a .cls, .txt or .json that is searched for a label


def list_tar(file: StoredFile) -> Contents:
    builder, annotations = ContentsBuilder(file), dict[str, dict[str, str]]()
    start = read_range(file, 0, 8)
    compression = next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), "")
    stream = open_stored(file)
    if compression:
        stream = io.BufferedReader(RangeFile(shared(CompressedTar, file, compression).read, 0), 2**16)
    for entry in _entries(file, stream):
        builder.count(entry.name, entry.size)
        recent.note_inflated(entry.offset_data)
        if entry.isdir() or not (
            name := builder.name_for(entry.name, entry.isfile() and not entry.issparse())
        ):
            continue
        content, digest = b"", ""
        if entry.size <= MAX_MEMBER_BYTES:
            if len(content := stream.read(entry.size)) < entry.size:
                raise SourceError(f"{file.path} is cut short, inside {name}. Fetch it again.")
            digest = bytes_digest(content)
            stem, _, suffix = name.rpartition(".")
            if entry.size <= _LARGEST_ANNOTATION and (values := _values(suffix.lower(), content)):
                annotations[stem] = annotations.get(stem, {}) | values
        member = Member(file, "tar", compression, entry.offset_data, 0, entry.size, digest)
        builder.contents.members[name] = member
        if digest and not compression and is_url(file.path):  # a compressed one's blocks are kept
            recent.put(member, content, entry.size)
    if annotations:
        _annotate(builder.contents, annotations)
    return builder.contents


def _entries(file: StoredFile, stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    """Each leaves the stream at its content."""
    last, headers = None, _HeaderReader(stream)
    with suppress(tarfile.TarError, RecursionError):
        while True:
            archive = tarfile.TarFile(fileobj=headers, encoding="utf-8")  # type: ignore[arg-type]
            for entry in islice(entries := iter(archive.next, None), _ENTRIES_AT_ONCE):
                last = entry.name
                stream.seek(entry.offset_data)
                yield entry
            if not (following := next(entries, None)):
                break
            stream.seek(following.offset)
    # `tarfile` takes a cut or a damaged header for the end, which is really a block of zeros.
    if headers.last != bytes(tarfile.BLOCKSIZE):
        problem = f"is cut short or damaged after {last}" if last else "is cut short, or is no tar file"
        raise SourceError(f"{file.path} {problem}. Fetch it again.")
    stream.read(BLOCK_BYTES)  # through the padding, to a compressed stream's checksum


class _HeaderReader:
    """The stream as `tarfile` gets it, which would read an extended header whatever size it claims."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self.last = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= BLOCK_BYTES:
            raise tarfile.ReadError
        self.last = self._stream.read(size)
        return self.last


class CompressedTar(Blocks[bytes]):
    """Its inflated bytes. If the file is cut short, so are they."""

    def __init__(self, file: StoredFile, compression: str) -> None:
        super().__init__(file)
        self._file, self._compression = file, compression
        self._jumps_about = False

    def read(self, start: int, end: int) -> bytes:
        parts = []
        with self.lock:
            try:
                for number in range(start // BLOCK_BYTES, -(-end // BLOCK_BYTES)):
                    first = number * BLOCK_BYTES
                    parts.append((self.block(number) or b"")[max(0, start - first) : end - first])
            except (zlib.error, lzma.LZMAError, OSError) as error:
                raise_source_error(error)
                raise SourceError(f"{self._file.path} is damaged: {error}. Fetch it again.") from error
        return b"".join(parts)

    def entry_before(self, number: int) -> int:
        """A gzip gets an index once a reader such as the app goes far back. A pass is faster without one."""
        if self._compression != "gzip" or number <= _NEAR_BLOCKS:
            return 0
        self._jumps_about |= number < self.position
        is_far = not 0 <= number - self.position <= _NEAR_BLOCKS
        return number if self._jumps_about and is_far else 0

    def blocks_from(self, entry: int) -> Iterator[tuple[bytes, int]]:
        if entry:
            self._indexed.seek(entry * BLOCK_BYTES)
            return _blocks_of(self._indexed.read)
        return _blocks_of(_INFLATERS[self._compression](open_stored(self._file)).read1)

    @cached_property
    def _indexed(self) -> Any:
        """Its index takes 32 KB of memory for each `FETCH_BYTES`."""
        from indexed_gzip import IndexedGzipFile

        sizes = {"spacing": FETCH_BYTES, "buffer_size": FETCH_BYTES, "readbuf_size": BLOCK_BYTES}
        return IndexedGzipFile(fileobj=open_stored(self._file), **sizes)


def _blocks_of(read: Callable[[int], bytes]) -> Iterator[tuple[bytes, int]]:
    while True:
        block = bytearray()
        with suppress(EOFError):  # what came before a cut is kept, so that the error can name a member
            while len(block) < BLOCK_BYTES and (inflated := read(BLOCK_BYTES - len(block))):
                block += inflated
        if not block:
            return
        yield bytes(block), len(block)


def _open_zstd(file: IO[bytes]) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(file, "zstd")


_INFLATERS: dict[str, Any] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open, "zstd": _open_zstd}


def _values(suffix: str, content: bytes) -> dict[str, str]:
    """What a small file says, by column: its whole text, or each plain value of a JSON object."""
    found: Any = {}
    with suppress(ValueError, RecursionError):
        if suffix in ("cls", "txt"):
            found = {suffix: content.decode("utf-8-sig").strip()}
        elif suffix == "json":
            found = parsed if isinstance(parsed := json.loads(content), dict) else {suffix: parsed}
    texts = ((column, str(value)) for column, value in found.items() if isinstance(value, str | int))
    return {column: sys.intern(text) for column, text in texts if 0 < len(text) <= LONGEST_VALUE}


def _annotate(contents: Contents, annotations: Mapping[str, Mapping[str, str]]) -> None:
    """A sample's files share their name up to the suffix, or in WebDataset's rule up to the first dot."""
    images = [name for name in contents.members if f".{name.rpartition('.')[2].lower()}" in IMAGE_SUFFIXES]
    column_of, samples, values = {}, set(), dict[str, dict[str, str]]()
    for name in images:
        stem = name.rpartition(".")[0]
        key = stem if stem in annotations else name[: name.find(".", name.rfind("/") + 1)]
        if key in annotations:
            samples.add(key)
            column_of[name] = sys.intern(name[len(key) + 1 :])
            for column, value in annotations[key].items():
                values.setdefault(column, {})[name] = value
    if "cls" not in values and 2 * len(column_of) < len(images):
        return  # a few notes among photos make no shard
    contents.values = values
    contents.class_columns = [column for column in contents.values if column == "cls"]
    if len(column_of) >= 2 * len(samples) > 0:
        contents.image_columns, contents.column_of = sorted(set(column_of.values())), column_of
