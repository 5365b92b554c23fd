"""Lays one image over another, to a fraction of a pixel."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Image
from pictier.stages.explore.copies.poses import area_of, to_pixels
from pictier.stages.explore.copies.signature import resized

_RESOLUTION = 0.6  # of the coarser image's, at which little is left of compression and resampling
_BLUR = 0.7  # in pixels, which hides what is left of the error of alignment
_DETAIL_BOX, _FAINT_LEVELS = (9, 9), 4  # contrast is evened out over this box, down to these levels
_STEPS, _LEAST_GAIN = 10, 1e-3  # ECC stops after so many steps, or once its correlation gains less
_RIM = 2  # pixels that resampling mixes with what lies beyond


class AlignedPair(NamedTuple):
    """In the second image's frame."""

    a: Array  # float32 RGB
    b: Array
    inside: Array  # where both have pixels


def refined(a: Image, b: Image, pose: Array, side: int) -> tuple[float, Array]:
    """Their details' best correlation, and the pose for it, by ECC (Evangelidis and Psarakis, 2008)."""
    import cv2

    a, b = _alike_in_scale(
        cv2.cvtColor(a, cv2.COLOR_RGB2GRAY), cv2.cvtColor(b, cv2.COLOR_RGB2GRAY), pose, side
    )
    # Well inside both, as the edge of a border would outweigh the picture.
    moved, inside = _moved(a, b, pose, _RIM + min(b.shape) // 40)
    start, criteria = (
        np.eye(2, 3, dtype=np.float32),
        (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, _STEPS, _LEAST_GAIN),
    )
    try:
        details = _detail(b, inside), _detail(moved, inside)
        correlation, warp = cv2.findTransformECC(*details, start, cv2.MOTION_AFFINE, criteria, None, 3)
        return correlation, _to_unit(b) @ np.linalg.inv(np.vstack([warp, [0, 0, 1]])) @ to_pixels(b) @ pose
    except (cv2.error, np.linalg.LinAlgError):  # they have nothing in common
        return 0, pose


def resemblance(a: Image, b: Image, pose: Array) -> float:
    """The correlation of two grey thumbnails' details, as they lie."""
    if area_of(pose) < 1:
        a, b, pose = b, a, np.linalg.inv(pose)
    side = max(8, round(len(b) / area_of(pose) ** 0.5))
    moved, inside = _moved(a, b := resized(b, side, side), pose, 1)
    first, second = _detail(moved, inside), _detail(b, inside)
    return float((first * second).sum() / (np.sqrt((first**2).sum() * (second**2).sum()) + 1e-6))


def overlaid(a: Image, b: Image, pose: Array, side: int) -> AlignedPair:
    import cv2

    a, b = _alike_in_scale(a, b, pose, side)
    moved, inside = _moved(a, b, pose, _RIM)
    first, second = (cv2.GaussianBlur(image.astype(np.float32), (0, 0), _BLUR) for image in (moved, b))
    return AlignedPair(first, second, inside > 0)


def sharply_overlaid(a: Image, b: Image, pose: Array) -> tuple[Image, Image, Array]:
    """With all the detail that both have: the first in the second's frame, the second, and the overlap."""
    a, b = _alike_in_scale(a, b, pose, max(b.shape), resolution=1)
    moved, inside = _moved(a, b, pose, _RIM)
    return moved, b, inside > 0


def _to_unit(image: Image) -> Array:
    return np.linalg.inv(to_pixels(image))


def _alike_in_scale(
    a: Image, b: Image, pose: Array, side: int, resolution: float = _RESOLUTION
) -> tuple[Image, Image]:
    """Along each axis, no finer than either. The second has at most `side`² pixels."""
    spanned = np.linalg.norm(np.array(a.shape[1::-1])[:, None] * np.linalg.inv(pose)[:2, :2], axis=0)
    size = resolution * np.minimum(b.shape[1::-1], spanned)
    size *= min(1, side / size.prod() ** 0.5)
    a_size = np.minimum(np.linalg.norm(size[:, None] * pose[:2, :2], axis=0), a.shape[1::-1])
    first, second = (np.rint(each).clip(8).astype(int).tolist() for each in (a_size, size))
    return resized(a, *first), resized(b, *second)


def _moved(a: Image, b: Image, pose: Array, rim: int) -> tuple[Image, Array]:
    """a in b's frame, and a mask of the overlap without its rim."""
    import cv2

    warp, size = (to_pixels(b) @ pose @ _to_unit(a))[:2], b.shape[1::-1]
    moved = cv2.warpAffine(a, warp, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    inside = cv2.warpAffine(np.ones(a.shape[:2], np.uint8), warp, size, flags=cv2.INTER_NEAREST)
    return moved, cv2.erode(inside, np.ones((2 * rim + 1,) * 2, np.uint8), borderValue=0)


def _detail(grey: Image, inside: Array) -> Array:
    """Of even contrast, so that neither a change of tone nor a caption weighs much."""
    import cv2

    def around(plane: Array) -> Array:
        return cv2.blur(plane, _DETAIL_BOX)

    weights = inside.astype(np.float32)
    plane = (grey - around(grey * weights) / (around(weights) + 1e-6)) * weights
    return plane / (np.sqrt(np.abs(around(plane**2))) + _FAINT_LEVELS)
