"""The two-level paper's classifier."""

from collections.abc import Sequence

import numpy as np

from pictier.stages.arrays import Ids
from pictier.stages.estimator import Estimator
from pictier.stages.evaluate.classification import labels_of, vote
from pictier.stages.protocols import SHORTLIST, Examples, Queries, Verdicts


class Vote(Estimator):
    """The commonest label among the neighbours that the index found. Its share of them is the confidence."""

    learns = False

    def classify(self, examples: Examples, queries: Queries, validation: Sequence[Ids] = ()) -> Verdicts:
        winners = vote(queries.neighbours, examples.labels)
        shares = (labels_of(queries.neighbours, examples.labels) == winners[:, None]).mean(axis=1)
        return Verdicts(winners, shares * (winners >= 0))


def shortlists_by_neighbours(answers: Ids, neighbour_labels: Ids) -> Ids:
    """(Q, SHORTLIST): each answer, then the neighbours' other labels, the nearest first, then -1."""
    shortlists = np.full((len(answers), SHORTLIST), -1, np.int32)
    shortlists[:, 0] = answers
    rest = neighbour_labels
    for place in range(1, SHORTLIST):
        rest = np.where(rest == shortlists[:, place - 1, None], -1, rest)
        shortlists[:, place] = rest[np.arange(len(rest)), (rest >= 0).argmax(axis=1)]
    return shortlists
