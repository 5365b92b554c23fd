"""Nested partitions of the same images, from coarse to fine."""

from collections.abc import Sequence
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

    def broadest(self) -> Ids:
        """The coarsest tier that divides the images, or else the default one."""
        return next(
            (tier for tier in self.categories[: self.default] if (tier != tier[0]).any()), self.labels
        )

    def finest_of_size(self, size: int) -> Ids:
        """Of the tiers down to the default one, the finest where most images have a category of that size."""
        for tier in self.categories[self.default : 0 : -1]:
            if len(tier) and np.median(np.bincount(tier + 1)[tier + 1]) >= size:  # -1 is no category yet
                return tier
        return self.broadest()

    def take(self, rows: Ids | list[int]) -> "Tiers":
        return Tiers(self.categories[:, rows], self.default)

    def largest_first(self) -> "Tiers":
        """Each tier numbered from 0 by size, with no gaps."""
        ranks = (np.argsort(-np.bincount(tier), kind="stable").argsort()[tier] for tier in self.categories)
        return Tiers(np.array(list(ranks)), self.default)


def joined_branches(trunk: Tiers, branches: Sequence[tuple[Ids, Tiers]], keep_default: bool) -> Tiers:
    """The trunk's tiers, and below them those of each of its finest categories, given with its rows.

    The branches' default tiers lie side by side, and are the default unless the trunk's is kept. A branch
    with fewer tiers than another stays whole for longer above that one, and is not divided further below.
    """
    above = max(branch.default for _, branch in branches)
    below = max(len(branch.categories) - branch.default for _, branch in branches)
    categories, first = np.empty((above + below, trunk.categories.shape[1]), np.int64), 0
    for rows, branch in branches:
        whole = np.zeros((above - branch.default, len(rows)), np.int64)
        own = np.vstack([whole, branch.categories])
        categories[:, rows] = first + own[np.arange(len(categories)).clip(max=len(own) - 1)]
        first += own.max() + 1
    numbered = [np.unique(tier, return_inverse=True)[1] for tier in categories]
    default = trunk.default if keep_default else len(trunk.categories) + above
    return Tiers(np.vstack([trunk.categories, *numbered]), default)
