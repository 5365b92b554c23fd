"""Connected components."""

import numpy as np

from pictier.stages.arrays import Ids


def linked_groups(count: int, pairs: Ids) -> Ids:
    """(count,) numbers from 0, by first row, that are equal for the rows that (M, 2) pairs connect."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = np.asarray(pairs, np.int64).reshape(-1, 2).T
    links = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.int64)
