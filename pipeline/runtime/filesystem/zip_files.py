"""Zip files. `zipfile` lists them, and a member is then read as one range of bytes.

`zipfile` itself would need the whole directory on each worker and a request for each member, and it inflates
bzip2 and LZMA without a bound.
"""

import bz2
import lzma
import stat
import struct
import zipfile
import zlib
from contextlib import suppress
from typing import Any

from pictier.pipeline.runtime.filesystem.contents import (
    Contents,
    ContentsBuilder,
    Member,
    SourceError,
    StoredFile,
)
from pictier.pipeline.runtime.filesystem.streams import open_stored
from pictier.stages.errors import causes_of
from pictier.stages.extract import UnreadableImage

_METHODS = {
    zipfile.ZIP_STORED: "",
    zipfile.ZIP_DEFLATED: "deflate",
    zipfile.ZIP_BZIP2: "bz2",
    zipfile.ZIP_LZMA: "lzma",
}
_ENCRYPTED, _UTF_8 = 0x1, 0x800  # flags
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the name and the extra field that follow
_LONGEST_HEADER = _LOCAL_HEADER.size + 2 * 0xFFFF


def list_zip(file: StoredFile) -> Contents:
    try:
        with zipfile.ZipFile(open_stored(file, 2**16)) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError, struct.error) as error:
        for cause in causes_of(error):
            if isinstance(cause, SourceError):  # `zipfile` takes a failed read for a bad file
                raise cause from None
        raise SourceError(f"{file.path} is cut short, or is no zip file. Fetch it again.") from error
    entries.sort(key=lambda entry: entry.header_offset, reverse=True)
    builder = ContentsBuilder(file)
    while entries:  # each is freed once it is a member
        entry = entries.pop()
        builder.count(given := _name(entry), entry.file_size)
        is_regular = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG, stat.S_IFIFO)
        if given.endswith(("/", "\\")) or not (name := builder.name_for(given, is_regular)):
            continue
        room = (entries[-1].header_offset if entries else file.size) - entry.header_offset
        if entry.flag_bits & _ENCRYPTED:
            raise SourceError(f"{name} in {file.path} is encrypted. Pack it again without a password.")
        if entry.compress_type not in _METHODS:
            raise SourceError(
                f"{name} in {file.path} uses an unsupported compression method. Pack it again with Deflate."
            )
        if entry.header_offset < 0 or room < _LOCAL_HEADER.size + entry.compress_size:
            raise SourceError(
                f"{name} overlaps another member of {file.path}, which is damaged or a zip bomb."
            )
        length, method = min(room, _LONGEST_HEADER + entry.compress_size), _METHODS[entry.compress_type]
        builder.contents.members[name] = Member(
            file, "zip", method, entry.header_offset, length, entry.file_size, f"{entry.CRC:08x}"
        )
    return builder.contents


def _name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without saying so."""
    with suppress(UnicodeError):
        if not entry.flag_bits & _UTF_8:
            return entry.filename.encode("cp437").decode()
    return entry.filename


def inflate(member: Member, stored: bytes) -> bytes:
    """The content, from the member's range. No more is inflated than the directory declares."""
    with suppress(struct.error, zlib.error, lzma.LZMAError, OSError):
        packed: Any = memoryview(stored)[_LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(stored)) :]
        if not member.coding or not member.st_size:
            content = bytes(packed[: member.st_size])
        elif member.coding == "lzma":
            # An .lzma file's header has the same five bytes of properties, and then an unknown size.
            alone = b"".join([packed[4:9], b"\xff" * 8, packed[9:]])
            content = lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(alone, member.st_size)
        else:
            inflater = (
                bz2.BZ2Decompressor() if member.coding == "bz2" else zlib.decompressobj(-zlib.MAX_WBITS)
            )
            content = inflater.decompress(packed, member.st_size)
        if f"{zlib.crc32(content):08x}" == member.version:
            return content
    raise UnreadableImage("damaged or truncated: it does not match its checksum in the archive")
