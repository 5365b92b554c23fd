"""Figures of a sweep's scores: against the radius, against LSA's k, and precision against recall."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from pictier.pipeline.experiment.result_table import category_levels, descriptor_name
from pictier.pipeline.experiment.selection import winners
from pictier.pipeline.report.figures import (
    DASHED,
    DOTTED,
    FAINT,
    INK,
    Legend,
    colour,
    drawable_name,
    error_bars,
    panels,
)
from pictier.pipeline.report.text import amount
from pictier.stages.evaluate.retrieval import RECALL_LEVELS

_LOG_FROM = 8  # ratio of the largest radius to the smallest
_MAX_COLUMNS = 5
_MEASURES = {
    "classification_f": "classification F",
    "harmonic_f": "harmonic F",
    "ms_per_query": "milliseconds a query",
    "index_mb": "index size, MB",
}
_BASELINES = {"classification_f": "flat_f", "harmonic_f": "one_cluster_harmonic_f"}
_MOST_CURVES = 6


class _Plot(NamedTuple):
    title: str
    level: tuple[str, str] | None = None  # column and name of a baseline that no radius changes
    curve: tuple[str, str] | None = None  # and of one that follows the radius
    by_object: bool = True  # does the object level bear on the score?


_PLOTS = {
    "harmonic_f": _Plot(
        "harmonic F",
        ("one_cluster_harmonic_f", "one cluster with flat search"),
        ("kmeans_harmonic_f", "k-means with flat search"),
    ),
    "classification_f": _Plot("classification F", ("flat_f", "flat search")),
    "clustering_f": _Plot("clustering F", ("one_cluster_f", "one cluster"), ("kmeans_f", "k-means"), False),
    "largest_share": _Plot("share of the largest category", by_object=False),
}
_RING = {"marker": "o", "markersize": 9, "markerfacecolor": "none", "color": INK, "linestyle": ""}


def radius_figure(settings: pd.DataFrame, score: str, marked: pd.DataFrame, mark_name: str) -> Figure:
    """`settings` are two-level rows averaged by setting. Rows in `marked` are ringed at their own scores."""
    plot = _PLOTS[score]
    settings = settings.assign(
        series=[_series(row) if plot.by_object else "" for row in settings.itertuples()]
    )
    colours = {name: colour(position) for position, name in enumerate(sorted(settings.series.unique()))}
    legend = [
        (
            Line2D([], [], color=own, marker="o"),
            f"objects by {drawable_name(name)}" if name else "two-level index",
        )
        for name, own in colours.items()
    ]
    for baseline, style in ((plot.level, DASHED), (plot.curve, DOTTED)):
        if baseline and settings[baseline[0]].notna().any():
            legend.append((Line2D([], [], color=FAINT, linestyle=style, linewidth=1.2), baseline[1]))
    legend.append((Line2D([], [], **_RING), mark_name))  # type: ignore[arg-type]

    levels = category_levels(settings)
    columns = _columns(len(levels), settings.category.nunique())
    size = {1: (6.4, 2.9), 2: (4.0, 2.6), 3: (3.0, 2.2), 4: (2.2, 2.0)}.get(columns, (1.85, 1.8))
    titles = [f"categories by {drawable_name(title)}" for title, _ in levels]
    figure, axes = panels(len(levels), columns, size, legend, titles=titles)
    for position, (ax, (_, level)) in enumerate(zip(axes, levels, strict=True)):
        x = "radius" if level.radius.notna().all() else "categories"
        for name, line in level.sort_values(x).groupby("series"):
            _draw_line(ax, line.drop_duplicates(x), x, score, colours[name])
        ring = marked[marked.setting.isin(level.setting)]
        ax.plot(ring[x], ring[score], **_RING, clip_on=False, zorder=4)  # type: ignore[arg-type]
        ax.set_xlabel(x)
        ax.set_ylabel(plot.title if position % columns == 0 else "")
        scale_x_axis(ax, level[x])
    low, high = min(ax.get_ylim()[0] for ax in axes), max(ax.get_ylim()[1] for ax in axes)
    for ax in axes:
        ax.set_ylim(max(low, -0.02), min(high, 1.02))
        ax.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    return figure


def _series(row: pd.Series) -> str:
    """The object level's name. An LSA that both levels share is in the panel's title already."""
    own = descriptor_name(row.object, row.object_lsa_k, row.object_lsa_n)
    if own == descriptor_name(row.object, row.lsa_k, row.lsa_n):
        return row.object
    return f"{own} without LSA" if pd.notna(row.lsa_k) and own == row.object else own


def _columns(count: int, descriptors: int) -> int:
    """A row for each descriptor if they divide so, else rows as even as can be."""
    if count > 3 and count % descriptors == 0 and 1 < count // descriptors <= _MAX_COLUMNS:
        return count // descriptors
    rows = -(-count // _MAX_COLUMNS)
    return -(-count // rows)


def _draw_line(ax: Axes, line: pd.DataFrame, x: str, score: str, own: str) -> None:
    plot = _PLOTS[score]
    baseline_colour = own if plot.by_object else FAINT
    if plot.level and line[plot.level[0]].notna().any():
        ax.axhline(line[plot.level[0]].mean(), color=baseline_colour, linestyle=DASHED, linewidth=1)
    if plot.curve:
        curve = line[plot.curve[0]]
        marker = "x" if curve.count() == 1 else ""
        ax.plot(line[x], curve, color=baseline_colour, linestyle=DOTTED, linewidth=1.2, marker=marker)
    ax.plot(line[x], line[score], color=own, marker="o", zorder=3)
    error_bars(ax, line[x], line[score], line[f"{score}_sd"], own)


def scale_x_axis(ax: Axes, values: pd.Series) -> None:
    if values.nunique() == 1:
        ax.set_xticks([values.iloc[0]])
    elif values.max() > _LOG_FROM * values.min():
        ax.set_xscale("log")
        wide = values.max() > 100 * values.min()
        ax.xaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 3), numticks=8))
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=values.name == "categories"))
    ax.xaxis.set_major_formatter(lambda value, _: amount(value))


def lsa_figure(rows: pd.DataFrame, chosen_by: str) -> Figure | None:
    """From prepared two-level rows, at the setting with the best `chosen_by`. None if k never varies."""
    rows = rows.assign(concepts=rows.lsa_k.fillna(rows.object_lsa_k).fillna(math.inf))
    ticks = sorted(rows.concepts.unique())
    measures = [measure for measure in _MEASURES if rows[measure].notna().any()]
    if len(ticks) < 2 or rows[chosen_by].isna().all():
        return None
    pairs = rows.groupby(["category", "object"])
    legend = [
        (Line2D([], [], color=colour(position), marker="o"), drawable_name(f"{category}, then {object_}"))
        for position, ((category, object_), _) in enumerate(pairs)
    ]
    legend.append((Line2D([], [], color=FAINT, linestyle=DASHED, linewidth=1), "flat search, one cluster"))
    figure, axes = panels(len(measures), len(measures), (2.2, 2.0), legend)
    for position, (_, pair) in enumerate(pairs):
        best = pd.concat(winners(own, chosen_by) for _, own in pair.groupby("concepts"))
        means = best.groupby("concepts").mean(numeric_only=True).reindex(ticks)
        spreads = best.groupby("concepts")[measures].std().reindex(ticks)
        for ax, measure in zip(axes, measures, strict=True):
            ax.plot(range(len(ticks)), means[measure], color=colour(position), marker="o")
            error_bars(ax, range(len(ticks)), means[measure], spreads[measure], colour(position))
            if measure in _BASELINES:
                baseline = means[_BASELINES[measure]]
                ax.plot(range(len(ticks)), baseline, color=colour(position), linestyle=DASHED, linewidth=1)
    for ax, measure in zip(axes, measures, strict=True):
        ax.set(title=_MEASURES[measure], xlabel="concepts, k")
        ax.set_xticks(range(len(ticks)), ["no LSA" if k == math.inf else f"{k:.0f}" for k in ticks])
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        if not measure.endswith("_f"):
            ax.set_ylim(0, ax.get_ylim()[1] * 1.05)
    return figure


def line_styles(lines: Sequence[tuple[str, pd.DataFrame]]) -> tuple[list[dict[str, Any]], Legend]:
    """A colour for each line's curve, dashed for flat search, and their legend."""
    styles: list[dict[str, Any]] = [
        {"color": colour(position), "linestyle": DASHED if own.method.iloc[0] == "flat" else "-"}
        for position, (_, own) in enumerate(lines)
    ]
    legend = [
        (Line2D([], [], **style), drawable_name(label))
        for style, (label, _) in zip(styles, lines, strict=True)
    ]
    return styles, legend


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
    styles, legend = line_styles(lines)
    figure, (ax,) = panels(1, 1, (6.4, 3.0), legend)
    for position, ((_, own), style) in enumerate(zip(lines, styles, strict=True)):
        curves = pd.DataFrame(map(json.loads, own.precision_recall))
        ax.plot(RECALL_LEVELS, curves.mean(), marker="o", **style)
        error_bars(ax, RECALL_LEVELS, curves.mean(), curves.std(), colour(position))
    ax.set(xlabel="recall", ylabel="interpolated precision", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure
