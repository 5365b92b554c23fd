"""From a table's paths, file names and ids to image files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from pictier.pipeline.datasets.folders.scanning import scan_folder
from pictier.pipeline.datasets.tables.spelling import as_seen
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.pipeline.runtime.files import user_path
from pictier.stages.extract import IMAGE_SUFFIXES

_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:\.0+)?")


class Located(NamedTuple):
    base: Path  # where the images' names start
    matches: list[list[Path]]  # the files that each cell may mean
    searched: bool = False  # whether subfolders were

    @property
    def found(self) -> int:
        return sum(map(bool, self.matches))


class Locator:
    """Looks in each of `folders`, and then among `files`, which by default are all below the first."""

    def __init__(self, table: Path, folders: Sequence[Path], files: Iterable[Path] | None = None) -> None:
        self.table, self.folders, self.files = table, [_absolute(folder) for folder in folders], files
        self._listings: dict[Path, _ByName] = {}

    def locate(self, cells: Sequence[str], are_paths: bool = False) -> Located:
        """If cells `are_paths` and some lead to files, the others are missing: a namesake is no stand-in."""
        options = (Located(base, [self._in(base, cell) for cell in cells]) for base in self.folders)
        direct = max(options, key=lambda option: option.found)
        if direct.found == len(cells) or (
            are_paths
            and any(
                files and has_image_suffix(cell) for cell, files in zip(cells, direct.matches, strict=True)
            )
        ):
            return direct
        below = Located(self.folders[0], self._below(cells), searched=True)
        return below if below.found > direct.found else direct

    def _in(self, base: Path, cell: str) -> list[Path]:
        path = as_written(cell, base)
        if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on a cell too long for a name
            return [path]
        if has_image_suffix(cell) or path == base:
            return []
        if path.parent not in self._listings:
            self._listings[path.parent] = _ByName(_images_in(path.parent))
        return self._listings[path.parent].matching(path.name)

    def _below(self, cells: Sequence[str]) -> list[list[Path]]:
        matches = []
        for cell in cells:
            written = Path(_tidy(cell))
            parents = written.parent.parts
            files = [] if written.is_absolute() else self._all_files.matching(written.name)
            matches.append([f for f in files if not parents or f.parent.parts[-len(parents) :] == parents])
        if all(len(files) < 2 for files in matches):
            return matches
        # train/ and test/ may both count from 0, and train.csv means the former.
        own = [list(filter(self._is_in_tables_namesake, files)) for files in matches]
        return own if any(own) else matches

    def _is_in_tables_namesake(self, file: Path) -> bool:
        base = self.folders[0]
        folders = file.parent.parts[len(base.parts) :] if file.is_relative_to(base) else ()
        return _first_word(self.table.stem) in map(_first_word, folders)

    @cached_property
    def _all_files(self) -> "_ByName":
        return _ByName(scan_folder(self.folders[0]).images if self.files is None else self.files)


class _ByName:
    def __init__(self, files: Iterable[Path]) -> None:
        self._files: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            self._files[_loose(file.name)].append(file)
            self._files[_loose(file.stem)].append(file)

    def matching(self, name: str) -> list[Path]:
        """The files with this name or stem; failing that, those that a spreadsheet would spell so."""
        near = self._files.get(_loose(name), [])
        return [file for file in near if name in (file.name, file.stem)] or near


def has_image_suffix(cell: str) -> bool:
    return "." + cell.rpartition(".")[2].strip().lower() in IMAGE_SUFFIXES and "." in cell


def as_written(cell: str, base: Path) -> Path:
    """Outer spaces are padding and backslashes are separators, unless a file has just that name."""
    tidy = _tidy(cell)
    # macOS takes both forms of an accent for one name, so a list made there may have the other form.
    spellings = dict.fromkeys([unescape_cell(cell), tidy, as_seen(tidy), normalize("NFD", tidy)])
    existing = (name for name in spellings if len(spellings) > 1 and os.path.lexists(base / name))
    return _absolute(base / next(existing, tidy))


def _tidy(cell: str) -> str:
    return str(user_path(unescape_cell(cell.strip()).replace("\\", "/")))


def _absolute(path: Path) -> Path:
    """Links keep their own names. Only `..` needs the real folders, as it leaves a link's target."""
    if ".." not in path.parts:
        return path.absolute()
    end = len(path.parts) - path.parts[::-1].index("..")
    return Path(os.path.realpath(Path(*path.parts[:end])), *path.parts[end:])


def _images_in(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if has_image_suffix(path.name) and path.is_file())
    except OSError:
        return []


def _loose(name: str) -> str:
    """A spreadsheet saves the id 007 as 7, and pandas may as 7.0."""
    name = as_seen(name).lower()
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(name)) else name


def _first_word(name: str) -> str:
    return re.split(r"[\W_]+", name.lower().strip("_"))[0]
