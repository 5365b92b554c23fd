"""HEIF, by pillow-heif, which also turns the picture upright."""

from typing import IO

import numpy as np

from pictier.stages.extract.loading.cicp import Cicp, to_srgb
from pictier.stages.extract.loading.raster import Raster, from_samples
from pictier.stages.extract.loading.readers.base import Decoded, Request


def read(file: IO[bytes], request: Request) -> Decoded:
    import pillow_heif

    heif = pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    request.admit(heif.size, bytes_per_pixel=16 if heif.info["bit_depth"] > 8 else 8)
    samples = np.asarray(heif)[:, : heif.size[0]].copy()  # the rows are padded, and belong to libheif
    white = 2.0 ** heif.info["bit_depth"] - 1

    profile, tags = heif.info.get("icc_profile"), heif.info.get("nclx_profile")
    cicp = Cicp(tags["color_primaries"], tags["transfer_characteristics"]) if tags else Cicp()
    if cicp.applies(profile):
        return Decoded(to_srgb(samples, white, cicp), heif.size)
    pixels = from_samples(samples, (0, white), premultiplied=heif.premultiplied_alpha)
    if isinstance(pixels, Raster):  # 10 and 12 bits hold a photo here, not measurements
        pixels = pixels.picture(pixels.full_scale)
    return Decoded(pixels, heif.size, profile=profile)
