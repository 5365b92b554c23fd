"""Lists a collection's files: by category, as a table for pandas, or as vectors.

A file whose content has changed since the last sync is left out of every listing.
"""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from pictier.pipeline.collection.storage.catalogue import Entry
from pictier.pipeline.collection.storage.schema import label_of, numbers_in
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.config.level_names import LEVELS
from pictier.pipeline.runtime.console import counted, say
from pictier.stages.arrays import Vectors
from pictier.stages.errors import PictierError

if TYPE_CHECKING:
    import pandas as pd


class _Placed(NamedTuple):
    path: str
    category: int


class Member(_Placed):
    """A file and its category. It unpacks as that pair, so `dict(collection.groups())` works.

    Attributes
    ----------
    path : str
        The file's absolute path or URL.
    category : int
        Its category's number.
    name : str or None
        That category's name.
    label : str or None
        The file's label.

    Examples
    --------
    >>> (member,) = collection.groups(named="copy")
    >>> member.path, member.label
    ('...photos/dots/copy.jpg', 'dots')
    """

    name: str | None = None
    label: str | None = None

    def having(self, name: str | None, label: str | None) -> Self:
        self.name, self.label = name, label
        return self


def unchanged_entries(snapshot: Snapshot) -> Iterator[Entry]:
    """Each unchanged file with its picture, in the order in which the files were added."""
    return without_changed(snapshot, snapshot.catalogue.entries())


def without_changed(snapshot: Snapshot, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Drops the files whose content has changed, and says which they were.

    A file that can't be reached stays, so that a collection can be used without its images.
    """
    changed = []
    for file, picture in entries:
        if snapshot.has_changed(file, picture.digest):
            changed.append(file.path)
        else:
            yield file, picture
    warn_of_changed(changed)


def members(snapshot: Snapshot, tier: int | None) -> Iterator[Member]:
    """Each unchanged file with its category in this tier, by category and then by path."""
    names = snapshot.names_in(tier)
    entries = snapshot.catalogue.entries_by_category(snapshot.checked_tier(tier))
    for file, picture in without_changed(snapshot, entries):
        number = snapshot.category_of(picture, tier)
        yield Member(file.path, number).having(names.get(number), label_of(file, picture)[0])


def warn_of_changed(paths: list[str]) -> None:
    if paths:
        say(
            f"Left out {counted(len(paths), 'changed file')}. Run pictier sync to include them:",
            sorted(paths),
        )


def is_named(text: str) -> Callable[[str], bool]:
    """A test of whether a path's file name has each word of `text`, in any case.

    A word with a slash may be anywhere in the path.
    """
    words = _folded(text).split()
    return lambda path: all(
        word in _folded(path if "/" in word else path.rpartition(os.sep)[2]) for word in words
    )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def table_of(snapshot: Snapshot) -> "pd.DataFrame":
    """A row for each unchanged file, with its categories, label and hash."""
    import pandas as pd  # slow to import, and only this needs it

    names, tiers = snapshot.catalogue.category_names(), range(len(snapshot.state.next_categories))
    rows = [
        (
            file.path,
            number := snapshot.category_of(picture),
            names.get(number),
            *label_of(file, picture),
            picture.digest,
            *numbers_in(str(picture.categories)),
        )
        for file, picture in unchanged_entries(snapshot)
    ]
    numbered = ["category", *(f"tier_{tier}" for tier in tiers)]
    # Objects, as pandas' strings can't hold a file name that is not UTF-8.
    table = pd.DataFrame(
        rows, columns=["path", "category", "name", "label", "source", "digest", *numbered[1:]], dtype=object
    )
    return table.astype(dict.fromkeys(numbered, np.int64))


def vectors_of(snapshot: Snapshot, level: str) -> Vectors:
    """(N, D): this level's vector for each row of `table_of`."""
    if level not in LEVELS:
        raise PictierError(f"level={level} must be one of: {', '.join(LEVELS)}.")
    slots = np.fromiter((picture.slot for _, picture in unchanged_entries(snapshot)), np.int64)
    return snapshot.segments.read(snapshot.segments.levels[0 if level == "category" else -1], slots)[1]
