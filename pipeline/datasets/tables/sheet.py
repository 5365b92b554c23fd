"""A CSV file as spreadsheets save it."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pictier.pipeline.datasets.tables.spelling import as_seen
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.stages.errors import PictierError

MAX_ROWS = 1_000_000
MAX_ROWS_TO_SUBSET = 10_000_000
_MAX_BYTES = 1 << 30
_HEADER_WITHIN = 100  # lines that are not empty
_DELIMITERS = ",;\t|"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Sheet(NamedTuple):
    file: Path
    header: list[str]  # a column without a name is ""
    lines: list[int]  # each row's line number
    rows: list[list[str]]  # a cell for each column

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def listed(self, columns: list[int]) -> str:
        """The columns' names, for a message."""
        names = ", ".join(repr(self.header[column]) for column in columns[:20])
        return names + (f" and {len(columns) - 20:,} more" if len(columns) > 20 else "")


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise PictierError(f"{file} is larger than the limit of {_MAX_BYTES >> 30} GB for a table.")
        return file.read_bytes().decode("utf-8-sig")
    except IsADirectoryError as error:
        raise PictierError(f"{file} is a folder. Name the CSV file itself.") from error
    except OSError as error:
        raise PictierError(f"{file} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise PictierError(f'{file}, line {line}: not UTF-8 text. Save the file as "CSV UTF-8".') from error


def read_sheet(file: Path, header_score: Callable[[list[str]], int], max_rows: int = MAX_ROWS) -> Sheet:
    """The header is the line, split at the delimiter, whose names score highest. Below 0 is no header."""
    text = read_text(file)
    start, delimiter = _find_header(file, text, header_score)
    # Counting first is quick, and holds no row in memory.
    if max(text.count("\n"), text.count("\r")) > max_rows and any(
        islice(_records(file, text, start, delimiter), max_rows + 1, None)
    ):
        advice = " Shorten it, or draw from it with dataset.subset." if max_rows == MAX_ROWS else ""
        raise PictierError(f"{file} has more rows than the limit of {max_rows:,}.{advice}")

    records = _records(file, text, start, delimiter)
    header = [as_seen(unescape_cell(cell.strip())) for cell in next(records)[1]]
    while not header[-1]:
        header.pop()
    sheet, width = Sheet(file, header, [], []), len(header)
    for line, cells in records:
        if len(cells) >= width and all(map(same_name, cells, header)):
            continue  # the header again, where two files were joined
        if len(cells) == 1 < width and (stray := [d for d in _DELIMITERS if d in cells[0]]):
            raise PictierError(
                f"{file}, line {line}: the row is one cell that holds {stray[0]!r}. "
                f"Separate its cells with {delimiter!r}, as in the header."
            )
        if "".join(cells[width:]).strip():
            raise PictierError(
                f"{file}, line {line}: there are more cells than the header has columns. "
                f"Put double quotes around a cell that holds {delimiter!r}."
            )
        sheet.lines.append(line)
        sheet.rows.append(cells[:width] + [""] * (width - len(cells)))
    return sheet


def same_name(one: str, other: str) -> bool:
    return as_seen(one).lower() == as_seen(other).lower()


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def _find_header(file: Path, text: str, score: Callable[[list[str]], int]) -> tuple[int, str]:
    filled = ((number, line) for number, line in enumerate(_lines(text)) if as_seen(line).strip(_DELIMITERS))
    top = list(islice(filled, _HEADER_WITHIN))
    if not top:
        raise PictierError(f"{file} has no header. It is empty.")

    def rank(line: str, delimiter: str) -> tuple[int, int]:
        names = [name for cell in line.split(delimiter) if (name := as_seen(cell).strip('" '))]
        return score(names) if names else 0, len(names)

    # A title is narrower than the header, and a line of unknown names is none once the rows have begun.
    best, header = (0, 0), None
    for number, line in top:
        ranks = {delimiter: rank(line, delimiter) for delimiter in _DELIMITERS}
        delimiter = max(ranks, key=ranks.__getitem__)
        if ranks[delimiter][0] < 1 and min(ranks.values())[0] < 0:
            best = max(best, (1, 0))
        elif ranks[delimiter] > best:
            best, header = ranks[delimiter], (number, delimiter)
    if header is None:
        raise no_header(file, top[0][1].strip())
    return header


def no_header(file: Path, start: str) -> PictierError:
    return PictierError(
        f"{file} has no header: it starts with {start[:60]!r}. Add a first line such as path,label."
    )


def _records(file: Path, text: str, start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, from the header on, each with its line number."""
    # Spaces before a cell are padding only if the header has them too: a file's name may start with one.
    padded = f"{delimiter} " in next(islice(_lines(text), start, None))
    lines = islice(_lines(text), start, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if "\0" in (joined := "".join(cells)):
                raise PictierError(f"{file}, line {line}: a cell holds a NUL character. Remove it.")
            if joined.strip() if joined.isascii() else as_seen(joined):
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise PictierError(f"{file}, line {line}: {error}. Check the double quotes there.") from error
