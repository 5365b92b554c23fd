"""Quick tests of two images as they lie: whether they show one picture, wholly or for the most part."""

import numpy as np
import PIL.Image

from pictier.stages.arrays import Array, Image

# Enough pixels for two screenshots to differ by a word, and two skies by their stars.
COMPARED_SIDE = 2048

_FEWEST_HALVED_PIXELS = 32 * 32  # a smaller image is compared at its full size
_PATCH = 4  # pixels wide
_FLAT_LEVELS = 2  # the range within which two flat images must stay
# What may change: as a share of the contrast, or in grey levels.
_WHOLE_SHARE, _TINY_WHOLE_SHARE, _WHOLE_COLOUR_LEVELS = 0.2, 0.06, 3
_PATCH_SHARE, _PATCH_LEVELS, _PATCH_COLOUR_LEVELS = 0.5, 15, 25
_ROUNDING_LEVELS, _FAINT_SHARE = 0.6, 0.5  # see `allowed_error`
# Of the patches with more contrast than these levels, this share must agree, within a share of that contrast
# and some levels. Chosen so that no two of five_domains' tuning photos, Fashion-MNIST or the digits pass.
_TEXTURE_LEVELS, _LEAST_AGREEING = 3, 0.6
_AGREEING_SHARE, _AGREEING_LEVELS = 0.08, 2
_FEWEST_PIXELS, _LARGEST_SIDE = 24 * 24, 512  # of the images in which that is tested


def is_unedited(a: Image, b: Image) -> bool:
    """They must agree as a whole and in every patch."""
    height, width = np.minimum(np.minimum(a.shape[:2], b.shape[:2]), COMPARED_SIDE).tolist()
    tiny = height * width < _FEWEST_HALVED_PIXELS
    # At half the coarser one's resolution, little is left of those changes.
    size = (width, height) if tiny else (max(1, width // 2), max(1, height // 2))
    first, second = _ycbcr(a, size), _ycbcr(b, size)
    difference = first - second
    contrast = min(first[..., 0].std(), second[..., 0].std())
    if not contrast:
        return not difference.any() and all(
            np.ptp(image, axis=(0, 1)).max() <= _FLAT_LEVELS for image in (a, b)
        )

    squares, colour = np.square(difference[..., 0]), difference[..., 1:]
    if np.sqrt(squares.mean()) > (_TINY_WHOLE_SHARE * contrast if tiny else allowed_error(contrast)):
        return False
    patch_contrast = patch_deviations((first[..., 0] + second[..., 0]) / 2)
    return bool(
        (patch_means(squares) <= np.square(_PATCH_SHARE * patch_contrast + _PATCH_LEVELS)).all()
        and np.abs(colour.mean(axis=(0, 1))).max() <= _WHOLE_COLOUR_LEVELS
        and np.abs(patch_means(colour)).max() <= _PATCH_COLOUR_LEVELS
    )


def is_mostly_unedited(a: Image, b: Image) -> bool:
    """Most of their texture agrees more closely than two photos would. A plain background proves nothing."""
    height, width = np.minimum(np.minimum(a.shape[:2], b.shape[:2]), _LARGEST_SIDE).tolist()
    if height * width < _FEWEST_PIXELS:
        return False
    first, second = (_ycbcr(image, (-(-width // 2), -(-height // 2)))[..., 0] for image in (a, b))
    contrast = np.maximum(patch_deviations(first), patch_deviations(second))
    agrees = patch_means(np.abs(first - second)) <= _AGREEING_SHARE * contrast + _AGREEING_LEVELS
    textured = contrast > _TEXTURE_LEVELS
    return bool(np.count_nonzero(agrees & textured) > _LEAST_AGREEING * np.count_nonzero(textured))


def allowed_error(contrast: float) -> float:
    """In a faint picture, rounding and compression change more than their usual share."""
    return min(_WHOLE_SHARE * contrast + _ROUNDING_LEVELS, _FAINT_SHARE * contrast)


def patch_means(planes: Array) -> Array:
    import cv2

    return cv2.blur(np.ascontiguousarray(planes), (_PATCH, _PATCH))


def patch_deviations(plane: Array) -> Array:
    return np.sqrt(np.abs(patch_means(plane**2) - patch_means(plane) ** 2))


def _ycbcr(image: Image, size: tuple[int, int]) -> Array:
    resized = PIL.Image.fromarray(image).resize(size, PIL.Image.Resampling.BILINEAR)
    return np.asarray(resized.convert("YCbCr"), np.float32)
