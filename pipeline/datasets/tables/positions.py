"""Where a table says that its images were taken: x and y, or latitude and longitude."""

import math
import re
from collections.abc import Container
from unicodedata import normalize

from pictier.pipeline.datasets.item import Position
from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.datasets.tables.table_reader import Sheet
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.stages.errors import PictierError

_ON_EARTH = (("latitude", "lat"), ("longitude", "lon", "lng", "long"))
_ON_A_PLANE = (("x",), ("y",))
_MOST_DEGREES = (90, 180)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def position_columns(sheet: Sheet, taken: Container[int]) -> list[int]:
    """x with any y, or else latitude and longitude. A y alone is more likely a label."""
    columns = {name.lower(): column for column, name in enumerate(sheet.header) if column not in taken}
    plane, earth = (
        [next((columns[name] for name in names if name in columns), None) for names in axes]
        for axes in (_ON_A_PLANE, _ON_EARTH)
    )
    found = plane if plane[0] is not None else [] if None in earth else earth
    return [column for column in found if column is not None]


def positions_in(sheet: Sheet, columns: list[int]) -> list[Position | None]:
    """Each row's, as text: it is no fault that these are not numbers, unless they are needed."""
    header = tuple(sheet.header[column] for column in columns)
    return [
        Position(sheet.file, line, header, cells) if any(cells) else None
        for line, row in zip(sheet.lines, sheet.rows, strict=True)
        for cells in [tuple(normalised_name(unescape_cell(row[column].strip())) for column in columns)]
    ]


def is_on_earth(position: Position) -> bool:
    return position.header[0].lower() in _ON_EARTH[0]


def coordinates(position: Position) -> tuple[float, float]:
    """x and y, which is 0 if the table has none, or degrees north and east."""
    x, y, *_ = *(_number(position, axis) for axis in range(len(position.cells))), 0.0
    return x, y


def _number(position: Position, axis: int) -> float:
    cell, on_earth = position.cells[axis], is_on_earth(position)
    start = f"{position.table}, line {position.line}: {position.header[axis]} is {cell!r}, which"
    text = normalize("NFKC", cell).replace("−", "-")
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text.replace(",", "."))):
        raise PictierError(f"{start} is not a number. Write one such as 12.5.")
    if not on_earth and _MAYBE_THOUSANDS.fullmatch(text):
        whole, fraction = text.replace(",", ""), text.replace(",", ".")
        raise PictierError(f"{start} could be {whole} or {fraction}. Write it as one of those.")
    if on_earth and abs(number) > (most := _MOST_DEGREES[axis]):
        raise PictierError(f"{start} is not between -{most} and {most} degrees.")
    return number
