"""Nested partitions of the same images, from coarse to fine."""

from typing import NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Ids


class Tiers(NamedTuple):
    categories: Ids  # (T, N)
    default: int = 0

    @classmethod
    def single(cls, labels: Ids) -> Self:
        return cls(np.asarray(labels, np.int64)[None])

    @property
    def labels(self) -> Ids:
        return self.categories[self.default]

    def take(self, rows: Ids | list[int]) -> "Tiers":
        return Tiers(self.categories[:, rows], self.default)

    def largest_first(self) -> "Tiers":
        """Each tier numbered from 0 by size, with no gaps."""
        ranks = (np.argsort(-np.bincount(tier), kind="stable").argsort()[tier] for tier in self.categories)
        return Tiers(np.array(list(ranks)), self.default)
