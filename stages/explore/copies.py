"""Which images show the same picture: thumbnails propose pairs, and pixels confirm them."""

import numpy as np
import PIL.Image

from pictier.stages.arrays import Array, Ids, Image
from pictier.stages.extract.facts import thumbnails_of
from pictier.stages.index import ExactIndex
from pictier.stages.index.engines.nearest import nothing_yet
from pictier.stages.index.engines.vectors import as_vectors

COPIES_VERSION = 1
# Enough pixels for two screenshots to differ by a word, and two skies by their stars.
COMPARED_SIDE = 2048

_CANDIDATES = 3  # for each image
_FEWEST_HALVED_PIXELS = 32 * 32
_PATCH = 4

# What resizing and compression may change: as a share of the contrast, or in grey levels.
_THUMBNAIL_SHARE, _THUMBNAIL_LEVELS = 0.12, 0.5
_WHOLE_SHARE, _TINY_WHOLE_SHARE, _WHOLE_COLOUR_LEVELS = 0.2, 0.06, 3
_PATCH_SHARE, _PATCH_LEVELS, _PATCH_COLOUR_LEVELS = 0.5, 15, 25
_ROUNDING_LEVELS, _FAINT_SHARE = 0.6, 0.5


def copy_candidates(facts: Array) -> Ids:
    """(M, 2) pairs of an earlier and a later row whose thumbnails are nearly equal.

    Each row looks among the earlier ones, so that a few pairs a row connect a set of copies of any size.
    """
    brightness, colour = thumbnails_of(facts)
    x = as_vectors(np.hstack([brightness, colour]))
    distances, earlier = ExactIndex().adopt(x).fill(nothing_yet(x, _CANDIDATES, before=np.arange(len(x))))
    reach = (_THUMBNAIL_SHARE * brightness.std(axis=1) + _THUMBNAIL_LEVELS) * brightness.shape[1] ** 0.5
    rows, places = np.nonzero(distances <= np.minimum(reach[:, None], reach[earlier]))
    return np.column_stack([earlier[rows, places], rows])


def same_picture(a: Image, b: Image) -> bool:
    """Do they agree as a whole and in every patch, but for what resizing and compression change?"""
    height, width = np.minimum(np.minimum(a.shape[:2], b.shape[:2]), COMPARED_SIDE).tolist()
    tiny = height * width < _FEWEST_HALVED_PIXELS
    # At half the coarser one's resolution, little is left of those changes.
    size = (width, height) if tiny else (max(1, width // 2), max(1, height // 2))
    first, second = _ycbcr(a, size), _ycbcr(b, size)
    difference = first - second
    contrast = min(first[..., 0].std(), second[..., 0].std())
    if not contrast:
        return not difference.any()

    squares, colour = np.square(difference[..., 0]), difference[..., 1:]
    brightness = (first[..., 0] + second[..., 0]) / 2
    patch_contrast = np.sqrt(np.abs(_patch_means(brightness**2) - _patch_means(brightness) ** 2))
    # In a faint picture, rounding and compression change more than that share.
    allowed = min(_WHOLE_SHARE * contrast + _ROUNDING_LEVELS, _FAINT_SHARE * contrast)
    return bool(
        np.sqrt(squares.mean()) <= (_TINY_WHOLE_SHARE * contrast if tiny else allowed)
        and (_patch_means(squares) <= np.square(_PATCH_SHARE * patch_contrast + _PATCH_LEVELS)).all()
        and np.abs(colour.mean(axis=(0, 1))).max() <= _WHOLE_COLOUR_LEVELS
        and np.abs(_patch_means(colour)).max() <= _PATCH_COLOUR_LEVELS
    )


def _ycbcr(image: Image, size: tuple[int, int]) -> Array:
    resized = PIL.Image.fromarray(image).resize(size, PIL.Image.Resampling.BILINEAR)
    return np.asarray(resized.convert("YCbCr"), np.float32)


def _patch_means(planes: Array) -> Array:
    import cv2

    return cv2.blur(np.ascontiguousarray(planes), (_PATCH, _PATCH))
