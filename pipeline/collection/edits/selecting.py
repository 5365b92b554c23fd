"""Which of a collection's files some paths stand for. The files need not exist any more."""

import os
from collections import defaultdict
from collections.abc import Container
from functools import cached_property
from pathlib import Path

from pictier.pipeline.collection.intake.homes import upwards
from pictier.pipeline.collection.intake.inputs import (
    Paths,
    given_paths,
    list_queries,
    read_label_table,
    through_real_folders,
)
from pictier.pipeline.collection.storage.catalogue import under
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import FileRow
from pictier.pipeline.datasets import Columns
from pictier.pipeline.datasets.tables.spelling import as_seen
from pictier.pipeline.runtime.console import counted, say
from pictier.pipeline.runtime.files import absolute, encodable, is_table
from pictier.stages.errors import PictierError

_MOST_ROOTS = 8

Which = int | str  # a category's number or name


class Selector:
    def __init__(self, contents: Contents) -> None:
        self._contents, self._catalogue = contents, contents.catalogue

    def files(self, images: Paths) -> list[FileRow]:
        """Files, all under folders, and those that CSV files list."""
        found = {file.id: file for path in self.paths(images) for file in self.files_under(path)}
        if not found:
            raise PictierError("None of these is an image of the collection. Nothing was changed.")
        return list(found.values())

    def paths(self, images: Paths) -> list[str]:
        """As the collection spells them."""
        paths = []
        for given in given_paths(images):
            if self._catalogue.files.find("path", given):  # as the collection spells it
                paths.append(str(given))
                continue
            for path in (
                [Path(item.name) for item in list_queries(given).items] if is_table(given) else [given]
            ):
                if not (spellings := self._spellings(path)):
                    raise PictierError(
                        f"{through_real_folders(path)} is not in the collection. Nothing was changed."
                    )
                paths += spellings
        return paths

    def files_under(self, path: str) -> list[FileRow]:
        condition, *bounds = under(path)
        return list(self._catalogue.files.select(f"WHERE {condition}", *bounds))

    def files_of_category(self, category: Which) -> list[FileRow]:
        number = category_number(category, self._catalogue.category_names(), self._contents.category_sizes())
        return [
            file
            for file, _ in self._catalogue.entries(f"WHERE {self._contents.category_column()} = ?", number)
        ]

    def labels_in(self, csv: str | Path, columns: Columns) -> list[tuple[FileRow, str | None]]:
        folders = [
            Path(row.path)
            for row in self._catalogue.folders.select(f"ORDER BY kind = 'holding', path LIMIT {_MOST_ROOTS}")
        ]
        everything = (Path(file.path) for file in self._catalogue.files.select())
        rows, notes = read_label_table(csv, [*folders, Path.cwd()], everything, columns)
        labels: list[tuple[FileRow, str | None]] = []
        strangers = []
        for path, label in ((Path(str(row.source)), row.label) for row in rows if row.label):
            files = [file for spelling in self._spellings(path) for file in self.files_under(spelling)]
            labels += [(file, label) for file in files]
            strangers += [] if files else [str(path)]
        if not labels:
            raise PictierError(
                f"{absolute(csv)} labels no image of the collection. Its first path is {strangers[0]}."
            )
        for note in notes:
            say(note)
        if strangers:
            say(f"Not in the collection, and so not labelled: {counted(len(strangers), 'file')}.", strangers)
        return labels

    def _spellings(self, path: Path) -> list[str]:
        """A stored path may pass through a link that the given one does not, and the other way round."""
        real = through_real_folders(path)
        if direct := list(filter(self._knows, dict.fromkeys([str(real), str(path.absolute())]))):
            return direct
        linked = (
            link / real.relative_to(up) for up in (real, *real.parents) for link in self._links.get(up, ())
        )
        return list(filter(self._knows, map(str, linked)))

    def _knows(self, path: str) -> bool:
        condition, *bounds = under(path)
        return any(
            any(table.select(f"WHERE {condition} LIMIT 1", *bounds)) for table in self._catalogue.with_paths
        )

    @cached_property
    def _links(self) -> dict[Path, list[Path]]:
        """The links among the folders above our files, by where they lead."""
        folders = {os.path.split(file.path)[0] for file in self._catalogue.files.select()}
        links = defaultdict(list)
        for link in filter(Path.is_symlink, map(Path, {up for folder in folders for up in upwards(folder)})):
            links[absolute(link)].append(link)
        return links


def category_number(category: Which, names: dict[int, str], in_use: Container[int]) -> int:
    text = as_seen(encodable(str(category)))
    number = int(text) if text.isdecimal() else next((n for n, name in names.items() if name == text), -1)
    if number not in in_use:
        raise PictierError(f"There is no category {category}. pictier category COLLECTION lists them.")
    return number
