"""Zip files, through `zipfile`. The bytes of neighbouring members are fetched for it in one request."""

import io
import lzma
import shutil
import stat
import struct
import threading
import zipfile
import zlib
from bisect import bisect_right
from contextlib import suppress
from itertools import chain

from pictier.pipeline.runtime.filesystem.contents import (
    Contents,
    ContentsBuilder,
    Member,
    SourceError,
    StoredFile,
    raise_source_error,
)
from pictier.pipeline.runtime.filesystem.streams import RangeFile, read_range, shared
from pictier.stages.extract import UnreadableImage

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED, _UTF_8 = 0x1, 0x800  # flags
_SHORTEST_HEADER, _LONGEST_HEADER = 30, 30 + 2 * 0xFFFF  # before a member's data
# `zipfile` bounds only what Deflate gives. It inflates bzip2 and LZMA as far as their input goes, and a
# member may understate its size. So they get so many bytes at a time, which inflate to at most 100 MB.
_INPUT_BYTES = {zipfile.ZIP_BZIP2: 64, zipfile.ZIP_LZMA: 4096}
_FAULTS = (zipfile.BadZipFile, NotImplementedError, OSError, EOFError, ValueError, struct.error)


class _Fetched(threading.local):
    """The part of the file that this thread is inflating."""

    start, content = 0, b""
    input_bytes: int | None = None

    def read(self, file: StoredFile, start: int, end: int) -> bytes:
        if not self.content:  # it is the directory that is being read
            return read_range(file, start, end)
        end = min(end, start + (self.input_bytes or end))
        return self.content[start - self.start : end - self.start]


class OpenZip:
    """Any number of threads may read from it."""

    def __init__(self, file: StoredFile) -> None:
        self._fetched = fetched = _Fetched()
        try:
            self._archive = zipfile.ZipFile(
                RangeFile(lambda start, end: fetched.read(file, start, end), file.size)
            )
        except _FAULTS as error:
            raise_source_error(error)
            raise SourceError(f"{file.path} is cut short, or is no zip file. Fetch it again.") from error
        self.entries = sorted(self._archive.infolist(), key=_offset)

    def inflate(self, member: Member, stored: bytes) -> bytes:
        """`stored` is the member's range of the file."""
        entry = self.entries[bisect_right(self.entries, member.offset, key=_offset) - 1]
        fetched, content = self._fetched, io.BytesIO()
        fetched.start, fetched.content, fetched.input_bytes = member.offset, stored, None
        try:
            with self._archive.open(entry) as opened:
                fetched.input_bytes = _INPUT_BYTES.get(entry.compress_type)
                shutil.copyfileobj(opened, content)
        except (*_FAULTS, zlib.error, lzma.LZMAError) as error:
            raise UnreadableImage(
                "damaged or truncated: it does not match its checksum in the archive"
            ) from error
        finally:
            fetched.content = b""
        return content.getvalue()


def _offset(entry: zipfile.ZipInfo) -> int:
    return entry.header_offset


def list_zip(file: StoredFile) -> Contents:
    builder, entries = ContentsBuilder(file), shared(OpenZip, file).entries
    for entry, end in zip(entries, chain(map(_offset, entries[1:]), [file.size]), strict=False):
        builder.count(given := _name(entry), entry.file_size)
        is_regular = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG, stat.S_IFIFO)
        if given.endswith(("/", "\\")) or not (name := builder.name_for(given, is_regular)):
            continue
        room = end - entry.header_offset
        if entry.flag_bits & _ENCRYPTED:
            raise SourceError(f"{name} in {file.path} is encrypted. Pack it again without a password.")
        if entry.compress_type not in _METHODS:
            raise SourceError(
                f"{name} in {file.path} uses an unsupported compression method. Pack it again with Deflate."
            )
        if entry.header_offset < 0 or room < _SHORTEST_HEADER + entry.compress_size:
            raise SourceError(
                f"{name} overlaps another member of {file.path}, which is damaged or a zip bomb."
            )
        length = min(room, _LONGEST_HEADER + entry.compress_size)
        builder.contents.members[name] = Member(
            file, "zip", "", entry.header_offset, length, entry.file_size, f"{entry.CRC:08x}"
        )
    return builder.contents


def _name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without saying so."""
    with suppress(UnicodeError):
        if not entry.flag_bits & _UTF_8:
            return entry.filename.encode("cp437").decode()
    return entry.filename
