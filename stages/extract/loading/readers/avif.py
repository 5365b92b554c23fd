"""AVIF, by Pillow. That gives 8 bits, which are too few for HDR, so imagecodecs decodes HDR stills."""

import struct
from typing import IO

import numpy as np
import PIL.Image

from pictier.stages.extract.loading.cicp import Cicp, to_srgb
from pictier.stages.extract.loading.readers.base import Decoded, Request, find_boxes
from pictier.stages.extract.loading.readers.pillow import orientation_of

_PROPERTIES = b"meta", b"iprp", b"ipco"
_TWELVE_BITS = 0x20


def read(file: IO[bytes], request: Request) -> Decoded:
    picture = PIL.Image.open(file, formats=["AVIF"])
    request.admit(picture.size, bytes_per_pixel=16)
    orientation, profile = orientation_of(picture), picture.info.get("icc_profile")
    file.seek(0)
    data = file.read()
    colours = find_boxes(data, *_PROPERTIES, b"colr")
    cicp = next((Cicp(*struct.unpack_from(">HH", box, 4)) for box in colours if box[:4] == b"nclx"), Cicp())
    if not cicp.applies(profile):
        picture.load()
        return Decoded(picture, picture.size, orientation, profile)

    # Asked for one frame of several, imagecodecs 2026.3 corrupts memory.
    if cicp.is_hdr and not getattr(picture, "is_animated", False):
        import imagecodecs

        samples = imagecodecs.avif_decode(data, numthreads=1)
    else:
        samples = np.asarray(picture)
    white = 255
    if samples.itemsize > 1:
        white = 4095 if next(find_boxes(data, *_PROPERTIES, b"av1C"))[2] & _TWELVE_BITS else 1023
    return Decoded(to_srgb(samples, white, cicp), picture.size, orientation)
