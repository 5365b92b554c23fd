"""Edge-VLAD's edge test, for any kind of local feature: which points lie near a Canny edge.

Points are (n, 2): x and y, in pixels. OpenCV is imported where it is used, as that takes a while.
"""

import numpy as np

from pictier.stages.arrays import Array, Image
from pictier.stages.errors import PictierError

EDGE_COLOURS = "Edges are white. Orange keypoints are near an edge and are kept. Blue keypoints are dropped."

_CANNY_THRESHOLDS = (100, 200)


def check_edge_distance(distance: object) -> None:
    if not (isinstance(distance, int | float) and distance >= 0):
        raise PictierError(f"edge_distance={distance!r} must be a number, 0 or more")


def near_edges(image: Image, points: Array, distance: float) -> Array:
    """(n,) bool: whether each point is within `distance` pixels of an edge."""
    import cv2

    x, y = pixels_at(points, image).T
    return cv2.distanceTransform(~_edges(image), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[y, x] <= distance


def edge_drawing(image: Image, points: Array, distance: float) -> Image:
    """The image, dimmed, with its edges and the points in `EDGE_COLOURS`."""
    import cv2

    drawing, kept = image // 2, near_edges(image, points, distance)
    drawing[_edges(image) > 0] = 255
    for chosen, colour in ((~kept, (86, 180, 233)), (kept, (255, 140, 0))):
        for centre in pixels_at(points[chosen], image).tolist():
            cv2.circle(drawing, centre, max(2, max(image.shape[:2]) // 250), colour, 1, cv2.LINE_AA)
    return drawing


def pixels_at(points: Array, image: Array) -> Array:
    """(n, 2): the column and row of each point's pixel."""
    return np.clip(np.rint(points), 0, np.array(image.shape[1::-1]) - 1).astype(int)


def _edges(image: Image) -> Array:
    import cv2

    return cv2.Canny(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), *_CANNY_THRESHOLDS)
