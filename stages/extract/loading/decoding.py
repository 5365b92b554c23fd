"""From a file to its pixels as they are stored, and the facts needed to show them."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pi_heif
import PIL.Image
from PIL import ExifTags, ImageFile

from pictier.stages.extract.loading.formats import (
    MAX_PIXELS,
    PILLOW_FORMATS,
    RAW_SUFFIXES,
    TRUNCATED,
    UNREADABLE_SUFFIXES,
    Loading,
    UnreadableImage,
    check_size,
    too_large,
)
from pictier.stages.extract.loading.raster import Raster
from pictier.stages.extract.loading.readers.tiff import TIFF_SIGNATURES, read_tiff

# Pillow has these settings only for the whole process. Its limit is raised to ours, and its warnings, about
# size or damaged metadata, name no file.
if PIL.Image.MAX_IMAGE_PIXELS is not None:
    PIL.Image.MAX_IMAGE_PIXELS = max(PIL.Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", module=r"PIL\.")
pi_heif.register_heif_opener()

# Pillow keeps the high byte of 16-bit colour. Unpacking the same data another way gives the low one:
# its unpacker -> (another unpacker, the channels of the first result, the channels of the second).
_PNG_LOW_BYTES = {
    "RGB;16B": ("RGB;16L", [0, 1, 2], [0, 1, 2]),
    "RGBA;16B": ("RGBA;16L", [0, 1, 2, 3], [0, 1, 2, 3]),
    "LA;16B": ("RGBA", [0, 3], [1, 3]),
}

_JPEG_END = b"\xff\xd9"

Size = tuple[int, int]  # width, height


class Decoded(NamedTuple):
    pixels: PIL.Image.Image | Raster
    size: Size  # upright, at full resolution
    orientation: int = 1  # EXIF's code for the turn that `pixels` still needs
    profile: bytes | None = None
    reduction: int = 1  # `pixels` is this many times smaller, rounded up


def decode(path: Path, loading: Loading, spare_factor: Callable[[Size], int]) -> Decoded:
    """`spare_factor(upright size)` says how many times smaller the pixels may come."""
    suffix = path.suffix.lower()
    unsupported = f"{suffix} files can't be read; convert it to JPEG, PNG or TIFF"
    if suffix in RAW_SUFFIXES:  # most are TIFFs whose first page is a small preview
        raise UnreadableImage(unsupported)
    try:
        with path.open("rb") as file:
            return _decode_file(file, loading, spare_factor)
    except (UnreadableImage, MemoryError):
        raise
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning) as error:
        raise too_large() from error
    except PIL.UnidentifiedImageError as error:
        unknown = "not an image of a known format, or its header is damaged"
        raise UnreadableImage(unsupported if suffix in UNREADABLE_SUFFIXES else unknown) from error
    except Exception as error:  # on damaged data, decoders raise errors of any class
        if isinstance(error, OSError) and error.strerror:
            raise UnreadableImage(f"can't be read: {error.strerror}") from error
        raise UnreadableImage(f"damaged or truncated: {' '.join(str(error).split())}") from error


def _decode_file(file: IO[bytes], loading: Loading, spare_factor: Callable[[Size], int]) -> Decoded:
    signature = file.read(4)
    if not signature:
        raise UnreadableImage("the file is empty")
    file.seek(0)
    if signature in TIFF_SIGNATURES and (tiff := read_tiff(file, loading)):
        height, width, _ = tiff.raster.values.shape
        size = _upright((width, height), tiff.orientation)
        return Decoded(tiff.raster, size, tiff.orientation, tiff.profile)

    picture = PIL.Image.open(file, formats=PILLOW_FORMATS)
    check_size(*picture.size)
    profile = picture.info.get("icc_profile")
    if picture.format in ("JPEG", "MPO"):
        orientation = _orientation(picture)
        size = _upright(picture.size, orientation)
        reduction = _load_jpeg(picture, file, spare_factor(size))
        return Decoded(picture, size, orientation, profile, reduction)

    pixels = _load(picture, file, loading)
    orientation = _orientation(picture)  # only now: loading a TIFF turns it, and a PNG's tag may come last
    return Decoded(pixels, _upright(picture.size, orientation), orientation, profile)


def _load_jpeg(picture: ImageFile.ImageFile, file: IO[bytes], spare_factor: int) -> int:
    """Decodes at 1, 1/2, 1/4 or 1/8 of the size, and returns the divisor."""
    reduction = next(step for step in (8, 4, 2, 1) if step <= max(1, spare_factor))
    wanted = picture.width // reduction, picture.height // reduction
    picture.draft(None, wanted)
    picture.load()
    # Where a cut file has been given an end marker, the decoder silently fills in mid-grey. More data before
    # the marker changes such a picture, but not one that really ends in grey.
    if picture.getpixel((picture.width - 1, picture.height - 1)) in (128, (128, 128, 128)):
        file.seek(0)
        start, marker, rest = file.read().rpartition(_JPEG_END)
        again = PIL.Image.open(io.BytesIO(start + bytes(64) + marker + rest), formats=["JPEG"])
        again.draft(None, wanted)
        if again.tobytes() != picture.tobytes():
            raise UnreadableImage(TRUNCATED)
    return reduction


def _load(picture: ImageFile.ImageFile, file: IO[bytes], loading: Loading) -> PIL.Image.Image | Raster:
    unpacker = picture.tile[0].args if picture.format == "PNG" else None
    picture.load()
    if unpacker in _PNG_LOW_BYTES:
        other_unpacker, high, low = _PNG_LOW_BYTES[unpacker]
        again = PIL.Image.open(file, formats=["PNG"])
        again.tile = [again.tile[0]._replace(args=other_unpacker)]
        values = np.asarray(picture)[..., high].astype(np.uint16) << 8 | np.asarray(again)[..., low]
    elif picture.mode.startswith(("I", "F")):
        values = np.asarray(picture)[..., None]
    else:
        return picture
    alpha = None
    if values.shape[2] in (2, 4):
        values, alpha = values[..., :-1], values[..., -1]
    elif "transparency" in picture.info:
        alpha = (values != picture.info["transparency"]).any(axis=2) * np.uint16(65535)
    if values.dtype.kind == "i":  # Pillow widens 16-bit PGM
        values = values.astype(np.uint16)
    return Raster(values, 8 * values.itemsize, loading.nodata, alpha)


def _orientation(picture: PIL.Image.Image) -> int:
    try:
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged metadata does not make the pixels unreadable
        return 1


def _upright(size: Size, orientation: int) -> Size:
    return size[::-1] if orientation in (5, 6, 7, 8) else size
