"""A table's header and rows: from CSV as spreadsheets save it, from a workbook, or from JSON Lines."""

import csv
import json
import re
from collections.abc import Callable, Container, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.datasets.tables.path_resolution import has_image_suffix
from pictier.pipeline.datasets.tables.workbook import worksheets
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.pipeline.runtime.files import WORKBOOK_SUFFIXES
from pictier.pipeline.runtime.filesystem.contents import SourceError
from pictier.stages.errors import PictierError

MAX_ROWS = 1_000_000
MAX_ROWS_TO_SUBSET = 10_000_000
_MAX_BYTES = 1 << 30
_HEADER_WITHIN = 100  # lines that are not empty
_DELIMITERS = ",;\t|"
_RULE = re.compile(r"\s*(```\w*|[-=]{3,})\s*")  # a line that only frames the table
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Sheet(NamedTuple):
    file: Path
    header: list[str]  # a column without a name is ""
    lines: list[int]  # each row's line number
    rows: list[list[str]]  # a cell for each column

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def without(self, rows: Container[int]) -> "Sheet":
        kept = [row for row in range(len(self.rows)) if row not in rows]
        return self._replace(lines=[self.lines[row] for row in kept], rows=[self.rows[row] for row in kept])

    def listed(self, columns: list[int]) -> str:
        """The columns' names, for a message."""
        names = ", ".join(repr(self.header[column]) for column in columns[:20])
        return names + (f" and {len(columns) - 20:,} more" if len(columns) > 20 else "")


def read_text(file: Path) -> str:
    try:
        return _read_bytes(file).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise PictierError(f'{file}, line {line}: not UTF-8 text. Save the file as "CSV UTF-8".') from error


def _read_bytes(file: Path) -> bytes:
    try:
        if filesystem.size_of(file) > _MAX_BYTES:
            raise PictierError(f"{file} is larger than the limit of {_MAX_BYTES >> 30} GB for a table.")
        with filesystem.open_file(file) as opened:
            return opened.read()
    except SourceError:
        raise
    except IsADirectoryError as error:
        raise PictierError(f"{file} is a folder. Name the table itself.") from error
    except OSError as error:
        raise PictierError(f"{file} can't be read: {error.strerror}.") from error


def read_sheet(file: Path, header_score: Callable[[list[str]], int], max_rows: int = MAX_ROWS) -> Sheet:
    """The header is the line, split at the delimiter, whose names score highest. Below 0 is no header."""
    if file.suffix.lower() == ".jsonl":
        return _read_json_lines(file, max_rows)
    if file.suffix.lower() in WORKBOOK_SUFFIXES:
        text = _choose_worksheet(file, header_score)
        start, delimiter = _find_header(file, text, header_score, "\t")
    else:
        text = read_text(file)
        start, delimiter = _find_header(file, text, header_score, _DELIMITERS)
    # Counting first is quick, and holds no row in memory.
    if max(text.count("\n"), text.count("\r")) > max_rows and any(
        islice(_records(file, text, start, delimiter), max_rows + 1, None)
    ):
        raise _too_long(file, max_rows)

    records = _records(file, text, start, delimiter)
    header = [normalised_name(unescape_cell(cell.strip())) for cell in next(records)[1]]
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


def _too_long(file: Path, max_rows: int) -> PictierError:
    advice = " Shorten it, or take a sample with dataset.subset." if max_rows == MAX_ROWS else ""
    return PictierError(f"{file} has more rows than the limit of {max_rows:,}.{advice}")


def _choose_worksheet(file: Path, header_score: Callable[[list[str]], int]) -> str:
    """The one that looks most like a list of images, and not like notes or a summary."""

    def rank(text: str) -> tuple[bool, int]:
        rows = [line.rstrip("\r\n").split("\t") for line in islice(_lines(text), _HEADER_WITHIN)]
        filled = (names for row in rows if (names := list(filter(None, map(normalised_name, row)))))
        return any(has_image_suffix(cell) for row in rows for cell in row), max(
            map(header_score, filled), default=-1
        )

    texts = worksheets(file, _read_bytes(file))
    ranks = {name: rank(text) for name, text in texts.items()}
    best = [name for name in ranks if ranks[name] == max(ranks.values())]
    if len(best) > 1:
        raise PictierError(
            f"{file}: the table could be on any of the sheets {', '.join(map(repr, best))}. "
            "Hide the others, or save the one as a file of its own."
        )
    return texts[best[0]] if best else ""


def _read_json_lines(file: Path, max_rows: int) -> Sheet:
    """An object on each line, whose keys are the header. A value that is not text stays JSON."""
    records: dict[int, dict[str, str]] = {}
    for line, text in enumerate(_lines(read_text(file)), 1):
        if not (text := text.strip().lstrip("\ufeff")) or _RULE.fullmatch(text):
            continue
        if len(records) == max_rows:
            raise _too_long(file, max_rows)
        try:
            record = json.loads(text, parse_constant=lambda _: None)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is too large")
            raise PictierError(
                f"{file}, line {line}: not JSON ({cause}). Put one object on each line."
            ) from error
        if not isinstance(record, dict):
            raise PictierError(f'{file}, line {line}: not an object, such as {{"file_name": "a.jpg"}}.')
        records[line] = {
            normalised_name(key): value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in record.items()
            if value is not None
        }
        if _UNWRITABLE.search("".join([*records[line], *records[line].values()])):
            raise PictierError(f"{file}, line {line}: a value holds a NUL or half a character. Remove it.")
    header = list({key: None for record in records.values() for key in record})
    return Sheet(
        file, header, list(records), [[record.get(key, "") for key in header] for record in records.values()]
    )


def same_name(one: str, other: str) -> bool:
    return normalised_name(one).lower() == normalised_name(other).lower()


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def _find_header(
    file: Path, text: str, score: Callable[[list[str]], int], delimiters: str
) -> tuple[int, str]:
    filled = (
        (number, line) for number, line in enumerate(_lines(text)) if normalised_name(line).strip(_DELIMITERS)
    )
    top = list(islice(filled, _HEADER_WITHIN))
    if not top:
        raise PictierError(f"{file} has no header. It is empty.")

    def rank(line: str, delimiter: str) -> tuple[int, int]:
        names = [name for cell in line.split(delimiter) if (name := normalised_name(cell).strip('" '))]
        return score(names) if names else 0, len(names)

    # A title is narrower than the header, and a line of unknown names is none once the rows have begun.
    best, header = (0, 0), None
    for number, line in top:
        ranks = {delimiter: rank(line, delimiter) for delimiter in delimiters}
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
            if (joined.strip() if joined.isascii() else normalised_name(joined)) and not _RULE.fullmatch(
                joined
            ):
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise PictierError(f"{file}, line {line}: {error}. Check the double quotes there.") from error
