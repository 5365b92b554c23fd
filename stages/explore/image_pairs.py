"""Which pairs of images to match: each image's nearest, and as few more as join all into one graph."""

from collections.abc import Callable

import numpy as np

from pictier.stages.arrays import Array, Ids, blocks, component_labels

# Gives at least `depth` nearest images for some rows, or all of them: distances and rows, with -1 for none.
Nearest = Callable[[Ids, int], tuple[Array, Ids]]

_RESULTS_AT_ONCE = 2**22
_MOST_QUERIES_AT_ONCE = 4096  # their vectors are in memory together


def connected_pairs(count: int, k: int, nearest: Nearest) -> Ids:
    """(M, 2) rows of `count` images, sorted, with each pair once and the lower row first.

    Each image is paired with its `k` nearest. A reconstruction can't cross from one connected part of that
    graph to another. So, while there are several, each part but the largest is treated as an image was: it
    gets its `k` nearest pairs with images outside it. With k = 1, that is Borůvka's minimum spanning tree.
    """
    pairs, parts = np.empty((0, 2), np.int64), np.arange(count)
    asked = parts
    while parts.any():
        pairs = np.unique(np.vstack([pairs, np.sort(_links(asked, parts, k, nearest))]), axis=0)
        parts = component_labels(count, pairs)
        asked = np.flatnonzero(parts != np.bincount(parts).argmax())
    return pairs


def _links(asked: Ids, parts: Ids, k: int, nearest: Nearest) -> Ids:
    """For each part that has images among the `asked`, its k shortest pairs with other parts."""
    depths, found = np.bincount(parts)[parts[asked]] + k, []
    # One depth serves parts of about one size, so that a large part does not slow the many small ones.
    for size in np.unique(sizes := np.ceil(np.log2(depths))):
        rows, depth = asked[sizes == size], int(depths[sizes == size].max())
        for block in blocks(len(rows), max(1, min(_MOST_QUERIES_AT_ONCE, _RESULTS_AT_ONCE // depth))):
            distances, others = nearest(some := rows[block], depth)
            is_outside = (others >= 0) & (parts[others] != parts[some, None])
            query, place = np.nonzero(is_outside & (is_outside.cumsum(axis=1) <= k))
            found.append((some[query], others[query, place], distances[query, place]))
    starts, ends, lengths = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((lengths, parts[starts]))
    owners = parts[starts[order]]
    kept = order[np.arange(len(order)) - np.searchsorted(owners, owners) < k]
    return np.column_stack([starts[kept], ends[kept]])
