"""Gives a file to the one reader of its format, and says why if that fails."""

import errno
import re
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import IO, NamedTuple

import PIL.Image

from pictier.stages.extract.loading.memory_budget import can_allocate, is_out_of_memory
from pictier.stages.extract.loading.readers import (
    avif,
    heif,
    jpeg,
    jpeg2000,
    jpegxl,
    netpbm,
    pillow,
    png,
    tiff,
    webp,
)
from pictier.stages.extract.loading.readers.base import Decoded, Request
from pictier.stages.extract.loading.settings_and_limits import (
    NO_MEMORY,
    UNREADABLE_SUFFIXES,
    TemporarilyUnreadable,
    UnreadableImage,
    check_suffix,
    too_large,
    unsupported,
)

# Most decoders report a failed allocation just as they report damaged data. So a file counts as damaged only
# if there is room for twice its estimated need and for this much more: a decoder's code and thread stacks.
_DECODER_BYTES = 64 << 20
_SIGNATURE_BYTES = 48
_READERS = {
    rb"\xff\xd8\xff": jpeg.read,
    rb"\x89PNG\r\n\x1a\n": png.read,
    rb"II[*+]\0|MM\0[*+]": tiff.read,
    rb"RIFF....WEBP": webp.read,
    rb"GIF8[79]a|BM": pillow.read,
    rb"....ftyp(....)*avi[fs]": avif.read,  # before HEIF, whose brands it may list too
    rb"....ftyp(....)*(he[iv][cxms]|mif1|msf1)": heif.read,
    rb"\xff\x0a|\0\0\0\x0cJXL ": jpegxl.read,
    rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ": jpeg2000.read,
    rb"P[1-6][\s#]": netpbm.read,
}


class OpenFile(NamedTuple):
    """A file that the caller has opened, or read into memory."""

    path: Path
    content: IO[bytes]


def decode(source: str | Path | OpenFile, request: Request) -> Decoded:
    path = source.path if isinstance(source, OpenFile) else Path(source)
    check_suffix(path)
    try:
        with nullcontext(source.content) if isinstance(source, OpenFile) else path.open("rb") as file:
            file.seek(0)
            return _decode_file(file, request)
    except (UnreadableImage, MemoryError):
        raise
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning) as error:
        raise too_large() from error
    except Exception as error:  # on damaged data, decoders raise errors of any class
        raise _explained(error, path, request) from error


def _explained(error: Exception, path: Path, request: Request) -> UnreadableImage:
    text = " ".join(str(error).split())
    if is_out_of_memory(error) or not can_allocate(2 * request.needed_bytes + _DECODER_BYTES):
        return TemporarilyUnreadable(NO_MEMORY)
    # The system refuses a seek to a damaged offset as an invalid argument.
    if isinstance(error, OSError) and error.strerror and error.errno != errno.EINVAL:
        return TemporarilyUnreadable(f"can't be read: {error.strerror}")
    if isinstance(error, ImportError):
        return TemporarilyUnreadable(f"its decoder can't be loaded: {text}")
    if not isinstance(error, PIL.UnidentifiedImageError):
        return UnreadableImage(f"damaged or truncated: {text}")
    if path.suffix.lower() in UNREADABLE_SUFFIXES:
        return unsupported(path.suffix.lower())
    return UnreadableImage("not an image of a known format, or its header is damaged")


def _decode_file(file: IO[bytes], request: Request) -> Decoded:
    start = file.read(_SIGNATURE_BYTES)
    if not start:
        raise UnreadableImage("the file is empty")
    file.seek(0)
    if not (read := reader_for(start)):
        raise PIL.UnidentifiedImageError
    return read(file, request)


def reader_for(content: bytes) -> Callable[[IO[bytes], Request], Decoded] | None:
    """By the first bytes of a file."""
    start = content[:_SIGNATURE_BYTES]
    return next((read for signature, read in _READERS.items() if re.match(signature, start, re.DOTALL)), None)
