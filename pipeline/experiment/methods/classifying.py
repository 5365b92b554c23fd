"""Puts a trial's queries to its classifier."""

import numpy as np

from pictier.pipeline.experiment.trial import Trial
from pictier.stages.arrays import Ids, Vectors
from pictier.stages.protocols import Examples, Queries, Verdicts

LEAVE_OUT_FOLDS = 10


def classify_queries(trial: Trial, indexed: Ids, examples: Examples, queries: Queries) -> Verdicts:
    """`examples` are the images `indexed`, and `queries` the trial's."""
    classifier, copies = trial.classifier.instance, trial.data.copies
    if not classifier.learns:
        return classifier.classify(examples, queries)
    if trial.left_out is None:
        validation = np.flatnonzero(np.isin(copies[indexed], copies[trial.split.validation]))
        return classifier.classify(examples, queries, [validation])
    # A fit for every image would take too long, so a tenth of them are left out at a time.
    verdicts = Verdicts(np.full(len(trial.queries), -1), np.zeros(len(trial.queries)))
    folds = trial.left_out % LEAVE_OUT_FOLDS
    for fold in np.unique(folds):
        asked = folds[trial.queries] == fold
        rest = Queries(queries.x_category[asked], queries.x_object[asked], queries.neighbours[asked, :0])
        found = classifier.classify(examples.take(folds[indexed] != fold), rest)
        verdicts.labels[asked], verdicts.confidences[asked] = found
    return verdicts


def classify_flat(trial: Trial, x: Vectors, ranking: Ids) -> Verdicts:
    """With all training images in one category. `ranking` holds positions in `trial.flat_order`."""
    indexed = trial.flat_order
    stored, asked = x[indexed], x[trial.queries]
    examples = Examples(stored, stored, np.zeros(len(indexed), np.int64), trial.data.labels[indexed])
    return classify_queries(
        trial, indexed, examples, Queries(asked, asked, ranking[:, : trial.settings.index.k])
    )
