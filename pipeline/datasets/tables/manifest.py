"""A table that lists images, with their labels, splits and groups if it has them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from pictier.pipeline.datasets.folders.export_marker import EXPORT_MARKER
from pictier.pipeline.datasets.item import Item, check_own_split, validation_as_test
from pictier.pipeline.datasets.names import named_splits, normalised_name
from pictier.pipeline.datasets.tables.columns import (
    PICK_LABEL,
    Columns,
    Name,
    is_file_header,
    label_columns,
    named,
    path_column,
)
from pictier.pipeline.datasets.tables.label_formats import one_hot_labels, single_labels, whole_numbers
from pictier.pipeline.datasets.tables.path_resolution import (
    Located,
    Locator,
    as_written,
    has_image_suffix,
    without_credentials,
)
from pictier.pipeline.datasets.tables.positions import position_columns, positions_in
from pictier.pipeline.datasets.tables.table_reader import MAX_ROWS, Sheet, no_header, read_sheet, same_name
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.pipeline.runtime.files import encodable
from pictier.pipeline.runtime.filesystem.locations import location
from pictier.stages.errors import PictierError

_SUMMARY = re.compile(
    r"\W*(grand |sub ?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*"
    r"|count|average|mean|итого|合计|合計)\b",
    re.IGNORECASE,
)
_SOURCES = {"", "folder", "csv", "user", "suggested"}  # of the labels that `pictier labels` prints


class Manifest:
    """`root` is the table's file. Relative paths start at `images`, or else at the file's own folder."""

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
        file = location(self.root)
        locator = Locator(file, [file.parent if self.images is None else location(self.images)])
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
    guesses_labels: bool = True,
    max_rows: int = MAX_ROWS,
) -> ManifestRows:
    """Without `splits`, no use will be made of splits and groups, so nothing in them is a fault.

    Without `guesses_labels`, only a column's name, the user's choice or one-hot marks make it the labels.
    """
    sheet = read_sheet(locator.table, chosen.header_score, max_rows)
    if not sheet.rows:
        raise PictierError(f"{sheet.file} lists no images below its header.")
    path = path_column(sheet, chosen.path, locator)
    for row in sheet.rows:
        row[path] = without_credentials(row[path])
    sheet, located, left_out = _locate(sheet, path, locator)
    # A manifest in our own form may have any other columns.
    guesses = guesses_labels and (labels_required or not same_name(sheet.header[path], "path"))
    position = position_columns(sheet, [path])
    label = label_columns(sheet, chosen.labels, [path, *position], cautious=not guesses)
    split, group = (
        None if c in (path, *label) else c for c in (named(sheet, "split"), named(sheet, "group"))
    )

    if labels_required and not label and split is None and group is None:
        raise PictierError(f"{sheet.file} has no labels. It needs a column of them, such as label.")

    notes = _column_notes(sheet, path, label, [split, group, *position], chosen) + left_out
    files, labels = _files(sheet, path, located), _labels(sheet, label, notes)
    groups = whole_numbers(_texts(sheet, group))
    fields = zip(
        files, labels, _splits(sheet, split, splits), groups, positions_in(sheet, position), strict=True
    )
    rows = (
        Item(_name(file, located.base), file, text, side, tie, position=at)
        for file, text, side, tie, at in fields
    )
    items = _without_repeats(sheet, rows, ("label", "split", "group") if splits else ("label",))
    if repeats := len(sheet.rows) - len(items):
        notes.append(f"Rows that repeat an earlier one are left out: {repeats:,}.")
    for field in ("label", "group"):
        if twins := _near_twins(getattr(item, field) for item in items):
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


def _locate(sheet: Sheet, column: int, locator: Locator) -> tuple[Sheet, Located, list[str]]:
    """The rows that are of images, their files, and a note on any other rows."""
    header, cells = sheet.header[column], sheet.cells(column)
    located = locator.locate(cells, are_paths=same_name(header, "path"))
    remarks = _remarks(sheet, column, located) if located.found else set()
    for row, cell in enumerate(cells):
        if not cell.strip() and row not in remarks:
            raise PictierError(
                f"{sheet.file}, line {sheet.lines[row]}: the path is empty. Fill it in or remove the row."
            )
    if not located.found:
        first = str(as_written(cells[0], located.base))
        raise PictierError(
            f"None of the files in {sheet.file} exists; the first would be {first!r}. "
            f"The column {header!r} must hold absolute paths, or name images under {located.base}."
        )
    if not is_file_header(header) and locator.locate([header]).found:
        raise no_header(sheet.file, ",".join(sheet.header))
    _refuse_double_matches(sheet, cells, located)

    notes = []
    if located.searched:
        cell, (file,) = cells[located.searched[0]], located.matches[located.searched[0]]
        notes.append(
            f"Rows of {sheet.file.name} whose images were found by name: {len(located.searched):,}. "
            f"The first, {cell.strip()!r}, is {_name(file, located.base)!r}."
        )
    if remarks:
        notes.append(
            f"Totals and remarks are left out: {len(remarks):,}, from line {sheet.lines[min(remarks)]}."
        )
        matches = [files for row, files in enumerate(located.matches) if row not in remarks]
        sheet, located = sheet.without(remarks), Located(located.base, matches)
    return sheet, located, notes


def _remarks(sheet: Sheet, column: int, located: Located) -> set[int]:
    """Rows that sum up the others, and text below a table whose cells are file names."""
    cells = sheet.cells(column)
    last = max(row for row, files in enumerate(located.matches) if files)
    return {
        row
        for row, (cell, files) in enumerate(zip(cells, located.matches, strict=True))
        if not files
        and not has_image_suffix(cell)
        and (
            _SUMMARY.match(cell.strip() or next(filter(str.strip, sheet.rows[row]), ""))
            or (row > last and " " in cell.strip() and has_image_suffix(cells[last]))
        )
    }


def _files(sheet: Sheet, column: int, located: Located) -> list[Path]:
    """A missing one is kept, to be skipped and listed."""
    rows = zip(sheet.cells(column), located.matches, strict=True)
    return [files[0] if files else as_written(cell, located.base) for cell, files in rows]


def _labels(sheet: Sheet, columns: list[int], notes: list[str]) -> list[str | None]:
    """Those in a table that we wrote are taken as they stand, but a suggestion is no label."""
    if len(columns) > 1:
        return one_hot_labels(sheet, columns, notes)
    texts = _texts(sheet, *columns)
    if [sheet.header[column].lower() for column in columns] == ["label"]:
        source = named(sheet, "source")
        sources = [(text or "").lower() for text in _texts(sheet, source)]
        if guesses := sources.count("suggested"):
            notes.append(f"Rows whose source is 'suggested' give no label: {guesses:,}.")
            texts = [
                None if source == "suggested" else text for source, text in zip(sources, texts, strict=True)
            ]
        if (any(sources) and set(sources) <= _SOURCES) or filesystem.is_file(
            sheet.file.parent / EXPORT_MARKER
        ):
            return texts
    return single_labels(texts, sheet.lines, notes)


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
    return [normalised_name(unescape_cell(cell.strip())) or None for cell in sheet.cells(column)]


def _splits(sheet: Sheet, column: int | None, checked: bool) -> list[str | None]:
    texts = _texts(sheet, column)
    splits = {name: meaning.split for name, meaning in named_splits(filter(None, set(texts))).items()}
    for line, text in zip(sheet.lines, texts, strict=True):
        if checked and text and text not in splits:
            raise PictierError(
                f"{sheet.file}, line {line}: the split {text!r} is not train, validation or test."
            )
    return [text and splits.get(text) for text in texts]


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


def _near_twins(values: Iterable[str | None]) -> tuple[str, str] | None:
    spellings: dict[str, str] = {}
    for value in filter(None, values):
        if (first := spellings.setdefault(normalize("NFKC", value).casefold().rstrip("."), value)) != value:
            return first, value
    return None
