"""JPEG 2000, by imagecodecs, which gives the stored values."""

import struct
from typing import IO

import PIL.Image

from pictier.stages.extract.loading.raster import from_samples, type_range
from pictier.stages.extract.loading.readers.base import Decoded, Request, find_boxes
from pictier.stages.extract.loading.settings_and_limits import TRUNCATED, UnreadableImage

_CODESTREAM = b"\xff\x4f"
_SIZE_SEGMENT = struct.Struct(">8x4I16xHB")  # the far corner, the near one, components, the first one's depth
_CMYK = b"\1\0\0\0\0\0\x0c"


def read(file: IO[bytes], request: Request) -> Decoded:
    import imagecodecs

    data = file.read()
    codestream = data if data.startswith(_CODESTREAM) else next(find_boxes(data, b"jp2c"), b"")
    if len(codestream) < _SIZE_SEGMENT.size:
        raise UnreadableImage(TRUNCATED)
    right, bottom, left, top, components, depth = _SIZE_SEGMENT.unpack_from(codestream)
    size, bits = (right - left, bottom - top), (depth & 0x7F) + 1
    request.admit(size, bytes_per_pixel=6 * components)  # the decoder works in 32 bits
    samples = imagecodecs.jpeg2k_decode(data, planar=False, numthreads=1)

    if any(find_boxes(data, b"jp2h", b"pclr")):  # the depth was that of the palette's index
        bits = 8 * samples.itemsize
    if any(box == _CMYK for box in find_boxes(data, b"jp2h", b"colr")):
        inks = (samples[..., :4] >> max(0, bits - 8)).astype("u1")
        return Decoded(PIL.Image.frombytes("CMYK", size, inks.tobytes()), size)
    return Decoded(from_samples(samples, type_range(samples.dtype, bits), request.loading.nodata), size)
