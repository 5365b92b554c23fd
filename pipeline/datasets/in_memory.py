"""Images that are given as Python objects: bytes, open files, PIL images and arrays.

Each becomes an `Item` whose pixels load as those of the same picture in a file would.
"""

import io
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import PIL.Image
from PIL import ExifTags
from PIL.ImageFile import ImageFile

from pictier.pipeline.datasets.item import Item
from pictier.stages.arrays import Array
from pictier.stages.errors import PictierError
from pictier.stages.extract.loading.decoding import reader_for
from pictier.stages.extract.loading.loader import render
from pictier.stages.extract.loading.readers.pillow import as_decoded, orientation_of
from pictier.stages.extract.loading.settings_and_limits import AS_STORED, Loading

ImageLike = str | os.PathLike[str] | bytes | IO[bytes] | PIL.Image.Image | Array
Images = ImageLike | Iterable[ImageLike]

_BYTES = (bytes, bytearray, memoryview)
_GREY_AND_ALPHA, _RGB, _RGBA = 2, 3, 4  # channels
_MOST_ASPECT = 4  # of stacked grey images; a shorter last axis is likelier to hold the bands of one image


def _listed(images: Images, loading: Loading) -> list[Any]:
    """One image or several, as a list."""
    if isinstance(images, Mapping) or hasattr(images, "columns"):  # iterating would give its keys
        raise PictierError(f"Give the images themselves, such as one column of the {type(images).__name__}.")
    if isinstance(images, np.ndarray):
        holds_paths_or_objects = images.dtype.kind in "OSU" and images.ndim > 0
        is_one = not (holds_paths_or_objects or _is_stack(images.shape, loading))
    else:
        is_one = isinstance(images, (str, *_BYTES)) or hasattr(images, "read")
    return list(images) if isinstance(images, Iterable) and not is_one else [images]


def _is_stack(shape: tuple[int, ...], loading: Loading) -> bool:
    """Three axes are a stack of grey images only if neither the first nor the last could be channels."""
    if len(shape) != 3:
        return len(shape) == 4
    count, height, width = shape
    return not loading.bands and count not in (0, _RGB, _RGBA) and width > max(_RGBA, height / _MOST_ASPECT)


def paths_and_items(images: Images, loading: Loading) -> list[str | Item]:
    """Each path as text, and every other image as an item that is named by its position: `image 0` and on."""
    return [
        os.fspath(image) if isinstance(image, str | os.PathLike) else _item(f"image {place}", image, loading)
        for place, image in enumerate(_listed(images, loading))
    ]


def _item(name: str, image: object, loading: Loading) -> Item:
    try:
        return Item(name, _content(image, loading))
    except (OSError, ValueError) as error:  # Pillow raises these for a damaged or closed image
        raise PictierError(f"{name} can't be read: {error}") from None


def _content(image: object, loading: Loading) -> bytes | Array:
    if isinstance(image, np.ndarray):
        return _of_samples(_checked(image, loading), loading)
    if isinstance(image, PIL.Image.Image):
        return _file_of(image) or _of_picture(image, loading)
    if isinstance(image, io.IOBase) and image.seekable():
        image.seek(0)  # as Pillow does, so that a buffer that was just written or read will do
    if isinstance(content := image.read() if hasattr(image, "read") else image, _BYTES):
        return bytes(content)
    raise PictierError(
        "an image must be a path, the bytes of a file, a file opened in binary mode, a PIL image or a "
        f"NumPy array, not {type(image).__name__}."
    )


def _file_of(picture: PIL.Image.Image) -> bytes | None:
    """The file that the picture was opened from, if it is unedited.

    A file holds more than Pillow's pixels: 16-bit colour, colour tags, and a JPEG's reduced sizes.
    """
    if not isinstance(picture, ImageFile) or picture.tell():
        return None
    with suppress(OSError, ValueError):  # the file is gone or closed, or has been overwritten
        if picture.tile and picture.fp:  # not decoded yet, so it can't have been drawn on
            picture.fp.seek(0)
            content, is_decoded = picture.fp.read(), False
        else:
            content, is_decoded = Path(os.fsdecode(picture.filename)).read_bytes(), True
        with PIL.Image.open(io.BytesIO(content)) as stored:
            if reader_for(content) and _state_of(stored, is_decoded) == _state_of(picture, is_decoded):
                return content
    return None


def _state_of(picture: PIL.Image.Image, with_pixels: bool) -> list[object]:
    pixels = [picture.tobytes(), picture.getpalette(), orientation_of(picture)] if with_pixels else []
    return [*pixels, picture.size, picture.mode, *map(picture.info.get, ("icc_profile", "transparency"))]


def _of_picture(picture: PIL.Image.Image, loading: Loading) -> bytes | Array:
    picture.load()
    decoded = as_decoded(picture)
    if not picture.mode.startswith(("I", "F")):
        return np.array(render(decoded, AS_STORED, None)[0])
    samples = np.asarray(picture)
    # Pillow widens some formats' 16 bits to 32.
    if picture.mode == "I" and np.array_equal(narrow := samples.astype(np.uint16), samples):
        samples = narrow
    return _tiff(np.atleast_3d(samples), loading, decoded.orientation)


def _checked(array: Array, loading: Loading) -> Array:
    """As (H, W, channels). Other values than the usual ones are taken only by a model of measurements."""
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or not array.size or (channels > _RGBA and not loading.bands):
        raise PictierError(
            "an array must have the shape (H, W), (H, W, 3) or (H, W, 4), with the channels last, not "
            f"{array.shape}. For several images, give a list of such arrays."
        )
    kind, is_measured = array.dtype.kind, loading.value_range is not None
    if kind == "b" or (kind == "f" and not is_measured and array.min() >= 0 and array.max() <= 1):
        array = np.rint(array * np.float32(255)).astype(np.uint8)
    elif not ((kind == "u" and array.itemsize <= 2) or (kind in "uif" and is_measured)):
        values = f" from {array.min():g} to {array.max():g}" if kind in "uif" else ""
        raise PictierError(
            f"an array must be uint8, uint16, or floats from 0 to 1, not {array.dtype}{values}. "
            "If its values run from 0 to 255, convert it with astype('uint8')."
        )
    return np.atleast_3d(array)


def _of_samples(samples: Array, loading: Loading) -> bytes | Array:
    is_plain = samples.dtype == np.uint8 and not loading.bands and loading.nodata is None
    if is_plain and samples.shape[2] in (1, _RGB):
        return samples if samples.shape[2] == _RGB else samples[..., 0]
    return _tiff(samples, loading)


def _tiff(samples: Array, loading: Loading, orientation: int = 1) -> bytes:
    """So that depth, transparency, bands and missing values are all treated as a file's are."""
    import tifffile

    channels = samples.shape[2]
    has_alpha = channels in (_GREY_AND_ALPHA, _RGBA) and not loading.bands
    tifffile.imwrite(
        buffer := io.BytesIO(),
        samples if channels > 1 else samples[..., 0],
        photometric="rgb" if channels - has_alpha == _RGB else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=["unassalpha"] if has_alpha else None,
        extratags=[(ExifTags.Base.Orientation, "H", 1, orientation, True)],
    )
    return buffer.getvalue()
