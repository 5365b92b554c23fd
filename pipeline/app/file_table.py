"""An in-memory table with one row for each file, so that a list of images is filtered with NumPy."""

import os
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from pictier.pipeline.app.category_tree import CategoryTree
from pictier.pipeline.collection.listing import is_named
from pictier.pipeline.collection.storage.schema import numbers_in, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.runtime.cache import MemoryCache
from pictier.pipeline.runtime.files import encodable
from pictier.pipeline.runtime.filesystem.locations import upwards
from pictier.stages.arrays import Array, Ids
from pictier.stages.index.rules.tiers import Tiers

DIGEST_DIGITS = 12  # by which a page addresses a picture
_MOST_LISTED = 3000  # labels, or folders
_UNTESTED = -1


class FileTable:
    """Rows are in path order. For speed their checksums are not tested, so shown rows are read again."""

    def __init__(self, snapshot: Snapshot, left_out: Sequence[int]) -> None:
        self.left_out = left_out  # the ids of files that have no row
        self.revision, self.default_tier = snapshot.state.revision, snapshot.state.default_tier
        self.names = snapshot.catalogue.category_names()
        self.paths: list[str] = []
        self._named = MemoryCache(1)
        placings: dict[str, int] = {}
        self.label_codes: dict[str | None, int] = {None: 0}
        relocate = snapshot.catalogue.files.relocate

        def numbers(path: bytes, *row: Any) -> tuple[int, ...]:
            self.paths.append(relocate(os.fsdecode(path)))
            placing = placings.setdefault(row[4], len(placings))
            label = self.label_codes.setdefault(row[5], len(self.label_codes))
            return *row[:3], int(row[3], 16), placing, label

        rows = (numbers(*row) for row in snapshot.catalogue.file_summaries(left_out, DIGEST_DIGITS))
        self.ids, self.pictures, self.slots, self.digests, placed, self.labels = np.fromiter(
            rows, np.dtype((np.int64, 6))
        ).T
        tiers = np.array(list(map(numbers_in, placings)), np.int32)
        self.tiers: Ids = tiers.reshape(-1, len(snapshot.state.next_categories)).T.take(placed, axis=1)
        reviewed = snapshot.catalogue.files.reviewed()
        self.is_reviewed = np.isin(self.ids, [file.id for file in reviewed])
        self.is_discarded = np.isin(self.ids, [file.id for file in reviewed if review_of(file).is_discarded])

    def relabelled(self, snapshot: Snapshot, pictures: Sequence[int]) -> Self:
        """The table of a snapshot that differs from this one's only in the labels of these pictures."""
        given, codes, labels = (
            snapshot.catalogue.file_labels(pictures),
            dict(self.label_codes),
            self.labels.copy(),
        )
        for row, (_, label) in zip(self.rows_of(file for file, _ in given).tolist(), given, strict=True):
            if row >= 0:
                labels[row] = codes.setdefault(label, len(codes))
        # As in a new table, only labels in use have codes, in the order of their first rows, for ties.
        first_rows = np.full(len(codes), len(labels))
        np.minimum.at(first_rows, labels, np.arange(len(labels)))
        first_rows[0] = -1
        order, texts = first_rows.argsort(), list(codes)
        in_use = [texts[code] for code in order[first_rows[order] < len(labels)].tolist()]

        table = copy(self)
        table.revision, table.labels = snapshot.state.revision, order.argsort()[labels]
        table.label_codes = {label: code for code, label in enumerate(in_use)}
        table.tree = self.tree.relabelled(table.labels, in_use)
        return table

    def rows_of(self, ids: Iterable[int]) -> Ids:
        """-1 for a file that has gone."""
        wanted, order = np.fromiter(ids, np.int64), self._by_id
        if not len(order):
            return np.full(len(wanted), -1)
        rows = order[np.searchsorted(self.ids, wanted, sorter=order).clip(max=len(order) - 1)]
        return np.where(self.ids[rows] == wanted, rows, -1)

    def ids_at(self, paths: Container[str]) -> dict[str, int]:
        return {path: int(self.ids[row]) for row, path in enumerate(self.paths) if path in paths}

    def in_folder(self, folder: str) -> Array:
        """Or below it. It is spelt as the `folders` are."""
        inside = [(own + os.sep).startswith(folder.rstrip(os.sep) + os.sep) for own in self._folders[0]]
        return np.array(inside, bool)[self._folders[1]]

    def named(self, words: str, among: Array) -> Array:
        """Which of the rows in the mask `among` have each of the words in their name."""
        # Each row is tested once for the last words, as the page asks again after every label.
        answers = self._named.get(words, lambda: np.full(len(self.ids), _UNTESTED, np.int8))
        untested = np.flatnonzero(among & (answers == _UNTESTED))
        answers[untested] = list(map(is_named(words), map(self.paths.__getitem__, untested.tolist())))
        return among & (answers == 1)

    def folder_of(self, rows: Ids) -> list[str]:
        return [self._folders[0][code] for code in self._folders[1][rows].tolist()]

    @cached_property
    def tree(self) -> CategoryTree:
        return CategoryTree(
            Tiers(self.tiers, self.default_tier), self.names, self.labels, list(self.label_codes)
        )

    def label_sizes(self) -> list[tuple[str, int]]:
        sizes = Counter(dict(zip(self.label_codes, np.bincount(self.labels).tolist(), strict=False)))
        del sizes[None]
        return sorted(((str(label), size) for label, size in sizes.most_common(_MOST_LISTED)))

    def folder_sizes(self) -> list[tuple[str, int]]:
        """The one that holds all comes first. Of very many, the deepest are left out."""
        sizes: Counter[str] = Counter()
        for folder, size in zip(self._folders[0], np.bincount(self._folders[1]).tolist(), strict=True):
            sizes.update(dict.fromkeys(upwards(folder), size))
        root = max((folder for folder, size in sizes.items() if size == len(self.ids)), key=len, default="")
        shallow = sorted((f for f in sizes if len(f) >= len(root)), key=lambda f: f.count(os.sep))[
            :_MOST_LISTED
        ]
        return [(folder, sizes[folder]) for folder in sorted(shallow, key=lambda f: f.split(os.sep))]  # noqa: PTH206

    @cached_property
    def _by_id(self) -> Ids:
        return self.ids.argsort()

    @cached_property
    def _folders(self) -> tuple[list[str], Ids]:
        codes: dict[str, int] = {}
        own = [codes.setdefault(path.rpartition(os.sep)[0] or os.sep, len(codes)) for path in self.paths]
        return list(map(encodable, codes)), np.array(own, np.int32)
