"""What each screen shows, as plain values for JSON."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pictier.pipeline.collection.browsing.rankings import CopyRows, Ranking, Rankings, at_distance
from pictier.pipeline.collection.browsing.views import View, card, remarked
from pictier.pipeline.collection.listing import is_named
from pictier.pipeline.collection.search import Match
from pictier.pipeline.collection.storage.schema import FINDINGS, label_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.model.semantic_maps import stored_level_name
from pictier.pipeline.runtime.cache import MemoryCache
from pictier.pipeline.runtime.files import encodable
from pictier.stages.arrays import Ids, batched, places_in_groups
from pictier.stages.errors import PictierError
from pictier.stages.explore.typicality import most_typical_first

Json = dict[str, Any]
NEIGHBOURS = 12
_MOST_SKIPPED = 1000
_KEPT_VIEWS = 32
_PATH_IN_REASON = re.compile(r"(?<=^another name for ).*", re.DOTALL)


class Shown(NamedTuple):
    ids: Ids
    remarks: Ranking


class Screens:
    """`search` answers a view's upload or text. `spell` gives a path as it is to be shown."""

    def __init__(self, search: Callable[[View], list[Match]], spell: Callable[[str], str] = str) -> None:
        self.rankings, self._search, self._spell = Rankings(), search, spell
        self._views, self._summaries = MemoryCache(_KEPT_VIEWS), MemoryCache(1)

    def summary(self, snapshot: Snapshot) -> Json:
        return self._summaries.get(snapshot.state.dumps(), lambda: self._summary(snapshot))

    def shown(self, snapshot: Snapshot, view: View) -> Shown:
        return self._views.get(
            [snapshot.state.dumps(), view.model_dump()], lambda: self._shown(snapshot, view)
        )

    def images(self, snapshot: Snapshot, view: View, start: int, count: int) -> Json:
        ids, remarks = self.shown(snapshot, view)
        entries = snapshot.catalogue.entries_among(ids[start : start + count].tolist())
        images = [
            card(snapshot, *entry, self._spell) | remarked(remarks.get(entry[0].id)) for entry in entries
        ]
        return {"total": len(ids), "images": images}

    def choices(self, snapshot: Snapshot, view: View, start: int, count: int) -> list[tuple[int, str | None]]:
        """Ids, each with any label that is suggested for it."""
        ids, remarks = self.shown(snapshot, view)
        return [
            (n, remarks[n].suggestion if n in remarks else None) for n in ids[start : start + count].tolist()
        ]

    def table(self, snapshot: Snapshot, view: View) -> Iterator[Json]:
        """The view's rows, for a CSV."""
        (ids, remarks), names = self.shown(snapshot, view), snapshot.names_in(view.tier)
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
                yield row | dict(remarks[file.id].columns if file.id in remarks else {})

    def image(self, snapshot: Snapshot, file_id: int) -> Json:
        near = self.images(snapshot, View(like=file_id), 0, NEIGHBOURS + 1)["images"]
        ((file, picture),) = snapshot.catalogue.entries_among([file_id])
        others = [image for image in near if image["id"] != file_id][:NEIGHBOURS]
        return card(snapshot, file, picture, self._spell) | {"near": others}

    def map(self, snapshot: Snapshot) -> Json:
        """In columns. Each tier has one of categories."""
        overview, (pictures, positions) = self.rankings.overview(snapshot), self.rankings.map(snapshot)
        rows = np.flatnonzero(np.isin(overview.pictures, pictures))
        across, down = positions[np.searchsorted(pictures, overview.pictures[rows])].T.tolist()
        return {
            "ids": overview.ids[rows].tolist(),
            "across": across,
            "down": down,
            "tiers": overview.tiers[:, rows].tolist(),
        }

    def copies(self, snapshot: Snapshot, view: View, start: int, count: int, most_each: int | None) -> Json:
        sets = self.rankings.copy_sets(snapshot, view.similar, view.at)
        shown = [
            {"size": len(own), "members": self._members(snapshot, own, most_each)}
            for own in sets[start : start + count]
        ]
        return {
            "total": len(sets),
            "files": sum(map(len, sets)),
            "sets": shown,
            "unseen": self.rankings.unseen(snapshot, view.at),
        }

    def finding_sizes(self, snapshot: Snapshot, at: int) -> dict[str, int]:
        sizes = Counter(fault.kind for fault in self.rankings.faults(snapshot, at))
        return {kind: sizes[kind] for kind in FINDINGS} | {"unseen": self.rankings.unseen(snapshot, at)}

    def _members(self, snapshot: Snapshot, members: CopyRows, most: int | None) -> list[Json]:
        """A file of each picture comes before any second one, so that identical files hide no other."""
        turns = places_in_groups(np.array([file.picture for file, _ in members]))
        kept = [members[place] for place in np.sort(np.argsort(turns, kind="stable")[:most])]
        pictures = snapshot.catalogue.pictures.with_keys([file.picture for file, _ in kept])
        return [
            row._asdict() | card(snapshot, file, picture, self._spell)
            for (file, row), picture in zip(kept, pictures, strict=True)
        ]

    def _summary(self, snapshot: Snapshot) -> Json:
        overview, settings = self.rankings.overview(snapshot), snapshot.state.settings
        levels = [stored_level_name(level) for level in settings.levels.values() if level]
        skipped, change = list(snapshot.catalogue.skipped().items()), snapshot.catalogue.last_change()
        return {
            "revision": overview.revision,
            "count": len(overview.ids),
            "unlabelled": int(np.count_nonzero(overview.labels == 0)),
            "defaultTier": overview.default_tier,
            "tiers": list(map(overview.categories, range(len(overview.tiers)))),
            "labels": overview.label_sizes(),
            "folders": [(self._spell(folder), size) for folder, size in overview.folder_sizes()],
            "knowsWords": any(level and level.get("knows_words") for level in settings.levels.values()),
            "lastChange": change.description if change else None,
            "skippedCount": len(skipped),
            "skipped": [
                (
                    encodable(self._spell(path)),
                    _PATH_IN_REASON.sub(lambda found: self._spell(found[0]), reason),
                )
                for path, reason in skipped[:_MOST_SKIPPED]
            ],
            "about": f"Grouped by {' and '.join(levels) if settings.index.blend else levels[0]} "
            f"with the {settings.index.rule} rule, and searched by {' and '.join(levels)}.",
        }

    def _shown(self, snapshot: Snapshot, view: View) -> Shown:
        overview, ranking = self.rankings.overview(snapshot), self._ranking(snapshot, view)
        snapshot.checked_tier(view.tier)
        rows = np.arange(len(overview.ids)) if ranking is None else overview.rows_of(ranking)
        rows = rows[rows >= 0]
        if view.category is not None:
            rows = rows[
                overview.tiers[overview.default_tier if view.tier is None else view.tier, rows]
                == view.category
            ]
            if ranking is None and len(rows):
                rows = most_typical_first(lambda own: snapshot.segments.read(0, overview.slots[own])[1], rows)
        if view.label is not None:
            rows = rows[overview.labels[rows] == overview.label_codes.get(view.label, -1)]
        if view.unlabelled or view.suggested:
            rows = rows[overview.labels[rows] == 0]
        if view.folder is not None:
            rows = rows[overview.in_folder(view.folder)[rows]]
        if view.name is not None:
            rows = rows[np.fromiter(map(is_named(view.name), (overview.paths[row] for row in rows)), bool)]
        if view.region is not None:
            (pictures, positions), corners = (
                self.rankings.map(snapshot),
                np.array(view.region.split(","), float),
            )
            inside = ((positions >= corners[:2]) & (positions <= corners[2:])).all(axis=1)
            rows = rows[np.isin(overview.pictures[rows], pictures[inside])]
        if view.reviewed:
            reviewed = [file.id for file in snapshot.catalogue.files.select("WHERE review IS NOT NULL")]
            rows = rows[np.isin(overview.ids[rows], reviewed)]
        return Shown(overview.ids[rows], ranking or {})

    def _ranking(self, snapshot: Snapshot, view: View) -> Ranking | None:
        rankings = self.rankings
        if view.like is not None:
            if (row := int(rankings.overview(snapshot).rows_of([view.like])[0])) < 0:
                raise PictierError("That image is no longer in the collection.")
            return rankings.like(snapshot, row)
        if view.upload is not None or view.text is not None:
            matches = self._search(view)
            ids = rankings.overview(snapshot).ids_at({match.path for match in matches})
            return {ids[match.path]: at_distance(match.distance) for match in matches if match.path in ids}
        if view.copies is not None:
            return rankings.copies_of(snapshot, view.copies, view.similar, view.at)
        if view.finding is not None:
            return rankings.findings(
                snapshot, view.finding, view.at, lambda path: encodable(self._spell(path))
            )
        if view.suggested:
            return rankings.suggestions(snapshot, view.at)
        return None if view.pick is None else rankings.picks(snapshot, view.pick, view.at)
