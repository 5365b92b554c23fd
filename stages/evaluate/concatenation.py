"""The baseline that joins two descriptors into one."""

from typing import Self

import numpy as np

from pictier.stages.arrays import Vectors, blocks
from pictier.stages.estimator import Estimator

_BLOCK_VALUES = 1 << 20


class Concatenation(Estimator):
    """As they are, the descriptor on the larger scale decides every distance.

    `balanced` scales each to a total variance of 1, so both add the same to the mean squared distance.
    """

    version = 1

    def __init__(self, balanced: bool = False) -> None:
        self.balanced = balanced

    def fit(self, a: Vectors, b: Vectors) -> Self:
        self.scales_ = np.array([1 / (_spread(x) or 1) if self.balanced else 1 for x in (a, b)], np.float32)
        return self

    def transform(self, a: Vectors, b: Vectors) -> Vectors:
        """(N, A) and (N, B) -> (N, A + B) float32."""
        joined = np.concatenate([a, b], axis=1, dtype=np.float32)
        joined *= np.repeat(self.scales_, [a.shape[1], b.shape[1]])
        return joined


def _spread(x: Vectors) -> float:
    """The root mean squared distance from the mean, without a float64 copy of all of `x`."""
    mean = x.mean(axis=0, dtype=np.float64)
    step = max(1, _BLOCK_VALUES // x.shape[1])
    squares = sum(np.square(x[rows] - mean).sum() for rows in blocks(len(x), step))
    return float(np.sqrt(squares / len(x)))
