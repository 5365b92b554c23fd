"""Finds a change that is fainter than a JPEG's noise, by making the same noise again.

Compression takes each block to about the nearest one that it can store. So where one image is a JPEG of the
other, no block of it lies much farther from the other than in a JPEG of the same quality that is made here.
Nothing follows for another format, or for an encoder with other tables than libjpeg's.
"""

import io
from bisect import bisect
from functools import cache

import numpy as np
import PIL.Image

from pictier.stages.arrays import Array, Image
from pictier.stages.extract.image_stats import YCBCR

_MOST_PIXELS = 256**2  # bounds the time; in larger images a change has pixels enough to stand out from noise
_QUALITIES = range(5, 101)
# Qualities are tried around the one whose noise is as strong as the pair's.
_QUALITIES_AROUND = 5
_BLOCK = 16  # pixels, of a JPEG's unit of brightness and colour
# The limits are mean squares of levels in a block. They were chosen on planted changes of five_domains.
_LEAST_NOISE = 1  # a block with less is blank
# The noise counts as reproduced if at most this share of it is left, in this share of the blocks.
_MOST_LEFT, _REPRODUCED_BLOCKS = 0.1, 0.4
# What another decoder's or resampler's rounding may add: a constant, a share of the block's noise, and a
# multiple of what it adds to the reproduced blocks.
_EXCESS, _EXCESS_SHARE, _EXCESS_MULTIPLE = 4, 0.15, 15


def excess_over_recompression(original: Image, compressed: Image) -> float:
    """Of two images of one size: above 1 if compression can't explain some block, or 0 if that is unknown."""
    if original[..., 0].size > _MOST_PIXELS:
        return 0
    found = _block_squares(original, compressed)
    if not (noisy := found > _LEAST_NOISE).any():
        return 0
    again = _compressed_like(original, compressed, found)
    noise, left = _block_squares(original, again), _block_squares(again, compressed)
    if _usual(left[noisy] / found[noisy]) > _MOST_LEFT:
        return 0
    usual = _usual(np.abs(found - noise)[noisy])
    return float(((found - noise) / (_EXCESS + _EXCESS_SHARE * noise + _EXCESS_MULTIPLE * usual)).max())


def _compressed_like(original: Image, compressed: Image, found: Array) -> Image:
    """The JPEG of `original` that comes nearest to `compressed`. `found` are that pair's block squares."""
    picture = PIL.Image.fromarray(original)

    @cache
    def at(quality: int) -> Image:
        picture.save(encoded := io.BytesIO(), "JPEG", quality=quality)
        return np.asarray(PIL.Image.open(encoded))

    def is_too_fine(quality: int) -> bool:
        return _usual((found - _block_squares(original, at(quality)))[noisy]) > 0

    noisy = found > _LEAST_NOISE
    place = bisect(_QUALITIES, False, key=is_too_fine)
    around = _QUALITIES[max(place - _QUALITIES_AROUND, 0) : place + _QUALITIES_AROUND + 1]
    return min(map(at, around), key=lambda again: _usual(_block_squares(again, compressed)[noisy]))


def _usual(of_blocks: Array) -> float:
    """A value of a block that has not changed, even if the subject fills only a few."""
    return float(np.sort(of_blocks)[int(_REPRODUCED_BLOCKS * (len(of_blocks) - 1))])


def _block_squares(a: Image, b: Image) -> Array:
    import cv2

    levels = cv2.transform(cv2.subtract(a, b, dtype=cv2.CV_32F), YCBCR)
    squares = cv2.transform(levels * levels, np.ones((1, 3), np.float32))
    for axis, side in enumerate(squares.shape):
        squares = np.add.reduceat(squares, np.arange(0, side, _BLOCK), axis)
    return squares / _BLOCK**2
