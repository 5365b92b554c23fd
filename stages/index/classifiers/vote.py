"""The two-level paper's classifier."""

from typing import Self

import numpy as np

from pictier.stages.arrays import Ids
from pictier.stages.evaluate.classification import labels_of, vote
from pictier.stages.index.classifiers.base import IndexClassifier
from pictier.stages.protocols import SHORTLIST, Examples, Predictions, Queries


class Vote(IndexClassifier):
    """The commonest label among the neighbours that the index found. Its share of them is the confidence."""

    learns = False

    def fit(self, examples: Examples) -> Self:
        self._labels = examples.labels
        return self

    def predict(self, queries: Queries) -> Predictions:
        assert queries.neighbours is not None
        winners = vote(queries.neighbours, self._labels)
        shares = (labels_of(queries.neighbours, self._labels) == winners[:, None]).mean(axis=1)
        return Predictions(winners, shares * (winners >= 0))


def shortlists_by_neighbours(answers: Ids, neighbour_labels: Ids) -> Ids:
    """(Q, SHORTLIST): each answer, then the neighbours' other labels, the nearest first, then -1."""
    shortlists = np.full((len(answers), SHORTLIST), -1, np.int32)
    shortlists[:, 0] = answers
    rest = neighbour_labels
    for place in range(1, SHORTLIST):
        rest = np.where(rest == shortlists[:, place - 1, None], -1, rest)
        shortlists[:, place] = rest[np.arange(len(rest)), (rest >= 0).argmax(axis=1)]
    return shortlists
