"""From a table's paths, addresses, file names and ids to image files.

A cell means the file that it names as written. Failing that, it means the files of its name whose folders end
most like its own, as the table may come from another machine or from an annotation tool.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from pictier.pipeline.datasets.folders.scanning import scan_folder
from pictier.pipeline.datasets.names import normalised_name, split_name
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.pipeline.runtime.files import user_path
from pictier.pipeline.runtime.filesystem.locations import as_path, is_url, without_secrets
from pictier.stages.extract import IMAGE_SUFFIXES

Folders = tuple[str, ...]  # a path's, in lower case; those of an absolute path start with ""
Matches = list[list[Path]]  # the files that each cell may mean
Spelling = Callable[[str], str]  # gives one text for the names that it does not tell apart

_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:\.0+)?")
_SAME_FORMAT = {".jpeg": ".jpg", ".tiff": ".tif"}
_FILE_ADDRESS = re.compile(r"file:/+(?:localhost/)?(.*)", re.IGNORECASE)
_WEB_ADDRESS = re.compile(r"[a-z][a-z0-9+]+://([^?#]*).*", re.IGNORECASE)  # never fetched
# Label Studio serves a folder's files by this address, and renames the files that are uploaded to it.
_LOCAL_FILE = re.compile(r".*/local-files/?\?d=([^&]*).*")
_UPLOAD_FOLDER = re.compile(r"(^/?|(data|media)/)upload(/\d+)?$")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12})?-")
_UPLOAD_ENDING = re.compile(r"_[A-Za-z0-9]{7}(?=\.\w+$)")
_ROBOFLOW_ENDING = re.compile(r"_(\w{3,4}?)\.rf\.\w+\.\w+$")  # a.png becomes a_png.rf.HASH.jpg


class Located(NamedTuple):
    base: Path  # where the images' names start
    matches: Matches
    searched: Sequence[int] = ()  # the rows whose files were not where they say

    @property
    def found(self) -> int:
        return sum(map(bool, self.matches))


class Locator:
    """Looks in each of `folders`, and then among `files`, which by default are all below the first.

    One of the `files` need not exist any more. `home` is the images' own folder, if the first is not.
    """

    def __init__(
        self,
        table: Path,
        folders: Sequence[Path],
        files: Iterable[Path] | None = None,
        home: Path | None = None,
    ) -> None:
        self.table, self.folders = table, list(dict.fromkeys(map(_absolute, folders)))
        self._given, self._home = files, _absolute(home or folders[0])
        self._listings: dict[Path, _Index] = {}

    def locate(self, cells: Sequence[str], are_paths: bool = False) -> Located:
        """If cells `are_paths` and some lead to files, a namesake elsewhere is no stand-in for the others."""
        base, matches, _ = direct = self._direct(cells)
        if direct.found == len(cells):
            return direct
        matches = [files or self._known(cell, base) for cell, files in zip(cells, matches, strict=True)]
        written = _parse(cells)
        is_settled = are_paths and any(
            files and not cell.is_foreign and has_image_suffix(cell.names[0])
            for cell, files in zip(written, matches, strict=True)
        )
        rows = [
            row
            for row, cell in enumerate(written)
            if not matches[row]
            and (self._is_from_elsewhere(cell) if cell.is_foreign else cell.is_renamed or not is_settled)
        ]
        found = self._search(written, rows, Located(base, matches)) if rows else {}
        if any(not written[row].folders for row in found):
            # Then a bare name says nothing of where its file is, even if there is one at the top.
            bare = (row for row, cell in enumerate(written) if matches[row] and not cell.folders)
            found |= {row: files for row in bare if len(files := self._index.find(written[row])[0]) > 1}
        matches = self._in_tables_split([found.get(row, files) for row, files in enumerate(matches)])
        return Located(base, matches, [row for row in sorted(found) if matches[row]])

    def _direct(self, cells: Sequence[str]) -> Located:
        """From the folder in which most cells lead to files. The table's own wins a tie."""
        options = [Located(base, [self._in(base, cell) for cell in cells]) for base in self.folders]
        most = max(option.found for option in options)
        best, *tied = (option for option in options if option.found == most)
        if best.base == _absolute(self.table).parent:
            return best
        matches = best.matches
        for other in (option for option in tied if option.matches != best.matches):
            matches = [
                known + [file for file in files if file in self._files and file not in known]
                for known, files in zip(matches, other.matches, strict=True)
            ]
        return Located(best.base, self._in_tables_split(matches))

    def _in(self, base: Path, cell: str) -> list[Path]:
        path = as_written(cell, base)
        if filesystem.is_file(path):
            return [path]
        near = [] if path == base else self._listing(path.parent).named(path.name)
        if not near and "%" in cell and "%00" not in cell:
            decoded = as_written(unquote(cell), base)
            near = self._listing(decoded.parent).named(decoded.name)
        return near and (self._known(cell, base) or near)

    def _known(self, cell: str, base: Path) -> list[Path]:
        """One of the given files that is no longer on disk."""
        if self._given is None or not has_image_suffix(cell):
            return []
        return [path] if (path := as_written(cell, base)) in self._files else []

    def _listing(self, folder: Path) -> "_Index":
        if folder not in self._listings:
            self._listings[folder] = _Index(_images_in(folder))
        return self._listings[folder]

    def _is_from_elsewhere(self, cell: "_Cell") -> bool:
        """An absolute path into the images' own folders is simply of a file that is missing."""
        if cell.path is None:
            return True
        return not cell.path.is_relative_to(self._home) and not self._listing(cell.path.parent).files

    def _search(
        self, cells: Sequence["_Cell"], rows: Sequence[int], direct: Located
    ) -> dict[int, list[Path]]:
        """The files of these rows, by their names and the ends of their folders."""
        found = {row: self._index.find(cells[row]) for row in rows}
        # Where no cell with some suffix names a file, the files have been converted since.
        in_use = {_suffix(cells[row].names[0]) for row, (files, _) in found.items() if files}
        in_use |= {_suffix(cell.names[0]) for cell, files in zip(cells, direct.matches, strict=True) if files}
        for row in rows:
            if has_image_suffix(name := cells[row].names[0]) and _suffix(name) not in in_use:
                found[row] = self._index.find(cells[row].without_suffix())

        # The table moved as a whole. So if /old/dog/ is our dog/, then /old/cat/ can only be our cat/.
        starts = {cells[row].folders[:-shared] for row, (files, shared) in found.items() if files and shared}
        taken = {files[0] for row, (files, _) in found.items() if files and cells[row].is_name_of(files[0])}
        for cell, files in zip(cells, direct.matches, strict=True):
            taken.update(files[:1])
            if files and cell.folders:
                starts.add(cell.folders[:2] if cell.is_foreign else ())

        def is_plausible(cell: _Cell, files: list[Path], shared: int) -> bool:
            """Not if its folder lies elsewhere, the file is in another split, or another cell has it."""
            unshared = cell.folders[: len(cell.folders) - shared]
            if any(unshared[:depth] in starts for depth in range(int(cell.is_foreign), len(unshared))):
                return False
            is_in_folder_here = not cell.is_foreign and filesystem.exists(direct.base.joinpath(*unshared))
            if unshared and not shared and is_in_folder_here:
                return False
            if len(files) > 1:
                return True
            file_folders = _folders_of(files[0].parent)
            splits = {
                _split_of(names[-1])
                for names in (unshared, file_folders[: len(file_folders) - shared])
                if names
            }
            return len(splits - {None}) < 2 and (files[0] not in taken or cell.is_name_of(files[0]))

        return {
            row: match[0] for row, match in found.items() if match[0] and is_plausible(cells[row], *match)
        }

    def _in_tables_split(self, matches: Matches) -> Matches:
        """train/ and test/ may both count from 0, and train.csv means the former."""
        if not (split := _split_of(self.table.stem)) or all(len(files) < 2 for files in matches):
            return matches
        # Namesakes share one list, which is filtered once.
        lists = {id(files): files for files in matches}
        folders = {file.parent for files in lists.values() for file in files}
        shared = set.intersection(*(set(enumerate(folder.parts)) for folder in folders))
        chosen = {
            folder
            for folder in folders
            if any(_split_of(name) == split for _, name in set(enumerate(folder.parts)) - shared)
        }
        kept = {key: [file for file in files if file.parent in chosen] for key, files in lists.items()}
        return [kept[id(files)] for files in matches] if chosen else matches

    @cached_property
    def _files(self) -> dict[Path, None]:
        return dict.fromkeys(scan_folder(self.folders[0]).images if self._given is None else self._given)

    @cached_property
    def _index(self) -> "_Index":
        return _Index(self._files)


class _Cell(NamedTuple):
    folders: Folders
    names: tuple[str, ...]  # as written, and then as it may have been before a tool changed it
    is_foreign: bool  # absolute, or an address
    is_renamed: bool  # by a tool that also changes punctuation
    path: Path | None  # if it is absolute on this system

    def without_suffix(self) -> "_Cell":
        return self._replace(names=tuple(name.rpartition(".")[0] for name in self.names))

    def is_name_of(self, file: Path) -> bool:
        """Whether it spells this file's own name, and its folder if it has one."""
        return file.name in self.names and self.folders[-1:] in ((), _folders_of(file.parent)[-1:])


def _parse(cells: Sequence[str]) -> list[_Cell]:
    texts = [_tidy(cell) for cell in cells]
    # A date is eight digits too, so one prefix must have a letter.
    prefixes = (_UPLOAD_PREFIX.match(text.rpartition("/")[2]) for text in texts)
    has_prefixes = any(prefix and not prefix[0][:8].isdigit() for prefix in prefixes)
    return [_parse_one(text, has_prefixes) for text in texts]


def _parse_one(text: str, has_prefixes: bool) -> _Cell:
    address = _LOCAL_FILE.fullmatch(text) or _FILE_ADDRESS.fullmatch(text) or _WEB_ADDRESS.fullmatch(text)
    if address:
        text = "/" + unquote(address[1]).replace("\\", "/")
    is_foreign = text.startswith("/") or text[1:3] == ":/"
    path = Path(text) if not address and os.path.isabs(text) else None  # noqa: PTH117 - far quicker
    folder, _, name = text.rpartition("/")
    names = [name, unquote(name)]
    is_upload = _UPLOAD_FOLDER.search(folder) is not None
    if is_upload or has_prefixes:
        names.append(_UPLOAD_PREFIX.sub("", names[-1]))
    if is_upload:
        if names[-1] == names[1]:  # early versions add an ending instead
            names.append(_UPLOAD_ENDING.sub("", names[-1]))
        folder = ""  # a project's number is not the class of that number
    names.append(_ROBOFLOW_ENDING.sub(r".\1", names[-1]))
    is_renamed = is_upload or names[-1] != names[1]
    return _Cell(_folders(folder, is_foreign), tuple(dict.fromkeys(names)), is_foreign, is_renamed, path)


class _Index:
    """Files by their names and the ends of their folders. A look-up takes no longer for many namesakes."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.files = list(files)
        self._by_spelling: dict[tuple[Spelling, str], dict[str, list[Path]]] = {}
        self._by_ending: dict[tuple[int, int], dict[Folders, list[Path]]] = {}

    def named(self, name: str) -> list[Path]:
        return next(self._namesakes(name, (str, _any_case)), []) if self.files else []

    def find(self, cell: _Cell) -> tuple[list[Path], int]:
        """Its files, and how many of the last folders they share with it.

        These are as many as any folder shares: if there is a cat/, then cat/1.jpg is not dog/1.jpg.
        """
        folders = cell.folders
        shared = next((n for n in range(len(folders), 0, -1) if folders[-n:] in self._endings), 0)
        spellings = (str, _any_case, _any_punctuation) if cell.is_renamed else (str, _any_case)
        for files in (files for name in cell.names for files in self._namesakes(name, spellings)):
            if ending := self._ending_in(files, folders[-shared:]) if shared else files:
                return ending, shared
        return [], shared

    def _namesakes(self, name: str, spellings: Sequence[Spelling]) -> Iterator[list[Path]]:
        """The files with this name or stem, from the strictest spelling to the loosest."""
        for spell, part in product(spellings, ("name", "stem") if has_image_suffix(name) else ("stem",)):
            if (index := self._by_spelling.get((spell, part))) is None:
                index = self._by_spelling[spell, part] = {}
                for file in self.files:
                    index.setdefault(spell(getattr(file, part)), []).append(file)
            if (key := spell(name)) and key in index:
                yield index[key]

    def _ending_in(self, namesakes: list[Path], ending: Folders) -> list[Path]:
        if (groups := self._by_ending.get((id(namesakes), len(ending)))) is None:
            groups = self._by_ending[id(namesakes), len(ending)] = {}
            for file in namesakes:
                groups.setdefault(_folders_of(file.parent)[-len(ending) :], []).append(file)
        return groups.get(ending, [])

    @cached_property
    def _endings(self) -> set[Folders]:
        folders = map(_folders_of, {file.parent for file in self.files})
        return {names[start:] for names in folders for start in range(len(names))}


def has_image_suffix(cell: str) -> bool:
    return "." + cell.rpartition(".")[2].strip().lower() in IMAGE_SUFFIXES and "." in cell


def without_credentials(cell: str) -> str:
    """A signed address names the same file without its query, which no note or result may record."""
    return without_secrets(cell) if "://" in cell and not _LOCAL_FILE.fullmatch(cell.strip()) else cell


def as_written(cell: str, base: Path) -> Path:
    """Outer spaces are padding and backslashes are separators, unless a file has just that name."""
    tidy = _tidy(cell)
    if (address := _FILE_ADDRESS.fullmatch(tidy)) and "%00" not in tidy:
        path = unquote(address[1])
        tidy = path if os.path.isabs(path) else "/" + path  # noqa: PTH117 - as on Windows, with a drive
    # macOS takes both forms of an accent for one name, so a list made there may have the other form.
    spellings = dict.fromkeys([unescape_cell(cell), tidy, normalised_name(tidy), normalize("NFD", tidy)])
    existing = (name for name in spellings if len(spellings) > 1 and filesystem.exists(base / name))
    return _absolute(base / next(existing, tidy))


def _tidy(cell: str) -> str:
    text = unescape_cell(cell.strip()).replace("\\", "/")
    if len(text) > 2 and text[0] == text[-1] == '"':  # as from Windows' "Copy as path"
        text = text[1:-1]
    return user_path(text).as_posix() if text.startswith("~") else text


def _absolute(path: Path) -> Path:
    """Links keep their own names. Only `..` needs the real folders, as it leaves a link's target."""
    if ".." not in path.parts:
        return path.absolute()
    if is_url(path):
        return as_path(os.path.normpath(path))
    end = len(path.parts) - path.parts[::-1].index("..")
    return Path(os.path.realpath(Path(*path.parts[:end])), *path.parts[end:])


def _images_in(folder: Path) -> list[Path]:
    try:
        entries = filesystem.entries(folder)
        names = sorted(entry.name for entry in entries if has_image_suffix(entry.name) and entry.is_file())
    except (OSError, ValueError):
        return []
    return [folder / name for name in names]


@lru_cache(maxsize=4096)
def _folders(folder: str, is_foreign: bool) -> Folders:
    names = (
        normalised_name(unquote(name)).casefold() for name in folder.split("/") if name not in ("", ".", "..")
    )
    return ("", *names) if is_foreign else tuple(names)


def _folders_of(folder: Path) -> Folders:
    return _folders(folder.as_posix(), True)


def _split_of(folder: str) -> str | None:
    return meaning.split if (meaning := split_name(folder)) else None


def _suffix(name: str) -> str:
    suffix = name[name.rfind(".") :].lower() if has_image_suffix(name) else ""
    return _SAME_FORMAT.get(suffix, suffix)


def _any_case(name: str) -> str:
    """A spreadsheet saves the id 007 as 7, and pandas may as 7.0."""
    name = normalised_name(name).casefold()
    if has_image_suffix(name):
        return name.rpartition(".")[0] + _suffix(name)
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(name)) else name


def _any_punctuation(name: str) -> str:
    """Tools replace or drop spaces, brackets and the like. Between digits they still count: 1_1 is not 11."""
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[\W_]+", "_", _any_case(name)))
