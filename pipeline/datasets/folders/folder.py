"""A folder of images, labelled by its subfolders or by a table beside the images.

It may be an archive, hold archives or be a glob of them, and lie on disk or in a remote store.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from pictier.pipeline.datasets.folders.archive_names import top_folder, without_shards
from pictier.pipeline.datasets.folders.export_marker import EXPORT_MARKER, MANIFEST
from pictier.pipeline.datasets.folders.layout import Parts, Place, read_layout
from pictier.pipeline.datasets.folders.scanning import (
    data_folder,
    image_folders,
    is_library,
    scan_folder,
    without_hard_links,
)
from pictier.pipeline.datasets.item import Item, validation_as_test
from pictier.pipeline.datasets.tables.archive_columns import ArchiveColumns
from pictier.pipeline.datasets.tables.columns import NO_LABELS, Columns, Name
from pictier.pipeline.datasets.tables.manifest import read_table
from pictier.pipeline.datasets.tables.path_resolution import Locator
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.files import encodable
from pictier.pipeline.runtime.filesystem.contents import SourceError
from pictier.pipeline.runtime.filesystem.locations import base_of
from pictier.stages.errors import PictierError

_TABLES = ("metadata.csv", "metadata.jsonl", "_classes.csv")  # Hugging Face's two, and Roboflow's


class Folder:
    """The label is the class folder `label_depth` levels down; 0 gives none.

    Splits and folders such as images/ do not count as levels. A metadata.csv, metadata.jsonl or _classes.csv
    beside or above an image, read with the given columns, overrules its folders. So do the columns of a
    Parquet file or a WebDataset shard.
    """

    def __init__(
        self,
        root: str | Path | None,
        label_depth: int = 1,
        path_column: Name | None = None,
        label_column: Name | Sequence[Name] | None = None,
    ) -> None:
        self.root = root
        self.label_depth = label_depth
        self.columns = Columns(path_column, label_column)
        self.notes: list[str] = []
        self._archives = ArchiveColumns(self.columns)
        self._places: dict[Parts, Place] = {}
        self._tables: dict[Parts, _Table] = {}

    def items(self) -> list[Item]:
        """Every image, with a split that an experiment can use, or with none."""
        self._check_depth()
        scan = scan_folder(self._given)
        self.skipped, self.notes, self._tables = scan.skipped, scan.notes, {}
        if not scan.images:
            raise scan.no_images(self._given)
        self._read_layout({self._parts(path)[:-1] for path in scan.images})
        items = self._named_as_unpacked(self.items_of(self._archives.chosen(scan.images)))
        items = without_hard_links(items, self.skipped, self.notes)

        items = self._with_whole_split(items)
        unlabelled = sum(item.label is None for item in items)
        if unlabelled and (unlabelled < len(items) or self.label_depth > 1):
            self.notes.append(
                f"Images with no class at dataset.label_depth={self.label_depth} have no label "
                f"and are not scored: {unlabelled:,}."
            )
        return validation_as_test(items, self.notes)

    def items_of(self, paths: Sequence[Path]) -> list[Item]:
        """Some of the files, each with the label, split and group that its folders and tables give it."""
        self._check_depth()
        items = []
        for parts, inside in groupby(paths, lambda path: path.parts[:-1]):
            folder = parts[len(self._root.parts) :]
            (classes, split, _), table = self._place(folder), self._table_for(folder)
            label = classes[self._depth - 1] if 0 < self._depth <= len(classes) else None
            start, label_path = "/".join([*folder, ""]), classes if self._depth else ()
            own = [
                table.applied_to(
                    Item(encodable(start + path.name), path, label, split, label_path=label_path)
                )
                for path in inside
            ]
            items += self._archives.applied_to(own, has_labels=self.label_depth > 0)
        return items

    @cached_property
    def _given(self) -> Path:
        return data_folder(self.root, "images, in one subfolder per class if they have labels")

    @cached_property
    def _root(self) -> Path:
        return base_of(self._given)

    def _named_as_unpacked(self, items: list[Item]) -> list[Item]:
        """So that a set gives the same results however it is packed, unless two images would share a name."""
        start = "".join(f"{encodable(name)}/" for name in self._parts(top_folder(self._root)))
        names = [without_shards(item.name.removeprefix(start)) for item in items]
        if len(set(names)) < len(names) or names == [item.name for item in items]:
            return items
        named = (replace(item, name=name) for item, name in zip(items, names, strict=True))
        return sorted(named, key=lambda item: item.name.split("/"))

    def _check_depth(self) -> None:
        if type(self.label_depth) is not int or self.label_depth < 0:
            raise PictierError(f"dataset.label_depth={self.label_depth} must be a whole number, 0 or more.")

    def _parts(self, path: Path) -> Parts:
        return path.parts[len(self._root.parts) :]

    def _place(self, folder: Parts) -> Place:
        if not self._places:
            self._read_layout(set(map(self._parts, image_folders(self._given))) | {folder})
        # A folder that the search passes over, such as a hidden one, says nothing about the others.
        if folder not in self._places:
            self._places[folder] = read_layout(self._root, [*self._places, folder])[folder]
        return self._places[folder]

    def _read_layout(self, folders: Iterable[Parts]) -> None:
        in_library = any(map(is_library, self._root.resolve().parts))
        self._places = dict.fromkeys(folders, Place()) if in_library else read_layout(self._root, folders)
        self._classes = {name for place in self._places.values() for name in place.classes}
        # Whoever counted every folder down to the innermost classes means those.
        is_counted = self.label_depth <= max(map(len, self._places))
        levels = max(1, *(len(place.classes) for place in self._places.values()))
        self._depth = min(self.label_depth, levels) if is_counted else self.label_depth
        if self.label_depth == 1:
            self.notes += _notes_on_two_levels(self._places)

    def _with_whole_split(self, items: list[Item]) -> list[Item]:
        outside = [item for item in items if item.split is None]
        if len(outside) == len(items):
            return items
        labelled = [item.split is not None for item in items if item.label is not None]
        if all(item.split != "train" for item in items) or 2 * sum(labelled) < len(labelled):
            self.notes.append(
                "The data set's own split has no training images or leaves out most images, so it is not "
                "used."
            )
            return [replace(item, split=None) for item in items]
        if outside:
            self.notes.append(
                f"Images outside the given split, such as {outside[0].name}, join the training split: "
                f"{len(outside):,}."
            )
        return [item if item.split else replace(item, split="train") for item in items]

    def _table_for(self, folder: Parts) -> "_Table":
        """The nearest one in or above the folder."""
        if folder not in self._tables:
            above = self._table_for(folder[:-1]) if folder else _Table()
            here = self._root.joinpath(*folder)
            names = [*_TABLES, MANIFEST] if filesystem.is_file(here / EXPORT_MARKER) else _TABLES
            file = next(filter(filesystem.is_file, (here / name for name in names)), None)
            self._tables[folder] = self._read_table(file) if file else above
        return self._tables[folder]

    def _read_table(self, file: Path) -> "_Table":
        """A table that nobody asked for does not stop the work, so its fault is only a note."""
        columns = self.columns if self.label_depth else Columns(label=NO_LABELS)
        try:
            rows, notes = read_table(Locator(file, [file.parent]), columns, guesses_labels=not self._classes)
        except SourceError:
            raise
        except PictierError as error:
            self.notes.append(f"The table in the images' folder was ignored. {error}")
            return _Table()
        folder = encodable("".join(f"{name}/" for name in self._parts(file.parent)))
        if self.label_depth:
            self.notes += [f"{folder}{file.name}: {note.removeprefix(f'{file.name}: ')}" for note in notes]
        return _Table([replace(row, name=folder + row.name) for row in rows], self._classes)


def _notes_on_two_levels(places: Mapping[Parts, Place]) -> list[str]:
    """Says which were taken, where folders both above and inside the splits could be the classes."""
    if not (folder := min((folder for folder in places if places[folder].above_split), default=None)):
        return []
    classes, _, above = places[folder]
    start = f"Folders both above and inside the splits could be classes. The label of {'/'.join(folder)} is"
    if classes[: len(above)] == above:
        advice = f"For {classes[len(above)]}, set dataset.label_depth={len(above) + 1}."
    else:
        advice = f"{'/'.join(above)} counts as a subset of the data, and the subsets are read as one set."
    return [encodable(f"{start} {classes[0]}. {advice}")]


class _Table:
    """The rows of a table beside the images, named as the folder's items are."""

    def __init__(self, rows: Sequence[Item] = (), class_folders: Iterable[str] = ()) -> None:
        self._rows = {row.name: row for row in rows}
        self._labels = {row.label for row in rows} - {None}
        self._has_own_classes = self._labels.isdisjoint(class_folders)

    def applied_to(self, item: Item) -> Item:
        """An image without a row keeps its folder's label, unless the table's classes are other ones."""
        if not self._rows:
            return item
        row = self._rows.get(item.name)
        if row:
            item = replace(item, split=row.split or item.split, group=row.group, position=row.position)
        if self._labels:
            label = row.label if row else None if self._has_own_classes else item.label
            if label != item.label:
                item = replace(item, label=label, label_path=(label,) if label else ())
        return item
