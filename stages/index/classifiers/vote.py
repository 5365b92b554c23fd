"""The two-level paper's classifier."""

from typing import Self

import numpy as np

from pictier.stages.arrays import Ids
from pictier.stages.evaluate.classification import labels_of, vote
from pictier.stages.index.classifiers.base import IndexClassifier
from pictier.stages.protocols import SHORTLIST, Examples, Predictions, Queries


class Vote(IndexClassifier):
    """The two-level paper's classifier: the commonest label among the neighbours that the index found.

    The confidence is the share of the neighbours that have that label. A tie goes to the class with the
    nearest member. `TwoLevelClassifier` sets the number of neighbours.

    Examples
    --------
    >>> from pictier.stages.index import RadiusRule, TwoLevelClassifier, Vote
    >>> model = TwoLevelClassifier(rule=RadiusRule(10), classifier=Vote(), k=4)
    >>> answers = model.fit([[0], [1], [2], [3]], ["cat", "cat", "cat", "dog"]).classify([[2.9]])
    >>> print(answers.labels[0], answers.confidences[0])
    cat 0.75
    """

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
