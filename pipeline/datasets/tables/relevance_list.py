"""A table that lists each query's relevant images, and its junk: `dataset.relevant`."""

from collections.abc import Sequence
from pathlib import Path

from pictier.pipeline.datasets.item import Item
from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.datasets.tables.columns import named
from pictier.pipeline.datasets.tables.label_formats import mark_of
from pictier.pipeline.datasets.tables.path_resolution import Locator, has_image_suffix
from pictier.pipeline.datasets.tables.table_reader import MAX_ROWS_TO_SUBSET, Sheet, read_sheet
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.stages.errors import PictierError

JunkByPair = dict[tuple[str, str], bool]  # by the names of a query and of an image

_COLUMNS = ("query", "path", "junk")


def read_relevance_list(file: Path, queries: Sequence[Item], database: Sequence[Item]) -> JunkByPair:
    """Cells name their images as in any other table. Each must be one of the `queries`, or the `database`."""
    sheet = read_sheet(file, _header_score, MAX_ROWS_TO_SUBSET)
    query, path, junk = (named(sheet, name) for name in _COLUMNS)
    if query is None or path is None:
        raise PictierError(f"{file} needs the columns query and path, and may have a column junk.")
    if not sheet.rows:
        raise PictierError(f"{file} lists no images below its header.")
    pairs = zip(_names(sheet, query, queries), _names(sheet, path, database), strict=True)
    marks = [""] * len(sheet.rows) if junk is None else sheet.cells(junk)
    listed: JunkByPair = {}
    for line, pair, cell in zip(sheet.lines, pairs, marks, strict=True):
        if (is_junk := cell.strip().lower() == "junk" or mark_of(cell)) is None:
            raise PictierError(f"{file}, line {line}: junk is {cell!r}. Write 1 for junk, and else 0.")
        if listed.setdefault(pair, is_junk) != is_junk:
            raise PictierError(
                f"{file}, line {line}: {pair[1]!r} is both relevant and junk for {pair[0]!r}. Keep one row."
            )
    return listed


def _header_score(names: list[str]) -> int:
    return -1 if any(map(has_image_suffix, names)) else sum(name.lower() in _COLUMNS for name in names)


def _names(sheet: Sheet, column: int, items: Sequence[Item]) -> list[str]:
    """The name of the item that each of the column's cells means."""
    cells, known = sheet.cells(column), {item.name: item.source for item in items}
    by_file = {item.source: item.name for item in items if isinstance(item.source, Path)}
    names = {cell: [name] for cell in cells if (name := unescape_cell(cell.strip())) in known}
    if others := [cell for cell in dict.fromkeys(cells) if cell not in names and normalised_name(cell)]:
        matches = Locator(sheet.file, [sheet.file.parent], by_file).locate(others).matches
        names |= {
            cell: [by_file[file] for file in files if file in by_file]
            for cell, files in zip(others, matches, strict=True)
        }
    role = "queries" if sheet.header[column].lower() == "query" else "images that are searched"
    for cell in dict.fromkeys(cells):
        if len(found := names.get(cell, [])) > 1:
            problem = f"matches both {found[0]!r} and {found[1]!r}. Write whole paths"
        elif not found:
            problem = f"is not among the {role}. Correct it, or remove the row"
        elif isinstance(source := known[found[0]], Path) and not filesystem.is_file(source):
            problem = "is missing. Restore the file, or remove the row"
        else:
            continue
        raise PictierError(
            f"{sheet.file}, line {sheet.lines[cells.index(cell)]}: {cell.strip()!r} {problem}."
        )
    return [names[cell][0] for cell in cells]
