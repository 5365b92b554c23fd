"""Which pairs of images to match: each image's nearest, and a few more that join all into one graph."""

import numpy as np

from pictier.stages.arrays import Ids, component_labels, places_in_groups
from pictier.stages.index.embeddings import Pair
from pictier.stages.index.fused_search import fused_search


def connected_pairs(images: Pair, k: int, l1: bool = False) -> Ids:
    """(M, 2) rows of both levels' vectors, sorted, with each pair once and the lower row first.

    Each image is paired with its `k` nearest. A reconstruction can't cross from one connected part of that
    graph to another. So, while there are several, each part but the largest is treated as an image was: it
    gets its `k` nearest pairs with images outside it. With k = 1, that is Borůvka's minimum spanning tree.
    """
    count = len(images[0])
    pairs, parts = np.empty((0, 2), np.int64), np.arange(count)
    rows, queries = parts, images
    while parts.any():
        distances, others = fused_search(images, queries, min(k, count), l1, parts[rows], parts)
        query, place = np.nonzero(others >= 0)
        order = np.lexsort((distances[query, place], parts[rows[query]]))
        links = np.column_stack([rows[query], others[query, place]])[order]
        shortest = links[places_in_groups(parts[links[:, 0]]) < k]
        codes = np.vstack([pairs, np.sort(shortest)]) @ [count, 1]  # numbers sort far faster than rows
        pairs = np.column_stack(np.divmod(np.unique(codes), count))
        parts = component_labels(count, pairs)
        rows = np.flatnonzero(parts != np.bincount(parts).argmax())
        of_objects = images[1][rows]
        queries = of_objects if images[0] is images[1] else images[0][rows], of_objects
    return pairs
