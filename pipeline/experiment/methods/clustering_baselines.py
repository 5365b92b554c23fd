"""The clustering baselines: k-means, and everything in one cluster."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product

import numpy as np

from pictier.pipeline.experiment.methods.classification import classify_flat
from pictier.pipeline.experiment.methods.flat_baselines import flat_plan
from pictier.pipeline.experiment.methods.flat_search import FlatVectors, flat_search
from pictier.pipeline.experiment.methods.scoring import score_predictions, with_harmonic_f
from pictier.pipeline.experiment.results import Row
from pictier.pipeline.experiment.trial import Measured, Plan, Trial
from pictier.pipeline.model.level import Level
from pictier.pipeline.runtime.csv_text import csv_of_cells, csv_text, number_cells
from pictier.pipeline.runtime.memory import copy_of_rows
from pictier.pipeline.runtime.runner import Artifacts
from pictier.stages.arrays import Ids
from pictier.stages.codebook import KMeans, lloyd
from pictier.stages.errors import SettingTooLarge
from pictier.stages.evaluate import class_rates, cluster_table, clustering_scores

NO_CLUSTER = "none"

_BASELINE_VERSION = 2
_LARGEST_TABLE = 20
_LONGEST_TABLE_TEXT = 5000


def kmeans_plan(trial: Trial, clusters: int, repeat: int = 0, level: Level | None = None) -> Plan:
    level, seed = level or trial.category, trial.settings.seed_of("clustering") + repeat
    name = f"k-means {level.name}{level.lsa_suffix}"
    columns = {
        "method": "kmeans",
        "category": level.name,
        "name": name if clusters == len(trial.data.classes) else f"{name}, {clusters} clusters",
        "seed": seed,
    }
    settings = {
        "evaluate.kmeans.clusters": clusters,
        "evaluate.kmeans.restarts": trial.settings.evaluate.kmeans.restarts,
        "evaluate.kmeans.version": KMeans.version,
        "evaluate.kmeans.baseline_version": _BASELINE_VERSION,
    }
    return trial.plan(columns, {"category": level}, settings, {"clustering": seed})


def kmeans_baseline_key(trial: Trial, categories: int) -> str:
    """Of the k-means that an index with that many categories is set beside."""
    if trial.task == "clustering":
        categories = trial.settings.evaluate.kmeans.clusters or len(trial.data.classes)
    return kmeans_plan(trial, categories).key


def kmeans_rows(trial: Trial, category_counts: Iterable[int]) -> Iterator[Row]:
    """With as many clusters as the index made; or as there are classes, in clustering or with no index."""
    settings, images = trial.settings.evaluate.kmeans, len(trial.split.train)
    if settings.clusters is None and trial.task == "clustering":
        counts = {len(trial.data.classes)}
    elif settings.clusters is None:
        counts = set(category_counts) or {min(len(trial.data.classes), images)}
        counts = {count for count in counts if count <= settings.max_clusters}
    elif settings.clusters > images:
        raise SettingTooLarge("evaluate.kmeans.clusters", settings.clusters, images, "it exceeds the images")
    else:
        counts = {settings.clusters}
    levels = [trial.category, trial.in_one_metric("category")] if trial.learns_metrics else [trial.category]
    for level, clusters, repeat in product(levels, sorted(counts), range(settings.seeds)):
        seed = trial.settings.seed_of("clustering") + repeat
        yield trial.result(
            partial(kmeans_plan, trial, clusters, repeat, level),
            partial(_measure_kmeans, trial, level, clusters, seed),
        )


def one_cluster_row(trial: Trial) -> Row:
    """What the index becomes at an infinite radius: one category, searched flat."""
    level, train = trial.object, trial.split.train

    def plan() -> Plan:
        columns = {
            "method": "one_cluster",
            "category": level.name,
            "name": f"one cluster, {level.name}{level.lsa_suffix}",
            "k": trial.settings.index.k,
            "engine": trial.settings.index.engine,
            "flat_key": flat_plan(trial, level).key,
        }
        return trial.plan(columns, {"category": level}, trial.search_settings)

    def measure() -> Measured:
        scores = {
            "categories": 1,
            **clustering_scores(trial.data.labels[train], np.zeros(len(train), np.int64)),
        }
        if len(trial.queries):
            ranking = flat_search(
                trial, flat_vectors := FlatVectors.of_level(trial, level), level
            ).of_queries.ids
            flat = score_predictions(trial, classify_flat(trial, flat_vectors, ranking)).scores
            scores |= {
                name: value
                for name, value in flat.items()
                if name.startswith(("classification_f", "weighted_f"))
            }
        return Measured(with_harmonic_f(scores))

    return trial.result(plan, measure)


def _measure_kmeans(trial: Trial, level: Level, clusters: int, seed: int) -> Measured:
    """Featureless images get no cluster. They all look alike, so they would take one from the others."""
    train, restarts = trial.split.train, trial.settings.evaluate.kmeans.restarts
    x, featureless = trial.described(level)
    truth, described, found = trial.data.labels[train], ~featureless.mask[train], np.full(len(train), -1)
    if described.any():
        found[described] = lloyd(copy_of_rows(x, train[described]), clusters, seed, restarts=restarts).labels
    cells = [trial.data.name_cells[train], np.where(described, number_cells(found.clip(0)), "")]
    measured = Measured(
        {"categories": found.max() + 1, **clustering_scores(truth, found)},
        lambda: {"categories.csv": csv_of_cells(["path", "category"], cells)},
    )
    if clusters == len(trial.data.classes) == len(np.unique(truth[truth >= 0])):
        return measured | _against_classes(trial.data.classes, truth, found)
    return measured


def _against_classes(classes: list[str], truth: Ids, found: Ids) -> Measured:
    """The edge-VLAD paper's table and rates."""
    table = cluster_table(truth, found)
    unclustered = np.bincount(truth[truth >= 0]) - table.sum(axis=0)
    rates = class_rates(table, unclustered)
    lines = [[number, *row] for number, row in enumerate(table.tolist())]
    logged = {"classes": classes, "counts": table.tolist()}
    if unclustered.any():
        lines.append([NO_CLUSTER, *unclustered.tolist()])
        logged["unclustered"] = unclustered.tolist()
    artifacts: Artifacts = {
        "cluster_table.csv": csv_text(["cluster", *classes], lines),
        "class_rates.csv": csv_text(["label", *rates._fields], zip(classes, *rates, strict=True)),
    }
    text = json.dumps(logged)
    fits = len(classes) <= _LARGEST_TABLE and len(text) <= _LONGEST_TABLE_TEXT
    return Measured({}, lambda: artifacts, {"cluster_table": text} if fits else {})
