"""The edge-VLAD paper's evaluation: k-means clusters against classes, and each class's AR and ER."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pictier.pipeline.experiment.methods.clustering_baselines import NO_CLUSTER
from pictier.pipeline.experiment.result_table import caveats, in_reading_order
from pictier.pipeline.report.figures import (
    INK,
    Legend,
    colour,
    drawable_name,
    panels,
    text_inches,
    tick_labels,
)
from pictier.pipeline.report.score_tables import mean_text, with_run_counts
from pictier.pipeline.report.text import Table
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.arrays import Array
from pictier.stages.evaluate import class_rates

_MAX_COLUMNS = 5


class KMeansTable(NamedTuple):
    """One descriptor's runs. Clusters can't be averaged, so `counts` is the run of median accuracy."""

    name: str
    counts: Array  # (clusters, classes); a class's own cluster comes at its place
    unclustered: Array  # (classes,) the images in which the descriptor found nothing
    ar: pd.DataFrame  # (runs, classes)
    er: pd.DataFrame
    caveats: str

    @property
    def lines(self) -> dict[str, Array]:
        """Each cluster's counts by its number, and then those of the images in no cluster, if any."""
        numbered = {str(number): counts for number, counts in enumerate(self.counts, 1)}
        return numbered | ({NO_CLUSTER: self.unclustered} if self.unclustered.any() else {})


class Clusterings(NamedTuple):
    classes: list[str]
    descriptors: list[KMeansTable]


def clusterings(rows: pd.DataFrame) -> Clusterings:
    """From prepared rows that have a cluster table."""
    rows = in_reading_order(rows).assign(table=rows.cluster_table.map(json.loads))
    classes = list(dict.fromkeys(name for table in rows.table for name in table["classes"]))
    descriptors = []
    for _, runs in rows.groupby("setting", sort=False):
        tables = [_counts(table, classes) for table in runs.sort_values(["accuracy", "seed"]).table]
        rates = [class_rates(*table) for table in tables]
        median = (len(tables) - 1) // 2
        counts, unclustered = tables[median]
        matched = rates[median].cluster
        order = list(dict.fromkeys([*matched[matched >= 0], *range(len(counts))]))
        ar, er = (pd.DataFrame([getattr(run, rate) for run in rates]) for rate in ("ar", "er"))
        name = runs.label.iloc[0].removeprefix("k-means ")
        descriptors.append(KMeansTable(name, counts[order], unclustered, ar, er, "\n".join(caveats(runs))))
    return Clusterings(classes, descriptors)


def count_table(found: Clusterings) -> Table:
    cells = [
        [descriptor.name, cluster, *map(str, counts)]
        for descriptor in found.descriptors
        for cluster, counts in descriptor.lines.items()
    ]
    return Table(["Descriptor", "Cluster", *found.classes], cells)


def rate_table(found: Clusterings) -> Table:
    cells = [
        [descriptor.name, name, mean_text(descriptor.ar[column]), mean_text(descriptor.er[column])]
        for descriptor in found.descriptors
        for column, name in enumerate(found.classes)
    ]
    runs = [len(descriptor.ar) for descriptor in found.descriptors for _ in found.classes]
    return with_run_counts(Table(["Descriptor", "Class", "AR", "ER"], cells, 2), runs)


def rate_csv(found: Clusterings) -> str:
    cells = [
        [
            own.name,
            name,
            len(own.ar),
            *own.ar[column].agg(["mean", "std"]),
            *own.er[column].agg(["mean", "std"]),
            own.caveats,
        ]
        for own in found.descriptors
        for column, name in enumerate(found.classes)
    ]
    return csv_text(
        ["descriptor", "class", "count", "ar_mean", "ar_sd", "er_mean", "er_sd", "caveats"], cells
    )


def count_figure(found: Clusterings) -> Figure:
    """The paper's Figure 2: each cluster as a stack of its classes."""
    count, clusters = len(found.descriptors), max(len(each.lines) for each in found.descriptors)
    width = max(0.22 * clusters, 1.6 if count > 2 else 3.2)
    columns = min(count, _MAX_COLUMNS, max(1, int(11 / (width + 0.5))))
    titles = [drawable_name(descriptor.name) for descriptor in found.descriptors]
    figure, axes = panels(count, columns, (width, 2.1), _legend(found.classes), titles=titles)
    tallest = max(counts.sum() for descriptor in found.descriptors for counts in descriptor.lines.values())
    for position, (ax, descriptor) in enumerate(zip(axes, found.descriptors, strict=True)):
        counts = np.array(list(descriptor.lines.values()))
        cluster, own = np.nonzero(counts)
        heights = counts[cluster, own]
        bottoms = counts.cumsum(axis=1)[cluster, own] - heights
        ax.bar(cluster + 1, heights, 0.7, bottoms, color=[colour(code) for code in own.tolist()])
        ax.set(xlabel="cluster", ylabel="" if position % columns else "images", ylim=(0, tallest * 1.04))
        ax.set_xticks(range(1, len(counts) + 1), list(descriptor.lines))
    return figure


def rate_figure(found: Clusterings) -> Figure:
    """The paper's Figure 3, with a standard deviation either side of each mean."""
    labels, places = tick_labels(found.classes), np.arange(len(found.classes))
    width = float(np.clip(0.2 * len(labels) * len(found.descriptors), 4.2, 10))
    upright = text_inches(labels) > width / len(labels)
    legend = _legend(
        [
            f"{own.name} ({own.unclustered.sum():,} in no cluster)" if own.unclustered.any() else own.name
            for own in found.descriptors
        ]
    )
    below = 0.4 + upright * text_inches(labels)
    figure, axes = panels(2, 2 if width <= 5 else 1, (width, 2.3), legend, below=below)
    step = 0.8 / len(found.descriptors)
    titles = {"ar": "accuracy rate, AR (higher is better)", "er": "error rate, ER (lower is better)"}
    for ax, (rate, title) in zip(axes, titles.items(), strict=True):
        for position, descriptor in enumerate(found.descriptors):
            runs, centres = getattr(descriptor, rate), places - 0.4 + (position + 0.5) * step
            ax.bar(centres, runs.mean(), 0.9 * step, color=colour(position))
            ax.vlines(centres, runs.mean() - runs.std(), runs.mean() + runs.std(), INK, linewidth=0.8)
        ax.set(title=title, ylim=(0, 1.02))
        ax.set_xticks(places, labels, rotation=90 if upright else 0)
    return figure


def _counts(table: dict[str, list], classes: list[str]) -> tuple[Array, Array]:
    """Of each cluster, and of the images in none."""
    lines = [*table["counts"], table.get("unclustered", [0] * len(table["classes"]))]
    counts = np.zeros((len(lines), len(classes)), np.int64)
    counts[:, [classes.index(name) for name in table["classes"]]] = lines
    return counts[:-1], counts[-1]


def _legend(names: list[str]) -> Legend:
    return [(Patch(color=colour(position)), drawable_name(name)) for position, name in enumerate(names)]
