"""Near-duplicates and outliers among all images, without comparing every pair.

Each image is measured against a fixed number of landmark images. Its nearest landmarks tell how crowded its
part of the space is, and a copy of it has nearly the same nearest landmarks.
"""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index import ExactIndex, neighbours_within

DUPLICATE_RATIO = 0.3

_LANDMARKS = 1000
_SPACING_RANK = 10
_CELLS = 3  # an image is compared with those that share one of this many nearest landmarks
_LINKS = 3
_SHORTLIST = 500
_OUTLIER_NEIGHBOURS = 3


class Surroundings(NamedTuple):
    spacing: Array  # (N,) distance to the tenth nearest landmark
    landmarks: Ids  # (N, _CELLS) the nearest ones


def surroundings(x: Vectors) -> Surroundings:
    landmarks = ExactIndex()
    landmarks.add(x[np.random.default_rng(0).permutation(len(x))[:_LANDMARKS]])
    distances, ids = landmarks.search(x, min(_SPACING_RANK, len(x)))
    return Surroundings(distances[:, -1], ids[:, :_CELLS])


def near_duplicates(x: Vectors, around: Surroundings) -> list[list[int]]:
    """Sets of rows that lie far closer together than their surroundings, the closest sets first.

    The test is a ratio of distances, so it holds at any descriptor's scale.
    """
    # An image without local features is all zeros, whatever it shows.
    rows = np.flatnonzero(x.any(axis=1))
    cells = around.landmarks[rows].ravel()
    members = np.repeat(rows, around.landmarks.shape[1])[np.argsort(cells, kind="stable")]
    links: list[tuple[float, int, int]] = []
    for cell in np.split(members, np.cumsum(np.bincount(cells))):
        if len(cell) < 2:
            continue
        distances, ids = neighbours_within(x[cell], min(_LINKS, len(cell) - 1), ExactIndex())
        limit = DUPLICATE_RATIO * np.minimum(around.spacing[cell, None], around.spacing[cell[ids]])
        own, rank = np.nonzero(distances <= limit)
        links += zip(
            distances[own, rank].tolist(), cell[own].tolist(), cell[ids[own, rank]].tolist(), strict=True
        )
    return _linked_sets(sorted(links))


def outliers(index: ExactIndex, x: Vectors, around: Surroundings, count: int) -> list[int]:
    """The rows farthest from their nearest neighbours in `index`, which holds x; the farthest first."""
    shortlist = np.argsort(-around.spacing, kind="stable")[:_SHORTLIST]
    distances, _ = index.search(x[shortlist], min(_OUTLIER_NEIGHBOURS + 1, len(x)))
    return shortlist[np.argsort(-distances.sum(axis=1), kind="stable")[:count]].tolist()


def _linked_sets(links: list[tuple[float, int, int]]) -> list[list[int]]:
    set_of: dict[int, list[int]] = {}
    for _, *pair in links:
        smaller, larger = sorted((set_of.setdefault(row, [row]) for row in pair), key=len)
        if smaller is not larger:
            larger += smaller
            set_of.update(dict.fromkeys(smaller, larger))
    return [sorted(rows) for rows in {id(rows): rows for rows in set_of.values()}.values()]
