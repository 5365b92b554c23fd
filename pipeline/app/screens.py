"""Builds the JSON of each screen, for the server and for the offline page."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pictier.pipeline.app.file_table import DIGEST_DIGITS, FileTable
from pictier.pipeline.app.query_cache import CopyRows, QueryCache, Ranking, at_distance
from pictier.pipeline.app.views import View, annotation_json, image_json, picture_key
from pictier.pipeline.collection.search import Match
from pictier.pipeline.collection.storage.schema import FINDINGS, label_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.folders.export_marker import UNLABELLED
from pictier.pipeline.model.semantic_maps import stored_level_name
from pictier.pipeline.report.tier_tree import typical_members
from pictier.pipeline.runtime.cache import MemoryCache
from pictier.pipeline.runtime.files import encodable
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.stages.arrays import Array, Ids, Vectors, batched, places_in_groups
from pictier.stages.errors import PictierError
from pictier.stages.explore.representatives import most_typical_first

Json = dict[str, Any]
NEAREST, NEIGHBOURS = 200, 12
_MOST_FILTERED = 20_000  # of a search's nearest; each takes a query of the catalogue
_MOST_SKIPPED = 1000
_SHOWN_OF_A_FOLDER, _SHOWN_OF_A_BRANCH = 6, 8
_KEPT_VIEWS = 32
_PATH_IN_REASON = re.compile(r"(?<=^another name for ).*", re.DOTALL)


class ImageList(NamedTuple):
    ids: Ids
    digests: Ids
    annotations: Ranking
    name: str  # the same for the same files, pictures and suggestions
    searched: int | None = None  # how many of a search's nearest were filtered, if that may have missed some


class Screens:
    """`search` finds matches for a view's upload or text. `format_path` gives a path as it is to be shown."""

    def __init__(
        self, search: Callable[[View, int], list[Match]], format_path: Callable[[str], str] = str
    ) -> None:
        self.queries, self._search, self._format_path = QueryCache(), search, format_path
        self._views, self._lists, self._summaries = (
            MemoryCache(_KEPT_VIEWS),
            MemoryCache(_KEPT_VIEWS),
            MemoryCache(1),
        )

    def version(self, snapshot: Snapshot) -> str:
        return fingerprint(self.queries.state_key(snapshot))

    def summary(self, snapshot: Snapshot) -> Json:
        return self._summaries.get(self.version(snapshot), lambda: self._summary(snapshot))

    def image_list(self, snapshot: Snapshot, view: View) -> ImageList:
        """All the files that fit the view, in its order."""
        image_list = self._views.get(
            [self.version(snapshot), view.model_dump()], lambda: self._image_list(snapshot, view)
        )
        self._lists.get(image_list.name, lambda: image_list)
        return image_list

    def images(self, snapshot: Snapshot, view: View, start: int, count: int) -> Json:
        ids, _, annotations, name, searched = self.image_list(snapshot, view)
        entries = snapshot.catalogue.entries_among(ids[start : start + count].tolist())
        images = [
            image_json(snapshot, *entry, self._format_path) | annotation_json(annotations.get(entry[0].id))
            for entry in entries
        ]
        found = {"total": len(ids), "images": images, "list": name, "searched": searched}
        for file, picture in snapshot.catalogue.entries_among([] if view.like is None else [view.like]):
            found["query"] = picture_key(file, picture) | {"path": encodable(self._format_path(file.path))}
        return found

    def choices(self, name: str, start: int, count: int) -> list[Json]:
        """What the page needs to select part of a list that it has shown, without fetching its pages."""

        def refuse() -> ImageList:
            raise PictierError("This list has changed. Reload the page, and select again.")

        image_list, part = self._lists.get(name, refuse), slice(start, start + count)
        return [
            {
                "id": n,
                "digest": digest,
                "suggestion": image_list.annotations[n].suggestion if n in image_list.annotations else None,
            }
            for n, digest in zip(
                image_list.ids[part].tolist(), _in_hex(image_list.digests[part]), strict=True
            )
        ]

    def places(self, snapshot: Snapshot, view: View, wanted: list[int]) -> dict[int, int]:
        """The position of each wanted file in the view, if it is in it."""
        ids = self.image_list(snapshot, view).ids
        places = np.flatnonzero(np.isin(ids, wanted))
        return dict(zip(ids[places].tolist(), places.tolist(), strict=True))

    def table(self, snapshot: Snapshot, view: View) -> Iterator[Json]:
        """The view's rows, for a CSV."""
        (ids, _, annotations, *_), names = self.image_list(snapshot, view), snapshot.names_in(view.tier)
        for file, picture in (
            e for some in batched(ids.tolist(), 8192) for e in snapshot.catalogue.entries_among(some)
        ):
            if not snapshot.has_changed(file, picture.digest):
                number = snapshot.category_of(picture, view.tier)
                row = {
                    "path": file.path,
                    "category": number,
                    "name": names.get(number),
                    "label": label_of(file, picture)[0],
                }
                yield row | dict(annotations[file.id].columns if file.id in annotations else {})

    def image(self, snapshot: Snapshot, file_id: int) -> Json:
        near = self.images(snapshot, View(like=file_id), 0, NEIGHBOURS + 1)["images"]
        ((file, picture),) = snapshot.catalogue.entries_among([file_id])
        others = [image for image in near if image["id"] != file_id][:NEIGHBOURS]
        return image_json(snapshot, file, picture, self._format_path) | {"near": others}

    def categories(self, snapshot: Snapshot, tier: int) -> list[Json]:
        return self.queries.file_table(snapshot).tree.categories(snapshot.checked_tier(tier))

    def branches(self, snapshot: Snapshot, key: str) -> list[Json]:
        return self.queries.file_table(snapshot).tree.children(key)

    def typical_ids(self, snapshot: Snapshot, key: str) -> list[int]:
        """The files that stand for a branch. One that has gone has none."""
        file_table = self.queries.file_table(snapshot)
        if (branch := file_table.tree.branches.get(key)) is None:
            return []
        vectors_of = partial(_category_vectors, snapshot, file_table)
        rows = typical_members(branch, file_table.tree.tiers, vectors_of, _SHOWN_OF_A_BRANCH)
        return [int(file_table.ids[row]) for row in rows]

    def typical(self, snapshot: Snapshot, key: str) -> list[Json]:
        entries = snapshot.catalogue.entries_among(self.typical_ids(snapshot, key))
        return [image_json(snapshot, *entry, self._format_path) for entry in entries]

    def map(self, snapshot: Snapshot) -> Json:
        """The map's points as columns, with one column of categories for each tier."""
        file_table, layout = self.queries.file_table(snapshot), self.queries.layout(snapshot)
        is_there = (rows := file_table.rows_of(layout.ids)) >= 0
        rows, (across, down) = rows[is_there], layout.positions[is_there].T.tolist()
        return {
            "layout": layout.name,
            "ids": file_table.ids[rows].tolist(),
            "digests": _in_hex(file_table.digests[rows]),
            "across": across,
            "down": down,
            "tiers": file_table.tiers[:, rows].tolist(),
        }

    def copies(self, snapshot: Snapshot, view: View, start: int, count: int, most_each: int | None) -> Json:
        sets = self.queries.copy_sets(snapshot, view.similar, view.at)
        kept = self.queries.kept(snapshot, view.at)
        shown = [
            {"size": len(own), "members": self._members(snapshot, own, kept, most_each)}
            for own in sets[start : start + count]
        ]
        return {
            "total": len(sets),
            "files": sum(map(len, sets)),
            "sets": shown,
            "unseen": self.queries.unseen(snapshot, view.at),
        }

    def export(self, snapshot: Snapshot, view: View) -> Json:
        """Each folder that it would write, with a few of its images, and how many it would leave out."""
        found = self.queries.export(snapshot, view)
        folders = [
            {
                "name": name,
                "size": len(ids),
                "images": [
                    image_json(snapshot, *entry, self._format_path)
                    for entry in snapshot.catalogue.entries_among(
                        ids[:: len(ids) // _SHOWN_OF_A_FOLDER or 1][:_SHOWN_OF_A_FOLDER]
                    )
                ],
            }
            for name, ids in found.folders.items()
        ]
        unlabelled = found.folders.get(UNLABELLED, [])
        return found._asdict() | {
            "folders": folders,
            "unlabelled": len(unlabelled),
            "version": self.version(snapshot),
        }

    def finding_sizes(self, snapshot: Snapshot, at: int) -> dict[str, int]:
        sizes = Counter(fault.kind for fault in self.queries.faults(snapshot, at))
        return {kind: sizes[kind] for kind in FINDINGS} | {"unseen": self.queries.unseen(snapshot, at)}

    def _members(self, snapshot: Snapshot, members: CopyRows, kept: set[int], most: int | None) -> list[Json]:
        """A file of each picture comes before any second one, so that identical files hide no other."""
        turns = places_in_groups(np.array([file.picture for file, _ in members]))
        shown = [members[place] for place in np.sort(np.argsort(turns, kind="stable")[:most])]
        pictures = snapshot.catalogue.pictures.with_keys([file.picture for file, _ in shown])
        return [
            row._asdict()
            | image_json(snapshot, file, picture, self._format_path)
            | {"exported": file.id in kept}
            for (file, row), picture in zip(shown, pictures, strict=True)
        ]

    def _summary(self, snapshot: Snapshot) -> Json:
        file_table, settings = self.queries.file_table(snapshot), snapshot.state.settings
        levels = [stored_level_name(level) for level in settings.levels.values() if level]
        skipped, change = list(snapshot.catalogue.skipped().items()), snapshot.catalogue.last_change()
        folders = file_table.folder_sizes()
        return {
            "revision": file_table.revision,
            "version": self.version(snapshot),
            "changed": len(file_table.left_out),
            "away": self.queries.unsynced.away,
            "count": len(file_table.ids),
            "unlabelled": int(np.count_nonzero(file_table.labels == 0)),
            "toLabel": int(np.count_nonzero((file_table.labels == 0) & ~file_table.is_discarded)),
            "defaultTier": file_table.default_tier,
            "tierSizes": file_table.tree.counts(),
            "categories": file_table.tree.categories(file_table.default_tier),
            "labels": file_table.label_sizes(),
            "folders": [
                (self._format_path(folder), size, folder.removeprefix(folders[0][0]).lstrip(os.sep))
                for folder, size in folders
            ],
            "knowsWords": any(level and level.get("knows_words") for level in settings.levels.values()),
            "lastChange": change.description if change else None,
            "skippedCount": len(skipped),
            "skipped": [
                (
                    encodable(self._format_path(path)),
                    _PATH_IN_REASON.sub(lambda found: self._format_path(found[0]), reason),
                )
                for path, reason in skipped[:_MOST_SKIPPED]
            ],
            "about": f"Grouped by {' and '.join(levels) if settings.index.blend else levels[0]} "
            f"with the {settings.index.rule} rule, and searched by {' and '.join(levels)}.",
        }

    def _image_list(self, snapshot: Snapshot, view: View) -> ImageList:
        file_table, fits, searched = (
            self.queries.file_table(snapshot),
            self._filter_mask(snapshot, view),
            None,
        )
        depth = NEAREST if fits.all() else _MOST_FILTERED
        ranking = self._ranking(snapshot, view, min(depth, len(fits)) + len(file_table.left_out))
        rows = np.arange(len(file_table.ids)) if ranking is None else file_table.rows_of(ranking)
        rows = rows[rows >= 0]
        rows = rows[fits[rows]]
        if view.is_search:
            rows = rows[:NEAREST]
            searched = depth if depth < len(fits) and len(rows) < min(NEAREST, fits.sum()) else None
        elif view.category is not None and ranking is None and len(rows):
            rows = most_typical_first(partial(_category_vectors, snapshot, file_table), rows)
        ids, digests, annotations = file_table.ids[rows], file_table.digests[rows], ranking or {}
        name = fingerprint(ids, digests, [own.suggestion for own in annotations.values()])
        return ImageList(ids, digests, annotations, name, searched)

    def _filter_mask(self, snapshot: Snapshot, view: View) -> Array:
        """Whether each of the overview's rows passes the view's filters."""
        file_table = self.queries.file_table(snapshot)
        snapshot.checked_tier(view.tier)
        fits = np.ones(len(file_table.ids), bool)
        if view.category is not None:
            fits &= (
                file_table.tiers[file_table.default_tier if view.tier is None else view.tier] == view.category
            )
        if view.label is not None:
            fits &= file_table.labels == file_table.label_codes.get(view.label, -1)
        if view.unlabelled or view.suggested:
            fits &= file_table.labels == 0
        if view.suggested or view.pick is not None:
            fits &= ~file_table.is_discarded
        if view.folder is not None:
            fits &= file_table.in_folder(view.folder)
        if view.region is not None:
            fits &= np.isin(file_table.ids, self.queries.layout(snapshot, view.layout).inside(view.region))
        if view.exported is not None:
            fits &= np.isin(
                file_table.ids, self.queries.export(snapshot, view).folders.get(view.exported, [])
            )
        if view.reviewed:
            fits &= file_table.is_reviewed
        if view.name is not None:
            fits = file_table.named(view.name, fits)
        return fits

    def _ranking(self, snapshot: Snapshot, view: View, depth: int) -> Ranking | None:
        """None for the order of the paths. A search returns the `depth` nearest."""
        queries = self.queries
        if view.like is not None:
            if (row := int(queries.file_table(snapshot).rows_of([view.like])[0])) < 0:
                raise PictierError("That image has changed, or is no longer in the collection.")
            return queries.like(snapshot, row, depth)
        if view.is_search:
            matches = self._search(view, depth)
            ids = queries.file_table(snapshot).ids_at({match.path for match in matches})
            return {ids[match.path]: at_distance(match.distance) for match in matches if match.path in ids}
        if view.copies is not None:
            return queries.copies_of(snapshot, view.copies, view.similar, view.at)
        if view.finding is not None:
            return queries.findings(
                snapshot, view.finding, view.at, lambda path: encodable(self._format_path(path))
            )
        if view.suggested:
            return queries.suggestions(snapshot, view.at)
        return None if view.pick is None else queries.picks(snapshot, view.pick, view.at)


def _category_vectors(snapshot: Snapshot, file_table: FileTable, rows: Ids) -> Vectors:
    return snapshot.segments.read(0, file_table.slots[rows])[1]


def _in_hex(digests: Ids) -> list[str]:
    return [f"{digest:0{DIGEST_DIGITS}x}" for digest in digests.tolist()]
