"""Images that lie far from all others."""

import numpy as np

from pictier.stages.arrays import Array

NEIGHBOURS = 5
_FEWEST_IMAGES = 20
_FENCE = 2.0
_MOST = 0.01


def outlier_scores(distances: Array) -> Array:
    """From (N, NEIGHBOURS) distances to the nearest others: above 0.5 for an outlier, and else 0.

    An outlier is beyond Tukey's fence, some interquartile ranges above the upper quartile. A long tail of
    varied images is no fault, so only the farthest hundredth count, or the farthest few of a small set.
    """
    if len(distances) < _FEWEST_IMAGES:
        return np.zeros(len(distances))
    remoteness = distances.mean(axis=1)
    low, high = np.percentile(remoteness, [25, 75])
    most = max(round(_MOST * len(distances)), min(5, len(distances) // 10))
    fence = max(high + _FENCE * (high - low), 1.1 * high, np.sort(remoteness)[-most - 1])
    return np.where(remoteness > fence, 1 - 0.5 * fence / remoteness.clip(1e-12), 0)
