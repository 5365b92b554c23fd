"""The images that a command was given, named by their files, with labels where there are any."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pictier.pipeline.config.schema import DatasetSettings
from pictier.pipeline.datasets import Columns, Folder, Item
from pictier.pipeline.datasets.folders.hard_links import file_identity, without_hard_links
from pictier.pipeline.datasets.sources import Listing, list_dataset, list_items
from pictier.pipeline.datasets.tables.columns import NO_LABELS
from pictier.pipeline.datasets.tables.locating import Locator
from pictier.pipeline.datasets.tables.manifest import read_table
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import absolute, is_table, user_path
from pictier.stages.errors import PictierError

Paths = str | Path | Iterable[str | Path]
_UNCHOSEN = Columns()


def as_paths(paths: Paths) -> list[Path]:
    """Absolute, through real folders. A link to an image keeps its own name."""
    given = [user_path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    return [absolute(path) if path.is_dir() else absolute(path.parent) / path.name for path in given]


def list_to_build(dataset: DatasetSettings, images: Path, labels: str | Path | None) -> Listing:
    """With `labels`, the data set's choice of columns is for that table."""
    columns = Columns(dataset.arguments.get("path_column"), dataset.arguments.get("label_column"))
    if labels and "label_column" in dataset.arguments:
        own_labels = None if dataset.subset or dataset.shares else NO_LABELS  # a subset is drawn by them
        dataset = dataset.model_copy(update={"path_column": None, "label_column": own_labels})
    listing = _one_name_each(by_file(list_dataset(dataset, splits=False), root_of(images)))
    return with_labels(listing, labels, images, columns) if labels else listing


def list_to_add(
    paths: Sequence[Path],
    label_depth: int,
    folders: Sequence[str],
    labels: str | Path | None,
    columns: Columns,
) -> Listing:
    """With `labels`, the choice of columns is for that table."""
    own_columns = Columns(label=NO_LABELS) if labels else columns
    listing = _one_name_each(list_inputs(paths, label_depth, folders, own_columns))
    return with_labels(listing, labels, paths[0], columns) if labels else listing


def list_queries(paths: Paths, path_column: str | None = None) -> Listing:
    return list_inputs(paths, columns=Columns(path_column, NO_LABELS))


def list_inputs(
    paths: Paths, label_depth: int = 0, folders: Sequence[str] = (), columns: Columns = _UNCHOSEN
) -> Listing:
    """Files, folders and CSV lists. Inside one of `folders`, labels are read as they were for that folder."""
    merged = Listing([], [], [])
    listed: dict[Path, Listing] = {}
    for path in as_paths(paths):
        if not os.path.lexists(path):
            raise PictierError(f"{path} does not exist.")
        root = next((Path(folder) for folder in folders if path.is_relative_to(folder)), path)
        if is_table(path):
            table = read_table(Locator(path, [path.parent]), columns)
            found = by_file(Listing(table.items, [], table.notes), path.parent)
        elif root.is_dir():
            if root not in listed:
                listed[root] = by_file(list_items(Folder(root, label_depth, *columns)), root)
            found = _within(listed[root], path)
        else:
            found = Listing([], [], [])
        if not found.items and not path.is_dir():
            found.items.append(Item(str(path), path))
        merged.items.extend(found.items)
        merged.skipped.extend(found.skipped)
        merged.notes.extend(found.notes)
    if not merged.items:
        raise PictierError("No image was given.")
    return merged._replace(items=list({item.name: item for item in merged.items}.values()))


def root_of(images: Path) -> Path:
    """Where relative names start: the folder itself, or the one that holds the file."""
    return images if images.is_dir() else images.parent


def by_file(listing: Listing, root: Path) -> Listing:
    """A collection knows an image by its file's path, and has no use for splits."""
    if not all(isinstance(item.source, Path) and item.box is None for item in listing.items):
        raise PictierError("A collection needs whole image files: give a folder, or a CSV that lists them.")
    items = [Item(str(item.source), item.source, item.label) for item in listing.items]
    return Listing(items, [(str(root / name), reason) for name, reason in listing.skipped], listing.notes)


def with_labels(listing: Listing, csv: str | Path, images: Path, columns: Columns = _UNCHOSEN) -> Listing:
    """The CSV's labels in place of any others. Its paths start at its own folder or at `images`."""
    csv, root = absolute(csv), root_of(images)
    folders = [csv.parent, root] if csv.is_relative_to(root) else [root, csv.parent]
    locator = Locator(csv, folders, [Path(item.name) for item in listing.items])
    rows, notes = read_table(locator, columns, labels_required=True)
    labels = {file_identity(absolute(str(row.source))): row.label for row in rows if row.label}
    if not labels:
        raise PictierError(f"{csv} has no labels: their column is empty.")
    items = [replace(item, label=labels.get(file_identity(absolute(item.name)))) for item in listing.items]
    labelled = sum(item.label is not None for item in items)
    if not labelled:
        raise PictierError(f"{csv} labels none of these images. Its first path is {rows[0].source}.")
    note = f"{csv.name} labels {labelled:,} of {counted(len(items), 'image file')}."
    missing = [
        (str(row.source), f"in {csv.name}, but there is no such file")
        for row in rows
        if not os.path.lexists(str(row.source))
    ]
    return Listing(items, listing.skipped + missing, [*notes, note])


def _one_name_each(listing: Listing) -> Listing:
    return listing._replace(items=without_hard_links(listing.items, listing.skipped, listing.notes))


def _within(listing: Listing, path: Path) -> Listing:
    def inside(name: str) -> bool:
        return name == str(path) or name.startswith(str(path).rstrip(os.sep) + os.sep)

    items = [item for item in listing.items if inside(item.name)]
    return Listing(items, [pair for pair in listing.skipped if inside(pair[0])], listing.notes)
