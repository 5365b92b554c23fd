"""Puts a trial's queries to its classifier."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pictier.pipeline.experiment.methods.flat_search import (
    FlatVectors,
    flat_search,
    hidden_from_validation,
    places_in,
    validation_sample,
)
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.model.level import Level
from pictier.stages.arrays import Array, Ids
from pictier.stages.evaluate import classification_scores
from pictier.stages.index import TwoLevelClassifier, TwoLevelIndex
from pictier.stages.index.embeddings import Embeddings
from pictier.stages.protocols import SHORTLIST, Predictions

LEAVE_OUT_FOLDS = 10


class Classified(NamedTuple):
    predictions: Predictions
    tuned: dict[str, float]  # the settings that the classifier chose


def fit_model(
    trial: Trial, index: TwoLevelIndex, indexed: Ids, without: Array | None = None
) -> TwoLevelClassifier:
    """The trial's classifier over an index of the images `indexed`.

    It tunes itself on the validation images, unless it is to learn `without` (N,) some of the images.
    """
    model, labels = trial.model(), trial.data.labels[indexed]
    if not trial.classifier_learns:
        return model.fit_index(index, labels)
    # Identical files count once for each label that they have, as in a collection.
    rows = np.sort(np.unique(trial.pictures[indexed] * (labels.max() + 2) + labels, return_index=True)[1])
    if without is None:
        return model.fit_index(index, labels, rows=rows, validation=hidden_from_validation(trial, indexed))
    return model.fit_index(index, labels, rows=rows[~without[rows]])


def classify_test(
    trial: Trial, index: TwoLevelIndex, indexed: Ids, queries: Embeddings, neighbours: Ids
) -> Classified:
    """`queries` are the trial's."""
    if trial.left_out is None or not trial.classifier_learns:
        model = fit_model(trial, index, indexed)
        return Classified(model.predict_codes(queries, neighbours), model.tuned_settings())
    # A fit for every image would take too long, so a tenth of them are left out at a time.
    count, folds = queries.size, trial.left_out % LEAVE_OUT_FOLDS
    labels, confidences, shortlists = np.full(count, -1), np.zeros(count), np.full((count, SHORTLIST), -1)
    for fold in np.unique(folds):
        asked = folds[trial.queries] == fold
        found = fit_model(trial, index, indexed, folds[indexed] == fold).predict_codes(queries.take(asked))
        labels[asked], confidences[asked], shortlists[asked] = found
    return Classified(Predictions(labels, confidences, shortlists), {})


def classify_validation(
    trial: Trial, index: TwoLevelIndex, indexed: Ids, queries: Embeddings, neighbours: Ids
) -> Predictions:
    """`queries` are validation images. None of those, nor a copy of one, is among the `neighbours`."""
    model = fit_model(trial, index, indexed, hidden_from_validation(trial, indexed))
    return model.predict_codes(queries, neighbours)


def classify_flat(trial: Trial, flat_vectors: FlatVectors, ranking: Ids) -> Predictions:
    """With all training images in one category. `ranking` holds positions in `trial.flat_order`."""
    return classify_test(
        trial, flat_vectors.index, trial.flat_order, flat_vectors.queries, ranking
    ).predictions


def flat_validation_f(
    trial: Trial, key: str, flat_vectors: Callable[[], FlatVectors], level: Level | None
) -> float | None:
    """The classification F of the flat row `key` on the validation images, with them and their copies out."""
    indexed, validation = trial.flat_order, trial.split.validation
    hidden = hidden_from_validation(trial, indexed)
    if not len(validation) or hidden.all():
        return None
    validation = validation[validation_sample(len(validation))]

    def score() -> dict[str, float]:
        found = flat_search(trial, own := flat_vectors(), level).of_validation.ids
        neighbours = found[validation_sample(len(found)), : trial.settings.index.k]
        queries = own.index.embeddings_.take(places_in(indexed, validation))
        predicted = classify_validation(trial, own.index, indexed, queries, neighbours).labels
        return classification_scores(trial.data.labels[validation], predicted)

    scores = trial.runner.once("index", ["flat validation", key, validation, hidden], score).arrays
    return None if math.isnan(found := float(scores["classification_f"])) else found
