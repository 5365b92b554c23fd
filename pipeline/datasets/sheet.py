"""A CSV file as spreadsheets save it."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pictier.stages.errors import PictierError

_DELIMITERS = ",;\t|"


class Sheet(NamedTuple):
    columns: list[str]  # in lower case; a column without a name is ""
    rows: list[tuple[int, list[str]]]  # line number, and a cell for each column


def read_text(file: Path) -> str:
    try:
        return file.read_bytes().decode("utf-8-sig")
    except IsADirectoryError as error:
        raise PictierError(f"{file} is a folder. Name the CSV file itself.") from error
    except OSError as error:
        raise PictierError(f"{file} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise PictierError(f'{file}, line {line}: not UTF-8 text. Save the file as "CSV UTF-8".') from error


def read_sheet(file: Path, key: str) -> Sheet:
    """The header is the first line with the column `key`, and it shows which delimiter is in use."""
    lines = io.StringIO(read_text(file), newline="").readlines()
    start, delimiter = _find_header(file, lines, key)
    records = _records(file, lines, start, delimiter)
    columns = _names(next(records)[1])
    while not columns[-1]:
        columns.pop()
    rows = []
    for line, cells in records:
        if not "".join(cells).strip() or _names(cells[: len(columns)]) == columns:
            continue  # an empty row, or the header again where two files were joined
        if len(cells) == 1 < len(columns) and (stray := [d for d in _DELIMITERS if d in cells[0]]):
            raise PictierError(
                f"{file}, line {line}: the row is one cell that holds {stray[0]!r}. "
                f"Separate its cells with {delimiter!r}, as in the header."
            )
        if "".join(cells[len(columns) :]).strip():
            raise PictierError(
                f"{file}, line {line}: there are more cells than the header has columns. "
                f"Put double quotes around a cell that holds {delimiter!r}."
            )
        rows.append((line, cells[: len(columns)] + [""] * (len(columns) - len(cells))))
    return Sheet(columns, rows)


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _find_header(file: Path, lines: list[str], key: str) -> tuple[int, str]:
    for number, line in enumerate(lines):
        if key in line.lower():
            for delimiter in _DELIMITERS:
                if key in (name.strip('"') for name in _names(line.split(delimiter))):
                    return number, delimiter
    first = next((f"It starts with {line.strip()[:60]!r}" for line in lines if line.strip()), "It is empty")
    raise PictierError(f"{file} has no header with a column named {key!r}. {first}.")


def _records(file: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # Spaces before a cell are padding only if the header has them too: a file's name may start with one.
    padded = f"{delimiter} " in lines[start]
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if "\0" in "".join(cells):
                raise PictierError(f"{file}, line {line}: a cell holds a NUL character. Remove it.")
            yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise PictierError(f"{file}, line {line}: {error}. Check the double quotes there.") from error
