"""The tiers as a tree of categories, each with its most typical images."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pictier.pipeline.report.best_setting import Gallery
from pictier.pipeline.report.category_samples import names_of
from pictier.stages.arrays import Ids
from pictier.stages.explore.representatives import most_typical_first

_IMAGES_A_BRANCH = 4


class TierNode(NamedTuple):
    tier: int
    number: int
    size: int
    names: list[tuple[str, float]]
    shown: list[int]  # rows of the gallery
    children: list["TierNode"]  # the largest first; none if it is not divided
    hidden: int  # smaller children that there is no room for


class TierTree(NamedTuple):
    counts: list[int]  # of each tier's categories
    default: int
    root: TierNode

    @property
    def rows(self) -> list[int]:
        return [row for branch in _walk(self.root) for row in branch.shown]


def tier_tree(gallery: Gallery, most_a_tier: int) -> TierTree | None:
    """Of each tier's largest categories. None if there is only one tier."""
    tiers = gallery.tiers.categories
    if len(tiers) == 1:
        return None
    largest = [set(np.argsort(-np.bincount(tier), kind="stable")[:most_a_tier].tolist()) for tier in tiers]

    def children_of(members: Ids, tier: int) -> tuple[list[TierNode], int]:
        """In the first tier from this one on that divides them. The top always shows tier 0."""
        if tier == len(tiers):
            return [], 0
        numbers, sizes = np.unique(tiers[tier, members], return_counts=True)
        if len(numbers) == 1 and tier > 0:
            return children_of(members, tier + 1)
        kept = [n for n in numbers[np.argsort(-sizes, kind="stable")].tolist() if n in largest[tier]]
        return [branch(members[tiers[tier, members] == n], tier, n) for n in kept], len(numbers) - len(kept)

    def branch(members: Ids, tier: int, number: int) -> TierNode:
        shown = most_typical_first(gallery.x_category.__getitem__, members)[:_IMAGES_A_BRANCH].tolist()
        names = names_of([gallery.pictures[row] for row in members])
        return TierNode(tier, number, len(members), names, shown, *children_of(members, tier + 1))

    root = TierNode(-1, 0, tiers.shape[1], [], [], *children_of(np.arange(tiers.shape[1]), 0))
    return TierTree([len(np.unique(tier)) for tier in tiers], gallery.tiers.default, root)


def _walk(branch: TierNode) -> Iterator[TierNode]:
    yield branch
    for child in branch.children:
        yield from _walk(child)
