"""What all figures share: their style, fonts, grid of panels and files."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import east_asian_width

import matplotlib
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from pictier.pipeline.report.page import COLOURS, image_uri
from pictier.pipeline.runtime.console import printable

INK, FAINT = "#1c1e21", "#62666d"
DASHED, DOTTED = (0, (4, 2.5)), (0, (1, 1.6))  # baselines

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 8.5,
    "text.color": INK,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.labelcolor": FAINT,
    "axes.edgecolor": "#b9bcc1",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e9e9e6",
    "xtick.color": "#b9bcc1",
    "xtick.labelcolor": FAINT,
    "ytick.left": False,
    "ytick.labelcolor": FAINT,
    "lines.linewidth": 1.6,
    "lines.markersize": 3.2,
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
_DPI = 160
_PAGE_PIXELS_AN_INCH = 104
_CHARACTER_INCHES = 0.068
_LEGEND_KEY_INCHES = 0.5
_LINE_INCHES = 0.15
_LONGEST_TICK = 28  # characters
_BUNDLED_FONT = "DejaVu Sans"
_FONT_OF_BOXES = "Last Resort"  # has every letter, but draws each as a box

_fonts: ContextVar["LabelFonts | None"] = ContextVar("fonts", default=None)

Legend = Sequence[tuple[Artist, str]]


class LabelFonts:
    """Names in any script get an installed font that has their letters, or else a number and a key."""

    def __init__(self, names: Iterable[str]) -> None:
        self.families = [_BUNDLED_FONT]
        self.key: dict[str, str] = {}  # from a name to what stands for it
        self._letters = _letters_of(_BUNDLED_FONT)
        missing = set(printable("".join(names))) - self._letters
        regular = {font.name for font in fontManager.ttflist if font.weight == 400 and font.style == "normal"}
        for family in sorted(regular, key=lambda name: ("Sans" not in name, name)):
            if (
                missing
                and not family.startswith(_FONT_OF_BOXES)
                and missing & (letters := _letters_of(family))
            ):
                self.families.append(family)
                self._letters |= letters
                missing -= letters

    def drawable(self, name: str) -> str:
        return name if self._letters.issuperset(name) else self.number(name)

    def number(self, name: str) -> str:
        return self.key.setdefault(name, f"#{len(self.key) + 1}")


def _letters_of(family: str) -> set[str]:
    with suppress(OSError, RuntimeError, ValueError):  # a font that is gone, or that FreeType can't scale
        return set(
            map(
                chr,
                get_font(findfont(FontProperties(family=[family]), fallback_to_default=False)).get_charmap(),
            )
        )
    return set()


class SavedFigure(NamedTuple):
    uri: str
    width: int  # on the page


@contextmanager
def figure_style(names: Iterable[str] = ()) -> Iterator[LabelFonts]:
    """`names` are the user's texts that the figures may hold."""
    fonts = LabelFonts(names)
    token = _fonts.set(fonts)
    try:
        with matplotlib.rc_context(_STYLE | {"font.family": fonts.families}):
            yield fonts
    finally:
        _fonts.reset(token)


def error_bars(ax: Axes, x: Iterable[float], means: pd.Series, spreads: pd.Series, own_colour: str) -> None:
    """A standard deviation either side, where there is one."""
    if spreads.notna().any():
        ax.vlines(list(x), means - spreads, means + spreads, own_colour, linewidth=0.9, zorder=2)


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def drawable_name(name: str) -> str:
    """For a title or a legend, which `panels` wraps."""
    fonts = _fonts.get()
    return fonts.drawable(printable(name)) if fonts else printable(name)


def tick_labels(names: Sequence[str]) -> list[str]:
    """For ticks, which have no room to wrap. Names that would be cut alike are numbered in the key."""
    names, half = list(map(drawable_name, names)), _LONGEST_TICK // 2
    cut = [name if len(name) <= _LONGEST_TICK else f"{name[:half]}…{name[1 - half :]}" for name in names]
    counts, fonts = Counter(cut), _fonts.get()
    return [
        text if counts[text] == 1 else f"{fonts.number(name)} {text}" if fonts else name
        for name, text in zip(names, cut, strict=True)
    ]


def _wrapped(text: str, inches: float) -> list[str]:
    room = int(len(text) * inches / text_inches([text])) if text else 1
    return textwrap.wrap(text, max(room, 1), break_on_hyphens=False) or [""]


def text_inches(texts: Sequence[str]) -> float:
    return _CHARACTER_INCHES * max(
        (sum(1.7 if east_asian_width(c) in "WF" else 1 for c in text) for text in texts), default=0
    )


def panels(
    count: int,
    columns: int,
    size: tuple[float, float],
    legend: Legend = (),
    left: float = 0.6,
    below: float = 0.5,
    titles: Sequence[str] = (),
) -> tuple[Figure, list[Axes]]:
    """A grid of axes of `size` inches, under a legend. Placed here because a layout engine draws twice.

    Titles and the legend's labels take as many lines as they need, as any part of a name may tell it apart.
    """
    (width, height), gap = size, 0.5
    title_lines = [_wrapped(title, width) for title in titles]
    above = 0.32 + _LINE_INCHES * (max(map(len, title_lines), default=1) - 1)
    full_width = left + columns * (width + gap) - gap + 0.2
    room = full_width - left
    labels = [_wrapped(label, room - _LEGEND_KEY_INCHES) for _, label in legend]
    entries = [_LEGEND_KEY_INCHES + text_inches(lines) for lines in labels]
    legend_columns = max(1, len(entries) if sum(entries) <= room else int(room / max(entries)))
    legend_height = 0.2 * math.ceil(len(legend) / legend_columns) + 0.08
    legend_height += _LINE_INCHES * sum(len(lines) - 1 for lines in labels)
    full_height = legend_height + math.ceil(count / columns) * (above + height + below)
    figure = Figure((full_width, full_height))
    axes = []
    for position in range(count):
        row, column = divmod(position, columns)
        bottom = full_height - legend_height - (row + 1) * (above + height + below) + below
        start = left + column * (width + gap)
        box = (start / full_width, bottom / full_height, width / full_width, height / full_height)
        axes.append(figure.add_axes(box))
    for ax, lines in zip(axes, title_lines, strict=False):
        ax.set_title("\n".join(lines))
    if legend:
        handles, texts = [handle for handle, _ in legend], list(map("\n".join, labels))
        corner = ((left - 0.12) / full_width, 1)
        figure.legend(handles, texts, loc="upper left", bbox_to_anchor=corner, ncols=legend_columns)
    return figure, axes


def save(figure: Figure, folder: Path, name: str) -> SavedFigure:
    png = folder / f"{name}.png"
    figure.savefig(png, dpi=_DPI)
    figure.savefig(png.with_suffix(".pdf"), metadata={"CreationDate": None})
    return SavedFigure(
        image_uri(png.read_bytes(), "png"), round(figure.get_figwidth() * _PAGE_PIXELS_AN_INCH)
    )
