"""Each image measured against a fixed number of landmark images, in place of all the others.

Its nearest landmarks tell how crowded its part of the space is, and a copy of it has nearly the same ones.
"""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index import ExactIndex

NEIGHBOURS = 9
_LANDMARKS = 1000
_CELLS = 3  # an image is compared with those that share one of this many nearest landmarks


class Surroundings(NamedTuple):
    spacing: Array  # (N,) distance to the tenth nearest landmark
    landmarks: Ids  # (N, _CELLS) the nearest ones


def surroundings(x: Vectors) -> Surroundings:
    landmarks = ExactIndex()
    landmarks.add(x[np.random.default_rng(0).permutation(len(x))[:_LANDMARKS]])
    distances, ids = landmarks.search(x, min(NEIGHBOURS + 1, len(x)))
    return Surroundings(distances[:, -1], ids[:, :_CELLS])
