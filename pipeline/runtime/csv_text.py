"""CSV in which users' text stays text."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

# A spreadsheet runs a cell that starts like this as a formula. Apostrophes count, so that escaping undoes.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def csv_text(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> str:
    """None and NaN become empty cells. Text that would run as a formula gets a leading apostrophe."""
    lines: list[str] = []
    # Only with its own CRLF ending does the writer quote both kinds of line break inside a cell.
    writer = csv.writer(SimpleNamespace(write=lines.append))
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return "".join(line[:-2] + "\n" for line in lines)


def text_cells(texts: Iterable[str | float | None]) -> list[str]:
    """Each as `csv_text` writes it, for `csv_of_cells`."""
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows((_cell(text), None) for text in texts)
    return [line[:-3] for line in lines]


def number_cells(numbers: Any) -> list[str]:
    """An array of whole numbers from 0, each spelled once."""
    spelled = list(map(str, range(numbers.max(initial=0) + 1)))
    return list(map(spelled.__getitem__, numbers.tolist()))


def csv_of_cells(header: Sequence[str], columns: Iterable[Iterable[str]]) -> str:
    """Far faster, where cells serve many tables."""
    return csv_text(header, []) + "\n".join([*map(",".join, zip(*columns, strict=True)), ""])


def unescape_cell(cell: str) -> str:
    """The text that `csv_text` was given for this cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return None if isinstance(value, float) and math.isnan(value) else value
