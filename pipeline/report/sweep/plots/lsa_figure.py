"""What LSA's k does to the scores, the time and the size."""

import math

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pictier.pipeline.experiment.selection import winners
from pictier.pipeline.report.sweep.plots.figures import DASHED, FAINT, colour, error_bars, panels, whole

_MEASURES = {
    "classification_f": "classification F",
    "harmonic_f": "harmonic F",
    "ms_per_query": "milliseconds a query",
    "index_mb": "index size, MB",
}
_BASELINES = {"classification_f": "flat_f", "harmonic_f": "one_cluster_harmonic_f"}


def lsa_figure(rows: pd.DataFrame, chosen_by: str) -> Figure | None:
    """From prepared two-level rows, at the setting with the best `chosen_by`. None if k never varies."""
    rows = rows.assign(concepts=rows.lsa_k.fillna(rows.object_lsa_k).fillna(math.inf))
    ticks = sorted(rows.concepts.unique())
    measures = [measure for measure in _MEASURES if rows[measure].notna().any()]
    if len(ticks) < 2 or rows[chosen_by].isna().all():
        return None
    pairs = rows.groupby(["category", "object"])
    legend = [
        (Line2D([], [], color=colour(position), marker="o"), whole(f"{category}, then {object_}"))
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
