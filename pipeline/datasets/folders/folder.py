"""A folder of images, labelled by the names of its subfolders."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from pictier.pipeline.datasets.folders.hard_links import without_hard_links
from pictier.pipeline.datasets.folders.libraries import is_library
from pictier.pipeline.datasets.folders.scanning import data_folder, scan_folder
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

    def items(self) -> list[Item]:
        depth = self.label_depth
        if type(depth) is not int or depth < 0:
            raise PictierError(f"dataset.label_depth={depth} must be a whole number, 0 or more.")
        root = data_folder(self.root, "images, in one subfolder per class if they have labels")
        scan = scan_folder(root)
        self.skipped = scan.skipped
        self.notes = [f"{name}/ holds a collection or runs, so it was not searched." for name in scan.outputs]
        self.notes += [f"{name} is a photo library, so only originals are read." for name in scan.libraries]
        if not scan.images:
            cause = " ({}: {})".format(*scan.skipped[0]) if scan.skipped else ""
            if scan.libraries:
                cause = f" ({scan.libraries[0]} is a photo library without originals)"
            raise PictierError(f"The folder {encodable(str(root))} holds no images{cause}.")

        names = [encodable("/".join(path.parts[len(root.parts) :])) for path in scan.images]
        splits = _split_folders({as_seen(name.partition("/")[0]) for name in names if "/" in name})
        in_library = any(map(is_library, root.resolve().parts))
        items = []
        for name, path in zip(names, scan.images, strict=True):
            folders, split = [] if in_library else _class_folders(name), None
            if splits:
                split = splits.get(folders[0]) if folders else None
                folders = folders[1:] if split else []
            label = folders[depth - 1] if 0 < depth <= len(folders) else None
            items.append(Item(name, path, label, split, label_path=tuple(folders) if depth else ()))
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
