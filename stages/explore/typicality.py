"""How typical an image is of its category."""

import numpy as np

from pictier.stages.arrays import Ids, Vectors

_BLOCK_VALUES = 1 << 22


def most_typical_first(x: Vectors, members: Ids) -> Ids:
    """Typical is near the members' mean."""
    blocks = np.array_split(members, 1 + len(members) * x.shape[1] // _BLOCK_VALUES)
    mean = np.sum([x[block].sum(axis=0, dtype=np.float64) for block in blocks], axis=0) / len(members)
    distances = np.concatenate(
        [np.linalg.norm(x[block] - mean.astype(np.float32), axis=1) for block in blocks]
    )
    return members[np.argsort(distances, kind="stable")]
