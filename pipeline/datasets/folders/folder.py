"""A folder of images, labelled by the names of its subfolders."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from pictier.pipeline.datasets.folders.hard_links import without_hard_links
from pictier.pipeline.datasets.folders.libraries import is_library
from pictier.pipeline.datasets.folders.scanning import data_folder, holds_images, is_litter, scan_folder
from pictier.pipeline.datasets.item import SPLIT_SPELLINGS, Item, validation_as_test
from pictier.pipeline.datasets.tables.columns import Columns, Name
from pictier.pipeline.datasets.tables.locating import Locator
from pictier.pipeline.datasets.tables.manifest import read_table
from pictier.pipeline.datasets.tables.spelling import as_seen
from pictier.pipeline.runtime.files import encodable
from pictier.stages.errors import PictierError

_ROBOFLOW_TABLE = "_classes.csv"


class Folder:
    """The label is the folder `label_depth` levels down, not counting train/ and test/; 0 gives none.

    An image with no such folder takes its label from a _classes.csv beside it, with the given columns.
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

    def items(self) -> list[Item]:
        self._check_depth()
        root, depth = self._root, self.label_depth
        scan = scan_folder(root)
        self.skipped, self.notes = scan.skipped, scan.notes
        if not scan.images:
            raise scan.no_images(root)

        names = self._names(scan.images)
        splits = _split_folders({as_seen(name.partition("/")[0]) for name in names if "/" in name})
        items = self._by_folders(scan.images, names, splits)
        items = without_hard_links(items, self.skipped, self.notes)

        shallow = [item for item in items if item.label is None and (item.split or not splits)]
        labels = self._labels_beside(root, shallow) if depth else {}
        items = [replace(item, label=labels[item.name]) if item.name in labels else item for item in items]
        outside = sum(item.split is None for item in items) if splits else 0
        if outside:
            items = [replace(item, split=item.split or "train") for item in items]
            self.notes.append(
                f"Images outside {', '.join(f'{name}/' for name in sorted(splits))} "
                f"join the training split without labels: {outside:,}."
            )
        unlabelled = len(shallow) - len(labels)
        if unlabelled and (unlabelled + outside < len(items) or depth > 1):
            self.notes.append(
                f"Images with no folder at dataset.label_depth={depth} have no label "
                f"and are not scored: {unlabelled:,}."
            )
        return validation_as_test(items, self.notes)

    def labels_of(self, paths: Sequence[Path]) -> list[str | None]:
        """Those that `items` gives these files, with no search of the whole folder."""
        self._check_depth()
        if not self.label_depth:
            return [None] * len(paths)
        names = self._names(paths)
        items = self._by_folders(paths, names, self._splits if any("/" in name for name in names) else {})
        beside = self._labels_beside(self._root, [item for item in items if item.label is None])
        return [beside.get(item.name, item.label) for item in items]

    @cached_property
    def _root(self) -> Path:
        return data_folder(self.root, "images, in one subfolder per class if they have labels")

    @cached_property
    def _splits(self) -> dict[str, str]:
        with os.scandir(self._root) as entries:
            tops = [entry for entry in entries if entry.is_dir() and not is_litter(entry.name)]
        if not any(as_seen(top.name).lower() in SPLIT_SPELLINGS for top in tops):
            return {}
        return _split_folders({as_seen(top.name) for top in tops if holds_images(Path(top))})

    def _check_depth(self) -> None:
        if type(self.label_depth) is not int or self.label_depth < 0:
            raise PictierError(f"dataset.label_depth={self.label_depth} must be a whole number, 0 or more.")

    def _names(self, paths: Sequence[Path]) -> list[str]:
        return [encodable("/".join(path.parts[len(self._root.parts) :])) for path in paths]

    def _by_folders(self, paths: Sequence[Path], names: list[str], splits: dict[str, str]) -> list[Item]:
        in_library, depth = any(map(is_library, self._root.resolve().parts)), self.label_depth
        items = []
        for name, path in zip(names, paths, strict=True):
            folders, split = [] if in_library else _class_folders(name), None
            if splits:
                split = splits.get(folders[0]) if folders else None
                folders = folders[1:] if split else []
            label = folders[depth - 1] if 0 < depth <= len(folders) else None
            items.append(Item(name, path, label, split, label_path=tuple(folders) if depth else ()))
        return items

    def _labels_beside(self, root: Path, items: list[Item]) -> dict[str, str | None]:
        """By name. A table that nobody asked for does not stop the work, so its fault is only a note."""
        folders: dict[Path, dict[Path, str]] = {}
        for item in items:
            assert isinstance(item.source, Path)
            folders.setdefault(item.source.parent, {})[item.source] = item.name
        labels: dict[str, str | None] = {}
        for folder, names in folders.items():
            if not (file := folder / _ROBOFLOW_TABLE).is_file():
                continue
            try:
                table = read_table(Locator(file, [folder], list(names)), self.columns)
            except PictierError as error:
                self.notes.append(f"No labels are taken from {error}")
                continue
            prefix = encodable(file.relative_to(root).as_posix())
            self.notes += [f"{prefix}: {note.removeprefix(f'{file.name}: ')}" for note in table.notes]
            listed = {str(row.source): row.label for row in table.items}
            labels |= {name: listed[str(path)] for path, name in names.items() if str(path) in listed}
        return labels


def _class_folders(name: str) -> list[str]:
    """The folders above an image. Those of a photo library are the program's, and no classes."""
    folders = takewhile(lambda folder: not is_library(folder), name.split("/")[:-1])
    return [as_seen(folder) or folder for folder in folders]


def _split_folders(top_folders: set[str]) -> dict[str, str]:
    """The split that each split folder stands for. A lone train/ among others is a class, of trains."""
    splits = {name: SPLIT_SPELLINGS[name.lower()] for name in top_folders if name.lower() in SPLIT_SPELLINGS}
    kinds = set(splits.values())
    return splits if "train" in kinds and (len(kinds) > 1 or len(splits) == len(top_folders)) else {}
