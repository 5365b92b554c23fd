"""The sheets of an Excel or OpenDocument workbook, as text."""

import csv
import io
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from pictier.stages.errors import PictierError


def worksheets(file: Path, content: bytes) -> dict[str, str]:
    """Those that are visible and not empty, by name. Each row is a line, with tabs between its cells."""
    has_merges = file.suffix.lower() != ".ods"  # the library can't tell an ODS file's merged cells
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            sheet.name: workbook.get_sheet_by_name(sheet.name, load_merged_cells=has_merges)
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }
        return {name: _as_text(sheet, has_merges) for name, sheet in sheets.items() if sheet.height}
    except PasswordError as error:
        raise PictierError(f"{file} is locked with a password. Save it without one.") from error
    except CalamineError as error:
        raise PictierError(
            f"{file} can't be read as a workbook: {error}. Save it again, or name it .csv if it is text."
        ) from error


def _as_text(sheet: CalamineSheet, has_merges: bool) -> str:
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # A cell that is merged downward is the value of each of its rows.
    if has_merges:
        for (top, column), (bottom, _) in sheet.merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1] if column < len(rows[0]) else ():
                row[column] = rows[top][column]
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(_spelled, row) for row in rows)
    return text.getvalue()


def _spelled(value: Any) -> str:
    """As the spreadsheet shows it, which keeps every number as a float."""
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).replace("\r", " ").replace("\n", " ")
