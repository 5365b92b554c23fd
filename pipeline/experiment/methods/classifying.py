"""Puts a trial's queries to its classifier."""

import math
from collections.abc import Callable

import numpy as np

from pictier.pipeline.experiment.methods.flat_search import Sides, hidden_from_validation, places_in
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.runtime.memory import make_room
from pictier.stages.arrays import Ids
from pictier.stages.evaluate import classification_scores
from pictier.stages.index import engine_like
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.protocols import SHORTLIST, Examples, Queries, Verdicts

LEAVE_OUT_FOLDS = 10
# Bounds the cost of choosing a baseline. The standard error of an accuracy is then at most 0.011.
_MOST_VALIDATION_QUERIES = 2000


def classify_queries(trial: Trial, indexed: Ids, examples: Examples, queries: Queries) -> Verdicts:
    """`examples` are the images `indexed`, and `queries` the trial's."""
    classifier = trial.classifier.instance
    if not classifier.learns:
        return classifier.classify(examples, queries)
    if trial.left_out is None:
        validation = np.flatnonzero(hidden_from_validation(trial, indexed))
        return classifier.classify(examples, queries, [validation])
    # A fit for every image would take too long, so a tenth of them are left out at a time.
    count = len(trial.queries)
    labels, confidences, shortlists = np.full(count, -1), np.zeros(count), np.full((count, SHORTLIST), -1)
    folds = trial.left_out % LEAVE_OUT_FOLDS
    for fold in np.unique(folds):
        asked = folds[trial.queries] == fold
        rest = Queries(queries.x_category[asked], queries.x_object[asked], queries.neighbours[asked, :0])
        found = classifier.classify(examples.take(folds[indexed] != fold), rest)
        labels[asked], confidences[asked] = found.labels, found.confidences
        shortlists[asked] = found.labels[:, None] if found.shortlists is None else found.shortlists
    return Verdicts(labels, confidences, shortlists)


def classify_flat(trial: Trial, sides: Sides, ranking: Ids) -> Verdicts:
    """With all training images in one category. `ranking` holds positions in `trial.flat_order`."""
    indexed, (stored, asked) = trial.flat_order, sides.vectors
    examples = Examples(stored, stored, np.zeros(len(indexed), np.int64), trial.data.labels[indexed])
    return classify_queries(
        trial, indexed, examples, Queries(asked, asked, ranking[:, : trial.settings.index.k])
    )


def flat_validation_f(trial: Trial, key: str, sides: Callable[[], Sides]) -> float | None:
    """The classification F of the flat row `key` on the validation images, with them and their copies out."""
    indexed, validation, labels = trial.flat_order, trial.split.validation, trial.data.labels
    kept = ~hidden_from_validation(trial, indexed)
    if not len(validation) or not kept.any():
        return None
    validation = validation[:: math.ceil(len(validation) / _MOST_VALIDATION_QUERIES)]

    def score() -> dict[str, float]:
        x = sides().vectors[0]
        stored, asked = as_vectors(x[kept]), as_vectors(x[places_in(indexed, validation)])
        make_room(stored)
        _, neighbours = engine_like(trial.engine.instance).adopt(stored).search(asked, trial.settings.index.k)
        examples = Examples(stored, stored, np.zeros(len(stored), np.int64), labels[indexed[kept]])
        verdicts = trial.classifier.instance.classify(examples, Queries(asked, asked, neighbours))
        return classification_scores(labels[validation], verdicts.labels)

    scores = trial.runner.once("index", ["flat validation", key, validation, kept], score).arrays
    return None if math.isnan(found := float(scores["classification_f"])) else found
