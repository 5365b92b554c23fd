"""Affine poses. A pose is a 3x3 affine map from one image to another, each taken as the unit square."""

from itertools import product

import numpy as np

from pictier.stages.arrays import Array, Image

Box = tuple[float, float, float, float]  # left, top, right and bottom, in the unit square
CORNERS = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]], np.float64)
_LEAST_AREA = 0.15  # of one image in the other
_LEAST_COMMON = 0.6  # of the smaller
# Whether to transpose, and then to flip across and down. The first leaves an image as it is.
TURNS = list(product((False, True), repeat=3))


def turned(image: Image, turn: int) -> Image:
    transposes, across, down = TURNS[turn]
    image = image.swapaxes(0, 1) if transposes else image
    return image[:: -1 if down else 1, :: -1 if across else 1]


def pose_of_turn(turn: int) -> Array:
    transposes, across, down = TURNS[turn]
    flips = np.array([[1 - 2 * across, 0, across], [0, 1 - 2 * down, down], [0, 0, 1]], np.float64)
    return flips[:, [1, 0, 2]] if transposes else flips


_TURN_POSES = np.array([pose_of_turn(turn) for turn in range(len(TURNS))])


def turn_near(pose: Array, tolerance: float) -> int | None:
    """The turn of the whole image that puts no corner farther from where the pose does."""
    is_near = np.abs((pose - _TURN_POSES) @ CORNERS.T).max(axis=(1, 2)) <= tolerance
    return int(is_near.argmax()) if is_near.any() else None


def apart(pose: Array, other: Array) -> float:
    return float(np.abs(CORNERS @ (pose - other).T).max())


def onto(box: Box | Array) -> Array:
    """The pose that puts the whole image on the box."""
    left, top, right, bottom = box
    return np.array([[right - left, 0, left], [0, bottom - top, top], [0, 0, 1]], np.float64)


def to_pixels(image: Image) -> Array:
    """From the unit square to OpenCV's coordinates, which count from the first pixel's centre."""
    height, width = image.shape[:2]
    return onto((-0.5, -0.5, width - 0.5, height - 0.5))


def footprint(pose: Array) -> Array:
    """(4, 2): the first image's outline in the second."""
    return (CORNERS @ pose.T)[:, :2].astype(np.float32)


def area_of(pose: Array) -> float:
    return abs(float(np.linalg.det(pose)))


def common_area(pose: Array, other: Array) -> float:
    """Of two footprints in one image."""
    import cv2

    # A little larger, as OpenCV fails on edges that coincide.
    larger = other @ onto((-1e-3, -1e-3, 1 + 1e-3, 1 + 1e-3))
    return float(cv2.intersectConvexConvex(1000 * footprint(pose), 1000 * footprint(larger))[0]) / 1e6


def overlaps(pose: Array) -> bool:
    """Enough for a copy or another frame."""
    if not np.isfinite(pose).all() or not _LEAST_AREA < (area := area_of(pose)) < 1 / _LEAST_AREA:
        return False
    return common_area(pose, np.eye(3)) >= _LEAST_COMMON * min(area, 1)


def in_pixels(pose: Array, size: tuple[int, int], other_size: tuple[int, int]) -> Array:
    """(2, 2): what it does to a step in pixels, between images of these widths and heights."""
    return np.diag(other_size) @ pose[:2, :2] / np.array(size)


def degrees_of(step: Array) -> float:
    """How far it turns an image clockwise, after mirroring it if it does."""
    step = step * [np.sign(np.linalg.det(step)), 1]
    return float(np.degrees(np.arctan2(step[1, 0] - step[0, 1], step[0, 0] + step[1, 1])))


def skew_of(step: Array) -> float:
    """The sine of how far it bends the right angle between the axes of the first image, or of the second."""
    return float(min(abs(u @ v) / (np.linalg.norm(u) * np.linalg.norm(v)) for u, v in (step, step.T)))
