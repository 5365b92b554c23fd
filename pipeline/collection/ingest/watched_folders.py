"""The folders that a collection's files lie in: which gives a file its label, and which are away."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.schema import FolderRow
from pictier.pipeline.datasets import Columns, Folder, Item
from pictier.pipeline.datasets.folders.scanning import is_litter
from pictier.pipeline.datasets.split_names import split_name
from pictier.pipeline.datasets.tables.spelling import as_seen
from pictier.pipeline.runtime.files import encodable


class WatchedFolders:
    def __init__(self, catalogue: Catalogue, columns: Columns | None = None) -> None:
        self._catalogue, self._columns = catalogue, columns or Columns()
        self.rows = {row.path: row for row in catalogue.folders}
        self._labellers: dict[str, Folder] = {}
        # Files come folder by folder.
        self._is_label = lru_cache(1024)(catalogue.has_label)
        self.absent_above = lru_cache(1024)(self._absent_above)
        self._is_mount = lru_cache(1024)(os.path.ismount)

    @property
    def followed(self) -> list[str]:
        return [path for path, row in self.rows.items() if row.kind != "holding"]

    @property
    def outermost(self) -> list[str]:
        return [path for path in self.rows if len(list(self.above(path))) == 1]

    @property
    def notes(self) -> list[str]:
        return [note for labeller in self._labellers.values() for note in labeller.notes]

    def save(self) -> None:
        self._catalogue.folders.replace_all(self.rows.values())

    def forget_empty(self) -> None:
        """Those that only held files, and now hold none."""
        for path, row in list(self.rows.items()):
            if row.kind == "holding" and not self._catalogue.files.has_under(path):
                del self.rows[path]

    def following(self, path: str) -> FolderRow | None:
        """The innermost, so that adding a folder's parent changes none of its labels."""
        return next((row for row in self.above(path) if row.kind != "holding"), None)

    def above(self, path: str) -> Iterator[FolderRow]:
        return (self.rows[folder] for folder in upwards(path) if folder in self.rows)

    def follow(self, row: FolderRow) -> None:
        if not self.following(row.path):
            self.rows[row.path] = row

    def hold(self, folder: str) -> None:
        """Notes a folder with files in it, and any mount point on the way down to it."""
        if home := self.following(folder):
            on_the_way = [above for above in upwards(folder) if len(above) > len(home.path)]
            self.rows |= {
                m: FolderRow(m, "holding") for m in filter(self._is_mount, on_the_way) if m not in self.rows
            }
        else:
            self.rows.setdefault(folder, FolderRow(folder, "holding"))

    def items_of(self, paths: Sequence[Path]) -> list[Item]:
        """Of one folder's files, each with its label, split and group, and named by its path.

        In the build's folder they are those of a fresh build. Elsewhere, a folder that is named as a known
        label gives it at any depth.
        """
        folder = paths[0].parent
        items = [Item(str(path), path) for path in paths]
        if home := self.following(str(folder)):
            if home.path not in self._labellers:
                self._labellers[home.path] = Folder(home.path, home.label_depth, *self._columns)
            items = [
                Item(str(item.source), item.source, item.label, item.split, item.group)
                for item in self._labellers[home.path].items_of(paths)
            ]
            if home.kind == "built":
                return items
        parts = folder.parts[len(Path(home.path if home else folder).parts) - 1 :]
        names = [as_seen(encodable(name)) for name in reversed(parts)]
        known = list(filter(self._is_label, names))

        def labelled(item: Item) -> Item:
            if item.label is not None and (item.label in known or item.label not in names):
                return item
            # In train/dog/, train is the split even where there is a class of trains.
            usable = (name for name in known if not (item.split and item.label and split_name(name)))
            return replace(item, label=next(usable, item.label))

        return list(map(labelled, items)) if known else items

    def name_inside(self, path: str) -> str:
        """Without the folders that all share, so that their place on disk changes no seeded choice."""
        return path.removeprefix(self._shared)

    @cached_property
    def _shared(self) -> str:
        return os.path.commonpath(list(self.rows)).rstrip(os.sep) + os.sep

    def is_deleted(self, path: str) -> bool:
        """For certain, and not just out of reach."""
        try:
            os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return self.absent_above(os.path.split(path)[0]) is None
        except OSError:
            pass
        return False

    def _absent_above(self, folder: str) -> str | None:
        """The outermost that looks unmounted: one of ours that is missing or empty, or a broken link."""
        absent = [
            above
            for above in upwards(folder)
            if (above in self.rows and not _has_entries(above))
            or (Path(above).is_symlink() and not Path(above).exists())
        ]
        return absent[-1] if absent else None


def upwards(path: str) -> Iterator[str]:
    """It, and each folder above it."""
    yield path
    while path != (path := os.path.split(path)[0]):
        yield path


def _has_entries(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(not is_litter(entry.name) for entry in entries)
    except OSError:
        return False
