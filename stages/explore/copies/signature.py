"""The 4 KB by which an image's copies are looked for: keypoints with binary codes, and thumbnails.

A code's first word hashes the part of a RootSIFT descriptor that mirroring keeps, and its second the part
that mirroring negates. So the mirror image's codes cost nothing. Nothing is learned from the user's images.
"""

from functools import cache

import numpy as np

from pictier.stages.arrays import Array, Image, median
from pictier.stages.explore.copies.keypoints import strongest_keypoints
from pictier.stages.jit import compiled

KEYPOINTS, THUMBNAIL_SIDE, PREVIEW_SIDE = 128, 16, 32
SIGNED_SIDE = 160  # to decode at
# Fewer pixels can't tell an edit from another picture.
FEWEST_EDITED_PIXELS = 56 * 56

SIGNATURE = np.dtype(
    [
        ("codes", "<u8", (KEYPOINTS, 2)),
        ("points", "<f2", (KEYPOINTS, 2)),  # in the unit square
        ("count", "<i8"),
        ("is_small", "?"),
        ("thumbnails", "u1", (2, THUMBNAIL_SIDE, THUMBNAIL_SIDE)),  # of the whole, and of the box
        ("preview", "u1", (PREVIEW_SIDE, PREVIEW_SIDE)),
        ("box", "<f4", 4),  # what is left without plain margins
    ]
)

_SIDE = 152  # of the image in which keypoints are found
_LEAST_CONTRAST = 0.005  # SIFT's threshold, low enough for faint pictures to have keypoints
# Of a descriptor that is rounded to bytes, which drops the noise that the root would raise.
_BYTE_LENGTH = 512
_MARGIN_LEVELS, _MARGIN_SHARE = 12, 0.98  # a margin's line has this share of its pixels this near one level
_RINGING = 4  # pixels that compression spoils beside a border
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()
_SCENES, _DISCS = 24, 400  # of the synthetic images from which the hash's whitening is computed
_NOISE_RANK = 24  # directions weaker than this one's are damped, and stronger ones evened out


def signature_of(image: Image) -> Array:
    """A scalar of the type SIGNATURE."""
    import cv2

    grey, signature = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.zeros((), SIGNATURE)
    rows, columns = _within_margins(grey)
    inner, size = grey[rows, columns], np.array(grey.shape[::-1])
    low, high = np.array([[columns.start, rows.start], [columns.stop, rows.stop]]) / size
    signature["box"] = [*low, *high]
    signature["thumbnails"] = [resized(part, THUMBNAIL_SIDE, THUMBNAIL_SIDE) for part in (grey, inner)]
    signature["preview"] = resized(grey, PREVIEW_SIDE, PREVIEW_SIDE)
    signature["is_small"] = grey.size < FEWEST_EDITED_PIXELS
    if not signature["is_small"]:
        points, descriptors = _keypoints(inner)
        signature["count"] = count = len(points)
        signature["points"][:count] = low + points * (high - low)
        mean, projection = _hashing()
        signature["codes"][:count] = np.packbits((descriptors - mean) @ projection > 0, axis=1).view("<u8")
    return signature


def resized(image: Image, width: int, height: int) -> Image:
    import cv2

    shrinks = width <= image.shape[1] and height <= image.shape[0]
    if not shrinks and (2 * width < image.shape[1] or 2 * height < image.shape[0]):
        image = resized(image, min(width, image.shape[1]), min(height, image.shape[0]))
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def _within_margins(grey: Image) -> tuple[slice, slice]:
    """Twice, as a border may frame a plain background."""
    bounds = [[0, length] for length in grey.shape]
    for turn, axis in enumerate((0, 1, 0, 1)):
        lines = grey[slice(*bounds[0]), slice(*bounds[1])].swapaxes(0, axis)
        if turn >= 2 and min(lines.shape) > 4 * _RINGING:
            lines = lines[:, _RINGING:-_RINGING].copy("K")
            lines[:_RINGING], lines[-_RINGING:] = lines[_RINGING], lines[-1 - _RINGING]
        before, after = _plain_lines(lines), _plain_lines(lines[::-1])
        if len(lines) - before - after >= max(grey.shape[axis] / 8, 8):
            bounds[axis] = [bounds[axis][0] + before, bounds[axis][1] - after]
    return slice(*bounds[0]), slice(*bounds[1])


def _plain_lines(lines: Array) -> int:
    """How many of the first lines have the level of the very first. 0 if all do."""
    return _lines_near(lines, int(median(lines[0].astype(np.float32))))


@compiled()
def _lines_near(lines: Array, level: int) -> int:
    for number in range(len(lines)):
        near = 0
        for value in lines[number]:
            near += int(abs(np.int64(value) - level) <= _MARGIN_LEVELS)
        if near / lines.shape[1] < _MARGIN_SHARE:
            return number
    return 0


def _keypoints(grey: Image) -> tuple[Array, Array]:
    """The strongest, in the unit square, and their RootSIFT descriptors."""
    import cv2

    # Halfway to a square, so that neither squashing nor cropping to another shape distorts a patch much.
    stretch = np.clip(grey.shape[1] / grey.shape[0], 1 / 16, 16) ** 0.25
    size = round(_SIDE * stretch), round(_SIDE / stretch)
    working = cv2.normalize(resized(grey, *size), None, 0, 255, cv2.NORM_MINMAX)
    points, descriptors = strongest_keypoints(working, KEYPOINTS, _LEAST_CONTRAST)
    descriptors = np.rint(_BYTE_LENGTH * descriptors)
    return (points + 0.25) / size, np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True).clip(1))


@cache
def _hashing() -> tuple[Array, Array]:
    """A mean, and 128 directions. Scenes of overlapping discs have about the statistics of photos."""
    random = np.random.default_rng(0)
    x = np.vstack([_keypoints(_dead_leaves(random))[1] for _ in range(_SCENES)])
    x = np.vstack([x, x[:, _MIRRORED]])
    variances, axes = np.linalg.eigh(np.cov(x.T))
    # As a function of the covariance, it does not depend on the signs that a machine gives the axes.
    whitening = axes * (variances.clip(0) ** 0.5 / (variances + variances[-_NOISE_RANK])) @ axes.T
    halves = []
    for sign in (1, -1):
        directions = random.standard_normal((128, 64))
        left, _, right = np.linalg.svd(directions + sign * directions[_MIRRORED], full_matrices=False)
        halves.append(whitening @ left @ right)
    return x.mean(axis=0), np.hstack(halves).astype(np.float32)


def _dead_leaves(random: np.random.Generator) -> Image:
    import cv2

    scene = np.full((2 * _SIDE, 2 * _SIDE), 128, np.uint8)
    for x, y, size, flatness, angle, level in random.random((_DISCS, 6)):
        radius = min(6 / (size + 1e-3) ** 0.7, _SIDE / 2)
        centre, axes = (int(x * 2 * _SIDE), int(y * 2 * _SIDE)), (int(radius), int(radius * flatness) + 1)
        cv2.ellipse(scene, centre, axes, 180 * angle, 0, 360, int(255 * level), cv2.FILLED)
    return scene
