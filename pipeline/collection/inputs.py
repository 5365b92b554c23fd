"""The images that a command was given, named by their files, with labels where there are any."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pictier.pipeline.console import counted
from pictier.pipeline.datasets import Folder, Item, Manifest, read_labels
from pictier.pipeline.files import absolute, is_table, user_path
from pictier.pipeline.sources import Listing, list_items
from pictier.stages.errors import PictierError

Paths = str | Path | Iterable[str | Path]


def as_paths(paths: Paths) -> list[Path]:
    """Absolute, through real folders. A link to an image keeps its own name."""
    given = [user_path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    return [absolute(path) if path.is_dir() else absolute(path.parent) / path.name for path in given]


def list_inputs(paths: Paths, label_depth: int = 0, folders: Sequence[str] = ()) -> Listing:
    """Files, folders and CSV lists. Inside one of `folders`, labels are read as they were for that folder."""
    merged = Listing([], [], [])
    listed: dict[Path, Listing] = {}
    for path in as_paths(paths):
        if not os.path.lexists(path):
            raise PictierError(f"{path} does not exist.")
        root = next((Path(folder) for folder in folders if path.is_relative_to(folder)), path)
        if is_table(path):
            found = by_file(list_items(Manifest(path)), path.parent)
        elif root.is_dir():
            if root not in listed:
                listed[root] = by_file(list_items(Folder(root, label_depth)), root)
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


def with_labels(listing: Listing, csv: str | Path, images: Path) -> Listing:
    """The CSV's labels in place of any others. Its paths start at its own folder, or else at `images`."""
    csv = absolute(csv)
    try:
        rows = read_labels(csv)
    except PictierError:
        rows = read_labels(csv, root_of(images))
    labels = {os.path.realpath(str(row.source)): row.label for row in rows}
    if not any(labels.values()):
        raise PictierError(f"{csv} has no labels. It needs the columns path and label.")
    items = [replace(item, label=labels.get(os.path.realpath(item.name))) for item in listing.items]
    labelled = sum(item.label is not None for item in items)
    if not labelled:
        raise PictierError(f"{csv} labels none of these images. Its first path is {rows[0].source}.")
    note = f"{csv.name} labels {labelled:,} of {counted(len(items), 'image file')}."
    missing = [
        (str(row.source), f"in {csv.name}, but there is no such file")
        for row in rows
        if not os.path.lexists(str(row.source))
    ]
    return Listing(items, listing.skipped + missing, [note])


def _within(listing: Listing, path: Path) -> Listing:
    def inside(name: str) -> bool:
        return name == str(path) or name.startswith(str(path).rstrip(os.sep) + os.sep)

    items = [item for item in listing.items if inside(item.name)]
    return Listing(items, [pair for pair in listing.skipped if inside(pair[0])], listing.notes)
