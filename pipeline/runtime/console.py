"""What the user sees: messages, progress and tables.

A command prints messages and progress on standard error, and tables on standard output. A library call shows
only progress bars, and gives its messages to the logger `pictier`.
"""

import os
import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

from pictier.pipeline.runtime.csv_text import csv_text

_LISTED_AT_MOST = 10
_ROWS_AT_ONCE = 10_000

_AFTER_USER = re.compile(r"(://[^/:\s]*:).*@")
_AS_PARAMETER = re.compile(r"((?:password|passwd|pwd|token)=)[^&;\s]*", re.IGNORECASE)


_is_command = False


@contextmanager
def as_command() -> Iterator[None]:
    """Messages are printed in the block, in all threads."""
    global _is_command
    before, _is_command = _is_command, True
    try:
        yield
    finally:
        _is_command = before


def say(message: str, details: Sequence[str] = (), *, is_warning: bool = False) -> None:
    """The message, with the first few details under it.

    Details name files that were left out or set apart, so a message that has any is a warning too.
    """
    lines = [message, *(f"  {detail}" for detail in details[:_LISTED_AT_MOST])]
    if len(details) > _LISTED_AT_MOST:
        lines.append(f"  and {len(details) - _LISTED_AT_MOST:,} more")
    text = "\n".join(map(printable, lines))
    if _is_command:
        # In one write, so that another thread's message can't land inside it.
        print(f"{text}\n", end="", file=sys.stderr, flush=True)
    else:
        import logging

        logging.getLogger("pictier").log(logging.WARNING if is_warning or details else logging.INFO, text)


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def printable(text: str) -> str:
    """A file name must not move the cursor or break the line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@contextmanager
def activity(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar that only a notebook shows, for work whose steps a command prints. Yields what advances it."""
    if "IPython" in sys.modules:
        from pictier.pipeline.runtime.notebook_bars import in_notebook, notebook_bar

        if in_notebook():
            with notebook_bar(label, total) as advance:
                yield advance
            return
    yield lambda _: None


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances a bar. In a log, the bar is one line."""
    if not sys.stderr.isatty():
        say(f"{label}: {counted(total, 'image')}")
        with activity(label, total) as advance:
            yield advance
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task(label, total=total)
        yield lambda count: bar.advance(task, count)


def print_text(text: str) -> None:
    if hasattr(sys.stdout, "buffer"):
        # Surrogate escapes give back the bytes of a name that is not UTF-8, so the path still opens.
        sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    else:  # a notebook's
        sys.stdout.write(text)
    sys.stdout.flush()


def print_rows(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """A table on a terminal, CSV to a pipe."""
    if not sys.stdout.isatty():
        waiting = iter(rows)
        print_text(csv_text(header, islice(waiting, _ROWS_AT_ONCE)))
        while more := list(islice(waiting, _ROWS_AT_ONCE)):
            print_text(csv_text(more[0], more[1:]))
        return
    here = f"{Path.cwd()}{os.sep}"
    values = [list(row) for row in rows]
    numeric = {column for row in values[:1] for column, value in enumerate(row) if isinstance(value, Real)}
    print_text(
        terminal_table([header, *([_shown(value, here) for value in row] for row in values)], numeric) + "\n"
    )


def terminal_table(lines: Sequence[Sequence[str]], numeric_columns: Container[int]) -> str:
    """Text aligns left, and numbers right."""
    lines = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[column]) if column in numeric_columns else cell.ljust(widths[column])
            for column, cell in enumerate(line)
        ).rstrip()
        for line in lines
    )


def _shown(value: Any, here: str) -> str:
    if isinstance(value, str):
        return value.removeprefix(here)  # a terminal is narrow
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def without_passwords(text: str) -> str:
    return _AS_PARAMETER.sub(r"\1***", _AFTER_USER.sub(r"\1***@", text))
