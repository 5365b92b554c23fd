"""A pretrained vision transformer's patch tokens as a local feature."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pictier.stages.arrays import Array, Image, unit_length
from pictier.stages.errors import PictierError, check_choice, check_count
from pictier.stages.estimator import Estimator
from pictier.stages.extract.edges import EDGE_COLOURS, check_edge_distance, edge_drawing, near_edges
from pictier.stages.extract.pretrained.patch_layout import patch_layout
from pictier.stages.extract.pretrained.pretrained_model import Pretrained
from pictier.stages.protocols import Drawing, Keypoints

SAMPLINGS = ("dense", "edges", "pyramid")


class Patches(Estimator):
    """A vision transformer's patch tokens as a local feature. Each token is scaled to unit length.

    Parameters
    ----------
    model : Pretrained
        A `Dinov2`, or any other vision transformer. It also prepares the images.
    layer : int
        The layer whose output is taken. 1 is the first, and -1 is the last.
    sampling : {"dense", "edges", "pyramid"}
        Whether to take all patches, those whose centre is near an edge, or a coarser grid of them.
    edge_distance : float
        The sampling "edges" keeps the patches whose centre is within this many pixels of a Canny edge, in
        the image as the model sees it.
    halvings : int
        How often the sampling "pyramid" averages the tokens in blocks of two by two.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from pictier.stages.extract import Dinov2, Patches
    >>> patches = Patches(Dinov2(), layer=9)
    >>> temple, flower = patches.detect(load_sample_images().images)  # doctest: +SKIP
    >>> temple.descriptors.shape  # doctest: +SKIP
    (256, 384)
    """

    version = 1
    uses_all_cores = True

    def __init__(
        self,
        model: Pretrained,
        layer: int = -1,
        sampling: str = "dense",
        edge_distance: float = 2,
        halvings: int = 1,
    ) -> None:
        self.model = model
        self.layer = layer
        self.sampling = sampling
        self.edge_distance = edge_distance
        self.halvings = halvings

    @property
    def min_side(self) -> int | None:
        return self.model.min_side

    @property
    def dimensions(self) -> int:
        return patch_layout(self.model.files()).width

    @property
    def layer_number(self) -> int:
        """`layer`, counted from 1."""
        layers = patch_layout(self.model.files()).layers
        if isinstance(self.layer, bool) or abs(self.layer) not in range(1, layers + 1):
            raise PictierError(
                f"layer={self.layer} does not exist in {self.model.title}. "
                f"Choose from 1 to {layers}, or from -1 for the last to -{layers}."
            )
        return self.layer if self.layer > 0 else layers + 1 + self.layer

    def check(self) -> None:
        check_choice("sampling", self.sampling, SAMPLINGS)
        check_edge_distance(self.edge_distance)
        check_count("halvings", self.halvings, 0)
        check_count("layer", self.layer_number)

    def identity(self) -> dict[str, Any]:
        return (
            self.get_params(deep=False) | self.model.identity() | {"model": None, "layer": self.layer_number}
        )

    def detect(self, images: Sequence[Image]) -> Iterator[Keypoints]:
        """Compute each image's patch tokens, with the positions of the patches' centres.

        Parameters
        ----------
        images : sequence of ndarray of shape (height, width, 3)
            RGB images as uint8. The tokens of all of them are held in memory at once.

        Returns
        -------
        iterator of Keypoints
            The features of each image in turn.
        """
        self.check()
        found = map(self._keypoints, self.model.tokens(images, self.layer_number))
        return map(self._on_edges, found, self.model.as_seen(images)) if self.sampling == "edges" else found

    def shrink(self, image: Image) -> Image:
        return self.model.shrink(image)

    def drawings(self) -> dict[str, Drawing]:
        """Which patches the edge test keeps, if it is used."""
        return {"edges": Drawing(self._draw_edges, EDGE_COLOURS)} if self.sampling == "edges" else {}

    def _keypoints(self, tokens: Array) -> Keypoints:
        centres, tokens = _centres(*tokens.shape[:2]), tokens.astype(np.float32)
        if self.sampling == "pyramid":
            block = 2 ** min(self.halvings, max(tokens.shape[:2]).bit_length())
            centres, tokens = _block_means(centres, block), unit_length(_block_means(tokens, block))
        return Keypoints(centres.reshape(-1, 2), tokens.reshape(-1, tokens.shape[2]))

    def _on_edges(self, found: Keypoints, seen: Image) -> Keypoints:
        kept = near_edges(seen, _in_pixels(found.positions, seen), self.edge_distance)
        return Keypoints(found.positions[kept], found.descriptors[kept])

    def _draw_edges(self, image: Image) -> Image:
        (seen,) = self.model.as_seen([image])
        centres = _centres(*patch_layout(self.model.files()).grid(seen.shape)).reshape(-1, 2)
        return edge_drawing(seen, _in_pixels(centres, seen), self.edge_distance)


def _centres(rows: int, columns: int) -> Array:
    """(rows, columns, 2): each patch's x and y, as shares of the width and height."""
    return np.stack(
        np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows), axis=-1
    )


def _in_pixels(positions: Array, image: Image) -> Array:
    """A patch of an even side has four middle pixels. This is the lower right one, in every patch."""
    return np.floor(positions * image.shape[1::-1] + 0.25)


def _block_means(grid: Array, block: int) -> Array:
    """Over the first two axes. Blocks at the far borders may be smaller."""
    for axis in (0, 1):
        parts = np.split(grid, range(block, grid.shape[axis], block), axis)
        grid = np.stack([part.mean(axis) for part in parts], axis)
    return grid
