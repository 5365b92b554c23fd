"""What one cheap look at an image tells: its size, value range, contrast and thumbnail, and if it is flat."""

from pathlib import Path

import numpy as np
import PIL.Image
from PIL.Image import Resampling

from pictier.stages.arrays import Array, Image
from pictier.stages.extract.loading.decoding import OpenFile
from pictier.stages.extract.loading.loader import (
    Window,
    as_image,
    clip_box,
    decoded_side,
    open_source,
    render,
)
from pictier.stages.extract.loading.raster import Raster
from pictier.stages.extract.loading.readers.base import Decoded
from pictier.stages.extract.loading.settings_and_limits import AS_STORED, Box, FittedRange, Loading
from pictier.stages.extract.loading.value_range import range_around

_SIDE, _CHROMA_SIDE = 16, 4
_DECODED_SIDE = 6 * _SIDE
_CONTRAST_SIDE = 256  # about what the descriptors see
_FAINT = 10  # grey levels; with more contrast in brightness no image is flat, so its colours need no look
YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)

# A row of stats. The thumbnail is 16x16 values of brightness, then 4x4x2 of colour.
_WIDTH, _HEIGHT, _DEEP, _LOW, _HIGH, _CONTRAST, _THUMBNAIL = range(7)
STATS_LENGTH = _THUMBNAIL + _SIDE**2 + 2 * _CHROMA_SIDE**2

# In grey levels: more than noise and compression leave in a thumbnail, and less than a white shoe on white.
_FLAT_DEVIATION = 3
_NOISE_DEVIATION = 5  # of single pixels


def inspect_image(
    source: str | Path | OpenFile | Array, loading: Loading = AS_STORED, *, box: Box | None = None
) -> Array:
    """Measure an image's size, range of values, contrast and rough appearance.

    The whole file is decoded, so this raises `UnreadableImage` whenever `load_image` would.

    Parameters
    ----------
    source : str, Path or ndarray
        The image, in any form that `load_image` takes.
    loading : Loading
        The bands and the no-data value to use. By default the image is read as it is stored.
    box : tuple of int, optional
        The part of the upright image to measure, as (left, top, right, bottom).

    Returns
    -------
    ndarray of shape (n_statistics,)
        A row for `fit_value_range`. Its first two values are the width and the height.

    Examples
    --------
    >>> import numpy as np
    >>> from pictier.stages.extract import inspect_image
    >>> inspect_image(np.zeros((30, 40), np.uint8))[:2]
    array([40., 30.], dtype=float32)
    """
    with open_source(source, loading, box, _DECODED_SIDE) as decoded:
        return _stats_of(decoded, box)[0]


def inspect_and_load(
    source: Path | OpenFile | Array, loading: Loading, min_side: int | None, box: Box | None = None
) -> tuple[Array, Image]:
    """Its stats, and what `load_image` gives, for the price of one."""
    with open_source(source, loading, box, decoded_side(loading, min_side)) as decoded:
        stats, picture, window = _stats_of(decoded, box)
        if stats[_DEEP]:
            picture, window = render(decoded, loading, box)
        del decoded
        return stats, as_image(picture, window, loading)


def _stats_of(decoded: Decoded, box: Box | None) -> tuple[Array, PIL.Image.Image, Window]:
    """With the picture, which a deep image shows over its own range."""
    left, top, right, bottom = clip_box(box, decoded.size)
    stats = np.zeros(STATS_LENGTH, np.float32)
    stats[_WIDTH], stats[_HEIGHT] = right - left, bottom - top
    image_range = None
    if isinstance(decoded.pixels, Raster) and decoded.pixels.deep:
        largest = np.finfo(np.float32).max
        low, high = np.clip(decoded.pixels.extremes(), -largest, largest)
        stats[_DEEP], stats[_LOW], stats[_HIGH] = 1, low, high
        image_range = None if np.isnan(low) else range_around(float(low), float(high))

    picture, window = render(decoded, Loading(value_range=image_range), box)
    size = min(right - left, _CONTRAST_SIDE), min(bottom - top, _CONTRAST_SIDE)
    stats[_CONTRAST] = np.asarray(picture.convert("L").resize(size, Resampling.BOX, window)).std()
    if stats[_CONTRAST] < _FAINT:
        planes = np.asarray(picture.resize(size, Resampling.BOX, window)).reshape(-1, 3) @ YCBCR.T
        stats[_CONTRAST] = planes.std(axis=0, dtype=np.float64).max()
    thumbnail = np.asarray(picture.resize((_SIDE, _SIDE), Resampling.BILINEAR, window)) @ YCBCR.T
    cell = _SIDE // _CHROMA_SIDE
    chroma = thumbnail[..., 1:].reshape(_CHROMA_SIDE, cell, _CHROMA_SIDE, cell, 2).sum(axis=(1, 3))
    # A sum over `cell`² pixels, divided by `cell`, weighs in a distance as much as those pixels would.
    stats[_THUMBNAIL:] = np.concatenate([thumbnail[..., 0].ravel(), chroma.ravel() / cell])
    return stats, picture, window


def image_sizes(stats: Array) -> Array:
    """(N, STATS_LENGTH) -> (N, 2) upright width and height, of the box where there is one."""
    return stats[:, [_WIDTH, _HEIGHT]]


def has_deep_values(stats: Array) -> Array:
    """(N,) bool: whether `Loading.value_range` bears on the image."""
    return stats[:, _DEEP] > 0


def fit_value_range(stats: Array) -> FittedRange | None:
    """Choose one range of values for all images that are deeper than 8 bits.

    The most extreme 2% of the images at each end are ignored, so that a few overexposed images do not darken
    the rest.

    Parameters
    ----------
    stats : ndarray of shape (n_images, n_statistics)
        A row from `inspect_image` for each image.

    Returns
    -------
    tuple of float, or None
        The values that become black and white, for `Loading`. It is None if no image is deeper than 8 bits.

    Examples
    --------
    >>> import numpy as np
    >>> from PIL import Image
    >>> from pictier.stages.extract import fit_value_range, inspect_image
    >>> Image.fromarray(np.array([[0, 4000]], np.uint16)).save("deep.png")
    >>> fit_value_range(np.array([inspect_image("deep.png")]))
    FittedRange(low=0.0, high=4095.0)
    """
    measured = stats[has_deep_values(stats) & ~np.isnan(stats[:, _LOW])]
    if not len(measured):
        return None
    spared = len(measured) // 50  # a few overexposed images must not darken the rest
    low, high = np.sort(measured[:, _LOW])[spared], np.sort(measured[:, _HIGH])[-1 - spared]
    return FittedRange(*range_around(float(low), float(high)))


def contrasts_of(stats: Array) -> Array:
    """(N,) the standard deviation of brightness or, if that is faint, the greatest of Y, Cb and Cr.

    It includes the fine texture that a thumbnail loses.
    """
    return stats[:, _CONTRAST]


def thumbnails_of(stats: Array) -> tuple[Array, Array]:
    """(N, 256) brightness, and (N, 32) colour on the same scale, in grey levels."""
    return stats[:, _THUMBNAIL : _THUMBNAIL + _SIDE**2], stats[:, _THUMBNAIL + _SIDE**2 :]


def colour_layouts(stats: Array) -> Array:
    """(N, 48): brightness and colour on a 4x4 grid. Black and white are 1 apart, and no two much more."""
    brightness, colour = thumbnails_of(stats)
    cells = brightness.reshape(-1, 4, 4, 4, 4).mean(axis=(2, 4)).reshape(-1, 16)
    return np.hstack([cells - 127.5, colour / 4], dtype=np.float32) / np.float32(4 * 255)


def is_flat(stats: Array) -> Array:
    """(N,) bool: one colour, but for noise."""
    if (flat := contrasts_of(stats) <= _NOISE_DEVIATION).any():
        brightness, colour = thumbnails_of(stats[flat])
        planes = (brightness, colour[:, 0::2] / 4, colour[:, 1::2] / 4)
        flat[flat] = np.all([np.ptp(plane, axis=1) <= 2 * _FLAT_DEVIATION for plane in planes], axis=0)
    return flat
