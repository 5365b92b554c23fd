"""Labels as a column for each class, in which a row marks its own."""

from collections.abc import Iterable
from functools import lru_cache

from pictier.pipeline.datasets.tables.sheet import Sheet
from pictier.pipeline.datasets.tables.spelling import as_seen
from pictier.stages.errors import PictierError

# A spreadsheet saves TRUE and FALSE in its own language.
_TRUE = "true yes x wahr vrai verdadero verdadeiro vero waar sant sand sann tosi prawda pravda igaz истина"
_FALSE = "false no nan na falsch faux falso onwaar falskt falsk usann epätosi fałsz nepravda hamis ложь"
_WORDS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(["", *_FALSE.split()], False)
_NO_CLASS = ("unlabeled", "unlabelled")  # Roboflow's column for images without one


def is_marks(cells: Iterable[str]) -> bool:
    return all(_mark(cell) is not None for cell in cells)


def mark_counts(sheet: Sheet, columns: list[int]) -> list[int]:
    return [sum(bool(_mark(row[column])) for column in columns) for row in sheet.rows]


def one_hot_labels(sheet: Sheet, columns: list[int], notes: list[str]) -> list[str | None]:
    classes = [column for column in columns if sheet.header[column].lower() not in _NO_CLASS]
    labels: list[str | None] = []
    several = []
    for line, row in zip(sheet.lines, sheet.rows, strict=True):
        marks = {column: _mark(row[column]) for column in classes}
        if odd := [column for column, mark in marks.items() if mark is None]:
            raise PictierError(
                f"{sheet.file}, line {line}: {row[odd[0]]!r} under {sheet.header[odd[0]]!r} is not 0 or 1."
            )
        marked = [sheet.header[column] for column, mark in marks.items() if mark]
        labels.append(marked[0] if len(marked) == 1 else None)
        if len(marked) > 1:
            several.append(line)
    if several:
        notes.append(
            f"Rows that mark several classes have no label: {len(several):,}, from line {several[0]}."
        )
    if unmarked := labels.count(None) - len(several):
        notes.append(f"Rows that mark no class have no label: {unmarked:,}.")
    return labels


def why_not_one_hot(sheet: Sheet, columns: list[int]) -> str:
    """A sentence for columns that are nearly one-hot, or else nothing."""
    strays = [row for row, cells in enumerate(sheet.rows) if not is_marks(cells[c] for c in columns)]
    if not strays and max(mark_counts(sheet, columns)) > 1:
        return " Many rows mark several; set it to all of them to leave those rows unlabelled."
    if 0 < len(strays) < len(sheet.rows) / 2:
        return f" They are not one-hot, as line {sheet.lines[strays[0]]} holds more than 0 and 1."
    return ""


@lru_cache(maxsize=256)
def _mark(cell: str) -> bool | None:
    """None for a cell that says neither yes nor no."""
    if (text := as_seen(cell).lower()) in _WORDS:
        return _WORDS[text]
    try:
        return {0.0: False, 1.0: True}.get(float(text.replace(",", ".")))
    except ValueError:
        return None
