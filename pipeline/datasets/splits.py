"""Seeded train, validation and test splits: stratified by class, with groups and copies kept whole."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pictier.pipeline.datasets.item import Item, check_own_split
from pictier.pipeline.datasets.shuffling import hash_order, without_suffix
from pictier.stages.arrays import Ids, component_labels
from pictier.stages.errors import PictierError

_GAIN = 1e-9  # a move must gain more than rounding could, or two equal states would alternate for ever


class Split(NamedTuple):
    """Rows of the items, ascending. `validation` is a part of `train`."""

    train: Ids
    validation: Ids
    test: Ids


class _Unit(NamedTuple):
    """What a split can't divide: an image, with its copies and its group."""

    rows: list[int]
    counts: dict[str, int]  # labelled images by class


def make_split(
    items: Sequence[Item],
    seed: int,
    test_share: float = 0.37,
    validation_share: float = 0.2,
    folds: int | None = None,
    fold: int = 0,
    leave_one_out: bool = False,
    copies: Ids | None = None,
) -> Split:
    """Keeps what the items say of their splits, and draws the rest.

    `validation_share` is a share of the training images. With `folds`, the test split is fold number
    `fold`. With no labels, or `leave_one_out` and no folds, everything is for training.
    `copies` (N,) is equal for the items that show one picture.
    """
    for name, share in (("test_share", test_share), ("validation_share", validation_share)):
        if not 0 <= share < 1:
            raise PictierError(f"split.{name}={share} must be at least 0 and below 1.")
    everything = range(len(items))
    if all(item.label is None for item in items) or (leave_one_out and folds is None):
        return _split(everything, [], [])

    check_own_split(items)
    units_of = partial(_units, items, inseparable(items, copies), seed)
    validation = [row for row in everything if items[row].split == "validation"]
    test = [row for row in everything if items[row].split == "test"]
    free = [row for row in everything if items[row].split in (None, "train")]
    if folds is not None:
        if test or validation:
            raise PictierError(
                "split.folds can't be used: this data set has a split of its own. Use repeats."
            )
        test = _fold(units_of("test", free), folds, fold)
    elif not test and test_share:
        units = units_of("test", free)
        test = _hold_out(units, test_share)
        if not test and any(len(unit.rows) > 1 for unit in units):
            raise PictierError(
                "No group can be held out for testing, because each one contains all the images of some "
                "class. An image's copies count as its group. Use smaller groups, or add more distinct "
                "images."
            )
    held = set(test)
    if not validation and validation_share:
        units = units_of("validation", (row for row in free if row not in held))
        validation = _hold_out(units, validation_share)
    return _split((row for row in everything if row not in held), validation, test)


def inseparable(items: Sequence[Item], copies: Ids | None = None) -> Ids:
    """(N,) numbers from 0 that are equal for the items that groups and copies tie together."""
    first: dict[str | int, int] = {}
    pictures = [] if copies is None else copies.tolist()
    ties = [*enumerate(item.group for item in items), *enumerate(pictures)]
    pairs = [(first.setdefault(tie, row), row) for row, tie in ties if tie is not None]
    return component_labels(len(items), np.array(pairs))


def _split(*parts: Iterable[int]) -> Split:
    return Split(*(np.array(sorted(rows), np.int64) for rows in parts))


def _units(items: Sequence[Item], together: Ids, seed: int, purpose: str, rows: Iterable[int]) -> list[_Unit]:
    """The units that have labels, in seeded order. The others are never held out."""
    units: dict[int, _Unit] = {}
    keys, numbers = [], together.tolist()
    for row in rows:
        item = items[row]
        if numbers[row] not in units:
            units[numbers[row]] = _Unit([], {})
            keys.append(without_suffix(item.name) if item.group is None else item.group)
        members, counts = units[numbers[row]]
        members.append(row)
        if item.label is not None:
            counts[item.label] = counts.get(item.label, 0) + 1
    listed = list(units.values())
    return [listed[number] for number in hash_order(keys, seed, purpose).tolist() if listed[number].counts]


def _class_sizes(units: list[_Unit]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for unit in units:
        for label, count in unit.counts.items():
            sizes[label] = sizes.get(label, 0) + count
    return sizes


def _hold_out(units: list[_Unit], share: float) -> list[int]:
    """Rows of the units to hold out. Every class keeps an image, and gives one if it can.

    Units cross over, in order, while that lowers Σ (held − share · size)² / size over the classes.
    With no groups, that takes the first round(share · size) images of each class.
    """
    sizes = _class_sizes(units)
    held = dict.fromkeys(sizes, 0)
    out = [False] * len(units)

    def cost(number: int) -> float:
        change = 0.0
        for label, count in units[number].counts.items():
            step = -count if out[number] else count
            if held[label] + step == sizes[label]:
                return np.inf
            change += step * (2 * (held[label] - share * sizes[label]) + step) / sizes[label]
        return change

    def cross(number: int) -> None:
        for label, count in units[number].counts.items():
            held[label] += -count if out[number] else count
        out[number] = not out[number]

    moved = True
    while moved:
        moved = False
        for number in range(len(units)):
            if cost(number) < -_GAIN:
                cross(number)
                moved = True

    untested: dict[str, list[int]] = {}
    for number, unit in enumerate(units):
        for label in unit.counts:
            if not held[label]:
                untested.setdefault(label, []).append(number)
    for label, candidates in untested.items():
        if not held[label] and cost(cheapest := min(candidates, key=cost)) < np.inf:
            cross(cheapest)
    return [row for unit, is_out in zip(units, out, strict=True) if is_out for row in unit.rows]


def _fold(units: list[_Unit], folds: int, fold: int) -> list[int]:
    """Rows of one fold. Each unit goes where its classes are scarcest, then to the smallest such fold."""
    if not 2 <= folds <= len(units):
        raise PictierError(
            f"split.folds={folds} must be at least 2, and at most the number of labelled groups "
            f"or images, {len(units)}."
        )
    if not 0 <= fold < folds:
        raise PictierError(f"Fold {fold} does not exist: split.folds={folds} gives folds 0 to {folds - 1}.")
    sizes = _class_sizes(units)
    held = {label: [0] * folds for label in sizes}
    totals = [0] * folds
    places: list[int | None] = [None] * len(units)

    def count_in(unit: _Unit, place: int, sign: int) -> None:
        for label, count in unit.counts.items():
            held[label][place] += sign * count
            totals[place] += sign * count

    # Single images settle in one pass. A large group that comes late makes earlier units move.
    grouped = any(len(unit.rows) > 1 for unit in units)
    moved = True
    while moved:
        moved = False
        for number, unit in enumerate(units):
            if (place := places[number]) is not None:
                count_in(unit, place, -1)
            crowding = [0.0] * folds
            for label, count in unit.counts.items():
                weight = count / sizes[label]
                crowding = [sum_ + weight * n for sum_, n in zip(crowding, held[label], strict=True)]
            least, _, best = min(zip(crowding, totals, range(folds), strict=True))
            if place is None or least < crowding[place] - _GAIN:
                place, moved = best, grouped
            places[number] = place
            count_in(unit, place, 1)
    return [row for unit, place in zip(units, places, strict=True) if place == fold for row in unit.rows]
