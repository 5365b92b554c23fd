"""The folders that a collection watches: the labels that they give, and whether they are mounted."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path

from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.schema import FolderRow
from pictier.pipeline.datasets import Columns, Folder, Item
from pictier.pipeline.datasets.folders.archive_names import as_unpacked, top_folder, without_shards
from pictier.pipeline.datasets.folders.scanning import is_litter
from pictier.pipeline.datasets.names import normalised_name, split_name
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.files import encodable
from pictier.pipeline.runtime.filesystem.contents import SourceError
from pictier.pipeline.runtime.filesystem.locations import Glob, as_path, base_of, upwards


class WatchedFolders:
    """The catalogue's `folders` table, changed in memory until `save`.

    The build's folder and added folders are scanned for new files. A "holding" folder is not: it is listed so
    that its files are not taken for deleted when it is unmounted. An archive or a URL is a folder like any
    other. A glob is watched too, and the folder that it searches is a holding one.
    """

    def __init__(self, catalogue: Catalogue, columns: Columns | None = None) -> None:
        self._catalogue, self.columns = catalogue, columns or Columns()
        self.rows = {row.path: row for row in catalogue.folders}
        self._labellers: dict[str, Folder] = {}
        self._failures: dict[str, None] = {}  # why stores and archives are out of reach
        self._globs = {
            path: glob for path in self.watched_paths if "*" in path and (glob := Glob.of(as_path(path)))
        }
        # Files come folder by folder.
        self._is_label = lru_cache(1024)(catalogue.has_label)
        self.unmounted_above = lru_cache(1024)(self._unmounted_above)
        self._is_mount = lru_cache(1024)(os.path.ismount)

    @property
    def watched_paths(self) -> list[str]:
        return [path for path, row in self.rows.items() if row.kind != "holding"]

    @property
    def outermost(self) -> list[str]:
        return [path for path in self.rows if len(list(self.above(path))) == 1]

    @property
    def notes(self) -> list[str]:
        return [*self._failures, *(note for labeller in self._labellers.values() for note in labeller.notes)]

    def save(self) -> None:
        self._catalogue.folders.replace_all(self.rows.values())

    def forget_empty(self) -> None:
        """Drops the holding folders that no longer hold a file."""
        searched = {str(glob.base) for pattern, glob in self._globs.items() if pattern in self.rows}
        for path, row in list(self.rows.items()):
            if row.kind == "holding" and path not in searched and not self._catalogue.files.has_under(path):
                del self.rows[path]

    def watching(self, path: str) -> FolderRow | None:
        """The innermost watched folder above a path, so that adding a folder's parent changes no label."""
        for row in self.above(path):
            if found := self._glob_over(path, row.path) or (row.kind != "holding" and row):
                return found
        return None

    def _glob_over(self, path: str, base: str) -> FolderRow | None:
        globs = self._globs.items()
        return next(
            (self.rows[own] for own, glob in globs if str(glob.base) == base and glob.covers(path)), None
        )

    def is_mounted(self, watched: str) -> bool:
        return not self.unmounted_above(str(base_of(as_path(watched))))

    def above(self, path: str) -> Iterator[FolderRow]:
        return (self.rows[folder] for folder in upwards(path) if folder in self.rows)

    def watch(self, row: FolderRow) -> None:
        """Unless the scans of a watched folder find its files anyway."""
        outer, glob = self.watching(row.path), Glob.of(as_path(row.path))
        is_packed = glob or filesystem.in_archive(row.path)
        if not outer or (is_packed and self._has_loose_images(outer.path)):
            self.rows[row.path] = row
            if glob:
                self._globs[row.path] = glob
                self.rows.setdefault(str(glob.base), FolderRow(str(glob.base), "holding"))

    def _has_loose_images(self, folder: str) -> bool:
        """Then its scans open no archive."""
        return any(not filesystem.in_archive(file.path) for file, _ in self._catalogue.entries_under(folder))

    def clear(self) -> None:
        self.rows, self._globs = {}, {}

    def note_files_in(self, folder: str) -> None:
        """Notes a folder that has files, and any mount point between it and its watched folder."""
        if root := self.watching(folder):
            on_the_way = takewhile(lambda above: len(above) > len(root.path), upwards(folder))
            self.rows |= {
                m: FolderRow(m, "holding") for m in filter(self._is_mount, on_the_way) if m not in self.rows
            }
        else:
            folder = found[0].path if (found := filesystem.in_archive(folder)) else folder
            self.rows.setdefault(folder, FolderRow(folder, "holding"))

    def items_of(self, paths: Sequence[Path]) -> list[Item]:
        """The label, split and group of each of one folder's files.

        In the build's folder they are what a fresh build would give. Elsewhere, a folder that is named like a
        known label gives that label at any depth.
        """
        folder = paths[0].parent
        if not (root := self.watching(str(folder))):
            items = [Item(str(path), path) for path in paths]
        else:
            if root.path not in self._labellers:
                self._labellers[root.path] = Folder(root.path, root.label_depth, *self.columns)
            items = self._labellers[root.path].items_of(paths)
            if root.kind == "built":
                return items
        top = base_of(as_path(root.path)) if root else folder
        parts = as_unpacked(top.parent, folder.parts[len(top.parts) - 1 :])
        names = [normalised_name(encodable(name)) for name in reversed(parts)]
        known = list(filter(self._is_label, names))

        def labelled(item: Item) -> Item:
            if item.label is not None and (item.label in known or item.label not in names):
                return item
            # In train/dog/, train is the split even where there is a class of trains.
            usable = (name for name in known if not (item.split and item.label and split_name(name)))
            return replace(item, label=next(usable, item.label))

        return list(map(labelled, items)) if known else items

    def relative_name(self, path: str) -> str:
        """The path without the folders that all files share, so that moving them changes no seeded choice."""
        return without_shards(path.removeprefix(self._shared), os.sep)

    @cached_property
    def _shared(self) -> str:
        levels = zip(*(as_path(path).parts for path in self.rows), strict=False)
        parts = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
        return str(top_folder(as_path(Path(*parts)))).rstrip(os.sep) + os.sep if parts else ""

    def is_deleted(self, path: str) -> bool:
        """Whether the file is certainly deleted, and not just out of reach."""
        try:
            filesystem.look_up(path, follow_links=False)
        except (FileNotFoundError, NotADirectoryError):
            return self.unmounted_above(os.path.split(path)[0]) is None
        except OSError:
            pass
        return False

    def _unmounted_above(self, folder: str) -> str | None:
        """The outermost folder that looks unmounted: a broken link, or an empty row or archive."""
        absent = [
            above
            for above in upwards(folder)
            if ((above in self.rows or filesystem.is_archive(above)) and not self._has_entries(above))
            or (Path(above).is_symlink() and not Path(above).exists())
        ]
        return absent[-1] if absent else None

    def _has_entries(self, folder: str) -> bool:
        try:
            return any(not is_litter(entry.name) for entry in filesystem.entries(folder))
        except SourceError as error:
            self._failures[str(error)] = None
        except OSError:
            pass
        return False
