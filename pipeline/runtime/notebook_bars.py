"""Progress bars in a Jupyter notebook. They are plain HTML, so they need no widget extension."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from html import escape
from importlib import import_module
from typing import Any

_SECONDS_BETWEEN_DRAWS = 0.2  # each is a message to the browser
_QUICK_SECONDS = 1  # work that can't be counted leaves no line if it ends sooner


@dataclass(eq=False)
class _Bar:
    label: str
    total: int | None  # None for work that can't be counted
    done: int = 0
    outcome: str = ""  # "done" or "stopped", once it has ended
    start: float = field(default_factory=time.monotonic)
    end: float | None = None

    def seconds(self) -> float:
        return (self.end or time.monotonic()) - self.start

    def text(self) -> str:
        seconds, count = self.seconds(), ""
        if self.total is not None:
            count = f"{self.done:,} of {self.total:,}"
        if self.outcome:
            timing = f"{self.outcome} after {seconds:,.0f} s"
        else:
            timing = (
                f"{seconds * (self.total / self.done - 1):,.0f} s left" if self.total and self.done else ""
            )
        return ": ".join(filter(None, [self.label, ", ".join(filter(None, [count, timing]))]))

    def html(self) -> str:
        share = self.done / self.total if self.total else float(self.outcome == "done")
        value = f' value="{share:.3f}"' if self.total or self.outcome else ""
        return f'<div><progress{value} style="width:16em"></progress> {escape(self.text())}</div>'


class _Output:
    """A cell's one output for all its bars, so that a sweep's many steps leave a single line behind."""

    def __init__(self) -> None:
        self.bars: list[_Bar] = []
        self.ended: list[_Bar] = []
        self._handle: Any = None
        self._cell, self._drawn_at = None, 0.0

    def draw(self, always: bool = True) -> None:
        """Shows the running bars, or with none the last that ended."""
        if not always and time.monotonic() - self._drawn_at < _SECONDS_BETWEEN_DRAWS:
            return
        shown = self.bars or self.ended
        content = {
            "text/html": "".join(bar.html() for bar in shown),
            "text/plain": "\n".join(bar.text() for bar in shown),
        }
        if self._cell == (cell := _shell().execution_count):
            self._handle.update(content, raw=True)
        else:
            self.ended = []
            self._handle = import_module("IPython.display").display(content, raw=True, display_id=True)
        self._cell, self._drawn_at = cell, time.monotonic()


_output = _Output()


def in_notebook() -> bool:
    """IPython in a terminal has no kernel."""
    return getattr(_shell(), "kernel", None) is not None


@contextmanager
def notebook_bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar."""
    _import_tqdm_quietly()
    bar, outcome = _Bar(label, total), "stopped"

    def advance(count: int) -> None:
        bar.done += count
        _output.draw(always=False)

    _output.bars.append(bar)
    try:
        _output.draw()
        yield advance
        outcome = "done"
    finally:
        _output.bars.remove(bar)
        bar.outcome, bar.end = outcome, time.monotonic()
        if total is not None or bar.seconds() > _QUICK_SECONDS:
            _output.ended = [bar]
        _output.draw()


@cache
def _import_tqdm_quietly() -> None:
    """Libraries import it for bars that we turn off, and it warns if the notebook lacks their widgets."""
    with suppress(ImportError), warnings.catch_warnings(action="ignore"):
        import_module("tqdm.auto")


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
