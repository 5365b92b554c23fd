"""Whether two images whose vectors lie very close are one picture, or two pictures of one kind."""

from collections.abc import Callable, Sequence

import numpy as np

from pictier.stages.arrays import Array, Ids, unit_length
from pictier.stages.explore.edit_detection import Preview

# The correlation of two coarse thumbnails that a shift, a slight crop or a mirror leaves.
_LEAST_CORRELATION = 0.8
_SIDE = 8


def plainly_differ(previews: Callable[[Ids], Sequence[bytes | None]], pairs: Ids) -> Array:
    """(M,) bool for pairs of rows (M, 2), given the `previews` of any rows. Where one is None, they don't."""
    rows, places = np.unique(pairs, return_inverse=True)
    a, b = np.array(list(map(_thumbnail, previews(rows))))[places.reshape(-1, 2).T]
    likeness = np.maximum((a * b).sum(axis=(1, 2)), (a * b[..., ::-1]).sum(axis=(1, 2)))
    return np.asarray(likeness < _LEAST_CORRELATION)


def _thumbnail(preview: bytes | None) -> Array:
    if preview is None:
        return np.full((_SIDE, _SIDE), np.nan)
    cells = Preview(preview).vector.reshape(_SIDE, 2, _SIDE, 2).mean(axis=(1, 3), dtype=np.float64).ravel()
    return unit_length(cells - cells.mean()).reshape(_SIDE, _SIDE)
