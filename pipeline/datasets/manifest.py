"""A CSV file that lists images, with their labels, splits and groups if it has them."""

import os
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

from pictier.pipeline.datasets.item import SPLIT_SPELLINGS, Item, check_own_split, validation_as_test
from pictier.pipeline.datasets.sheet import Sheet, read_sheet
from pictier.pipeline.files import encodable, user_path
from pictier.pipeline.tables import unescape_cell
from pictier.stages.errors import PictierError

_COLUMNS = ("path", "label", "split", "group")


class Manifest:
    """`root` is the CSV file. Relative paths start at `images`, or else at the file's own folder."""

    def __init__(self, root: str | Path | None, images: str | Path | None = None) -> None:
        self.root = root
        self.images = images

    def items(self) -> list[Item]:
        if self.root is None:
            raise PictierError(
                "No manifest was given. Pass --images (or set dataset.root) with a CSV file that has "
                "the column path, and optionally label, split and group."
            )
        file = user_path(self.root)
        sheet = read_sheet(file, "path")
        items = _items(file, sheet, self.images)
        check_own_split(items)
        self.notes = []
        if unused := [name for name in sheet.columns if name and name not in _COLUMNS]:
            self.notes.append(f"Only {', '.join(_COLUMNS)} are read, not {', '.join(map(repr, unused))}.")
        if repeats := len(sheet.rows) - len(items):
            self.notes.append(f"Rows that repeat an earlier one are left out: {repeats:,}.")
        for column in ("label", "group"):
            if twins := _case_twins(getattr(item, column) for item in items):
                self.notes.append(f"{twins[0]!r} and {twins[1]!r} count as two {column}s.")
        return validation_as_test(items, self.notes)


def read_labels(csv: str | Path, root: str | Path | None = None) -> list[Item]:
    """The items of a manifest, in its order. Relative paths start at `root`, or else beside the file."""
    file = user_path(csv)
    return _items(file, read_sheet(file, "path"), root)


def _items(file: Path, sheet: Sheet, root: str | Path | None) -> list[Item]:
    for column in _COLUMNS:
        if sheet.columns.count(column) > 1:
            raise PictierError(f"{file} has two columns named {column!r}. Rename or remove one.")
    base = _absolute(file.parent if root is None else user_path(root))
    listed: dict[Path, tuple[int, Item]] = {}
    for line, cells in sheet.rows:
        row = dict(zip(sheet.columns, cells, strict=True))
        label, split, group = (_text(row.get(name, "")) for name in _COLUMNS[1:])
        if not row["path"].strip():
            raise PictierError(f"{file}, line {line}: the path is empty. Fill it in or remove the row.")
        if split is not None and split.lower() not in SPLIT_SPELLINGS:
            raise PictierError(f"{file}, line {line}: the split {split!r} is not train, validation or test.")
        path = _locate(row["path"], base)
        name = encodable((path.relative_to(base) if path.is_relative_to(base) else path).as_posix())
        item = Item(name, path, label, split and SPLIT_SPELLINGS[split.lower()], group)
        first_line, first = listed.setdefault(path, (line, item))
        if first != item:
            column = next(c for c in _COLUMNS[1:] if getattr(first, c) != getattr(item, c))
            raise PictierError(
                f"{file}, line {line}: {name!r} is on line {first_line} too, with another {column}. "
                "Keep one of the rows."
            )
    if not listed:
        raise PictierError(f"{file} lists no images below its header.")
    if not any(map(os.path.isfile, listed)):
        raise PictierError(
            f"None of the files in {file} exists; the first would be {str(next(iter(listed)))!r}. "
            f"Paths must be absolute, or relative to {base}."
        )
    return [item for _, item in listed.values()]


def _text(cell: str) -> str | None:
    """An accent typed as one character or as two is the same label."""
    return normalize("NFC", unescape_cell(cell.strip())) or None


def _locate(cell: str, base: Path) -> Path:
    """Outer spaces are padding and backslashes are separators, unless a file has just that name."""
    tidy = str(user_path(unescape_cell(cell.strip()).replace("\\", "/")))
    # macOS takes both forms of an accent for one name, so a list made there may have the other form.
    spellings = dict.fromkeys([unescape_cell(cell), tidy, normalize("NFC", tidy), normalize("NFD", tidy)])
    existing = (name for name in spellings if len(spellings) > 1 and os.path.lexists(base / name))
    return _absolute(base / next(existing, tidy))


def _absolute(path: Path) -> Path:
    """Links keep their own names. Only `..` needs the real folders, as it leaves a link's target."""
    if ".." not in path.parts:
        return path.absolute()
    end = len(path.parts) - path.parts[::-1].index("..")
    return Path(os.path.realpath(Path(*path.parts[:end])), *path.parts[end:])


def _case_twins(values: Iterable[str | None]) -> tuple[str, str] | None:
    spellings: dict[str, str] = {}
    for value in filter(None, values):
        if (first := spellings.setdefault(value.casefold(), value)) != value:
            return first, value
    return None
