"""PBM, PGM and PPM: a header, then bare samples. Pillow would rescale them, and cut colour to 8 bits."""

import re
from typing import IO

import numpy as np

from pictier.stages.arrays import Array
from pictier.stages.extract.loading.raster import from_samples
from pictier.stages.extract.loading.readers.base import Decoded, Request
from pictier.stages.extract.loading.settings_and_limits import TRUNCATED, UnreadableImage

_COMMENT = rb"#[^\r\n]*+"
_NUMBER = rb"(?:\s|%b)++(\d++)" % _COMMENT
_BITMAP_HEADER = re.compile(rb"P([14])%b(?:%b)?\s" % (2 * _NUMBER, _COMMENT))
_HEADER = re.compile(rb"P([2356])%b(?:%b)?\s" % (3 * _NUMBER, _COMMENT))
_MOST_HEADER_BYTES = 16 << 20


def read(file: IO[bytes], request: Request) -> Decoded:
    start = file.read(_MOST_HEADER_BYTES)
    header = _HEADER.match(start) or _BITMAP_HEADER.match(start)
    if header is None:
        raise UnreadableImage("its header is damaged")
    kind, width, height, *rest = map(int, header.groups())
    white, channels = rest[0] if rest else 1, 3 if kind in (3, 6) else 1
    if not 1 <= white <= 65535:
        raise UnreadableImage("its header is damaged")
    dtype = np.dtype("u1" if white < 256 else ">u2")
    request.admit((width, height), bytes_per_pixel=channels * (dtype.itemsize if kind > 3 else 16))

    file.seek(header.end())
    if kind == 4:  # each row is padded to whole bytes
        samples = np.unpackbits(_rows(np.frombuffer(file.read(), dtype), height, -(-width // 8)), 1, width)
    elif kind > 4:
        data = file.read(height * width * channels * dtype.itemsize)
        samples = _rows(np.frombuffer(data, dtype, len(data) // dtype.itemsize), height, width * channels)
    else:
        text = re.sub(_COMMENT, b"", file.read())
        if kind == 1:  # its digits need no space between them
            text = text.replace(b"0", b"0 ").replace(b"1", b"1 ")
        samples = _rows(np.fromstring(text, dtype.newbyteorder("="), sep=" "), height, width * channels)
    if kind in (1, 4):  # a set bit is black
        samples = 1 - samples
    pixels = from_samples(samples.reshape(height, width, channels), (0, white), request.loading.nodata)
    return Decoded(pixels, (width, height))


def _rows(values: Array, count: int, length: int) -> Array:
    if len(values) < count * length:
        raise UnreadableImage(TRUNCATED)
    return values[: count * length].reshape(count, length)
