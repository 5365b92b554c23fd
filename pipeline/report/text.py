"""Numbers, names and small tables as text."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pictier.pipeline.runtime.console import printable


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # these come first and align left; the rest hold numbers


class Captioned(NamedTuple):
    title: str
    table: Table
    notes: Sequence[str]


class Best(str):
    """A cell that is set in bold."""


def decimal(value: float) -> str:
    return "" if math.isnan(value) else f"{value:z.3f}"


def signed(value: float) -> str:
    return "" if math.isnan(value) else f"{value:+z.3f}".replace("-", "−")


def with_spread(mean: float, sd: float, written: Callable[[float], str] = decimal) -> str:
    return written(mean) if math.isnan(mean + sd) else f"{written(mean)} ± {written(round(sd, 9))}"


def amount(value: float) -> str:
    """Up to three significant digits, or all of a larger number's whole part."""
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.6f}" if 0 < value < 1e-4 else f"{value:.3g}"


def distance(value: float) -> str:
    """Four significant digits, with their trailing zeros, so that a column of them lines up."""
    return f"{value:#.4g}" if 0 < value < 999 else amount(value)


def without_empty_columns(table: Table) -> Table:
    kept = [column for column in range(len(table.header)) if any(row[column] for row in table.rows)]
    return Table(
        [table.header[column] for column in kept],
        [[row[column] for column in kept] for row in table.rows],
        sum(column < table.text_columns for column in kept),
    )


def markdown(text: str) -> str:
    # An underscore inside a word and a bracket that opens no link mean nothing, and stay easy to read.
    return re.sub(r"[\\`*<>|$&~]|\](?=\()|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def markdown_list(items: Sequence[str]) -> str:
    return "".join(f"- {markdown(item)}\n" for item in items)


def markdown_table(table: Table) -> str:
    rule = ["---" if column < table.text_columns else "---:" for column in range(len(table.header))]
    header, *rows = (
        [f"**{markdown(cell)}**" if isinstance(cell, Best) else markdown(cell) for cell in line]
        for line in (table.header, *table.rows)
    )
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *rows))
