"""Finds images that have moved along with their collection, by their content."""

import os
from dataclasses import dataclass
from pathlib import Path

from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.filesystem.locations import Glob, as_path, is_url
from pictier.pipeline.runtime.stamps import holds

_CHECKED_FILES = 9  # files of each folder, of which a few may have been edited since the move


@dataclass(frozen=True)
class Relocation:
    places: dict[str, str]  # each of the collection's folders, and where it is now

    @classmethod
    def find(cls, catalogue: Catalogue, old: Path, new: Path) -> "Relocation":
        """The collection was at `old`. A folder has come along if the same pictures lie where it would be."""
        if old == new:
            return cls({})
        places = {}
        for folder, *_ in list(catalogue.folders):
            if Glob.of(as_path(folder)):  # it moves with the folder that it searches
                continue
            try:
                beside = folder if is_url(folder) else os.path.normpath(new / os.path.relpath(folder, old))
            except ValueError:  # Windows has no relative path to another drive
                beside = folder
            has_moved = (
                beside != folder and filesystem.is_folder(beside) and _is_there(catalogue, folder, beside)
            )
            places[folder] = beside if has_moved else folder
        return cls(places if any(old != new for old, new in places.items()) else {})

    def __call__(self, path: str) -> str:
        folder = path
        while folder not in self.places and folder != (above := os.path.split(folder)[0]):
            folder = above
        return _rebased(path, folder, self.places[folder]) if folder in self.places else path

    def show_in(self, catalogue: Catalogue) -> None:
        """Makes the catalogue give the new paths, without writing to it."""
        for table in catalogue.path_tables:
            table.relocate = self if self.places else str

    def store_in(self, catalogue: Catalogue) -> None:
        """Rewrites the catalogue's paths."""
        for table in catalogue.path_tables if self.places else ():
            # Aside first, as one file's new path may be another's old one.
            catalogue.database.execute(f"CREATE TEMP TABLE aside AS SELECT {table.columns} FROM {table.name}")
            catalogue.database.execute(f"DELETE FROM {table.name}")
            rows = map(table.verified, catalogue.database.execute("SELECT * FROM aside"))
            table.put(row._replace(path=self(row.path)) for row in rows)
            catalogue.database.execute("DROP TABLE aside")


def _is_there(catalogue: Catalogue, folder: str, candidate: str) -> bool:
    """Whether most of the folder's first files are found, unchanged, under `candidate`."""
    checks = []
    for file, picture in catalogue.entries_under(folder):
        if (there := holds(_rebased(file.path, folder, candidate), picture.digest, file.stamp)) is not None:
            checks.append(there)
        if len(checks) == _CHECKED_FILES:
            break
    return 2 * sum(checks) > len(checks)


def _rebased(path: str, old: str, new: str) -> str:
    return new if path == old else new.rstrip(os.sep) + path[len(old.rstrip(os.sep)) :]
