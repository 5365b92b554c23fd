"""Carries categories' numbers, and people's corrections, over to a new grouping.

Everywhere here, -1 is an image that had no category.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.index.rules.tiers import Tiers

# Corrected images speak for those around them if they are this share of them.
_SPEAKING_SHARE = 0.1


class Pin(IntEnum):
    """Why an image stays in its category of the default tier."""

    NONE = 0
    MOVED = 1  # as an exception, which says nothing of the images like it
    WITH_ITS_KIND = 2  # by a merge or a split


def succeeding(old: Tiers, unused: Sequence[int], found: Tiers, pins: Array, named: Collection[int]) -> Tiers:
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
            own = tiers.categories[tier]
            tiers.categories[tier] = _numbered(own, _heirs(numbers, own)[own], first_free)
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
        parents, own = categories[tier - 1], categories[tier]
        stays = (own >= 0) & (commonest(own + 1, parents)[own + 1] == parents)
        categories[tier] = _numbered(_cells(parents, own), np.where(stays, own, -1), unused[tier])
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
    spoken_for = np.bincount(cells, pins == Pin.WITH_ITS_KIND) >= _SPEAKING_SHARE * np.bincount(cells)
    held = spoken_for[cells] | (pins == Pin.WITH_ITS_KIND)
    heirs = _heirs(np.where(np.isin(unmoved, old[spoken_for[cells]]), -1, unmoved), found)

    # What a person has named, or moved images into, passes only to a category that is mostly its own.
    known = np.bincount(found, unmoved >= 0)
    cared_for = np.union1d(np.array(list(named), np.int64), old[pins == Pin.MOVED])
    inherited = np.bincount(found, unmoved == heirs[found])
    heirs[np.isin(heirs, cared_for) & (2 * inherited < known)] = -1
    held |= np.isin(unmoved, np.setdiff1d(cared_for, np.append(heirs, old[spoken_for[cells]])))

    holding = np.bincount(found, held)
    follows = (heirs < 0) & (2 * holding > known) & (holding >= _SPEAKING_SHARE * np.bincount(found))
    heirs[follows] = commonest(found, np.where(held, old, -1))[follows]
    return _numbered(found, np.where(held | (pins == Pin.MOVED), old, heirs[found]), unused)


def _heirs(old: Ids, found: Ids) -> Ids:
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
