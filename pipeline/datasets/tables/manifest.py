"""A CSV file that lists images, with their labels, splits and groups if it has them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pictier.pipeline.datasets.item import SPLIT_SPELLINGS, Item, check_own_split, validation_as_test
from pictier.pipeline.datasets.tables.columns import (
    PICK_LABEL,
    Columns,
    Name,
    is_file_header,
    label_columns,
    named,
    path_column,
)
from pictier.pipeline.datasets.tables.locating import Located, Locator, as_written
from pictier.pipeline.datasets.tables.one_hot import one_hot_labels
from pictier.pipeline.datasets.tables.sheet import MAX_ROWS, Sheet, no_header, read_sheet, same_name
from pictier.pipeline.datasets.tables.spelling import as_seen
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.pipeline.runtime.files import encodable, user_path
from pictier.stages.errors import PictierError


class Manifest:
    """`root` is the CSV file. Relative paths start at `images`, or else at the file's own folder."""

    def __init__(
        self,
        root: str | Path | None,
        images: str | Path | None = None,
        path_column: Name | None = None,
        label_column: Name | Sequence[Name] | None = None,
    ) -> None:
        self.root = root
        self.images = images
        self.columns = Columns(path_column, label_column)

    def items(self) -> list[Item]:
        items, self.notes = self.read()
        return items

    def read(self, splits: bool = True, max_rows: int = MAX_ROWS) -> "ManifestRows":
        if self.root is None:
            raise PictierError(
                "No manifest was given. Pass --images (or set dataset.root) with a CSV file that has "
                "the column path, and optionally label, split and group."
            )
        file = user_path(self.root)
        locator = Locator(file, [file.parent if self.images is None else user_path(self.images)])
        return read_table(locator, self.columns, splits=splits, max_rows=max_rows)


class ManifestRows(NamedTuple):
    items: list[Item]
    notes: list[str]


def read_table(
    locator: Locator,
    chosen: Columns,
    *,
    splits: bool = False,
    labels_required: bool = False,
    max_rows: int = MAX_ROWS,
) -> ManifestRows:
    """Without `splits`, no use will be made of splits and groups, so nothing in them is a fault."""
    sheet = read_sheet(locator.table, chosen.header_score, max_rows)
    if not sheet.rows:
        raise PictierError(f"{sheet.file} lists no images below its header.")
    path = path_column(sheet, chosen.path, locator)
    label = label_columns(sheet, chosen.labels, path, labels_required)
    if labels_required and not label:
        raise PictierError(f"{sheet.file} has no labels. It needs a column of them, such as label.")
    split, group = (
        None if c in (path, *label) else c for c in (named(sheet, "split"), named(sheet, "group"))
    )

    notes = _column_notes(sheet, path, label, [split, group], chosen)
    base, files = _files(sheet, path, locator, notes)
    labels = one_hot_labels(sheet, label, notes) if len(label) > 1 else _texts(sheet, *label)
    fields = zip(files, labels, _splits(sheet, split, splits), _texts(sheet, group), strict=True)
    rows = (Item(_name(file, base), file, *rest) for file, *rest in fields)  # type: ignore[arg-type]
    items = _without_repeats(sheet, rows, ("label", "split", "group") if splits else ("label",))
    if repeats := len(sheet.rows) - len(items):
        notes.append(f"Rows that repeat an earlier one are left out: {repeats:,}.")
    for field in ("label", "group"):
        if twins := _case_twins(getattr(item, field) for item in items):
            notes.append(f"{twins[0]!r} and {twins[1]!r} count as two {field}s.")
    if splits:
        check_own_split(items)
        items = validation_as_test(items, notes)
    return ManifestRows(items, notes)


def _column_notes(
    sheet: Sheet, path: int, label: list[int], others: list[int | None], chosen: Columns
) -> list[str]:
    notes = []
    if [sheet.header[column].lower() for column in (path, *label)] not in (["path"], ["path", "label"]):
        labels = f", and labels from {sheet.listed(label)}" if label else ""
        notes.append(f"{sheet.file.name}: images are taken from the column {sheet.listed([path])}{labels}.")
    used = {path, *label, *others}
    unused = [column for column, name in enumerate(sheet.header) if name and column not in used]
    if unused and (label or not chosen.labels):
        advice = "" if label else f" There are no labels. {PICK_LABEL} if one holds them."
        notes.append(f"Columns that are not read: {sheet.listed(unused)}.{advice}")
    return notes


def _files(sheet: Sheet, column: int, locator: Locator, notes: list[str]) -> tuple[Path, list[Path]]:
    """Where names start, and each row's file. A missing one is kept, to be skipped and listed."""
    header, cells = sheet.header[column], sheet.cells(column)
    for line, cell in zip(sheet.lines, cells, strict=True):
        if not cell.strip():
            raise PictierError(f"{sheet.file}, line {line}: the path is empty. Fill it in or remove the row.")
    located = locator.locate(cells, are_paths=same_name(header, "path"))
    base = located.base
    if not located.found:
        first = str(as_written(cells[0], base))
        raise PictierError(
            f"None of the files in {sheet.file} exists; the first would be {first!r}. "
            f"The column {header!r} must hold absolute paths, or name images under {base}."
        )
    if not is_file_header(header) and locator.locate([header]).found:
        raise no_header(sheet.file, ",".join(sheet.header))
    _refuse_double_matches(sheet, cells, located)
    if located.searched:
        folders = sorted({_name(files[0].parent, base) + "/" for files in located.matches if files})
        if folders != ["./"]:
            more = ", ..." if len(folders) > 3 else ""
            notes.append(f"The images of {sheet.file.name} were found in {', '.join(folders[:3])}{more}")
    return base, [
        m[0] if m else as_written(cell, base) for cell, m in zip(cells, located.matches, strict=True)
    ]


def _refuse_double_matches(sheet: Sheet, cells: list[str], located: Located) -> None:
    for line, cell, files in zip(sheet.lines, cells, located.matches, strict=True):
        if len(files) > 1:
            one, other = (_name(file, located.base) for file in files[:2])
            raise PictierError(
                f"{sheet.file}, line {line}: {cell.strip()!r} matches both {one!r} and {other!r}. "
                "Write whole paths in the table, or set dataset.images to a folder that holds only one."
            )


def _name(file: Path, base: Path) -> str:
    return encodable((file.relative_to(base) if file.is_relative_to(base) else file).as_posix())


def _texts(sheet: Sheet, column: int | None = None) -> list[str | None]:
    if column is None:
        return [None] * len(sheet.rows)
    return [as_seen(unescape_cell(cell.strip())) or None for cell in sheet.cells(column)]


def _splits(sheet: Sheet, column: int | None, checked: bool) -> list[str | None]:
    texts = _texts(sheet, column)
    for line, text in zip(sheet.lines, texts, strict=True):
        if checked and text and text.lower() not in SPLIT_SPELLINGS:
            raise PictierError(
                f"{sheet.file}, line {line}: the split {text!r} is not train, validation or test."
            )
    return [text and SPLIT_SPELLINGS.get(text.lower()) for text in texts]


def _without_repeats(sheet: Sheet, rows: Iterable[Item], fields: Sequence[str]) -> list[Item]:
    listed: dict[str, tuple[int, Item]] = {}
    for line, item in zip(sheet.lines, rows, strict=True):
        first_line, first = listed.setdefault(item.name, (line, item))
        if differing := [field for field in fields if getattr(first, field) != getattr(item, field)]:
            raise PictierError(
                f"{sheet.file}, line {line}: {item.name!r} is on line {first_line} too, with another "
                f"{differing[0]}. Keep one of the rows."
            )
    return [item for _, item in listed.values()]


def _case_twins(values: Iterable[str | None]) -> tuple[str, str] | None:
    spellings: dict[str, str] = {}
    for value in filter(None, values):
        if (first := spellings.setdefault(value.casefold(), value)) != value:
            return first, value
    return None
