"""Images that stand for others: a varied few to label first, and the most typical of a category."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks, places_in_groups, unit_length
from pictier.stages.codebook import Pca, lloyd
from pictier.stages.codebook.kmeans import means_by_label
from pictier.stages.index import ExactIndex

REPRESENTATIVES_VERSION = 1
_DIRECTIONS = 64

_ROWS_AT_ONCE = 2048


class Representative(NamedTuple):
    row: int
    stands_for: int  # images, itself included


def representatives(x: Vectors, categories: Ids, count: int, known: Array) -> list[Representative]:
    """The middles of k-means clusters, the largest first. Every category gets one before any gets a second.

    The `known` rows are never picked, and the clusters that they are in come last.
    """
    x = _evened(x)
    wanted = min(count + min(int(known.sum()), 4 * count), len(x))
    clusters = lloyd(x, wanted, restarts=3 if len(x) * wanted < 10**6 else 1).labels
    # A category that no cluster has a majority in still gets its turn.
    _, cells, sizes = np.unique(
        np.column_stack([clusters, categories]), axis=0, return_inverse=True, return_counts=True
    )
    distances = np.linalg.norm(x - means_by_label(x, cells, len(sizes))[cells], axis=1)

    rows = np.flatnonzero(~known)
    rows = rows[np.lexsort((distances[rows], cells[rows], -sizes[cells[rows]]))]
    is_covered = np.isin(clusters[rows], clusters[known])
    opens_category = (places_in_groups(categories[rows]) == 0) & ~np.isin(categories[rows], categories[known])
    order = np.lexsort(
        (places_in_groups(clusters[rows]) > 0, is_covered, places_in_groups(cells[rows]), ~opens_category)
    )
    picked = rows[order[:count]]
    if not len(picked):
        return []
    shares = np.bincount(ExactIndex().add(x[picked]).search(x, 1)[1].ravel(), minlength=len(picked)).clip(1)
    return sorted(map(Representative, picked.tolist(), shares.tolist()), key=lambda pick: -pick.stands_for)


def _evened(x: Vectors) -> Vectors:
    """Half whitened and of unit length, or the few strongest directions would get all the clusters."""
    if len(x) <= _DIRECTIONS:
        return x
    scores = Pca(min(_DIRECTIONS, x.shape[1])).fit(x).transform(x)
    scores /= np.sqrt(scores.std(axis=0)) + 1e-6
    return unit_length(scores)


def most_typical_first(vectors_of: Callable[[Ids], Vectors], members: Ids) -> Ids:
    """Typical is near the members' mean."""
    parts = [members[part] for part in blocks(len(members), _ROWS_AT_ONCE)]
    mean = np.sum([vectors_of(part).sum(axis=0, dtype=np.float64) for part in parts], axis=0) / len(members)
    distances = [np.linalg.norm(vectors_of(part) - mean.astype(np.float32), axis=1) for part in parts]
    return members[np.argsort(np.concatenate(distances), kind="stable")]
