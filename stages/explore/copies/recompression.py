"""Tells a change from the noise of resizing and compression, by making the same noise again.

Where one image is a JPEG of the other, a JPEG of the same size and quality that is made here equals it.
Rounding or an earlier compression leaves differences all over, and a change leaves them in one place.
Nothing follows for another format, for an encoder with other tables than libjpeg's, or for another resampler
than Pillow's and OpenCV's.
"""

import io
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import PIL.Image
from PIL.Image import Resampling
from PIL.JpegImagePlugin import JpegImageFile

from pictier.stages.arrays import Array, Image
from pictier.stages.extract.image_stats import YCBCR

EXACT = -np.inf  # the excess of an image that was made again, pixel for pixel

_MOST_PIXELS = 256**2  # bounds the time; in larger images a change has pixels enough to stand out from noise
_QUALITIES, _QUALITIES_TRIED = range(5, 101), 3
_SAMPLED_BLOCKS = 48  # of 8 x 8 pixels, from which a JPEG's quality is read
# In levels: how far decoding moves a cosine coefficient, and the least one that is surely not 0.
_ROUNDING, _LEAST_COEFFICIENT = 0.3, 2
_BLOCK = 16  # pixels, of a JPEG's unit of brightness and colour
# The limits are mean squares of levels in a block. They were chosen on planted changes of five_domains.
_LEAST_NOISE = 1  # a block with less is blank
# The noise counts as reproduced if at most this share of it is left, in this share of the blocks.
_MOST_LEFT, _REPRODUCED_BLOCKS = 0.1, 0.4
# What may be left in a block: a constant, and a multiple of this quantile of what is left away from it.
_EXCESS, _EXCESS_MULTIPLE, _ELSEWHERE_QUANTILE = 2, 30, 0.95


class _Attempt(NamedTuple):
    loss: float  # in which a few changed blocks count for little
    source: Image
    left: Array  # the blocks' mean squares of what differs from the JPEG that is to be made again


def resizings(image: Image, other: Image, filters: bool = False) -> Iterator[Image]:
    """`image` at the other's size, as the usual tools make it, unless that would only enlarge it.

    The ways differ in where they sample and in whether they smooth. `filters` adds those that differ from
    these only in sharpness.
    """
    import cv2

    if image.shape == other.shape:
        yield image
    elif image.shape[0] >= other.shape[0] or image.shape[1] >= other.shape[1]:
        size, picture = other.shape[1::-1], PIL.Image.fromarray(image)
        for way in Resampling if filters else (Resampling.LANCZOS, Resampling.BOX, Resampling.NEAREST):
            yield np.asarray(picture.resize(size, way))
        for way in (cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_NEAREST, *[cv2.INTER_CUBIC] * filters):
            yield cv2.resize(image, size, interpolation=way)


def is_small(image: Image) -> bool:
    """Whether its compression is worth making again."""
    return image.shape[0] * image.shape[1] <= _MOST_PIXELS


def excess_over_recompression(original: Image, compressed: Image) -> float | None:
    """Above 1 if resizing and compression can't explain some block, and EXACT if they explain every pixel.

    None if `compressed` is no JPEG, or if its noise can't be made again from `original`.
    """
    if not is_small(compressed) or not (qualities := _likely_qualities(compressed)):
        return None

    def remade(source: Image, quality: int) -> _Attempt:
        left = _block_squares(_jpeg(source, quality), compressed)
        return _Attempt(float(np.log1p(left).sum()), source, left)

    # Compression smooths, so the resizing that lies nearest is often softer than the one that was used.
    attempts = []
    for source in resizings(original, compressed, filters=True):
        attempts.append(remade(source, qualities[0]))
        if not attempts[-1].loss:
            return EXACT
    if not attempts:
        return None
    best = min(attempts, key=attrgetter("loss"))
    best = min(best, *(remade(best.source, quality) for quality in qualities[1:]), key=attrgetter("loss"))
    if not best.loss:
        return EXACT
    noise = _block_squares(best.source, compressed)
    noisy = noise > _LEAST_NOISE
    shares = best.left[noisy] / noise[noisy]
    if not noisy.any() or np.quantile(shares, _REPRODUCED_BLOCKS, method="lower") > _MOST_LEFT:
        return None
    row, column = np.unravel_index(best.left.argmax(), noisy.shape)
    noisy[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = False
    elsewhere = np.quantile(best.left[noisy], _ELSEWHERE_QUANTILE) if noisy.any() else 0
    return float(best.left.max() / (_EXCESS + _EXCESS_MULTIPLE * elsewhere))


def _likely_qualities(image: Image) -> list[int]:
    """Of the JPEG that these pixels were decoded from, if any, the likeliest first.

    A JPEG's cosine coefficients lie at multiples of its quantisation steps (Fan and de Queiroz, 2003).
    """
    from scipy.fft import dctn

    rows, columns = (side // 8 for side in image.shape[:2])
    luma = image[: 8 * rows, : 8 * columns] @ YCBCR[0] - 128
    blocks = luma.reshape(rows, 8, columns, 8).swapaxes(1, 2).reshape(-1, 8, 8)
    if not len(blocks := blocks[np.ptp(blocks, axis=(1, 2)) > _LEAST_COEFFICIENT]):
        return []
    blocks = blocks[:: -(-len(blocks) // _SAMPLED_BLOCKS)]
    coefficients = dctn(blocks, axes=(1, 2), norm="ortho").reshape(-1, 64)
    is_large = np.abs(coefficients) > _LEAST_COEFFICIENT
    steps, values = _steps()[:, np.nonzero(is_large)[1]], coefficients[is_large]
    errors = values - steps * np.rint(values / steps)
    # Cauchy's density over a uniform one. Each value may also lie anywhere, as in a block clipped at white.
    scores = np.log1p(steps * _ROUNDING / np.pi / (_ROUNDING**2 + errors**2)).sum(axis=1)
    return [_QUALITIES[place] for place in np.argsort(-scores)[:_QUALITIES_TRIED]]


@cache
def _steps() -> Array:
    """(qualities, 64): libjpeg's quantisation steps for brightness."""
    files = (_encoded(np.zeros((1, 1, 3), np.uint8), quality) for quality in _QUALITIES)
    return np.array([JpegImageFile(file).quantization[0] for file in files], np.float32)


def _jpeg(image: Image, quality: int) -> Image:
    return np.asarray(PIL.Image.open(_encoded(image, quality)))


def _encoded(image: Image, quality: int) -> io.BytesIO:
    PIL.Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=quality)
    file.seek(0)
    return file


def _block_squares(a: Image, b: Image) -> Array:
    import cv2

    levels = cv2.transform(cv2.subtract(a, b, dtype=cv2.CV_32F), YCBCR)
    squares = cv2.transform(levels * levels, np.ones((1, 3), np.float32))
    for axis, side in enumerate(squares.shape):
        squares = np.add.reduceat(squares, np.arange(0, side, _BLOCK), axis)
    return squares / _BLOCK**2
