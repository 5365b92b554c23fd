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
    """A category and its size.

    Attributes
    ----------
    category : int
        Its number.
    name : str or None
        Its name, if it has been given one.
    images : int
        The number of its files.

    Examples
    --------
    >>> collection.category.sizes()[0]
    CategorySize(category=0, name=None, images=...)
    """

    category: int
    name: str | None
    images: int


class Corrections:
    """`Collection.category`, which lists and corrects the categories of the default tier.

    Each correction is one change, which `Collection.undo` takes back. Corrections are kept when the images
    are clustered again.

    Examples
    --------
    >>> collection.category.rename(collection.category.merge(0, 1), "patterns")
    >>> collection.category.sizes()[0].name
    'patterns'
    """

    def __init__(self, storage: Storage, select: Callable[[Snapshot, Paths], list[FileRow]]) -> None:
        self._storage, self._select = storage, select

    def sizes(self, tier: int | None = None) -> list[CategorySize]:
        """List the categories.

        Parameters
        ----------
        tier : int, optional
            An index into `Collection.tiers`. The default is `Collection.default_tier`.

        Returns
        -------
        list of CategorySize
            A row for each category, in the order of their numbers.

        Examples
        --------
        >>> sum(size.images for size in collection.category.sizes())
        38
        """
        with self._storage.reading() as snapshot:
            names, sizes = snapshot.names_in(tier), snapshot.category_sizes(tier)
            return [CategorySize(n, names.get(n), size) for n, size in sorted(sizes.items())]

    def rename(self, category: Which, name: str) -> None:
        """Name a category.

        Parameters
        ----------
        category : int or str
            The category's number or name.
        name : str
            The new name. An empty one removes the name.

        Examples
        --------
        >>> collection.category.rename(0, "patterns")
        >>> collection.category.sizes()[0].name
        'patterns'
        """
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
        """Merge categories into the first of them. If that has no name, it takes another's.

        Parameters
        ----------
        *categories : int or str
            The numbers or names of two categories or more.

        Returns
        -------
        int
            The number of the merged category.

        Examples
        --------
        >>> collection.category.merge(0, 1)
        0
        """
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
        """Cluster a category's images into parts. The largest part keeps its number and name.

        Parameters
        ----------
        category : int or str
            The category's number or name.
        parts : int
            How many parts to form.

        Returns
        -------
        list of int
            The numbers of the parts.

        Examples
        --------
        >>> len(collection.category.split(0, parts=2))
        2
        """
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
        """Put images in a category.

        Parameters
        ----------
        category : int or str
            The category's number or name, or `"new"` for a new one.
        images : str, Path or list of them
            Files of the collection, folders that hold some, or tables that list some.

        Returns
        -------
        int
            The category's number.

        Examples
        --------
        >>> number = collection.category.move("new", "photos/dots/000.jpg")
        >>> collection.category.sizes()[-1] == (number, None, 1)
        True
        """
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
