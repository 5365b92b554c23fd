"""How a search went: its progress, each setting's importance, and its trials."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pictier.pipeline.report.figures import (
    FAINT,
    INK,
    colour,
    error_bars,
    panels,
    text_inches,
    tick_labels,
)
from pictier.pipeline.report.text import Table, decimal
from pictier.pipeline.runtime.csv_text import csv_text

if TYPE_CHECKING:
    from pictier.pipeline.experiment.tuning.study import Search

_BEST_TRIALS = 10


def trial_table(searches: Sequence["Search"], best_only: bool = False) -> Table:
    """A setting that had no bearing on a trial is left empty."""
    names = list(
        dict.fromkeys(name for search in searches for tried in search.trials for name in tried.point)
    )
    runs = [
        name for name in ("seed", "fold") if len({search.trials[0].row.get(name) for search in searches}) > 1
    ]
    lines, swept = [], any(search.swept for search in searches)
    for search in searches:
        best = search.ranking[: max(_BEST_TRIALS // len(searches), 3)]
        for place in best if best_only else range(len(search.trials)):
            point, _, row, _ = search.trials[place]
            values = ["none" if (value := point.get(name, "")) is None else str(value) for name in names]
            score = row.get("validation_f", math.nan)
            ending = [decimal(score)] if best_only else [f"{score:z.6f}", row["key"]]
            ending += [search.swept] if swept else []
            lines.append([*(str(row[name]) for name in runs), str(place + 1), *values, *ending])
    ending = ["validation"] if best_only else ["validation_f", "key"]
    return Table([*runs, "trial", *names, *ending, *(["swept"] if swept else [])], lines, 0)


def trials_csv(searches: Sequence["Search"]) -> str:
    return csv_text(*trial_table(searches)[:2])


def progress_figure(searches: Sequence["Search"], score_name: str) -> Figure:
    scores = pd.DataFrame(
        [[tried.row.get("validation_f") for tried in search.trials] for search in searches], dtype=float
    )
    best, numbers = scores.cummax(axis=1).ffill(axis=1), scores.columns + 1
    dot: dict[str, Any] = {"color": FAINT, "marker": "o", "linestyle": "", "alpha": 0.6}
    legend = [(Line2D([], [], **dot), "a trial"), (Line2D([], [], color=colour(0)), "the best so far")]
    figure, (ax,) = panels(1, 1, (4.4, 2.6), legend)
    ax.plot(numbers, scores.T, **dot)
    ax.step(numbers, best.mean(), where="post", color=colour(0))
    error_bars(ax, numbers, best.mean(), best.std(), colour(0))
    ax.set(xlabel="trial", ylabel=score_name)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def importance_figure(searches: Sequence["Search"]) -> Figure | None:
    shares = pd.DataFrame([search.importance for search in searches if search.importance]).fillna(0)
    if shares.empty:
        return None
    shares = shares[shares.mean().sort_values().index]
    labels, places, means, spreads = (
        tick_labels(list(shares)),
        range(shares.shape[1]),
        shares.mean(),
        shares.std(),
    )
    figure, (ax,) = panels(1, 1, (3.8, 2.8), left=0.3 + text_inches(labels))
    ax.barh(places, means, 0.6, color=colour(0))
    ax.hlines(places, (means - spreads).clip(lower=0), means + spreads, INK, linewidth=0.9)
    ax.set_yticks(places, labels)
    ax.set(xlabel="share of importance", title="importance of each setting")
    ax.grid(False, axis="y")
    ax.grid(True, axis="x")
    return figure
