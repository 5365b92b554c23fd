"""Whether anything differs between two aligned images, beyond what resizing and compression explain.

No fixed tolerance can do this, as a JPEG of low quality differs from its original by more than a scratch
does. So the pair's own noise is measured, at each level of local contrast, and a change is a spot or a line
that stands out from it. In a small subject, though, a change is most of what is measured, and excuses itself.
So the fewer pixels show any detail, the smaller the difference that may pass, unless `recompression` accounts
for it. The limits were chosen on the tuning photos of benchmarks/planted.py.
"""

import math
from collections.abc import Iterator
from enum import StrEnum
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Image
from pictier.stages.explore.copies.recompression import EXACT, excess_over_recompression, is_small, resizings
from pictier.stages.explore.copies.signature import resized
from pictier.stages.extract.image_stats import YCBCR

_MOST_PIXELS = 2048**2  # bounds the time and memory; a line of one pixel in 24 million still shows
_BLUR, _SURROUND_BLUR = 0.7, 2.5  # in pixels; a thin line is what lies between these two scales
_SMALLEST_SIDE = 6  # pixels, of the coarsest scale
_SAMPLE = 20_000  # pixels, from which the noise is estimated
_NOISE_QUANTILE = 0.95  # so a change must cover under 5% of the pixels of one contrast, or exceed the cap
_FEWEST_OF_A_CONTRAST = 200  # pixels; fewer could all belong to the change
_RARE_CONTRAST_SHARE = 0.04  # of a contrast that is too rare to measure, such as a lone star's, is noise
_RINGING_SIDE, _RINGING_SHARE = 13, 0.25  # an edge lends this share of its contrast to a square around it
_BLANK_LEVELS = 1  # of contrast
_ROUNDING_LEVELS = 0.4  # the noise that any pair is granted
# The most that counts as noise, in levels: a constant, a multiple of the fine noise, and a share of the
# contrast. Without this cap, a change of a large area would be its own excuse.
_CAP_LEVELS, _CAP_FINE, _CAP_CONTRAST = 0.5, 1.5, 0.15
_MOST_FINE_NOISE = 3  # levels; the fine noise of a JPEG of quality 15, beyond which it widens no cap
_LINE_PIXELS, _DIRECTIONS = 11, 16  # of the pieces of line that are tried
_MOST_LINES = 4000  # they are tried through this many of the strongest pixels
_SHIFT_LEVELS = 1.5  # of the mean brightness or colour, beyond the fine noise
# The largest difference that may pass as noise, in levels, for each pixel of the side of a square that would
# hold all the pixels with detail. Different shoes in thumbnails had 0.8 or more, and nearly all copies less.
_MOST_UNEXPLAINED, _DETAIL_LEVELS = 0.5, 4

_KERNEL_SIDE, _KERNEL_SAMPLE = 5, 3000  # pixels: the filter's width, and those it is fitted to
_KERNEL_STIFFNESS = 20_000  # keeps the kernel of a flat picture at the identity

_GRAIN_BLOCK, _FEWEST_BLOCKS = 16, 16  # its side in pixels, and how many it takes to tell
_FAINTEST_GRAIN, _COARSEST_GRAIN = 0.25, 10  # levels; less is rounding, and more is the scene's own texture
# Two exposures have grain of one strength, within this ratio, and under this correlation, in so many blocks.
_GRAIN_RATIO, _GRAIN_CORRELATION, _OTHER_GRAIN_SHARE = 1.15, 0.45, 0.3


class _Limits(NamedTuple):
    """How many times the noise a change must be."""

    line: float
    spot: float
    # For brightness and colour at a half, a quarter and an eighth of the resolution. Compression keeps little
    # of fine colour.
    coarse: tuple[tuple[float, float], ...]


_LIMITS = _Limits(1.8, 5.2, ((4.5, 6.2), (3.6, 2.6), (3.0, 1.8)))
# For small images whose noise `recompression` can't make again, such as WebP files: a change may cover few of
# their pixels, and nothing else would show it. Chosen on photos of five_domains, saved as WebP.
_STRICT_LIMITS = _Limits(1.2, 3.1, ((3.4, 6.2), (3.6, 2.2), (3.0, 1.38)))


class Change(StrEnum):
    """In the words of the column `differs`."""

    NONE = ""
    DETAIL = "a detail differs"
    COLOUR = "a colour differs"
    EXPOSURE = "another exposure"
    VIEW = "another viewpoint"
    UNCLEAR = "too small or noisy to tell"
    FRAMES = "more frames, pages or bands"


def change_between(a: Image, b: Image) -> Change:
    """Of two images with one framing, at any sizes."""
    excesses = []
    for pair in ((a, b), (b, a)):
        if (excess := excess_over_recompression(*pair)) == EXACT:
            return Change.NONE
        excesses += [] if excess is None else [excess]
    is_unexplained = is_small(a) and is_small(b) and not excesses
    change = change_within(*_at_one_size(a, b), limits=_STRICT_LIMITS if is_unexplained else _LIMITS)
    if not excesses or change not in (Change.NONE, Change.UNCLEAR):
        return change
    # Noise that was made again is known, and hides nothing.
    return Change.DETAIL if max(excesses) > 1 else Change.NONE


def change_within(a: Image, b: Image, inside: Array | None = None, limits: _Limits = _LIMITS) -> Change:
    """Of two aligned images of one size. Only the pixels `inside` count."""
    inside = np.ones(a.shape[:2], bool) if inside is None else inside
    if (scale := (_MOST_PIXELS / inside.size) ** 0.5) < 1:
        size = [math.ceil(scale * side) for side in inside.shape[::-1]]
        a, b, inside = resized(a, *size), resized(b, *size), resized(inside.view(np.uint8), *size) > 0
    return next((change for change, excess in _excesses(a, b, inside, limits) if excess > 1), Change.NONE)


def _at_one_size(a: Image, b: Image) -> tuple[Image, Image]:
    """That of the smaller. Some tools resize without smoothing, so the way that fits best is taken."""
    import cv2

    pairs = chain(
        ((resizing, b) for resizing in resizings(a, b)), ((a, resizing) for resizing in resizings(b, a))
    )
    return min(pairs, key=lambda pair: cv2.norm(*pair, cv2.NORM_L2SQR) / pair[0].size)


def _excesses(a: Image, b: Image, inside: Array, limits: _Limits) -> Iterator[tuple[Change, float]]:
    """Each test's result over its limit."""
    import cv2

    first, second = (cv2.transform(image.astype(np.float32), YCBCR) for image in (a, b))
    unfiltered = first[..., 0].copy(), second[..., 0].copy()
    shift = np.abs(cv2.mean(first - second, inside.view(np.uint8)))
    weights = inside.astype(np.float32)
    planes = [cv2.GaussianBlur(plane, (0, 0), _BLUR) for plane in _equally_sharp(*unfiltered, inside)]
    difference = (planes[0] - planes[1]) * weights
    fine = (difference - cv2.GaussianBlur(difference, (0, 0), _SURROUND_BLUR)) * weights
    contrast = _contrast(*planes)
    evidence = max(int((inside & (contrast > _DETAIL_LEVELS)).sum()), _FEWEST_OF_A_CONTRAST)
    contrast = _with_ringing(contrast)
    # A blank background has no noise, and says nothing of that in the subject.
    counted = inside & (contrast > _BLANK_LEVELS)
    count = max(int(counted.sum()), _FEWEST_OF_A_CONTRAST)
    fine_noise = cv2.norm(fine, mask=counted.view(np.uint8)) / count**0.5

    def standing_out(values: Array, contrast: Array, floor: float | Array) -> Array:
        return values / (floor + _noise(values, contrast, weights > 0.99, fine_noise))

    yield Change.COLOUR, shift.max() / (_SHIFT_LEVELS + min(fine_noise, _MOST_FINE_NOISE))
    floor = _ROUNDING_LEVELS + fine_noise
    yield Change.DETAIL, _strongest_line(standing_out(fine, contrast, floor)) / limits.line
    spots = standing_out(difference, contrast, floor + _RARE_CONTRAST_SHARE * contrast)
    yield Change.DETAIL, np.abs(spots).max() / limits.spot

    floor = min(floor, _ROUNDING_LEVELS + _MOST_FINE_NOISE)
    # Beyond the overlap they are made equal, or coarser scales would blend that in.
    colours = [image[..., 1:].copy() for image in (first, second)]
    for plane, other in (planes, colours):
        plane[~inside] = other[~inside]
    for brightness_limit, colour_limit in limits.coarse:
        if min(weights.shape) < 2 * _SMALLEST_SIDE:
            break
        planes, colours = list(map(cv2.pyrDown, planes)), list(map(cv2.pyrDown, colours))
        weights, floor = cv2.pyrDown(weights), _ROUNDING_LEVELS + floor / 3
        spots = standing_out(planes[0] - planes[1], _contrast(*planes), floor)
        yield Change.DETAIL, np.abs(spots).max() / brightness_limit
        contrast = np.maximum(*cv2.split(_contrast(*colours)))
        hues = standing_out(cv2.magnitude(*cv2.split(colours[0] - colours[1])), contrast, 2 * floor)
        yield Change.COLOUR, hues.max() / colour_limit
    yield Change.EXPOSURE, _share_with_other_grain(*unfiltered, inside) / _OTHER_GRAIN_SHARE
    yield Change.UNCLEAR, np.abs(difference).max() / (_MOST_UNEXPLAINED * evidence**0.5)


def _equally_sharp(a: Array, b: Array, inside: Array) -> tuple[Array, Array]:
    """The sharper goes through the filter that fits best, which undoes resampling and a slight shift."""
    import cv2

    if cv2.norm(cv2.Laplacian(a, -1)) < cv2.norm(cv2.Laplacian(b, -1)):
        return _equally_sharp(b, a, inside)[::-1]
    random, shape = np.random.default_rng(0), (_KERNEL_SIDE, _KERNEL_SIDE)
    rows, columns = (random.integers(side, size=_KERNEL_SAMPLE) for side in a.shape)
    places = rows[inside[rows, columns]], columns[inside[rows, columns]]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, _KERNEL_SIDE // 2, "edge"), shape)
    x = (windows[places] - a[places][:, None, None]).reshape(-1, _KERNEL_SIDE**2).astype(np.float64)
    kernel = np.linalg.solve(x.T @ x + _KERNEL_STIFFNESS * np.eye(x.shape[1]), x.T @ (b[places] - a[places]))
    kernel[len(kernel) // 2] = 1 - kernel.sum()
    return cv2.filter2D(a, -1, kernel.reshape(shape), borderType=cv2.BORDER_REPLICATE), b


def _contrast(a: Array, b: Array) -> Array:
    """The range around each pixel. The lesser of the two, as what only one of them shows excuses nothing."""
    import cv2

    return np.minimum(
        *(cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) for plane in (a, b))
    )


def _with_ringing(contrast: Array) -> Array:
    """Resampling spoils the pixels beside an edge, and compression to a lesser degree its whole block."""
    import cv2

    block = np.ones((_RINGING_SIDE, _RINGING_SIDE), np.uint8)
    return np.maximum(cv2.dilate(contrast, None), _RINGING_SHARE * cv2.dilate(contrast, block))


def _noise(values: Array, contrast: Array, inside: Array, fine_noise: float) -> Array:
    """For each pixel, how large the values get at pixels of about its contrast."""
    import cv2

    some = slice(None, None, values.size // _SAMPLE | 1)
    is_inside, levels = inside.ravel()[some], np.arange(256)
    sizes = np.abs(values.ravel()[some][is_inside])
    octaves = np.rint(np.log2(1 + contrast.ravel()[some][is_inside])).astype(int)
    counts, noise = np.bincount(octaves), np.zeros(256)
    if len(usual := np.flatnonzero(counts >= min(_FEWEST_OF_A_CONTRAST, len(sizes) / 8))):
        measured = [np.sort(sizes[octaves == n])[int(_NOISE_QUANTILE * counts[n])] for n in usual]
        noise = np.interp(levels, 2.0**usual - 1, np.maximum.accumulate(measured))
        noise *= np.sqrt(((levels + 1) / 2.0 ** usual[-1]).clip(1))
        noise += _RARE_CONTRAST_SHARE * (levels - 2.0 ** usual[-1]).clip(0)
    cap = _CAP_LEVELS + _CAP_FINE * min(fine_noise, _MOST_FINE_NOISE) + _CAP_CONTRAST * levels
    return cv2.LUT(cv2.convertScaleAbs(contrast), np.minimum(noise, cap).astype(np.float32))


def _strongest_line(values: Array) -> float:
    """The largest mean along a short straight line. Noise changes its sign there, and a scratch does not."""
    padded = np.pad(values, _LINE_PIXELS // 2)
    flat = padded.ravel()
    centres = np.flatnonzero(np.abs(flat) > 1)
    centres = centres[np.argsort(np.abs(flat[centres]))[-_MOST_LINES:]]
    lines = flat[centres[:, None, None] + _line_steps() @ [padded.shape[1], 1]]
    return float(np.abs(lines.mean(axis=2)).max(initial=0))


@cache
def _line_steps() -> Array:
    """(directions, pixels, 2): rows and columns from a line's centre."""
    angles = np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS
    steps = np.column_stack([np.sin(angles), np.cos(angles)])
    steps /= np.abs(steps).max(axis=1, keepdims=True)
    return np.rint(steps[:, None] * (np.arange(_LINE_PIXELS) - _LINE_PIXELS // 2)[:, None]).astype(int)


def _share_with_other_grain(a: Array, b: Array, inside: Array) -> float:
    """Of the blocks that are not blank. A copy has its original's sensor noise or has lost it.

    Only a second exposure has as much noise as the first, and unrelated to it.
    """
    import cv2

    def block_means(plane: Array) -> Array:
        return cv2.resize(
            plane, (np.array(a.shape[::-1]) // _GRAIN_BLOCK).tolist(), interpolation=cv2.INTER_AREA
        )

    if min(a.shape) < _GRAIN_BLOCK:
        return 0
    a, b = (plane - cv2.blur(plane, (3, 3)) for plane in (a, b))
    # The mean of roots is near 0 for the few edges between a JPEG's blocks, which are no grain.
    weaker, stronger = np.sort([block_means(np.sqrt(np.abs(plane))) ** 2 for plane in (a, b)], axis=0)
    counted = (stronger > _FAINTEST_GRAIN) & (block_means(inside.astype(np.float32)) > 0.99)
    is_grain = stronger < np.minimum(_GRAIN_RATIO * weaker, _COARSEST_GRAIN)
    is_unrelated = block_means(a * b) < _GRAIN_CORRELATION * np.sqrt(block_means(a * a) * block_means(b * b))
    return int((counted & is_grain & is_unrelated).sum()) / max(int(counted.sum()), _FEWEST_BLOCKS)
