"""Stratified subsets, with the data's own class proportions or with given ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pictier.pipeline.datasets.item import Item
from pictier.pipeline.datasets.shuffling import seeded_order
from pictier.stages.errors import PictierError, SettingTooLarge

_ROUNDING = 0.02  # how far typed shares may miss a sum of 1, as 0.33, 0.33, 0.33 do


def subset(
    items: Sequence[Item], size: int | None, shares: Mapping[Any, float] | None, seed: int
) -> list[Item]:
    """`size` items in their own order. Each given split keeps its part of the whole, and is cut by itself.

    Classes that `shares` does not name divide the remainder as they stand. With shares and no size,
    the result is the largest subset that has them.
    """
    if size is not None and size < 1:
        raise PictierError(f"dataset.subset={size} must be 1 or more.")
    if not shares and (size is None or size >= len(items)):
        return list(items)
    named = _checked(shares, {item.label for item in items}) if shares else {}

    rows: dict[str | None, dict[str | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in seeded_order((item.name for item in items), seed, "subset").tolist():
        rows[items[row].split][items[row].label].append(row)
    parts = [rows[split] for split in sorted(rows, key=str, reverse=True)]  # train before test
    counts = [[len(members) for members in part.values()] for part in parts]
    weights = [_proportions(part, named) for part in parts]
    totals = [
        int(min((n / w for n, w in zip(count, weight, strict=True) if w), default=0) + 1e-6)
        for count, weight in zip(counts, weights, strict=True)
    ]
    if size is not None:
        whole = [sum(count) for count in counts]
        wanted = _apportion(size, whole, [size] * len(whole))
        if any(want > total for want, total in zip(wanted, totals, strict=True)):
            largest = min(total * len(items) // n for total, n in zip(totals, whole, strict=True))
            raise SettingTooLarge("dataset.subset", size, largest, "a class has too few images for its share")
        totals = wanted

    kept = []
    for part, count, weight, total in zip(parts, counts, weights, totals, strict=True):
        for members, taken in zip(part.values(), _apportion(total, weight, count), strict=True):
            kept += members[:taken]
    return [items[row] for row in sorted(kept)]


def _checked(shares: Mapping[Any, float], labels: set[str | None]) -> dict[str | None, float]:
    # YAML reads a class such as 7 as a number.
    named: dict[str | None, float] = {str(label): share for label, share in shares.items()}
    for label, share in named.items():
        if label not in labels:
            classes = sorted(filter(None, labels))
            known = ", ".join(classes[:10]) + (", ..." if len(classes) > 10 else "")
            raise PictierError(
                f"dataset.shares: {label!r} is not a class. The classes are: {known or 'none'}."
            )
        if not isinstance(share, int | float) or not 0 <= share <= 1:
            raise PictierError(f"dataset.shares: the share of {label!r} must be from 0 to 1, not {share!r}.")
    total = sum(named.values())
    if total > 1 + _ROUNDING or (labels <= named.keys() and total < 1 - _ROUNDING):
        raise PictierError(
            f"dataset.shares add up to {total:g}. Make that 1, or less with some classes not named."
        )
    return named


def _proportions(members: Mapping[str | None, list[int]], named: Mapping[str | None, float]) -> list[float]:
    """Each class's part of one split's subset; they sum to 1, unless all are 0."""
    others = sum(len(rows) for label, rows in members.items() if label not in named)
    remainder = max(0.0, round(1 - sum(named.values()), 9))
    weights = [
        named[label] if label in named else remainder * len(rows) / others for label, rows in members.items()
    ]
    total = sum(weights) or 1.0
    return [weight / total for weight in weights]


def _apportion(total: int, weights: Sequence[float], limits: Sequence[int]) -> list[int]:
    """Whole numbers in proportion to `weights`, by Sainte-Laguë's rule after one for each.

    Places are handed out in one fixed order, so a larger subset contains a smaller one.
    """
    weight = np.asarray(weights, np.float64)
    places = np.where(weight > 0, limits, 0)
    owner = np.repeat(np.arange(len(places)), places)
    held = np.arange(len(owner)) - (np.cumsum(places) - places)[owner]
    order = np.lexsort(((held + 0.5) / weight[owner], held > 0))
    return np.bincount(owner[order[:total]], minlength=len(places)).tolist()
