"""Small retrieval sets whose relevance is no class: places, views of one scene, and views of one photo."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import DATA
from pictier.pipeline.datasets import list_images
from pictier.stages.arrays import Array, Image
from pictier.stages.extract import Loading, load_image

_FRAMES_APART = 2  # at most, for one place


class RetrievalSet(NamedTuple):
    queries: list[Image]
    database: list[Image]
    relevant: Array  # (queries, database) bool


def corridor() -> RetrievalSet:
    queries, database = (_loaded(list_images(DATA / "corridor" / side)) for side in ("query", "ref"))
    frames = np.arange(len(queries))
    return RetrievalSet(queries, database, abs(frames[:, None] - frames) <= _FRAMES_APART)


def scenes() -> RetrievalSet:
    """Every other photo of each walk is in the database. A query is a changed view of one of the rest."""
    paths, random = list_images(DATA / "scenes"), np.random.default_rng(0)
    images, rows = _loaded(paths), np.arange(len(paths))
    walks, asked = np.array([path.parent.name for path in paths]), np.repeat(rows[1::2], 3)
    relevant = (abs(asked[:, None] - rows[::2]) == 1) & (walks[asked, None] == walks[::2])
    return RetrievalSet([_view(images[row], random, 0.8) for row in asked], images[::2], relevant)


def views(folder: Path, count: int) -> RetrievalSet:
    """Two views of each of some photos, which overlap in part."""
    paths, random = list_images(folder), np.random.default_rng(0)
    images = _loaded([paths[row] for row in random.permutation(len(paths))[:count]])
    queries, database = ([_view(image, random, share) for image in images] for share in (0.45, 0.7))
    return RetrievalSet(queries, database, np.eye(count, dtype=bool))


def classes(folder: Path, count: int) -> RetrievalSet:
    """Relevant means in the same folder. A third of the photos are queries."""
    paths = list_images(folder)
    paths = [paths[row] for row in np.random.default_rng(0).permutation(len(paths))[:count]]
    images, labels, split = _loaded(paths), np.array([path.parent.name for path in paths]), count // 3
    return RetrievalSet(images[:split], images[split:], labels[:split, None] == labels[split:])


def _loaded(paths: list[Path]) -> list[Image]:
    return [load_image(path, Loading(), min_side=224) for path in paths]


def _view(image: Image, random: np.random.Generator, share: float) -> Image:
    """About that share of each side, from anywhere in the image, at a slant and in another light."""
    import cv2

    size, square = np.array(image.shape[1::-1]), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    corners = random.uniform(0, 1 - share, 2) + share * (square + random.uniform(-0.2, 0.2, (4, 2)))
    warp = cv2.getPerspectiveTransform(np.float32(corners.clip(0, 1) * size), np.float32(square * size))
    view = cv2.warpPerspective(image, warp, tuple(size.tolist()), borderMode=cv2.BORDER_REPLICATE) / 255
    lit = view ** random.uniform(0.6, 1.6) * random.uniform(0.75, 1.1, 3)
    return (255 * lit + random.normal(0, 3, view.shape)).clip(0, 255).astype(np.uint8)
