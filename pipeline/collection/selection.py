"""Finds the files of a collection that paths, tables or a category stand for. They need not exist now."""

import os
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cached_property
from pathlib import Path

from pictier.pipeline.collection.input_paths import (
    Paths,
    existing_paths,
    given_paths,
    locator_for,
    read_label_table,
    through_real_folders,
)
from pictier.pipeline.collection.storage.schema import FileRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets import Columns, Item
from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.datasets.tables.columns import NO_LABELS
from pictier.pipeline.datasets.tables.manifest import read_table
from pictier.pipeline.runtime.console import counted, say
from pictier.pipeline.runtime.files import absolute, encodable, is_table
from pictier.pipeline.runtime.filesystem.locations import as_path, upwards
from pictier.stages.errors import PictierError

_MOST_ROOTS = 8  # bounds the folders that a table's relative paths are tried from

Which = int | str  # a category's number or name


class Selector:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._catalogue = snapshot, snapshot.catalogue

    def files(self, images: Paths) -> list[FileRow]:
        """The files at these paths, under these folders, or listed in these tables."""
        found = {file.id: file for path in self.paths(images) for file in self._catalogue.files.under(path)}
        if not found:
            raise PictierError("None of these is an image of the collection. Nothing was changed.")
        return list(found.values())

    def paths(self, images: Paths) -> list[str]:
        """The paths as the catalogue spells them. A table stands for the paths that it lists."""
        paths = []
        for given in given_paths(images):
            if self._catalogue.files.find("path", given):
                paths.append(str(given))
                continue
            for path in self._listed_in(given) if is_table(given) else [given]:
                if not (spellings := self._spellings(path)):
                    raise PictierError(
                        f"{through_real_folders(path)} is not in the collection. Nothing was changed."
                    )
                paths += spellings
        return paths

    def files_of_category(self, category: Which) -> list[FileRow]:
        number = category_number(category, self._catalogue.category_names(), self._snapshot.category_sizes())
        return [
            file for file, _ in self._catalogue.entries_in_category(self._snapshot.state.default_tier, number)
        ]

    def rows_in(self, csv: str | Path, columns: Columns) -> list[tuple[FileRow, Item]]:
        """Each file that the table gives a label, a split or a group, with its row of the table."""
        rows, notes = read_label_table(csv, self._roots(), self._all_paths(), columns)
        matched: list[tuple[FileRow, Item]] = []
        unknown = []
        for row in (row for row in rows if row.label or row.split or row.group):
            spellings = self._spellings(as_path(str(row.source)))
            files = [file for spelling in spellings for file in self._catalogue.files.under(spelling)]
            matched += [(file, row) for file in files]
            unknown += [] if files else [str(row.source)]
        if not matched:
            raise PictierError(
                f"{absolute(csv)} labels no image of the collection. Its first path is {unknown[0]}."
            )
        for note in notes:
            say(note)
        if unknown:
            say(f"Not in the collection, and so not labelled: {counted(len(unknown), 'file')}.", unknown)
        return matched

    def _listed_in(self, table: Path) -> list[Path]:
        (table,) = existing_paths(table)
        rows, notes = read_table(
            locator_for(table, self._roots(), self._all_paths()), Columns(label=NO_LABELS)
        )
        for note in notes:
            say(note)
        return [as_path(str(row.source)) for row in rows]

    def _roots(self) -> list[Path]:
        return [*map(as_path, self._catalogue.folders.first_paths(_MOST_ROOTS)), Path.cwd()]

    def _all_paths(self) -> Iterator[Path]:
        yield from (as_path(file.path) for file in self._catalogue.files)

    def _spellings(self, path: Path) -> list[str]:
        """A stored path may pass through a link that the given one does not, and the other way round."""
        real = through_real_folders(path)
        if direct := list(filter(self._catalogue.knows, dict.fromkeys([str(real), str(path.absolute())]))):
            return direct
        linked = (
            link / real.relative_to(up) for up in (real, *real.parents) for link in self._links.get(up, ())
        )
        return list(filter(self._catalogue.knows, map(str, linked)))

    @cached_property
    def _links(self) -> dict[Path, list[Path]]:
        """The symbolic links among the folders above the files, by their targets."""
        folders = {os.path.split(file.path)[0] for file in self._catalogue.files}
        links = defaultdict(list)
        for link in filter(Path.is_symlink, map(Path, {up for folder in folders for up in upwards(folder)})):
            links[absolute(link)].append(link)
        return links


def category_number(category: Which, names: dict[int, str], in_use: Container[int]) -> int:
    """The number of the category that is given by its number or its name."""
    text = normalised_name(encodable(str(category)))
    number = int(text) if text.isdecimal() else next((n for n, name in names.items() if name == text), -1)
    if number not in in_use:
        raise PictierError(f"There is no category {category}. pictier category COLLECTION lists them.")
    return number
