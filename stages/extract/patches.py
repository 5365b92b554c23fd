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
    """An image -> a unit vector for each patch of the model's grid.

    Parameters
    ----------
    model : a `Dinov2`, or any `Pretrained` that is a vision transformer. It prepares the images.
    layer : the one whose output is taken. 1 is the first, and -1 the last.
    sampling : "dense" gives all patches, and "edges" those whose centre is within `edge_distance` pixels of
        a Canny edge in the image as the model sees it. "pyramid" gives a coarser grid: each of `halvings`
        averages the tokens in blocks of two by two, so it needs no second pass through the model.

    >>> (found,) = Patches(Dinov2()).detect([image])
    >>> found.descriptors.shape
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
        """Each image's tokens (n, dimensions), with their centres. The model runs on all images at once."""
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
