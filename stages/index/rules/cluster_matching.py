"""Carries categories' numbers, and people's corrections, over to a new grouping.

Everywhere here, -1 is an image that had no category.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.index.rules.tiers import Tiers

# A correction also holds for the images around it once the corrected ones are this share of them.
_DECIDING_SHARE = 0.1


class Pin(IntEnum):
    """Why an image stays in its category of the default tier."""

    NONE = 0
    MOVED = 1  # as an exception, which says nothing of the images like it
    WITH_ITS_KIND = 2  # by a merge or a split


def match_tiers(
    old: Tiers, unused: Sequence[int], found: Tiers, pins: Array, named: Collection[int]
) -> Tiers:
    """The `found` tiers, with corrections applied. A category that mostly stays keeps its number.

    `unused` is each old tier's first free number. Tiers correspond by their distance from the default one.
    """
    categories = found.categories.copy()
    categories[found.default] = _corrected(old.labels, unused[old.default], found.labels, pins, named)
    tiers = nested(Tiers(categories, found.default), (categories.max(axis=1) + 1).tolist())
    for tier, first_free in enumerate(unused_after(unused, old.default, found)):
        if tier != found.default:
            before = tier - found.default + old.default
            numbers = old.categories[before] if 0 <= before < len(unused) else np.full(len(pins), -1)
            labels = tiers.categories[tier]
            tiers.categories[tier] = _numbered(labels, _best_matches(numbers, labels)[labels], first_free)
    return tiers


def unused_after(unused: Sequence[int], default: int, tiers: Tiers) -> list[int]:
    """For each of `tiers`, the first free number of the old tier that corresponds to it."""
    places = range(default - tiers.default, default - tiers.default + len(tiers.categories))
    return [unused[place] if 0 <= place < len(unused) else 0 for place in places]


def nested(tiers: Tiers, unused: Sequence[int]) -> Tiers:
    """Mends the other tiers around the default one. Parts that break off get numbers from `unused` on."""
    categories = tiers.categories.copy()
    for tier in range(tiers.default - 1, -1, -1):
        finer = categories[tier + 1]
        categories[tier] = _numbered(finer, commonest(finer, categories[tier])[finer], unused[tier])
    for tier in range(tiers.default + 1, len(categories)):
        parents, children = categories[tier - 1], categories[tier]
        stays = (children >= 0) & (commonest(children + 1, parents)[children + 1] == parents)
        categories[tier] = _numbered(_cells(parents, children), np.where(stays, children, -1), unused[tier])
    return Tiers(categories, tiers.default)


def commonest(groups: Ids, values: Ids) -> Ids:
    """For each group's number, its commonest value but -1, the lowest of a tie; or -1."""
    winners = np.full(groups.max(initial=0) + 1, -1)
    width = values.max(initial=0) + 1
    pairs, counts = np.unique((groups * width + values)[values >= 0], return_counts=True)
    order = np.lexsort((-pairs, counts))
    winners[pairs[order] // width] = pairs[order] % width  # the last one holds
    return winners


def _corrected(old: Ids, unused: int, found: Ids, pins: Array, named: Collection[int]) -> Ids:
    unmoved = np.where(pins == Pin.MOVED, -1, old)
    cells = _cells(found, unmoved)
    decided = np.bincount(cells, pins == Pin.WITH_ITS_KIND) >= _DECIDING_SHARE * np.bincount(cells)
    held = decided[cells] | (pins == Pin.WITH_ITS_KIND)
    matches = _best_matches(np.where(np.isin(unmoved, old[decided[cells]]), -1, unmoved), found)

    # What a person has named, or moved images into, passes only to a category that is mostly its own.
    known = np.bincount(found, unmoved >= 0)
    protected = np.union1d(np.array(list(named), np.int64), old[pins == Pin.MOVED])
    inherited = np.bincount(found, unmoved == matches[found])
    matches[np.isin(matches, protected) & (2 * inherited < known)] = -1
    held |= np.isin(unmoved, np.setdiff1d(protected, np.append(matches, old[decided[cells]])))

    holding = np.bincount(found, held)
    follows = (matches < 0) & (2 * holding > known) & (holding >= _DECIDING_SHARE * np.bincount(found))
    matches[follows] = commonest(found, np.where(held, old, -1))[follows]
    return _numbered(found, np.where(held | (pins == Pin.MOVED), old, matches[found]), unused)


def _best_matches(old: Ids, found: Ids) -> Ids:
    """For each found category, the largest old one that has most of its members there; or -1."""
    known = old >= 0
    goes_along = commonest(old + 1, found)[old + 1] == found
    mostly_stays = 2 * np.bincount(old + 1, goes_along) > np.bincount(old + 1)
    return commonest(found, np.where(known & goes_along & mostly_stays[old + 1], old, -1))


def _numbered(groups: Ids, numbers: Ids, unused: int) -> Ids:
    """Rows without a number get one for each of their groups, the largest first."""
    lacking = numbers < 0
    _, places, sizes = np.unique(groups[lacking], return_inverse=True, return_counts=True)
    numbers = numbers.copy()
    numbers[lacking] = unused + np.argsort(-sizes, kind="stable").argsort()[places]
    return numbers


def _cells(first: Ids, second: Ids) -> Ids:
    return np.unique(first * (second.max() + 2) + second + 1, return_inverse=True)[1]
