"""Labels as annotation tools, pandas and spreadsheets write them: in one cell, or as one-hot columns."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.datasets.tables.table_reader import Sheet
from pictier.stages.errors import PictierError

# With a point, an exponent or full-width digits. Plain digits are left alone, so 001 is not 1.
_NUMBER = re.compile(r"-?\d{1,30}(\.\d+|(\.\d+)?[eE][-+]\d\d)|[０-９]{1,30}")
_FORMULA_ERROR = re.compile(r"#(N/A|NV|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|BEZUG|WERT)!|NAME\?)")
_SEPARATORS = ";|,#"
_CHOICE_KEYS = ("choices", "labels", "label", "category", "categories")  # as in rectanglelabels

# A spreadsheet saves TRUE and FALSE in its own language.
_TRUE = "true yes x wahr vrai verdadero verdadeiro vero waar sant sand sann tosi prawda pravda igaz истина"
_FALSE = "false no nan na falsch faux falso onwaar falskt falsk usann epätosi fałsz nepravda hamis ложь"
_WORDS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(["", *_FALSE.split()], False)
_NO_CLASS = ("unlabeled", "unlabelled")  # Roboflow's column for images without one


def single_labels(texts: Sequence[str | None], lines: Sequence[int], notes: list[str]) -> list[str | None]:
    """A cell with several choices has no label, as an image has only one."""
    distinct = set(filter(None, texts))
    failed = set(filter(_FORMULA_ERROR.fullmatch, distinct))
    choices = {text: _choices(text) for text in distinct - failed}
    alone = {options[0] for options in choices.values() if len(options) == 1}
    # "tench, Tinca tinca" is one class, but "cat, dog" is two where both are labels of other rows.
    for separator in _SEPARATORS:
        lists = {
            text: _parts(text, separator)
            for text, options in choices.items()
            if options == [text] and separator in text
        }
        if any(len(alone.intersection(parts)) > 1 for parts in lists.values()):
            choices |= {
                text: parts for text, parts in lists.items() if separator != "," or alone.intersection(parts)
            }

    several = {text for text, options in choices.items() if len(options) > 1}
    empty = {text for text, options in choices.items() if not options}
    for cells, what in ((several, "several choices"), (empty, "no choice"), (failed, "a formula's error")):
        if found := [line for line, text in zip(lines, texts, strict=True) if text in cells]:
            notes.append(f"Rows with {what} have no label: {len(found):,}, from line {found[0]}.")
    labels: dict[str | None, str] = {
        text: options[0] for text, options in choices.items() if len(options) == 1
    }
    return whole_numbers([labels.get(text) or None for text in texts])


def whole_numbers(texts: list[str | None]) -> list[str | None]:
    """pandas writes 1 as 1.0 in a column with a gap. Beside 1.5, though, 1.0 stays unless there is a 1."""
    distinct = set(filter(None, texts))
    numbers = {text: Decimal(text) for text in distinct if _NUMBER.fullmatch(text)}
    plain = {text: str(int(number)) for text, number in numbers.items() if number == int(number)}
    whole: dict[str | None, str] = {
        text: whole for text, whole in plain.items() if len(plain) == len(numbers) or whole in distinct
    }
    return [whole.get(text, text) for text in texts] if whole else texts


def _parts(text: str, separator: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(separator)))))


def _choices(text: str) -> list[str]:
    """The entries of a list, as JSON or Python writes it. Any other text, such as [other], is one choice."""
    if text[0] + text[-1] in ("[]", "{}"):
        for parse in (json.loads, ast.literal_eval):
            try:
                return list(dict.fromkeys(_entries(parse(text))))
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return [text]


def _entries(value: Any) -> list[str]:
    if isinstance(value, list | tuple | set):
        return [entry for inner in value for entry in _entries(inner)]
    if not isinstance(value, dict):
        return [] if value is None else [str(value)]
    if "taxonomy" in value:  # each choice is a path, from the widest class
        return [entry for path in value["taxonomy"] for entry in _entries(path)[-1:]]
    return _entries([entry for key, entry in value.items() if str(key).endswith(_CHOICE_KEYS)])


def is_marks(cells: Iterable[str]) -> bool:
    return all(mark_of(cell) is not None for cell in cells)


def mark_counts(sheet: Sheet, columns: list[int]) -> list[int]:
    return [sum(bool(mark_of(row[column])) for column in columns) for row in sheet.rows]


def one_hot_labels(sheet: Sheet, columns: list[int], notes: list[str]) -> list[str | None]:
    classes = [column for column in columns if sheet.header[column].lower() not in _NO_CLASS]
    labels: list[str | None] = []
    several = []
    for line, row in zip(sheet.lines, sheet.rows, strict=True):
        marks = {column: mark_of(row[column]) for column in classes}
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
        return (
            " Many rows mark several classes. Set it to the list of all these columns to leave those rows "
            "unlabelled."
        )
    if 0 < len(strays) < len(sheet.rows) / 2:
        return f" They are not one-hot, as line {sheet.lines[strays[0]]} holds more than 0 and 1."
    return ""


@lru_cache(maxsize=256)
def mark_of(cell: str) -> bool | None:
    """None for a cell that says neither yes nor no."""
    if (text := normalised_name(cell).lower()) in _WORDS:
        return _WORDS[text]
    try:
        return {0.0: False, 1.0: True}.get(float(text.replace(",", ".")))
    except ValueError:
        return None
