"""What all figures share: their look, their grid of panels and their files."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import east_asian_width

import matplotlib
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pictier.pipeline.report.page import COLOURS, image_uri
from pictier.pipeline.report.sweep.plots.lettering import Lettering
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

_lettering: ContextVar[Lettering | None] = ContextVar("lettering", default=None)

Legend = Sequence[tuple[Artist, str]]


class Saved(NamedTuple):
    uri: str
    width: int  # on the page


@contextmanager
def figure_style(names: Iterable[str] = ()) -> Iterator[Lettering]:
    """`names` are the user's texts that the figures may hold."""
    lettering = Lettering(names)
    token = _lettering.set(lettering)
    try:
        with matplotlib.rc_context(_STYLE | {"font.family": lettering.families}):
            yield lettering
    finally:
        _lettering.reset(token)


def error_bars(ax: Axes, x: Iterable[float], means: pd.Series, spreads: pd.Series, own_colour: str) -> None:
    """A standard deviation either side, where there is one."""
    if spreads.notna().any():
        ax.vlines(list(x), means - spreads, means + spreads, own_colour, linewidth=0.9, zorder=2)


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def short(name: str, limit: int = 28) -> str:
    name = printable(name)
    if lettering := _lettering.get():
        name = lettering.drawable(name)
    return name if len(name) <= limit else f"{name[: limit // 2]}…{name[-((limit - 1) // 2) :]}"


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
) -> tuple[Figure, list[Axes]]:
    """A grid of axes of `size` inches, under a legend. Placed here because a layout engine draws twice."""
    (width, height), above, gap = size, 0.32, 0.5
    full_width = left + columns * (width + gap) - gap + 0.2
    entries = [_LEGEND_KEY_INCHES + text_inches([label]) for _, label in legend]
    room = full_width - left
    legend_columns = max(1, len(entries) if sum(entries) <= room else int(room / max(entries)))
    legend_height = 0.2 * math.ceil(len(legend) / legend_columns) + 0.08
    full_height = legend_height + math.ceil(count / columns) * (above + height + below)
    figure = Figure((full_width, full_height))
    axes = []
    for position in range(count):
        row, column = divmod(position, columns)
        bottom = full_height - legend_height - (row + 1) * (above + height + below) + below
        start = left + column * (width + gap)
        box = (start / full_width, bottom / full_height, width / full_width, height / full_height)
        axes.append(figure.add_axes(box))
    if legend:
        handles, labels = zip(*legend, strict=True)
        corner = ((left - 0.12) / full_width, 1)
        figure.legend(handles, labels, loc="upper left", bbox_to_anchor=corner, ncols=legend_columns)
    return figure, axes


def save(figure: Figure, folder: Path, name: str) -> Saved:
    png = folder / f"{name}.png"
    figure.savefig(png, dpi=_DPI)
    figure.savefig(png.with_suffix(".pdf"), metadata={"CreationDate": None})
    return Saved(image_uri(png.read_bytes(), "png"), round(figure.get_figwidth() * _PAGE_PIXELS_AN_INCH))
