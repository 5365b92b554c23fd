"""Near-duplicates and outliers among all images, without comparing every pair.

Each image is measured against a fixed number of landmark images. Its nearest landmarks tell how crowded its
part of the space is, and a copy of it has nearly the same nearest landmarks.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index import ExactIndex, neighbours_within

_LANDMARKS = 1000
_CELLS = 3  # an image is compared with those that share one of this many nearest landmarks
_NEIGHBOURS = 9
# Chosen on five_domains with GIST. Ratios of distances hold at any descriptor's scale.
_NEIGHBOUR_RATIO = 0.35
_LANDMARK_RATIO = 0.1
_COLLECTION_RATIO = 0.04
_COMPARED_TWINS = 3  # of each image, among the earlier ones
_SHORTLIST = 500
_OUTLIER_NEIGHBOURS = 3


class Surroundings(NamedTuple):
    spacing: Array  # (N,) distance to the tenth nearest landmark
    landmarks: Ids  # (N, _CELLS) the nearest ones


class Twins(NamedTuple):
    closeness: float  # 0 for exact copies, 1 at the limit
    row: int
    other: int


def surroundings(x: Vectors) -> Surroundings:
    landmarks = ExactIndex()
    landmarks.add(x[np.random.default_rng(0).permutation(len(x))[:_LANDMARKS]])
    distances, ids = landmarks.search(x, min(_NEIGHBOURS + 1, len(x)))
    return Surroundings(distances[:, -1], ids[:, :_CELLS])


def find_twins(x: Vectors, around: Surroundings) -> list[Twins]:
    """Pairs that lie far closer to each other than either does to its ninth neighbour.

    The ninth neighbour of a much-copied image is a copy too, so pairs that are closer still, on the scale
    of its landmarks or of the whole collection, also count.
    """
    cells = around.landmarks.ravel()
    members = np.repeat(np.arange(len(x)), around.landmarks.shape[1])[np.argsort(cells, kind="stable")]
    room, searched = around.spacing.copy(), []
    for cell in np.split(members, np.cumsum(np.bincount(cells))):
        if len(cell) > 1:
            distances, ids = neighbours_within(x[cell], _NEIGHBOURS, ExactIndex())
            room[cell] = np.minimum(room[cell], distances[:, -1])
            searched.append((cell, distances, cell[ids]))
    floor = np.maximum(_LANDMARK_RATIO * around.spacing, _COLLECTION_RATIO * np.median(around.spacing))
    reach = np.maximum(_NEIGHBOUR_RATIO * room, floor).clip(np.finfo(np.float32).tiny)
    twins: list[Twins] = []
    for cell, distances, others in searched:
        limits = np.minimum(reach[cell, None], reach[others])
        close = np.nonzero(distances <= limits)
        closeness = distances[close] / limits[close]
        twins += map(Twins, closeness.tolist(), cell[close[0]].tolist(), others[close].tolist())
    return twins


def linked_sets(twins: Iterable[Twins]) -> list[list[int]]:
    """The sets of rows that twins connect, the closest first."""
    set_of: dict[int, list[int]] = {}
    for _, *pair in sorted(twins):
        smaller, larger = sorted((set_of.setdefault(row, [row]) for row in pair), key=len)
        if smaller is not larger:
            larger += smaller
            set_of.update(dict.fromkeys(smaller, larger))
    return [sorted(rows) for rows in {id(rows): rows for rows in set_of.values()}.values()]


def copies_and_lookalikes(
    twins: Sequence[Twins], confirm: Callable[[list[tuple[int, int]]], list[bool]]
) -> tuple[list[list[int]], list[list[int]]]:
    """The sets that confirmed twins connect, and the sets that need the others. These may hold copies."""
    closest: dict[int, dict[int, float]] = {}
    for closeness, *pair in sorted(twins):
        earlier = closest.setdefault(max(pair), {})
        if len(earlier) < _COMPARED_TWINS:
            earlier.setdefault(min(pair), closeness)
    pairs = [(other, row) for row, earlier in closest.items() for other in earlier]
    copies = linked_sets(
        Twins(closest[row][other], other, row) for other, row in compress(pairs, confirm(pairs))
    )
    known = set(map(tuple, copies))
    return copies, [rows for rows in linked_sets(twins) if tuple(rows) not in known]


def outliers(index: ExactIndex, x: Vectors, around: Surroundings, count: int) -> list[int]:
    """Up to `count` rows unusually far from their neighbours in `index`, which holds x; the farthest first.

    Unusual is beyond Tukey's fence: the upper quartile plus 1.5 interquartile ranges, here of a sample.
    """

    def remoteness(rows: Ids) -> Array:
        return index.search(x[rows], min(_OUTLIER_NEIGHBOURS + 1, len(x)))[0].sum(axis=1)

    low, high = np.percentile(remoteness(np.random.default_rng(0).permutation(len(x))[:_SHORTLIST]), [25, 75])
    shortlist = np.argsort(-around.spacing, kind="stable")[:_SHORTLIST]
    distances = remoteness(shortlist)
    farthest = np.argsort(-distances, kind="stable")[:count]
    return shortlist[farthest[distances[farthest] > high + 1.5 * (high - low)]].tolist()
