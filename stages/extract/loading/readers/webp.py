"""WebP, by Pillow. That allocates the picture as it opens the file, so the size is read here first."""

import struct
from typing import IO

import PIL.Image

from pictier.stages.extract.loading.readers.base import Decoded, Request
from pictier.stages.extract.loading.readers.pillow import orientation_of
from pictier.stages.extract.loading.settings_and_limits import Size

_HEADER_BYTES = 30
_FOURTEEN_BITS = 0x3FFF


def read(file: IO[bytes], request: Request) -> Decoded:
    request.admit(_size(file.read(_HEADER_BYTES)), bytes_per_pixel=12)  # two canvases and the frame
    file.seek(0)
    picture = PIL.Image.open(file, formats=["WEBP"])
    picture.load()
    return Decoded(picture, picture.size, orientation_of(picture), picture.info.get("icc_profile"))


def _size(header: bytes) -> Size:
    """From the first chunk, which is of the extended, the lossless or the lossy kind (RFC 9649)."""
    kind = header[12:16]
    if kind == b"VP8X":
        return 1 + int.from_bytes(header[24:27], "little"), 1 + int.from_bytes(header[27:30], "little")
    if kind == b"VP8L":
        (sides,) = struct.unpack_from("<I", header, 21)
        return 1 + (sides & _FOURTEEN_BITS), 1 + (sides >> 14 & _FOURTEEN_BITS)
    width, height = struct.unpack_from("<HH", header, 26)
    return width & _FOURTEEN_BITS, height & _FOURTEEN_BITS
