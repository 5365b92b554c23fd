"""How typical an image is of its category."""

from collections.abc import Callable

import numpy as np

from pictier.stages.arrays import Ids, Vectors, blocks

_ROWS_AT_ONCE = 2048


def most_typical_first(vectors_of: Callable[[Ids], Vectors], members: Ids) -> Ids:
    """Typical is near the members' mean."""
    parts = [members[part] for part in blocks(len(members), _ROWS_AT_ONCE)]
    mean = np.sum([vectors_of(part).sum(axis=0, dtype=np.float64) for part in parts], axis=0) / len(members)
    distances = [np.linalg.norm(vectors_of(part) - mean.astype(np.float32), axis=1) for part in parts]
    return members[np.argsort(np.concatenate(distances), kind="stable")]
