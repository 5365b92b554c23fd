"""`Collection.category`: a person's corrections to the categories of the default tier."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.categories.assignments import Assignments
from pictier.pipeline.collection.input_paths import Paths
from pictier.pipeline.collection.selection import Which, category_number
from pictier.pipeline.collection.storage.schema import FileRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import encodable
from pictier.stages.arrays import Array, Ids
from pictier.stages.errors import PictierError
from pictier.stages.index.rules.cluster_matching import Pin
from pictier.stages.index.rules.tiers import Tiers

NEW = "new"
_MOST_COMPARED = 5000  # members of a category, to find a moved picture's place in the finer tiers


class CategorySize(NamedTuple):
    category: int
    name: str | None
    images: int


class Corrections:
    """Each method is one change, which `Collection.undo` takes back. A category is a number or a name."""

    def __init__(self, storage: Storage, select: Callable[[Snapshot, Paths], list[FileRow]]) -> None:
        self._storage, self._select = storage, select

    def sizes(self, tier: int | None = None) -> list[CategorySize]:
        """Each category's number, name and count of files, in this tier or the default one."""
        with self._storage.reading() as snapshot:
            names, sizes = snapshot.names_in(tier), snapshot.category_sizes(tier)
            return [CategorySize(n, names.get(n), size) for n, size in sorted(sizes.items())]

    def rename(self, category: Which, name: str) -> None:
        """Names a category. An empty name removes its name."""
        name = normalised_name(encodable(name))
        if name == NEW or name.isdecimal():
            raise PictierError(f"{name} can't be a name, as commands would take it for another category.")
        with self._storage.changing() as snapshot:
            before = Assignments.load(snapshot)
            number = _number(category, before)
            names = {other: text for other, text in before.names.items() if other != number and text != name}
            if namesakes := [
                n
                for n, text in before.names.items()
                if text == name and n != number and n in before.tiers.labels
            ]:
                raise PictierError(
                    f"Category {namesakes[0]} is already called {name}. Merge the two instead."
                )
            after = replace(before, names=names | ({number: name} if name else {}))
            after.save(snapshot, before, f"naming category {number}")

    def merge(self, *categories: Which) -> int:
        """Merges categories into the first, and returns its number. If it has no name, it takes another's."""
        with self._storage.changing() as snapshot:
            before = Assignments.load(snapshot)
            numbers = list(dict.fromkeys(_number(category, before) for category in categories))
            if len(numbers) < 2:
                raise PictierError("Give two categories or more to merge.")
            rows = np.flatnonzero(np.isin(before.tiers.labels, numbers))
            names = {number: name for number, name in before.names.items() if number not in numbers}
            if inherited := [before.names[number] for number in numbers if number in before.names]:
                names[numbers[0]] = inherited[0]
            after = replace(
                before.with_categories(rows, numbers[0], _pinned_together(before.pins[rows])), names=names
            )
            after.save(snapshot, before, f"merging categories {', '.join(map(str, numbers))}")
        return numbers[0]

    def split(self, category: Which, parts: int = 2) -> list[int]:
        """Clusters a category into parts, and returns their numbers. The largest keeps number and name."""
        from pictier.pipeline.collection.categories.refit_and_cluster import tiers_of_rows
        from pictier.stages.index import GraphRule

        with self._storage.changing() as snapshot:
            before = Assignments.load(snapshot)
            number = _number(category, before)
            rows = np.flatnonzero(before.tiers.labels == number)
            if not 2 <= parts <= len(rows):
                raise PictierError(
                    f"Category {number}, of {counted(len(rows), 'picture')}, can't be split into {parts}."
                )
            found = tiers_of_rows(snapshot, GraphRule(categories=parts), before, rows).largest_first().labels
            numbers = np.append(number, before.first_free + np.arange(found.max()))
            after = before.with_categories(rows, numbers[found], _pinned_together(before.pins[rows]))
            after.save(snapshot, before, f"splitting category {number}")
        return list(numbers.tolist())

    def move(self, category: Which, images: Paths) -> int:
        """Puts images in a category, or in a `"new"` one. Returns its number."""
        with self._storage.changing() as snapshot:
            files, before = self._select(snapshot, images), Assignments.load(snapshot)
            rows = np.searchsorted(before.ids, np.unique([file.picture for file in files]))
            number = before.first_free if category == NEW else _number(category, before)
            after = _placed_like_nearest(snapshot, before, rows, number).with_categories(
                rows, number, Pin.MOVED
            )
            after.save(snapshot, before, f"moving {counted(len(files), 'image')} to category {number}")
        return number


def _number(category: Which, assignments: Assignments) -> int:
    return category_number(category, assignments.names, np.unique(assignments.tiers.labels).tolist())


def _pinned_together(pins: Array) -> Array:
    """Pins pictures to stay together when all are clustered again. One that was moved keeps that pin."""
    return np.where(pins == Pin.MOVED, pins, Pin.WITH_ITS_KIND)


def _placed_like_nearest(snapshot: Snapshot, assignments: Assignments, rows: Ids, number: int) -> Assignments:
    """Gives these rows, in every tier, the categories of their nearest member of category `number`."""
    from pictier.stages.index.rules.base import nearest_labels

    members = np.flatnonzero(assignments.tiers.labels == number)
    if not len(members) or not len(rows := np.setdiff1d(rows, members)):
        return assignments
    members = members[:: -(-len(members) // _MOST_COMPARED)]
    x, queries = (snapshot.segments.read(0, assignments.slots[some])[1] for some in (members, rows))
    categories = assignments.tiers.categories.copy()
    categories[:, rows] = categories[:, nearest_labels(x, members, queries)]
    return assignments.with_tiers(Tiers(categories, assignments.tiers.default))
