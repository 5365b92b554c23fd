"""What one cheap look at each image tells about a data set: sizes, the value range, and copies."""

from pathlib import Path

import numpy as np
from PIL.Image import Resampling

from pictier.stages.arrays import Array, Ids
from pictier.stages.extract.formats import AS_STORED, Box, Loading, ValueRange
from pictier.stages.extract.loader import clip_box, open_source, render
from pictier.stages.extract.raster import Raster, range_around

_SIDE, _CHROMA_SIDE = 16, 4
_DECODED_SIDE = 6 * _SIDE
_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)

# A row of facts. The thumbnail is 16x16 values of brightness, then 4x4x2 of colour.
_WIDTH, _HEIGHT, _DEEP, _LOW, _HIGH, _THUMBNAIL = range(6)
FACTS = _THUMBNAIL + _SIDE**2 + 2 * _CHROMA_SIDE**2

# Copies' thumbnails differ, as a root mean square, by at most this share of their contrast.
_COPY_DIFFERENCE = 0.03
_LEAST_CONTRAST = 1.0
_BLOCK = 1024


def inspect_image(source: Path | Array, loading: Loading = AS_STORED, *, box: Box | None = None) -> Array:
    """A (FACTS,) float32 row. The whole file is decoded, so it raises if `load_image` would."""
    decoded = open_source(source, loading, box, _DECODED_SIDE)
    left, top, right, bottom = clip_box(box, decoded.size)
    facts = np.zeros(FACTS, np.float32)
    facts[_WIDTH], facts[_HEIGHT] = right - left, bottom - top
    own_range = None
    if isinstance(decoded.pixels, Raster) and decoded.pixels.deep:
        largest = np.finfo(np.float32).max
        low, high = np.clip(decoded.pixels.extremes(), -largest, largest)
        facts[_DEEP], facts[_LOW], facts[_HIGH] = 1, low, high
        own_range = None if np.isnan(low) else range_around(low, high)

    picture, window = render(decoded, own_range, box)
    thumbnail = np.asarray(picture.resize((_SIDE, _SIDE), Resampling.BILINEAR, window)) @ _YCBCR.T
    cell = _SIDE // _CHROMA_SIDE
    chroma = thumbnail[..., 1:].reshape(_CHROMA_SIDE, cell, _CHROMA_SIDE, cell, 2).sum(axis=(1, 3))
    # A sum over `cell`² pixels, divided by `cell`, weighs in a distance as much as those pixels would.
    facts[_THUMBNAIL:] = np.concatenate([thumbnail[..., 0].ravel(), chroma.ravel() / cell])
    return facts


def image_sizes(facts: Array) -> Array:
    """(N, FACTS) -> (N, 2) upright width and height, of the box where there is one."""
    return facts[:, [_WIDTH, _HEIGHT]]


def has_deep_values(facts: Array) -> Array:
    """(N,) bool: whether `Loading.value_range` bears on the image."""
    return facts[:, _DEEP] > 0


def fit_value_range(facts: Array) -> ValueRange | None:
    """One range for all images deeper than 8 bits, or None if there are none."""
    measured = facts[has_deep_values(facts) & ~np.isnan(facts[:, _LOW])]
    if not len(measured):
        return None
    spared = len(measured) // 50  # a few overexposed images must not darken the rest
    low, high = np.sort(measured[:, _LOW])[spared], np.sort(measured[:, _HIGH])[-1 - spared]
    return range_around(float(low), float(high))


def find_copies(facts: Array, other_facts: Array) -> Ids:
    """(M, 2) sorted pairs of a row of `facts` and one of `other_facts` that show the same picture.

    A copy may be encoded or sized otherwise. Blank images are no one's copies.
    """
    rows, means, reaches = _by_brightness(facts)
    other_rows, other_means, other_reaches = _by_brightness(other_facts)
    pairs = [np.empty((0, 2), np.int64)]
    for start in range(0, len(rows), _BLOCK):
        block = slice(start, start + _BLOCK)
        a = facts[rows[block], _THUMBNAIL:].astype(np.float64)
        # Two means differ by no more than the root mean square of the differences.
        first = np.searchsorted(other_means, (means[block] - reaches[block]).min())
        last = np.searchsorted(other_means, (means[block] + reaches[block]).max(), "right")
        for other_start in range(first, last, _BLOCK):
            other_block = slice(other_start, min(other_start + _BLOCK, last))
            b = other_facts[other_rows[other_block], _THUMBNAIL:].astype(np.float64)
            squares = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
            limits = _SIDE * np.minimum.outer(reaches[block], other_reaches[other_block])
            i, j = np.nonzero(squares <= limits**2)
            pairs.append(np.column_stack([rows[block][i], other_rows[other_block][j]]))
    return np.unique(np.concatenate(pairs), axis=0)


def _by_brightness(facts: Array) -> tuple[Ids, Array, Array]:
    """The rows that are not blank, darkest first; their mean brightness; how far a copy may be from each."""
    brightness = facts[:, _THUMBNAIL : _THUMBNAIL + _SIDE**2]
    means, contrasts = brightness.mean(axis=1), brightness.std(axis=1)
    rows = np.flatnonzero(contrasts >= _LEAST_CONTRAST)
    rows = rows[np.argsort(means[rows])]
    return rows, means[rows], _COPY_DIFFERENCE * contrasts[rows]
