"""The two-level paper's classifier."""

from collections.abc import Sequence

from pictier.stages.arrays import Ids
from pictier.stages.estimator import Estimator
from pictier.stages.evaluate.classification import labels_of, vote
from pictier.stages.protocols import Examples, Queries, Verdicts


class Vote(Estimator):
    """The commonest label among the neighbours that the index found. Its share of them is the confidence."""

    learns = False

    def classify(self, examples: Examples, queries: Queries, validation: Sequence[Ids] = ()) -> Verdicts:
        winners = vote(queries.neighbours, examples.labels)
        shares = (labels_of(queries.neighbours, examples.labels) == winners[:, None]).mean(axis=1)
        return Verdicts(winners, shares * (winners >= 0))
