"""One way from any source to upright 8-bit sRGB."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.Image import Resampling, Transpose

from pictier.stages.arrays import Array, Image
from pictier.stages.extract.loading.colour_conversion import as_shown
from pictier.stages.extract.loading.decoding import OpenFile, decode
from pictier.stages.extract.loading.raster import Raster
from pictier.stages.extract.loading.readers.base import Decoded, Request
from pictier.stages.extract.loading.readers.jpeg import is_jpeg, reduction_for
from pictier.stages.extract.loading.settings_and_limits import (
    AS_STORED,
    NO_MEMORY,
    Box,
    Loading,
    Size,
    TemporarilyUnreadable,
    UnreadableImage,
    as_rgb,
    check_size,
)
from pictier.stages.extract.loading.value_range import range_for

LOADER_VERSION = 3

# Reduced decoding keeps this many pixels more than are asked for, so that the caller's own resizing, not
# the decoder's, decides the result.
_SPARE_PIXELS = 224

# EXIF orientation -> the turn, and whether it brings the last stored row or column to the left, and the top.
_TURNS = {
    2: (Transpose.FLIP_LEFT_RIGHT, True, False),
    3: (Transpose.ROTATE_180, True, True),
    4: (Transpose.FLIP_TOP_BOTTOM, False, True),
    5: (Transpose.TRANSPOSE, False, False),
    6: (Transpose.ROTATE_270, True, False),
    7: (Transpose.TRANSVERSE, True, True),
    8: (Transpose.ROTATE_90, False, True),
}

Window = tuple[float, float, float, float]


def load_image(
    source: str | Path | OpenFile | Array,
    loading: Loading = AS_STORED,
    *,
    box: Box | None = None,
    min_side: int | None = None,
) -> Image:
    """Read an image as a viewer would show it: upright, in sRGB, and with any transparency on white.

    Parameters
    ----------
    source : str, Path or ndarray
        An image file, or uint8 pixels of shape (height, width) or (height, width, 3).
    loading : Loading
        The size, bands and range of values to use. By default the image is read as it is stored.
    box : tuple of int, optional
        The part of the upright image to keep, as (left, top, right, bottom).
    min_side : int, optional
        The most pixels that you need on the shorter side. A large JPEG may then come smaller, and faster.

    Returns
    -------
    ndarray of shape (height, width, 3)
        The RGB pixels, as uint8.

    Raises
    ------
    UnreadableImage
        If the file is damaged, too large or in a format that can't be read. It is a `TemporarilyUnreadable`
        if another try may work.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from pictier.stages.extract import load_image
    >>> path = load_sample_images().filenames[0]
    >>> load_image(path).shape
    (427, 640, 3)
    >>> load_image(path, box=(0, 0, 200, 100)).shape
    (100, 200, 3)
    """
    if isinstance(source, np.ndarray) and box is None and not loading.size:
        check_size(*(pixels := as_rgb(source)).shape[:2])
        return pixels.copy()  # for a small image, the way through Pillow takes as long as its GIST
    with open_source(source, loading, box, decoded_side(loading, min_side)) as decoded:
        picture, window = render(decoded, loading, box)
        del decoded  # a large image's stored values need not stay beside two more copies
        return as_image(picture, window, loading)


def decoded_side(loading: Loading, min_side: int | None) -> int | None:
    needed = loading.size or min_side
    return needed and needed + _SPARE_PIXELS


def decodes_alike(file: OpenFile, shorter_side: int, loading: Loading, *min_sides: int | None) -> bool:
    """Whether a whole image of this size gives the same pixels at each `min_side`. Only JPEGs are reduced."""
    sides = (decoded_side(loading, min_side) or shorter_side for min_side in min_sides)
    return not is_jpeg(file.content) or len({reduction_for(shorter_side // side) for side in sides}) == 1


def as_image(picture: PIL.Image.Image, window: Window, loading: Loading) -> Image:
    if loading.size:
        return np.array(picture.resize((loading.size, loading.size), Resampling.BICUBIC, window))
    return np.array(_crop(picture, window))


@contextmanager
def open_source(
    source: str | Path | OpenFile | Array, loading: Loading, box: Box | None, side: int | None
) -> Iterator[Decoded]:
    """Decodes at a resolution that leaves the box `side` pixels or more on its shorter side.

    The image counts against the memory budget until the block ends.
    """

    def spare_factor(size: Size) -> int:
        left, top, right, bottom = clip_box(box, size)
        return min(right - left, bottom - top) // side if side else 1

    try:
        with ExitStack() as reservations:
            if isinstance(source, np.ndarray):
                pixels = as_rgb(source)
                check_size(*pixels.shape[:2])
                picture = PIL.Image.fromarray(pixels)
                yield Decoded(picture, picture.size)
            else:
                yield decode(source, Request(loading, spare_factor, reservations))
    except MemoryError as error:
        raise TemporarilyUnreadable(NO_MEMORY) from error


def clip_box(box: Box | None, size: Size) -> Box:
    width, height = size
    if box is None:
        return 0, 0, width, height
    left, top, right, bottom = max(box[0], 0), max(box[1], 0), min(box[2], width), min(box[3], height)
    if left >= right or top >= bottom:
        raise UnreadableImage(f"the box {tuple(box)} holds no pixel of the {width}x{height} image")
    return left, top, right, bottom


def render(decoded: Decoded, loading: Loading, box: Box | None) -> tuple[PIL.Image.Image, Window]:
    """The box as an upright RGB picture, and its exact place in that: reduction leaves parts of pixels."""
    pixels = decoded.pixels
    picture = pixels.picture(range_for(pixels, loading)) if isinstance(pixels, Raster) else pixels
    turn, from_right, from_bottom = _TURNS.get(decoded.orientation, (None, False, False))
    if turn is not None:
        picture = picture.transpose(turn)

    reduction = decoded.reduction
    left, top, right, bottom = (edge / reduction for edge in clip_box(box, decoded.size))
    dx = picture.width - decoded.size[0] / reduction if from_right else 0
    dy = picture.height - decoded.size[1] / reduction if from_bottom else 0
    x0, y0, x1, y1 = (
        math.floor(left + dx),
        math.floor(top + dy),
        math.ceil(right + dx),
        math.ceil(bottom + dy),
    )
    picture = _crop(picture, (x0, y0, x1, y1))
    return as_shown(picture, decoded.profile), (
        left + dx - x0,
        top + dy - y0,
        right + dx - x0,
        bottom + dy - y0,
    )


def _crop(picture: PIL.Image.Image, window: Window) -> PIL.Image.Image:
    """To the nearest whole pixels, with no copy if that is all of them."""
    return picture if window == (0, 0, *picture.size) else picture.crop(window)
