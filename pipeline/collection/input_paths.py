"""Checks and lists the paths, folders and tables that a command was given."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pictier.pipeline.datasets import Columns, Folder, Item
from pictier.pipeline.datasets.item import Listing, list_items
from pictier.pipeline.datasets.tables.columns import NO_LABELS
from pictier.pipeline.datasets.tables.data_frames import is_frame
from pictier.pipeline.datasets.tables.manifest import ManifestRows, read_table
from pictier.pipeline.datasets.tables.path_resolution import Locator
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.files import absolute, is_table
from pictier.pipeline.runtime.filesystem.contents import SourceError
from pictier.pipeline.runtime.filesystem.locations import absolute_location, base_of, is_url, location
from pictier.stages.errors import PictierError

Paths = str | Path | Iterable[str | Path]


def given_path(path: str | Path) -> Path:
    """A path or a URL. An empty one, as from an unset variable, would mean the working folder."""
    if not isinstance(path, str | os.PathLike):
        raise PictierError(f"A path is needed here, not {type(path).__name__}: a collection holds files.")
    if not str(path):
        raise PictierError("A path is empty. Write . for the working folder.")
    return location(path)


def local_path(path: str | Path) -> Path:
    """The absolute path of something that pictier writes."""
    if is_url(given := given_path(path)):
        raise PictierError(f"{given} must be on this machine, as only images are read from a remote store.")
    return absolute(given)


def given_paths(paths: Paths) -> list[Path]:
    if is_frame(paths):
        raise PictierError("Give the DataFrame's column of paths, and not the whole of it.")
    listed = paths if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths]
    given = list(map(given_path, listed))
    if not given:
        raise PictierError("No image was given.")
    return given


def through_real_folders(path: Path) -> Path:
    """The absolute path, with links to folders resolved. A link to an image keeps its own name."""
    return absolute_location(path) if path.is_dir() else absolute_location(path.parent) / path.name


def existing_paths(paths: Paths) -> list[Path]:
    found = list(map(through_real_folders, given_paths(paths)))
    filesystem.refresh()
    for path in found:
        try:
            filesystem.look_up(base_of(path), follow_links=False)
        except SourceError:
            raise
        except (OSError, ValueError):
            raise PictierError(f"{path} does not exist.") from None
    return found


def is_searched(path: Path) -> bool:
    """Whether it is a folder, an archive or a glob, and so is no single file."""
    return filesystem.is_folder(base_of(path))


def list_queries(queries: Sequence[str | Path | Item], path_column: str | None = None) -> Listing:
    """The images in these files, folders and tables, once each, and any in memory, in the given order."""
    merged = Listing([], [], [])
    given = [query for query in queries if not isinstance(query, Item)]
    paths = iter(existing_paths(given) if given or not queries else [])
    for query in queries:
        if isinstance(query, Item):
            merged.items.append(query)
            continue
        path = next(paths)
        if is_table(path):
            found = list_table(path, Columns(path_column, NO_LABELS))
        elif is_searched(path):
            found = by_file(list_items(Folder(path, 0, path_column)), base_of(path))
        else:
            found = Listing([Item(str(path), path)], [], [])
        merged.items.extend(found.items)
        merged.skipped.extend(found.skipped)
        merged.notes.extend(found.notes)
    return merged._replace(items=list({item.name: item for item in merged.items}.values()))


def list_table(path: Path, columns: Columns) -> Listing:
    table = read_table(Locator(path, [path.parent]), columns)
    return by_file(Listing(table.items, [], table.notes), path.parent)


def root_of(images: Path) -> Path:
    """Where relative names start: the folder itself, or the one that holds the file."""
    return base_of(images) if is_searched(images) else images.parent


def by_file(listing: Listing, root: Path) -> Listing:
    """Names each item by its file's path, as a collection knows it."""
    if not all(isinstance(item.source, Path) and item.box is None for item in listing.items):
        raise PictierError("A collection needs whole image files: give a folder, or a CSV that lists them.")
    items = [replace(item, name=str(item.source)) for item in listing.items]
    return Listing(items, [(str(root / name), reason) for name, reason in listing.skipped], listing.notes)


def locator_for(table: Path, roots: Sequence[Path], files: Iterable[Path]) -> Locator:
    """Resolves a table's paths: from its folder, from one of the `roots`, or as names of the `files`."""
    folders = [table.parent, *roots] if any(map(table.is_relative_to, roots)) else [*roots, table.parent]
    return Locator(table, folders, files, home=roots[0])


def read_label_table(
    csv: str | Path, roots: Sequence[Path], files: Iterable[Path], columns: Columns
) -> ManifestRows:
    csv = absolute_location(given_path(csv))
    table = read_table(locator_for(csv, roots, files), columns, labels_required=True)
    if not any(row.label or row.split or row.group for row in table.items):
        raise PictierError(f"{csv} has no labels: their column is empty.")
    return table
