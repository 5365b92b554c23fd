"""SIFT as a local feature: grey or colour; at keypoints, on a grid, on edges or on a lower pyramid level.

OpenCV is imported where it is used, so that a search by GIST does not wait for it.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from pictier.stages.arrays import Array, Image, Vectors
from pictier.stages.errors import check_choice, check_count
from pictier.stages.estimator import Estimator
from pictier.stages.extract.dense_sift import LENGTH, dense_sift, grid
from pictier.stages.extract.edges import (
    EDGE_COLOURS,
    check_edge_distance,
    edge_drawing,
    near_edges,
    pixels_at,
)
from pictier.stages.extract.loading.settings_and_limits import as_rgb
from pictier.stages.protocols import Drawing, Keypoints

SAMPLINGS = ("keypoints", "dense", "edges", "pyramid")
BACKENDS = ("native", "opencv")

# Rows give red against green, yellow against blue, and intensity; each spans 255 levels.
_OPPONENT = np.array([[1 / 2, -1 / 2, 0], [1 / 4, 1 / 4, -1 / 2], [1 / 3, 1 / 3, 1 / 3]], np.float32)
_OPPONENT_ZERO = np.array([128, 128, 0], np.float32)

_OPENCV_LENGTH = 512  # of its descriptors
_PATCH_PER_SIZE = 6  # its four cells are each 1.5 keypoint sizes wide
_FLAT_DEVIATION = 0.5  # grey levels: what rounding alone can give
_MOST_HALVINGS, _LEAST_LEVEL_SIDE = 3, 80

_Frames = Sequence[Any]  # of cv2.KeyPoint


class Sift(Estimator):
    """SIFT as a local feature, in grey or in colour.

    A descriptor has 128 values for each channel. Those have unit length, or less where the channel is flat.

    Parameters
    ----------
    colour : bool
        Whether to describe the three opponent colour channels, which gives 384 values.
    sampling : {"keypoints", "dense", "edges", "pyramid"}
        Where the features are taken: at difference-of-Gaussian keypoints, on a grid, at the keypoints near
        an edge, or at the keypoints of a halved image.
    root : bool
        Whether to use RootSIFT.
    backend : {"native", "opencv"}
        What computes dense SIFT. OpenCV is the slower one.
    patch : int
        The width of a dense patch, in pixels.
    step : int
        The distance between dense patches, in pixels.
    min_working_side : int or None
        A smaller image is first enlarged until its shorter side has this many pixels.
    max_working_side : int or None
        A larger image is first shrunk until its longer side has this many pixels.
    edge_distance : float
        The sampling "edges" keeps the keypoints within this many pixels of a Canny edge.
    halvings : int, optional
        How often the sampling "pyramid" halves the image. By default it leaves at least 80 pixels, and
        halves three times at most.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_image
    >>> from pictier.stages.extract import Sift
    >>> image = load_sample_image("china.jpg")[200:264, 200:264]
    >>> Sift(colour=True, sampling="dense").extract(image).shape
    (49, 384)
    """

    version = 1
    uses_all_cores = False

    def __init__(
        self,
        colour: bool = False,
        sampling: str = "keypoints",
        root: bool = False,
        backend: str = "native",
        patch: int = 16,
        step: int = 8,
        min_working_side: int | None = 48,
        max_working_side: int | None = 1024,
        edge_distance: float = 2,
        halvings: int | None = None,
    ) -> None:
        self.colour = colour
        self.sampling = sampling
        self.root = root
        self.backend = backend
        self.patch = patch
        self.step = step
        self.min_working_side = min_working_side
        self.max_working_side = max_working_side
        self.edge_distance = edge_distance
        self.halvings = halvings

    @property
    def min_side(self) -> int | None:
        return self.max_working_side

    @property
    def dimensions(self) -> int:
        return 3 * LENGTH if self.colour else LENGTH

    def check(self) -> None:
        check_choice("sampling", self.sampling, SAMPLINGS)
        check_choice("backend", self.backend, BACKENDS)
        check_count("patch", self.patch, 4)
        check_count("step", self.step)
        optional = {"min_working_side": 1, "max_working_side": self.min_working_side or 1, "halvings": 0}
        for name, least in optional.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        check_edge_distance(self.edge_distance)

    def identity(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def detect(self, images: Sequence[Image]) -> Iterator[Keypoints]:
        """Find each image's local features, with their positions.

        Parameters
        ----------
        images : sequence of ndarray of shape (height, width, 3)
            RGB images as uint8.

        Returns
        -------
        iterator of Keypoints
            The features of each image in turn.
        """
        return map(self._keypoints, images)

    def extract(self, image: Image) -> Vectors:
        """Compute one image's local descriptors.

        Parameters
        ----------
        image : ndarray of shape (height, width, 3)
            An RGB image as uint8.

        Returns
        -------
        ndarray of shape (n_features, 128) or (n_features, 384)
            The descriptors, as float32. A blank image has none.
        """
        return self._keypoints(image).descriptors

    def shrink(self, image: Image) -> Image:
        """Without the pixels that no sampling would see."""
        if max(image.shape[:2]) <= (self.max_working_side or np.inf):
            return image
        return Sift(min_working_side=None, max_working_side=self.max_working_side).working_image(image)

    def drawings(self) -> dict[str, Drawing]:
        """Which keypoints the edge test keeps, if it is used."""
        draw = partial(draw_edge_keypoints, feature=self)
        return {"edges": Drawing(draw, EDGE_COLOURS)} if self.sampling == "edges" else {}

    def working_image(self, image: Image) -> Image:
        """The image at the size at which it is described."""
        import cv2

        image = as_rgb(image)
        sides = image.shape[1], image.shape[0]
        scale = max(1, (self.min_working_side or 1) / min(sides))
        scale = min(scale, (self.max_working_side or np.inf) / max(sides))
        if scale != 1:
            size = [max(1, round(side * scale)) for side in sides]
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        if self.sampling == "pyramid":
            for _ in range(_halvings_for(image) if self.halvings is None else self.halvings):
                image = cv2.pyrDown(image)
        return image

    def _keypoints(self, image: Image) -> Keypoints:
        self.check()
        image = self.working_image(image)
        points, descriptors = self._on_grid(image) if self.sampling == "dense" else self._at_keypoints(image)
        if not descriptors.max(initial=0):
            points, descriptors = self._nothing()
        positions = (points + 0.5) / image.shape[1::-1]
        return Keypoints(positions, _root(descriptors) if self.root and len(points) else descriptors)

    def _nothing(self) -> tuple[Array, Vectors]:
        return np.empty((0, 2)), np.empty((0, self.dimensions), np.float32)

    def _on_grid(self, image: Image) -> tuple[Array, Vectors]:
        import cv2

        if min(image.shape[:2]) < self.patch:
            return self._nothing()
        channels = _opponent(image) if self.colour else _grey(image)[..., None].astype(np.float32)
        rows, columns = (grid(side, self.patch, self.step) for side in image.shape[:2])
        points = np.column_stack([np.tile(columns, len(rows)), rows.repeat(len(columns))])
        if self.backend == "native":
            return points, dense_sift(channels, self.patch, self.step)
        size = self.patch / _PATCH_PER_SIZE
        return points, _describe(channels, [cv2.KeyPoint(x, y, size, 0) for x, y in points.tolist()])

    def _at_keypoints(self, image: Image) -> tuple[Array, Vectors]:
        import cv2

        grey = _grey(image)
        if self.colour:
            keypoints = cv2.SIFT_create().detect(grey)
        else:
            keypoints, of_grey = cv2.SIFT_create().detectAndCompute(grey, None)
        if not keypoints:
            return self._nothing()
        descriptors = _describe(_opponent(image), keypoints) if self.colour else of_grey / _OPENCV_LENGTH
        points = _points(keypoints)
        kept = near_edges(image, points, self.edge_distance) if self.sampling == "edges" else slice(None)
        return points[kept], descriptors[kept]


def draw_edge_keypoints(image: Image, feature: Sift) -> Image:
    """On the working image, dimmed."""
    import cv2

    image = feature.working_image(image)
    return edge_drawing(image, _points(cv2.SIFT_create().detect(_grey(image))), feature.edge_distance)


def _halvings_for(image: Image) -> int:
    return int(np.clip(np.log2(min(image.shape[:2]) / _LEAST_LEVEL_SIDE), 0, _MOST_HALVINGS))


def _grey(image: Image) -> Array:
    import cv2

    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _opponent(image: Image) -> Array:
    import cv2

    return cv2.transform(image.astype(np.float32), np.column_stack([_OPPONENT, _OPPONENT_ZERO]))


def _points(keypoints: _Frames) -> Array:
    """(n, 2): each keypoint's x and y, in pixels."""
    import cv2

    return np.reshape(cv2.KeyPoint_convert(keypoints), (-1, 2))


def _describe(channels: Array, keypoints: _Frames) -> Vectors:
    """OpenCV's descriptors on each of (H, W, C) channels, joined. It would blow a flat patch's noise up."""
    import cv2

    descriptors = np.zeros((len(keypoints), channels.shape[2], LENGTH), np.float32)
    centres = pixels_at(_points(keypoints), channels)
    reaches = np.ceil([keypoint.size * _PATCH_PER_SIZE / 2 for keypoint in keypoints]).astype(int)
    for channel, plane in enumerate(cv2.split(np.rint(channels).clip(0, 255).astype(np.uint8))):
        textured = _deviations(plane, centres, reaches) > _FLAT_DEVIATION
        if textured.any():
            descriptors[textured, channel] = cv2.SIFT_create().compute(plane, keypoints)[1][textured]
    return descriptors.reshape(len(keypoints), -1) / _OPENCV_LENGTH


def _deviations(plane: Array, centres: Array, reaches: Array) -> Array:
    """The standard deviation in a square around each centre."""
    import cv2

    left, top = np.maximum(centres - reaches[:, None], 0).T
    right, bottom = np.minimum(centres + reaches[:, None] + 1, plane.shape[::-1]).T
    mean, mean_square = (
        (sums[bottom, right] - sums[bottom, left] - sums[top, right] + sums[top, left])
        / ((right - left) * (bottom - top))
        for sums in cv2.integral2(plane, sdepth=cv2.CV_64F)
    )
    return np.sqrt(np.maximum(0, mean_square - mean**2))


def _root(descriptors: Vectors) -> Vectors:
    """In place: √(x / Σx) for each channel's 128 values x, at the length that x had."""
    parts = descriptors.reshape(-1, LENGTH)
    scale = np.einsum("ij,ij->i", parts, parts) / np.maximum(parts.sum(axis=1), np.float32(1e-12))
    parts *= scale[:, None]
    return np.sqrt(parts, out=parts).reshape(descriptors.shape)
