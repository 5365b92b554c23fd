"""Reads from a file's metadata whether it has further frames or bands, and whether a camera wrote it."""

import math
import re
from contextlib import suppress
from typing import IO, NamedTuple

import PIL.Image
from PIL.ExifTags import IFD, Base

from pictier.pipeline.datasets.exif import HEADER_BYTES, HEIF, read_exif

_JPEG_XL = rb"\xff\x0a|\0\0\0\x0cJXL "
_HEIF_SEQUENCE, _TIFF = rb"....ftyp(....)*(msf1|hev[cx])", rb"II[*+]\0|MM\0[*+]"
_CAMERA_FORMATS = ("JPEG", "MPO", "HEIF")
_EDITORS = re.compile(
    "adobe|photoshop|lightroom|gimp|magick|paint|picasa|snapseed|photo ?editor", re.IGNORECASE
)


class FileTraits(NamedTuple):
    has_more: bool = False  # frames, pages or bands, of which comparisons see nothing
    camera_signs: int = 0  # how many signs its metadata has of coming straight from a camera


def traits_of(file: IO[bytes]) -> FileTraits:
    file.seek(0)
    header = file.read(HEADER_BYTES)
    has_more, signs = True, 0  # in doubt, the file is not left out of an export
    # Metadata may be damaged in a file whose picture is sound, and parsers raise errors of any class.
    with suppress(Exception):
        has_more = _has_more(file, header)
    with suppress(Exception):
        signs = _camera_signs(*read_exif(file))
    return FileTraits(has_more, signs)


def _has_more(file: IO[bytes], header: bytes) -> bool:
    file.seek(0)
    if re.match(_TIFF, header):
        import tifffile

        with tifffile.TiffFile(file) as tiff:
            first, *others = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series
            page = first.keyframe
            has_bands = page.samplesperpixel > 4 or tifffile.EXTRASAMPLE.UNSPECIFIED in page.extrasamples
            return bool(others or has_bands or math.prod(first.shape) > page.size)
    if re.match(HEIF, header, re.DOTALL):
        import pillow_heif

        return bool(re.match(_HEIF_SEQUENCE, header, re.DOTALL)) or len(pillow_heif.open_heif(file)) > 1
    if re.match(_JPEG_XL, header):
        import imagecodecs

        with suppress(IndexError):
            return imagecodecs.jpegxl_decode(file.read(), index=1, numthreads=1) is not None
        return False
    if header.startswith(b"\xff\xd8"):  # a JPEG's further pictures are its previews and gain maps
        return False
    return bool(getattr(PIL.Image.open(file), "is_animated", False))


def _camera_signs(exif: PIL.Image.Exif, file_format: str | None) -> int:
    """Converters and editors drop the camera's tags, or keep some and add their own."""
    shot = exif.get_ifd(IFD.Exif)
    if not (Base.Make in exif or Base.Model in exif or Base.DateTimeOriginal in shot or IFD.GPSInfo in exif):
        return 0
    taken = shot.get(Base.DateTimeOriginal)
    return 1 + sum(
        (
            file_format in _CAMERA_FORMATS,
            file_format == "HEIF",  # phones convert it to JPEG for sharing, with all its tags
            Base.MakerNote in shot,
            taken is None or exif.get(Base.DateTime, taken) == taken,
            not _EDITORS.search(str(exif.get(Base.Software, ""))),
        )
    )
