"""PNG, by imagecodecs. It is given the pixels' chunks alone, so that no metadata can fail it."""

import logging
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np
import PIL.Image

from pictier.stages.extract.loading.cicp import Cicp, srgb_shades, to_srgb
from pictier.stages.extract.loading.raster import Raster, from_samples, type_range
from pictier.stages.extract.loading.readers.base import Decoded, Request

_SIGNATURE_BYTES, _HEADER_BYTES = 8, 33
_PIXEL_CHUNKS = (b"PLTE", b"tRNS", b"IDAT")
_COLOUR_CHUNKS = (b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_END = b"\0\0\0\0IEND\xaeB`\x82"
_EXIF_AS_TEXT, _XMP = b"Raw profile type exif", b"XML:com.adobe.xmp"
_ORIENTATION = 274
_MOST_INFLATED = 64 << 20
_UNIT = 100_000  # of gAMA and cHRM
_LEAST_GAMUT = 1e-3  # twice the area of the primaries' triangle; sRGB has 0.22

# Without a handler, libpng's remarks would go to standard error.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def read(file: IO[bytes], request: Request) -> Decoded:
    import imagecodecs

    header = file.read(_HEADER_BYTES)
    width, height, bits = struct.unpack_from(">IIB", header, _SIGNATURE_BYTES + 8)
    request.admit((width, height), bytes_per_pixel=16 if bits > 8 else 8)
    pixel_chunks, metadata = [], {}
    for kind, chunk in _chunks(file):
        if kind in _PIXEL_CHUNKS:
            pixel_chunks.append(chunk)
        elif kind in _TEXT_CHUNKS:
            keyword, _, rest = chunk[8:-4].partition(b"\0")
            if keyword in (_EXIF_AS_TEXT, _XMP):
                metadata[keyword] = _text(kind, rest)
        elif kind in (*_COLOUR_CHUNKS, b"eXIf"):
            metadata[kind] = chunk[8:-4]
    samples = imagecodecs.png_decode(b"".join([header, *pixel_chunks, _END]))
    del pixel_chunks

    full_scale = type_range(samples.dtype, 8 * samples.itemsize)
    named_profile = b"" if b"cICP" in metadata else metadata.get(b"iCCP", b"")
    profile = _inflated(named_profile.partition(b"\0")[2][1:]) or None
    cicp = _colour_tags(metadata)
    pixels = from_samples(samples, full_scale, request.loading.nodata)
    if not cicp.applies(profile):
        return Decoded(pixels, (width, height), _orientation(metadata), profile)
    if isinstance(pixels, Raster) and b"cICP" not in metadata:  # measurements keep their data set's range
        pixels = replace(pixels, to_srgb=partial(srgb_shades, cicp=cicp))
    else:
        pixels = to_srgb(samples, full_scale[1], cicp)
    return Decoded(pixels, (width, height), _orientation(metadata))


def _colour_tags(metadata: dict[bytes, bytes]) -> Cicp:
    """By rank: cICP, iCCP, sRGB, then gAMA with cHRM. Browsers ignore impossible values and a lone cHRM."""
    if len(tags := metadata.get(b"cICP", b"")) > 1:
        return Cicp(tags[0], tags[1])
    if b"sRGB" in metadata or len(gamma := metadata.get(b"gAMA", b"")) != 4 or not any(gamma):
        return Cicp()
    cicp = Cicp(gamma=_UNIT / int.from_bytes(gamma))
    if len(chromaticities := metadata.get(b"cHRM", b"")) != 32:
        return cicp
    points = np.frombuffer(chromaticities, ">u4").reshape(4, 2) / _UNIT
    white, *primaries = map(tuple, points.tolist())
    if points.max() > 1 or not all(white) or abs(np.linalg.det(points[2:] - points[1])) < _LEAST_GAMUT:
        return Cicp()
    return cicp._replace(custom_primaries=tuple(primaries), white_point=white)


def _chunks(file: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's kind, and all its bytes: length, kind, content and checksum."""
    data, position = file.read(), 0
    while (kind := data[position + 4 : position + 8]).isalpha() and kind != b"IEND":
        end = position + 12 + int.from_bytes(data[position : position + 4])
        yield kind, data[position:end]
        position = end


def _text(kind: bytes, after_keyword: bytes) -> bytes:
    if kind == b"iTXt":  # whether it is compressed, how, a language, and the keyword in that language
        text = after_keyword[2:].split(b"\0", 2)[-1]
        return _inflated(text) if after_keyword.startswith(b"\1") else text
    return _inflated(after_keyword[1:]) if kind == b"zTXt" else after_keyword


def _inflated(data: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, _MOST_INFLATED)
    except zlib.error:
        return b""


def _orientation(metadata: dict[bytes, bytes]) -> int:
    """From EXIF, which ImageMagick stores as lines of hexadecimal after three of heading, or from XMP."""
    in_xmp = re.search(rb'tiff:Orientation(?:="|>)(\d)', metadata.get(_XMP, b""))
    exif = PIL.Image.Exif()
    try:
        as_text = b"".join(metadata.get(_EXIF_AS_TEXT, b"").split(b"\n")[3:])
        exif.load(metadata.get(b"eXIf") or bytes.fromhex(as_text.decode()))
        return int(exif.get(_ORIENTATION, in_xmp[1] if in_xmp else 1))
    except Exception:  # damaged metadata does not make the pixels unreadable
        return 1
