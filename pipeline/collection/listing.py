"""A collection's images as they are shown. A file that now holds another picture is left out."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

from pictier.pipeline.collection.storage.catalogue import Entry
from pictier.pipeline.collection.storage.schema import label_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.runtime.console import counted, say


class _Placed(NamedTuple):
    path: str
    category: int


class Member(_Placed):
    """A pair, so that `dict(groups())` maps paths to categories. It also has a `name` and a `label`."""

    name: str | None = None  # its category's
    label: str | None = None

    def having(self, name: str | None, label: str | None) -> Self:
        self.name, self.label = name, label
        return self


def unchanged_entries(snapshot: Snapshot) -> Iterator[Entry]:
    """In the order in which the files were added."""
    return without_changed(snapshot, snapshot.catalogue.entries())


def without_changed(snapshot: Snapshot, entries: Iterable[Entry]) -> Iterator[Entry]:
    """A file that is out of reach stays, so that a collection can be used without its images."""
    changed = []
    for file, picture in entries:
        if snapshot.has_changed(file, picture.digest):
            changed.append(file.path)
        else:
            yield file, picture
    tell_of_changed(changed)


def members(snapshot: Snapshot, tier: int | None) -> Iterator[Member]:
    names = snapshot.names_in(tier)
    entries = snapshot.catalogue.entries_by_category(snapshot.checked_tier(tier))
    for file, picture in without_changed(snapshot, entries):
        number = snapshot.category_of(picture, tier)
        yield Member(file.path, number).having(names.get(number), label_of(file, picture)[0])


def tell_of_changed(paths: list[str]) -> None:
    if paths:
        say(
            f"Left out {counted(len(paths), 'changed file')}, until pictier sync has seen them:",
            sorted(paths),
        )


def is_named(text: str) -> Callable[[str], bool]:
    """Whether a file's name has each word, in any case. A word with a slash may be anywhere in its path."""
    words = _folded(text).split()
    return lambda path: all(
        word in _folded(path if "/" in word else path.rpartition(os.sep)[2]) for word in words
    )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()
