"""Precision against recall, for the chosen setting and flat search."""

import json
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pictier.pipeline.report.sweep.plots.figures import DASHED, colour, error_bars, panels, whole
from pictier.stages.evaluate.retrieval import RECALL_LEVELS

_MOST_CURVES = 6


def recall_figure(lines: list[tuple[str, pd.DataFrame]]) -> Figure | None:
    """Of the first line, its own flat search, and the best others."""
    lines = [(label, own) for label, own in lines if all(own.precision_recall != "")]
    if not lines:
        return None
    first, *others = lines
    others.sort(key=lambda line: (not line[1].key.isin(first[1].flat_key).any(), -line[1].map_at_r.mean()))
    # Searches that differ only in their classifier have one curve, and would hide each other.
    distinct = {tuple(own.precision_recall): label for label, own in reversed(others)}.values()
    lines = [first, *(line for line in others if line[0] in distinct)][:_MOST_CURVES]
    styles: list[dict[str, Any]] = [
        {"color": colour(position), "linestyle": DASHED if own.method.iloc[0] == "flat" else "-"}
        for position, (_, own) in enumerate(lines)
    ]
    legend = [
        (Line2D([], [], **style), whole(label)) for style, (label, _) in zip(styles, lines, strict=True)
    ]
    figure, (ax,) = panels(1, 1, (6.4, 3.0), legend)
    for position, ((_, own), style) in enumerate(zip(lines, styles, strict=True)):
        curves = pd.DataFrame(map(json.loads, own.precision_recall))
        ax.plot(RECALL_LEVELS, curves.mean(), marker="o", **style)
        error_bars(ax, RECALL_LEVELS, curves.mean(), curves.std(), colour(position))
    ax.set(xlabel="recall", ylabel="interpolated precision", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure
