"""What the index knows of an image: a vector at each level, and whether it is featureless."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Vectors
from pictier.stages.index.featureless import Featureless
from pictier.stages.index.ranking import Pair


class Embeddings(NamedTuple):
    pair: Pair  # one array twice, if both levels have the same vectors
    featureless: Featureless

    @property
    def size(self) -> int:
        return len(self.pair[0])

    @property
    def by_level(self) -> list[Vectors]:
        return [self.pair[0]] if self.pair[0] is self.pair[1] else list(self.pair)

    def take(self, rows: Array | slice) -> "Embeddings":
        xs = [x[rows] for x in self.by_level]
        return Embeddings((xs[0], xs[-1]), self.featureless.take(rows))

    def set_apart(self, reaches: Sequence[float]) -> Pair:
        """The vectors, with featureless images beyond the reach of the others at each level."""
        xs = [self.featureless.set_apart(x, reach) for x, reach in zip(self.by_level, reaches, strict=True)]
        return xs[0], xs[-1]


def joined(parts: Sequence[Embeddings]) -> Embeddings:
    xs = [np.concatenate(level) for level in zip(*(part.by_level for part in parts), strict=True)]
    featureless = map(np.concatenate, zip(*(part.featureless for part in parts), strict=True))
    return Embeddings((xs[0], xs[-1]), Featureless(*featureless))


def comparable(reaches: Sequence[float], *groups: Embeddings) -> list[Pair]:
    """Each group's vectors, with any featureless images set apart alike in all."""
    if any(group.featureless.mask.any() for group in groups):
        return [group.set_apart(reaches) for group in groups]
    return [group.pair for group in groups]
