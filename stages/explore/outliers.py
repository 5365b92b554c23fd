"""Images that lie far from all others."""

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.explore.landmarks import Surroundings
from pictier.stages.index import ExactIndex

_SHORTLIST = 500
_OUTLIER_NEIGHBOURS = 3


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
