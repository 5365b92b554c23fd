"""The evaluate stage for one search: its scores and artifacts."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from pictier.pipeline.experiment.trial import Measured, Trial
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.files import pack_arrays
from pictier.pipeline.runtime.runner import Artifacts
from pictier.stages.arrays import Ids, Vectors
from pictier.stages.evaluate import classification_scores, confusion, harmonic_mean, retrieval_scores
from pictier.stages.evaluate.classification import calibration_error
from pictier.stages.protocols import Verdicts

_TIMED_QUERIES = 100


def score_ranking(trial: Trial, indexed: Ids, ranking: Ids, verdicts: Verdicts) -> Measured:
    """`ranking` (queries, depth) holds positions in `indexed`, the images in the order they were indexed."""
    k, truth, labels = trial.settings.index.k, trial.data.labels[trial.queries], trial.data.labels[indexed]
    classified = score_verdicts(trial, verdicts)
    scores = {**classified.scores, **retrieval_scores(ranking, truth, labels, k, _left_out_of_class(trial))}
    if trial.has_training_copy.any():
        unseen = ~trial.has_training_copy
        scores["map_without_copies"] = retrieval_scores(ranking[unseen], truth[unseen], labels, k)["map"]

    def artifacts() -> Artifacts:
        names = {"queries": trial.names(trial.queries), "images": trial.names(indexed)}
        packed = pack_arrays(names | {"ranking": ranking.astype(np.int32)}, compress=True)
        return {**classified.artifacts(), "ranking.npz": packed}

    return Measured(scores, artifacts)


def score_verdicts(trial: Trial, verdicts: Verdicts) -> Measured:
    truth, classes = trial.data.labels[trial.queries], trial.data.classes
    predicted, confidences = verdicts
    scores = classification_scores(truth, predicted)
    scores["calibration_error"] = calibration_error(truth, predicted, confidences)
    if trial.has_training_copy.any():
        unseen = ~trial.has_training_copy
        honest = classification_scores(truth[unseen], predicted[unseen])
        scores["classification_f_without_copies"] = honest["classification_f"]

    def artifacts() -> Artifacts:
        names, label_names = trial.names(trial.queries), np.array([*classes, None], object)
        counts = confusion(truth, predicted, len(classes)).tolist()
        return {
            "predictions.csv": csv_text(
                ["path", "label", "predicted", "confidence"],
                zip(
                    names,
                    label_names[truth],
                    label_names[predicted],
                    confidences.round(4).tolist(),
                    strict=True,
                ),
            ),
            "confusion.csv": csv_text(
                ["label", *classes, "no vote"],
                ([name, *row] for name, row in zip(classes, counts, strict=True)),
            ),
        }

    return Measured(scores, artifacts)


def with_harmonic_f(scores: Mapping[str, float]) -> dict[str, float]:
    clustering_f = scores.get("clustering_f", np.nan)
    return dict(scores) | {
        f"harmonic_f{variant}": harmonic_mean(scores.get(f"classification_f{variant}", np.nan), clustering_f)
        for variant in ("", "_without_copies")
    }


def ms_per_query(queries: Ids, search: Callable[[Ids], object]) -> float:
    """Times one batch from across the queries. A first call builds whatever is built on demand."""
    batch = queries[:: -(-len(queries) // _TIMED_QUERIES)]
    search(batch)
    start = time.perf_counter()
    search(batch)
    return 1000 * (time.perf_counter() - start) / len(batch)


def megabytes(*vectors: Vectors) -> float:
    return sum(x.nbytes for x in vectors) / 1e6


def _left_out_of_class(trial: Trial) -> Ids | int:
    """How many indexed images of its own class each query can't find."""
    if trial.left_out is None:
        return 0
    cells = np.column_stack([trial.left_out, trial.data.labels])
    _, places, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    return counts[places]
