"""A few images that stand for all: the ones to label first."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, places_in_groups
from pictier.stages.codebook import Pca, lloyd
from pictier.stages.codebook.norms import unit_length
from pictier.stages.codebook.words.assignment import means_by_label
from pictier.stages.index import ExactIndex

_DIRECTIONS = 64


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
