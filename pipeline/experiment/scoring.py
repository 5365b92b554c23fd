"""The evaluate stage for one search: its scores and artifacts."""

import time
from collections.abc import Callable

import numpy as np

from pictier.pipeline.experiment.trial import Measured, Trial
from pictier.pipeline.files import pack_arrays
from pictier.pipeline.runner import Artifacts
from pictier.pipeline.tables import csv_text
from pictier.stages.arrays import Ids, Vectors
from pictier.stages.evaluate import classification_scores, confusion, retrieval_scores, vote

_TIMED_QUERIES = 100


def score_ranking(trial: Trial, indexed: Ids, ranking: Ids) -> Measured:
    """`ranking` (queries, depth) holds positions in `indexed`, the images in the order they were indexed."""
    k, labels, classes = trial.settings.index.k, trial.data.labels, trial.data.classes
    truth = labels[trial.queries]
    predicted = vote(ranking[:, :k], labels[indexed])
    scores = classification_scores(truth, predicted)
    scores |= retrieval_scores(ranking, truth, labels[indexed], k, trial.leave_one_out)

    def artifacts() -> Artifacts:
        names, label_names = trial.names(trial.queries), np.array([*classes, None], object)
        counts = confusion(truth, predicted, len(classes)).tolist()
        return {
            "predictions.csv": csv_text(
                ["path", "label", "predicted"],
                zip(names, label_names[truth], label_names[predicted], strict=True),
            ),
            "confusion.csv": csv_text(
                ["label", *classes, "no vote"],
                ([name, *row] for name, row in zip(classes, counts, strict=True)),
            ),
            "ranking.npz": pack_arrays(
                {"queries": names, "images": trial.names(indexed), "ranking": ranking.astype(np.int32)},
                compress=True,
            ),
        }

    return Measured(scores, artifacts)


def ms_per_query(queries: Ids, search: Callable[[Ids], object]) -> float:
    """Times one batch from across the queries. A first call builds whatever is built on demand."""
    batch = queries[:: -(-len(queries) // _TIMED_QUERIES)]
    search(batch)
    start = time.perf_counter()
    search(batch)
    return 1000 * (time.perf_counter() - start) / len(batch)


def megabytes(*vectors: Vectors) -> float:
    return sum(x.nbytes for x in vectors) / 1e6
