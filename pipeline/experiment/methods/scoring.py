"""The evaluate stage: the scores and artifacts of a search, of its predictions and of an index's tiers."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pictier.pipeline.datasets import Item
from pictier.pipeline.datasets.item import label_codes
from pictier.pipeline.experiment.methods.r_precision import left_out_of_class
from pictier.pipeline.experiment.trial import Measured, Trial
from pictier.pipeline.runtime.csv_text import csv_of_cells, csv_text, number_cells, text_cells
from pictier.pipeline.runtime.files import pack_arrays, with_array
from pictier.pipeline.runtime.runner import Artifacts
from pictier.stages.arrays import Ids, Vectors
from pictier.stages.evaluate import (
    classification_scores,
    clustering_scores,
    confusion,
    harmonic_mean,
    retrieval_scores,
)
from pictier.stages.evaluate.classification import calibration_error, labels_of, shortlist_accuracy
from pictier.stages.index.classifiers.vote import shortlists_by_neighbours
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.protocols import Predictions

RANKING_FILE = "ranking.npz"
_MOST_DOMAINS_SHOWN = 30
TIER_SCORES = ("ari", "nmi", "clustering_f")
_DEEPEST = 3


def score_ranking(trial: Trial, indexed: Ids, ranking: Ids, predictions: Predictions) -> Measured:
    """`ranking` (queries, depth) holds positions in `indexed`, the images in the order they were indexed."""
    data, k = trial.data, trial.settings.index.k
    truth, labels = data.labels[trial.queries], data.labels[indexed]
    if predictions.shortlists is None:
        predictions = predictions._replace(
            shortlists=shortlists_by_neighbours(predictions.labels, labels_of(ranking, labels))
        )
    scores = retrieval_scores(
        ranking, truth, labels, k, left_out_of_class(trial), trial.settings.evaluate.hit_rates
    )
    if trial.has_training_copy.any():
        unseen = ~trial.has_training_copy
        scores["map_without_copies"] = retrieval_scores(ranking[unseen], truth[unseen], labels, k)["map"]
    return score_predictions(trial, predictions) | Measured(
        scores, lambda: ranking_file(trial, indexed, ranking)
    )


def ranking_file(trial: Trial, indexed: Ids, ranking: Ids) -> Artifacts:
    data = trial.data

    def names() -> bytes:
        return pack_arrays(
            {"queries": data.names(trial.queries), "images": data.names(indexed)}, compress=True
        )

    packed = data.recent.get(["names", trial.queries, indexed], names)
    return {RANKING_FILE: with_array(packed, "ranking", ranking.astype(np.int32))}


def score_predictions(trial: Trial, predictions: Predictions) -> Measured:
    truth, classes = trial.data.labels[trial.queries], trial.data.classes
    predicted, confidences, shortlists = predictions
    scores = classification_scores(truth, predicted)
    scores["calibration_error"] = calibration_error(truth, predicted, confidences)
    if shortlists is not None:
        scores["top5_accuracy"] = shortlist_accuracy(truth, shortlists)
    if trial.has_training_copy.any():
        unseen = ~trial.has_training_copy
        honest = classification_scores(truth[unseen], predicted[unseen])
        scores["classification_f_without_copies"] = honest["classification_f"]

    def artifacts() -> Artifacts:
        label_cells = np.array(text_cells([*classes, None]), object)
        levels, places = np.unique(confidences.round(4), return_inverse=True)
        columns = [
            trial.data.name_cells[trial.queries],
            label_cells[truth],
            label_cells[predicted],
            np.array(text_cells(levels.tolist()), object)[places],
        ]
        counts = confusion(truth, predicted, len(classes))
        return {
            "predictions.csv": csv_of_cells(["path", "label", "predicted", "confidence"], columns),
            "confusion.csv": csv_of_cells(
                ["label", *classes, "no vote"], [label_cells[:-1], *map(number_cells, counts.T)]
            ),
        }

    return Measured(scores, artifacts) | _by_domain(trial, predicted)


def _by_domain(trial: Trial, predicted: Ids) -> Measured:
    """As FGComp2013 was scored: each domain by its classes' mean accuracy, and the whole by its domains."""
    names, of_class = trial.data.domains
    truth = trial.data.labels[trial.queries]
    domains = labels_of(truth, of_class) if names else np.empty(0, np.int64)
    accuracies = {
        names[domain]: classification_scores(truth[domains == domain], predicted[domains == domain])[
            "class_accuracy"
        ]
        for domain in np.unique(domains[domains >= 0])
    }
    if not accuracies:
        return Measured({})
    shown = json.dumps(accuracies, ensure_ascii=False) if len(accuracies) <= _MOST_DOMAINS_SHOWN else None
    return Measured(
        {"domain_accuracy": float(np.mean(list(accuracies.values())))},
        lambda: {"domains.csv": csv_text(["domain", "class_accuracy"], accuracies.items())},
        {"domains": shown},
    )


def with_harmonic_f(scores: Mapping[str, float]) -> dict[str, float]:
    clustering_f = scores.get("clustering_f", np.nan)
    return dict(scores) | {
        f"harmonic_f{variant}": harmonic_mean(scores.get(f"classification_f{variant}", np.nan), clustering_f)
        for variant in ("", "_without_copies")
    }


def megabytes(*vectors: Vectors) -> float:
    return sum(x.nbytes for x in vectors) / 1e6


def tier_scores(tiers: Tiers, items: Sequence[Item]) -> list[dict[str, Any]]:
    """A line for each tier and label depth. The depth is None where the labels have only one."""
    depths = _labels_by_depth(items)
    lines = []
    for tier, categories in enumerate(tiers.categories):
        for depth, truth in depths.items():
            scores = clustering_scores(truth, categories)
            about = {"tier": tier, "default": tier == tiers.default, "categories": int(categories.max()) + 1}
            lines.append(
                about | {"label_depth": depth} | {n: round(scores[n], 4) for n in TIER_SCORES if n in scores}
            )
    return lines


def _labels_by_depth(items: Sequence[Item]) -> dict[int | None, Ids]:
    """A depth counts if most images have a label there, and those are not all one."""
    depths: dict[int | None, Ids] = {}
    for depth in range(1, _DEEPEST + 1):
        paths = (item.label_path for item in items)
        classes, codes = label_codes([path[depth - 1] if len(path) >= depth else None for path in paths])
        if len(classes) > 1 and (codes >= 0).mean() > 0.5:
            depths[depth] = codes
    return depths if len(depths) > 1 else {None: label_codes([item.label for item in items])[1]}
