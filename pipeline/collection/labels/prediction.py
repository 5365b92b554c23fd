"""Predicts labels for queries and for a collection's unlabelled images, from the labels that it has."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.insertion_order import insertion_ranks
from pictier.pipeline.collection.listing import without_changed
from pictier.pipeline.collection.storage.directory import CLASSIFIER, EXAMPLES, keep, read_kept
from pictier.pipeline.collection.storage.schema import FileRow, label_of, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.config.cache_keys import identity_of
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.stages.arrays import Ids, batched
from pictier.stages.index import Discriminant, TwoLevelClassifier, TwoLevelIndex
from pictier.stages.index.classifiers.base import learns
from pictier.stages.index.embeddings import Embeddings
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.protocols import Predictions

# The order of the examples only settles samples and ties. For more files, reading the names is too slow.
_MOST_ORDERED = 100_000
_FILES_AT_ONCE = 100_000
_KEPT_VERSION = 2  # of what a kept classifier holds


class Labelled(NamedTuple):
    """A file and its label, as `Collection.labels` lists them.

    Attributes
    ----------
    path : str
        The file's absolute path or URL.
    label : str or None
        Its label, or a suggestion.
    source : {"folder", "csv", "user", "suggested"} or None
        Where the label comes from.
    confidence : float or None
        The chance that a suggestion is right, from 0 to 1.

    Examples
    --------
    >>> collection.labels()[0]
    Labelled(path='...bricks/000.jpg', label='bricks', source='folder', confidence=None)
    """

    path: str
    label: str | None
    source: str | None
    confidence: float | None


class LabelPredictor:
    """Classifies by a collection's labels. Its answers are indexes into the sorted `classes`.

    Discarded files are no examples, nor are the pictures whose ids are in `without`. Identical files count
    once for each label that they have.
    """

    def __init__(self, snapshot: Snapshot, without: Iterable[int] = ()) -> None:
        self._snapshot, self._without = snapshot, set(without)
        table, names = _example_table(snapshot)
        table = table[~np.isin(table[:, 0], list(self._without))]
        (ids, slots, codes), categories = table.T[:3], table[:, 3:]
        self.classes = sorted(names[code] for code in np.unique(codes[codes >= 0]).tolist())
        places = {label: place for place, label in enumerate(self.classes)}
        labels = np.array([*(places.get(name, -1) for name in names), -1])[codes]
        rows = (labels >= 0) | ~np.isin(slots, slots[labels >= 0])
        self._ids, self._slots, self._labels, self._categories = (
            a[rows] for a in (ids, slots, labels, categories)
        )

    def classify(self, queries: Embeddings, registry: Registry) -> Predictions:
        """By the classifier that the collection was built with, if it can serve. There must be a class."""
        settings = self._snapshot.state.settings.index
        if settings.classifier == "discriminant" or (self._labels < 0).any():
            return self.suggest(queries)
        model = settings.make_model(registry)
        if learns(model.classifier):
            return self._fitted(model).predict_codes(queries)
        if len(self._labels) > (settings.max_examples or np.inf):  # a vote holds every vector in memory
            return self.suggest(queries)
        order = self._in_insertion_order(np.arange(len(self._labels)))
        return model.fit_index(self._index(model, order), self._labels[order]).predict_codes(queries)

    def suggest(self, queries: Embeddings) -> Predictions:
        """By the discriminant, which alone learns from unlabelled images and allows for unknown classes."""
        return self._discriminant.predict_codes(queries)

    def choose(self, queries: Embeddings, candidates: Sequence[Collection[str]]) -> list[str | None]:
        """The likeliest of each query's `candidates`, or None if the examples can't tell.

        A candidate without examples can't be scored, so another wins only if it is probably right.
        """
        codes = {label: code for code, label in enumerate(self.classes)}
        allowed = np.zeros((queries.size, len(codes)), bool)
        for row, labels in enumerate(candidates):
            allowed[row, [codes[label] for label in labels if label in codes]] = True
        chosen: list[str | None] = [None] * queries.size
        if len(rows := np.flatnonzero(allowed.any(axis=1))):
            found = self._discriminant.predict_codes(queries.take(rows), candidates=allowed[rows])
            for row, code, confidence in zip(rows.tolist(), found.labels, found.confidences, strict=True):
                if allowed[row, code] and (
                    confidence > 0.5 or all(label in codes for label in candidates[row])
                ):
                    chosen[row] = self.classes[code]
        return chosen

    @cached_property
    def _discriminant(self) -> TwoLevelClassifier:
        settings = self._snapshot.state.settings.index
        arguments = settings.classifier_arguments if settings.classifier == "discriminant" else {}
        discriminant = Discriminant(**arguments | {"open_set": True})
        return self._fitted(TwoLevelClassifier(classifier=discriminant, max_examples=settings.max_examples))

    def _fitted(self, model: TwoLevelClassifier) -> TwoLevelClassifier:
        """The collection keeps the last fit, for as long as its examples stay the same."""
        snapshot, index = self._snapshot, self._index(model, slice(None))
        settings = [vars(snapshot.state.settings.index), identity_of(model.classifier, {})]
        checksums = [row.checksums for row in snapshot.segments.rows.values()]
        key = fingerprint(_KEPT_VERSION, settings, checksums, self._slots, self._labels, self._categories)
        if state := read_kept(snapshot.folder / CLASSIFIER, key):
            return model.restore_index(index, self._labels, state)
        distinct = np.unique(self._slots * (len(self.classes) + 1) + self._labels, return_index=True)[1]
        model.fit_index(index, self._labels, rows=self._in_insertion_order(np.sort(distinct)))
        if not self._without:
            keep(snapshot.folder / CLASSIFIER, key, model.classifier_state())
        return model

    def _index(self, model: TwoLevelClassifier, rows: Ids | slice) -> TwoLevelIndex:
        images = self._snapshot.vectors.lazy_embeddings(self._slots[rows])
        tiers = Tiers(self._categories[rows].T, self._snapshot.state.default_tier)
        return model.make_index().adopt(images, tiers, self._snapshot.segments.metric)

    def _in_insertion_order(self, rows: Ids) -> Ids:
        if len(rows) > _MOST_ORDERED:
            return rows
        return rows[insertion_ranks(self._snapshot)[self._ids[rows]].argsort(kind="stable")]


def _example_table(snapshot: Snapshot) -> tuple[Ids, list[str]]:
    """For each file that is not discarded: its picture, slot, label and categories. Then the labels' names.

    The collection keeps the table, as reading every row takes longer than classifying an image.
    """
    state, path = snapshot.state, snapshot.folder / EXAMPLES
    key = fingerprint(snapshot.catalogue.entries_checksum(), len(state.next_categories), state.default_tier)
    if kept := read_kept(path, key):
        return kept["table"], json.loads(kept["names"].tobytes())
    codes: dict[str | None, int] = {None: -1}
    entries = (
        (
            picture.id,
            picture.slot,
            codes.setdefault(label_of(file, picture)[0], len(codes) - 1),
            *snapshot.numbers_of(picture),
        )
        for file, picture in snapshot.catalogue.entries()
        if not _is_discarded(file)
    )
    table = np.fromiter(entries, np.dtype((np.int64, 3 + len(state.next_categories))))
    names = [label for label in codes if label is not None]
    keep(path, key, {"table": table, "names": np.frombuffer(json.dumps(names).encode(), np.uint8)})
    return table, names


def labels_with_suggestions(snapshot: Snapshot) -> Iterator[Labelled]:
    """Each unchanged file's label, or else a predicted one, in the order of their paths."""
    predictor = LabelPredictor(snapshot)
    for entries in batched(without_changed(snapshot, snapshot.catalogue.entries_by_path()), _FILES_AT_ONCE):
        rows = [Labelled(file.path, *label_of(file, picture), None) for file, picture in entries]
        open_rows = [
            n for n, row in enumerate(rows) if row.label is None and not _is_discarded(entries[n][0])
        ]
        if predictor.classes and open_rows:
            found = predictor.suggest(
                snapshot.vectors.embeddings(np.array([entries[n][1].slot for n in open_rows]))[1]
            )
            for n, code, confidence in zip(
                open_rows, found.labels, found.confidences.round(3).tolist(), strict=True
            ):
                rows[n] = Labelled(rows[n].path, predictor.classes[code], "suggested", confidence)
        yield from rows


def _is_discarded(file: FileRow) -> bool:
    return file.review is not None and review_of(file).is_discarded
