"""Gives queries, and a collection's unlabelled images, its labels, however few of its images have one."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.listing import without_changed
from pictier.pipeline.collection.storage.schema import FileRow, label_of, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.stages.arrays import Array, Ids, batched, places_in_groups
from pictier.stages.index import Discriminant
from pictier.stages.index.embeddings import Embeddings, comparable
from pictier.stages.protocols import Examples, Queries, Verdicts

_MOST_EXAMPLES = 12_000
_FEWEST_UNLABELLED = 2000  # in a sample, to show the classes that have no labels
_FOLDS = 5
_ENOUGH_FOR_ONE_FOLD = 1500  # labels
_FILES_AT_ONCE = 100_000  # for each fitting of the classifier


class Labelled(NamedTuple):
    path: str
    label: str | None
    source: str | None  # folder, csv, user or suggested
    confidence: float | None  # of a suggestion


class LabelPredictor:
    """Classifies by a collection's labels. Labels are given as places among the sorted `classes`.

    A discarded file teaches nothing, nor do the pictures whose ids are in `without`.
    Identical files count once for each label that they have.
    """

    def __init__(self, snapshot: Snapshot, without: Iterable[int] = ()) -> None:
        self._snapshot, left_out = snapshot, set(without)
        codes: dict[str | None, int] = {None: -1}
        entries = (
            (
                picture.slot,
                codes.setdefault(label_of(file, picture)[0], len(codes) - 1),
                snapshot.category_of(picture),
            )
            for file, picture in snapshot.catalogue.entries()
            if picture.id not in left_out and not _is_discarded(file)
        )
        slots, labels, categories = np.fromiter(entries, np.dtype((np.int64, 3))).T
        self.classes = sorted(label for label in codes if label is not None)
        labels = np.append(np.argsort([codes[label] for label in self.classes]), -1)[labels]
        rows = np.sort(np.unique(slots * len(codes) + labels, return_index=True)[1])
        rows = rows[(labels[rows] >= 0) | ~np.isin(slots[rows], slots[labels >= 0])]
        self._slots, self._categories, self._labels = slots[rows], categories[rows], labels[rows]

    def classify(self, queries: Embeddings) -> Verdicts:
        """There must be a class."""
        return self._classify(queries, None)

    def choose(self, queries: Embeddings, candidates: Sequence[Collection[str]]) -> list[str | None]:
        """The likeliest of each query's own `candidates`, or None if the labels that are taught can't tell.

        A candidate that nothing teaches can't be weighed, so another wins only if it is probably right.
        """
        codes = {label: code for code, label in enumerate(self.classes)}
        allowed = np.zeros((queries.size, len(codes)), bool)
        for row, own in enumerate(candidates):
            allowed[row, [codes[label] for label in own if label in codes]] = True
        chosen: list[str | None] = [None] * queries.size
        if len(rows := np.flatnonzero(allowed.any(axis=1))):
            found = self._classify(queries.take(rows), allowed[rows])
            for row, code, confidence in zip(rows, found.labels, found.confidences, strict=True):
                if allowed[row, code] and (confidence > 0.5 or all(own in codes for own in candidates[row])):
                    chosen[row] = self.classes[code]
        return chosen

    def _classify(self, queries: Embeddings, candidates: Array | None) -> Verdicts:
        snapshot, labels, asked = self._snapshot, self._labels, queries.featureless.mask
        verdicts = Verdicts(np.empty(len(asked), np.int64), np.empty(len(asked)))
        # Featureless images learn from each other alone, and teach the others nothing.
        for is_featureless in np.unique(asked):
            alike = np.isin(self._slots, snapshot.colours[0]) == is_featureless
            has_examples = (labels[alike] >= 0).any()
            rows, own = (
                _sample(np.flatnonzero(alike if has_examples else ~alike), labels),
                asked == is_featureless,
            )
            x, q = comparable(
                snapshot.state.reaches, snapshot.descriptions(self._slots[rows])[1], queries.take(own)
            )
            found = Discriminant(**snapshot.state.settings.classifier).classify(
                Examples(*x, self._categories[rows], labels[rows]),
                Queries(*q, np.empty((len(q[0]), 0), np.int64)),
                validation_folds(labels[rows]),
                open_set=True,
                candidates=None if candidates is None else candidates[own],
            )
            verdicts.labels[own] = found.labels
            verdicts.confidences[own] = found.confidences if has_examples else 0
        return verdicts


def labels_with_suggestions(snapshot: Snapshot) -> Iterator[Labelled]:
    predictor = LabelPredictor(snapshot)
    for entries in batched(without_changed(snapshot, snapshot.catalogue.entries_by_path()), _FILES_AT_ONCE):
        rows = [Labelled(file.path, *label_of(file, picture), None) for file, picture in entries]
        open_rows = [
            n for n, row in enumerate(rows) if row.label is None and not _is_discarded(entries[n][0])
        ]
        if predictor.classes and open_rows:
            found = predictor.classify(
                snapshot.descriptions(np.array([entries[n][1].slot for n in open_rows]))[1]
            )
            for n, code, confidence in zip(
                open_rows, found.labels, found.confidences.round(3).tolist(), strict=True
            ):
                rows[n] = Labelled(rows[n].path, predictor.classes[code], "suggested", confidence)
        yield from rows


def _is_discarded(file: FileRow) -> bool:
    return file.review is not None and review_of(file).is_discarded


def _turns(labels: Ids) -> Ids:
    """Each row's place among those of its class, in a fixed shuffle."""
    shuffled = np.random.default_rng(0).permutation(len(labels)).argsort()
    turns = np.empty(len(labels), np.int64)
    turns[shuffled] = places_in_groups(labels[shuffled])
    return turns


def _sample(rows: Ids, labels: Ids) -> Ids:
    """The classes take turns, and so keep their rare members. The unlabelled rows count as one of them."""
    in_turn = rows[np.argsort(_turns(labels[rows]), kind="stable")]
    unlabelled = in_turn[labels[in_turn] < 0]
    return np.union1d(in_turn[: max(_MOST_EXAMPLES, labels.max() + 2)], unlabelled[:_FEWEST_UNLABELLED])


def validation_folds(labels: Ids) -> list[Ids]:
    folds = np.where(labels >= 0, (_turns(labels) + labels) % _FOLDS, -1)
    count = 1 if np.count_nonzero(labels >= 0) >= _ENOUGH_FOR_ONE_FOLD else _FOLDS
    return [np.flatnonzero(folds == fold) for fold in range(count)]
