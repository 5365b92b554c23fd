"""Near-duplicates among all images, without comparing every pair."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Vectors
from pictier.stages.connectivity import linked_groups
from pictier.stages.explore.landmarks import NEIGHBOURS, Surroundings
from pictier.stages.index import ExactIndex, neighbours_within

# Chosen on five_domains with GIST. Ratios of distances hold at any descriptor's scale.
_NEIGHBOUR_RATIO = 0.35
_LANDMARK_RATIO = 0.1
_COLLECTION_RATIO = 0.04
_COMPARED_TWINS = 3  # of each image, among the earlier ones


class Twins(NamedTuple):
    closeness: float  # 0 for exact copies, 1 at the limit
    row: int
    other: int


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
            distances, ids = neighbours_within(x[cell], NEIGHBOURS, ExactIndex())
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
    pairs = np.array([pair for _, *pair in sorted(twins)], np.int64).reshape(-1, 2)
    groups = linked_groups(pairs.max(initial=0) + 1, pairs)
    sets: dict[int, list[int]] = {group: [] for group in groups[pairs[:, 0]].tolist()}
    for row in np.unique(pairs).tolist():
        sets[groups[row]].append(row)
    return list(sets.values())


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
