"""Tar files, compressed or not, and WebDataset's shards. One pass lists and hashes their members."""

import json
import sys
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

from pictier.pipeline.runtime.filesystem.contents import (
    LONGEST_VALUE,
    MAX_MEMBER_BYTES,
    Contents,
    ContentsBuilder,
    Member,
    SourceError,
    StoredFile,
)
from pictier.pipeline.runtime.filesystem.streams import (
    BLOCK_BYTES,
    Inflated,
    compression_of,
    open_ranges,
    open_stored,
    read_range,
    shared,
)
from pictier.pipeline.runtime.hashing import bytes_digest
from pictier.stages.extract import IMAGE_SUFFIXES

_LARGEST_ANNOTATION = 2**16  # bytes of a .cls, .txt or .json that is searched for a label


def list_tar(file: StoredFile) -> Contents:
    builder, annotations = ContentsBuilder(file), dict[str, dict[str, str]]()
    compression = compression_of(read_range(file, 0, 8))
    stream = (
        open_ranges(shared(Inflated, file, compression).read, 0, 2**16) if compression else open_stored(file)
    )
    for entry in _entries(file, stream):
        builder.count(entry.name, entry.size)
        if entry.isdir() or not (
            name := builder.name_for(entry.name, entry.isfile() and not entry.issparse())
        ):
            continue
        digest = ""
        if entry.size <= MAX_MEMBER_BYTES:
            if len(content := stream.read(entry.size)) < entry.size:
                raise SourceError(f"{file.path} is cut short, inside {name}. Fetch it again.")
            digest = bytes_digest(content)
            stem, _, suffix = name.rpartition(".")
            if entry.size <= _LARGEST_ANNOTATION and (values := _values(suffix.lower(), content)):
                annotations[stem] = annotations.get(stem, {}) | values
        member = Member(file, "tar", compression, entry.offset_data, 0, entry.size, digest)
        builder.contents.members[name] = member
    if annotations:
        _annotate(builder.contents, annotations)
    return builder.contents


def _entries(file: StoredFile, stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    """Each leaves the stream at its content. `tarfile` takes a cut or a damaged header for the end."""
    last, end = None, 0
    guarded: Any = _BoundedReads(stream)
    with suppress(tarfile.TarError, RecursionError):
        archive: Any = tarfile.TarFile(fileobj=guarded, encoding="utf-8")
        while entry := archive.next():
            archive.members.clear()  # or it would keep them all
            last, end = entry.name, archive.offset
            stream.seek(entry.offset_data)
            yield entry
    stream.seek(end)
    if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        problem = f"is cut short or damaged after {last}" if last else "is cut short, or is no tar file"
        raise SourceError(f"{file.path} {problem}. Fetch it again.")
    stream.read(BLOCK_BYTES)  # through the padding, to a compressed stream's checksum


class _BoundedReads:
    """`tarfile` reads an extended header whole, whatever size it claims."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= BLOCK_BYTES:
            raise tarfile.ReadError
        return self._stream.read(size)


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
