"""CSV in which users' text stays text."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

# A spreadsheet runs a cell that starts like this as a formula. Apostrophes count, so that escaping undoes.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """None and NaN become empty cells. Text that would run as a formula gets a leading apostrophe."""
    lines: list[str] = []
    # Only with its own CRLF ending does the writer quote both kinds of line break inside a cell.
    writer = csv.writer(SimpleNamespace(write=lines.append))
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return "".join(line[:-2] + "\n" for line in lines)


def unescape_cell(cell: str) -> str:
    """The text that `csv_text` was given for this cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return None if isinstance(value, float) and math.isnan(value) else value
