"""Gives queries, and a collection's unlabelled images, its labels, however few of its images have one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.descriptions import Descriptions, comparable
from pictier.pipeline.collection.members import unchanged_entries
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import label_of
from pictier.stages.arrays import Ids, batched, places_in_groups
from pictier.stages.index import Discriminant
from pictier.stages.protocols import Examples, Queries, Verdicts

_MOST_EXAMPLES = 12_000
_FOLDS = 5
_ENOUGH_FOR_ONE_FOLD = 1500  # labels
_FILES_AT_ONCE = 100_000  # for each fitting of the classifier


class Labelled(NamedTuple):
    path: str
    label: str | None
    source: str | None  # folder, csv, user or suggested
    confidence: float | None  # of a suggestion


class Teacher:
    """Every file's label, as its place among the sorted `classes`, or -1."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        codes: dict[str | None, int] = {None: -1}
        rows = (
            (
                picture.slot,
                contents.category_of(picture),
                codes.setdefault(label_of(file, picture)[0], len(codes) - 1),
            )
            for file, picture in contents.catalogue.entries()
        )
        self._slots, self._categories, labels = np.fromiter(rows, np.dtype((np.int64, 3))).T
        self.classes = sorted(label for label in codes if label is not None)
        self._labels = np.append(np.argsort([codes[label] for label in self.classes]), -1)[labels]

    def classify(self, queries: Descriptions) -> Verdicts:
        """There must be a class."""
        contents, labels, asked = self._contents, self._labels, queries.featureless.mask
        verdicts = Verdicts(np.empty(len(asked), np.int64), np.empty(len(asked)))
        # Featureless images learn from each other alone, and teach the others nothing.
        for is_featureless in np.unique(asked):
            alike = np.isin(self._slots, contents.colours[0]) == is_featureless
            has_examples = (labels[alike] >= 0).any()
            rows, own = (
                _sample(np.flatnonzero(alike if has_examples else ~alike), labels),
                asked == is_featureless,
            )
            x, q = comparable(
                contents.state.reaches, contents.descriptions(self._slots[rows])[1], queries.take(own)
            )
            found = Discriminant(**contents.state.settings.get("classifier", {})).classify(
                Examples(*x, self._categories[rows], labels[rows]),
                Queries(*q, np.empty((len(q[0]), 0), np.int64)),
                _folds(labels[rows]),
            )
            verdicts.labels[own] = found.labels
            verdicts.confidences[own] = found.confidences if has_examples else 1 / (labels.max() + 2)
        return verdicts


def labels_with_suggestions(contents: Contents) -> Iterator[Labelled]:
    teacher = Teacher(contents)
    for entries in batched(unchanged_entries(contents, "path"), _FILES_AT_ONCE):
        rows = [Labelled(file.path, *label_of(file, picture), None) for file, picture in entries]
        if teacher.classes and (open_rows := [n for n, row in enumerate(rows) if row.label is None]):
            found = teacher.classify(
                contents.descriptions(np.array([entries[n][1].slot for n in open_rows]))[1]
            )
            for n, code, confidence in zip(
                open_rows, found.labels, found.confidences.round(3).tolist(), strict=True
            ):
                rows[n] = Labelled(rows[n].path, teacher.classes[code], "suggested", confidence)
        yield from rows


def _turns(labels: Ids) -> Ids:
    """Each row's place among those of its class, in a fixed shuffle."""
    shuffled = np.random.default_rng(0).permutation(len(labels)).argsort()
    turns = np.empty(len(labels), np.int64)
    turns[shuffled] = places_in_groups(labels[shuffled])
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
