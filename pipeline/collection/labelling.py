"""Gives queries the labels of a collection, however few of its images have one."""

import numpy as np

from pictier.pipeline.collection.colours import searchable, stored_images
from pictier.pipeline.collection.contents import Contents
from pictier.stages.arrays import Ids
from pictier.stages.index import Discriminant
from pictier.stages.index.featureless import Featureless
from pictier.stages.index.ranking import Pair
from pictier.stages.protocols import Examples, Queries, Verdicts

_MOST_EXAMPLES = 12_000
_FOLDS = 5
_ENOUGH_FOR_ONE_FOLD = 1500  # labels


def classify(contents: Contents, labels: Ids, queries: tuple[Pair, Featureless]) -> Verdicts:
    """`labels` are the codes of the collection's images, at least one of which has one."""
    (stored, featureless), asked = stored_images(contents), queries[1].mask
    verdicts = Verdicts(np.empty(len(asked), np.int64), np.empty(len(asked)))
    # Featureless images learn from each other alone, and teach the others nothing.
    for is_featureless in np.unique(asked):
        alike = featureless.mask == is_featureless
        has_examples = (labels[alike] >= 0).any()
        rows = _sample(np.flatnonzero(alike if has_examples else ~alike), labels)
        own = asked == is_featureless
        sides = [
            (_take(stored, rows), featureless.take(rows)),
            (_take(queries[0], own), queries[1].take(own)),
        ]
        x, q = searchable(contents, *sides)
        found = Discriminant(**contents.settings.get("classifier", {})).classify(
            Examples(*x, contents.categories[rows], labels[rows]),
            Queries(*q, np.empty((len(q[0]), 0), np.int64)),
            _folds(labels[rows]),
        )
        verdicts.labels[own] = found.labels
        verdicts.confidences[own] = found.confidences if has_examples else 1 / (labels.max() + 2)
    return verdicts


def _take(pair: Pair, rows: Ids) -> Pair:
    first = pair[0][rows]
    return first, first if pair[1] is pair[0] else pair[1][rows]


def _turns(labels: Ids) -> Ids:
    """Each row's place among those of its class, in a fixed shuffle."""
    order = np.lexsort((np.random.default_rng(0).permutation(len(labels)), labels))
    turns = np.empty(len(labels), np.int64)
    turns[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return turns


def _sample(rows: Ids, labels: Ids) -> Ids:
    """The classes take turns, and so keep their rare members. The unlabelled rows count as one of them."""
    return np.sort(
        rows[np.argsort(_turns(labels[rows]), kind="stable")[: max(_MOST_EXAMPLES, labels.max() + 2)]]
    )


def _folds(labels: Ids) -> list[Ids]:
    folds = np.where(labels >= 0, (_turns(labels) + labels) % _FOLDS, -1)
    count = 1 if np.count_nonzero(labels >= 0) >= _ENOUGH_FOR_ONE_FOLD else _FOLDS
    return [np.flatnonzero(folds == fold) for fold in range(count)]
