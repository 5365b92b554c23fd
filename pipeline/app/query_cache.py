"""The slow queries behind the screens, such as copies and suggestions, cached until their inputs change."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pictier.pipeline.app.export_preview import ExportPreview, preview_export
from pictier.pipeline.app.file_table import FileTable
from pictier.pipeline.app.map_layout import Layout, lay_out
from pictier.pipeline.app.stale_files import UnsyncedFiles
from pictier.pipeline.app.views import Annotation, View, picture_key
from pictier.pipeline.collection.audit.diverse_subset import picks
from pictier.pipeline.collection.audit.duplicate_scan import DuplicateScan, scan_duplicates
from pictier.pipeline.collection.audit.duplicate_sets import Copy, copy_rows, kept_files
from pictier.pipeline.collection.audit.findings import Fault, faults
from pictier.pipeline.collection.labels.prediction import labels_with_suggestions
from pictier.pipeline.collection.storage.schema import FileRow, label_of, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.storage.state import State
from pictier.pipeline.report.text import distance
from pictier.pipeline.runtime.cache import MemoryCache
from pictier.stages.errors import PictierError

T = TypeVar("T")
Ranking = dict[int, Annotation]  # in its order
CopyRows = list[tuple[FileRow, Copy]]

# These keep several results, for other tabs and for the Back button. Any other cache keeps one.
_CACHE_SIZES = {
    "faults": 4,
    "suggestions": 4,
    "picks": 16,
    "unseen": 16,
    "layouts": 8,
    "last changes": 64,
    "exports": 4,
}


class _TableKey(NamedTuple):
    state: str
    unsynced_changes: int


class _Relabelling(NamedTuple):
    before: str  # the state's text
    after: str
    pictures: list[int]


class QueryCache:
    """Results name files by id. `at` is when the page asked, and a new value computes a list afresh."""

    def __init__(self) -> None:
        self.unsynced = UnsyncedFiles()
        self._caches: dict[str, MemoryCache] = {}
        self._layout: Layout | None = None
        self._table: tuple[_TableKey, FileTable] | None = None
        self._relabelling: _Relabelling | None = None

    def state_key(self, snapshot: Snapshot) -> list[object]:
        """Changes whenever a screen may. The revision alone would not, as a new build restarts it."""
        return [snapshot.state.dumps(), self.unsynced.changes, self.unsynced.away]

    def file_table(self, snapshot: Snapshot) -> FileTable:
        key = _TableKey(snapshot.state.dumps(), self.unsynced.changes)

        def renew() -> FileTable:
            earlier, change = self._table, self._relabelling
            if (
                earlier
                and change
                and (earlier[0], key.state) == (key._replace(state=change.before), change.after)
            ):
                table = earlier[1].relabelled(snapshot, change.pictures)
            else:
                earlier = self._table = None  # two tables would take twice the memory
                table = FileTable(snapshot, self.unsynced.changed_ids(snapshot))
            self._table = key, table
            return table

        return self._cached("overview", key, renew)

    def note_labels(self, before: str, after: State, pictures: list[int]) -> None:
        """Tells of a committed change that set these pictures' labels, so that only they are read again.

        `before` is the state's text at its start. Any other difference shows that the commit did more.
        """
        if replace(after, revision=after.revision - 1).dumps() == before:
            self._relabelling = _Relabelling(before, after.dumps(), pictures)

    def layout(self, snapshot: Snapshot, name: str | None = None) -> Layout:
        """The present one, or an earlier one by its name."""

        def renew() -> Layout:
            self._layout = now = lay_out(snapshot, self.file_table(snapshot), self._layout)
            return self._cached("layouts", now.name, lambda: now)

        def refuse() -> Layout:
            raise PictierError(
                "The map has been redrawn since you selected this region. Select the region again."
            )

        present = self._cached("layout", self.state_key(snapshot), renew)
        return present if name in (None, present.name) else self._cached("layouts", name, refuse)

    def export(self, snapshot: Snapshot, view: View) -> ExportPreview:
        def find() -> ExportPreview:
            kept = kept_files(self._survey(snapshot, view.at)) if view.without_copies else []
            return preview_export(snapshot, view.by, kept)

        return self._cached(
            "exports", [view.by, view.without_copies, view.at, self.state_key(snapshot)], find
        )

    def copy_sets(self, snapshot: Snapshot, similar: bool, at: int) -> list[CopyRows]:
        def find() -> list[CopyRows]:
            sets: dict[int, CopyRows] = {}
            for file, row in copy_rows(self._survey(snapshot, at), similar):
                sets.setdefault(row.set, []).append((file, row))
            return list(sets.values())

        return self._cached("copies", [similar, at, self.state_key(snapshot)], find)

    def copies_of(self, snapshot: Snapshot, file_id: int, similar: bool, at: int) -> Ranking:
        sets = self.copy_sets(snapshot, similar, at)
        members = next((own for own in sets if any(file.id == file_id for file, _ in own)), [])
        kept = self.kept(snapshot, at)
        return {
            file.id: Annotation("will be exported" if file.id in kept else "will be left out", row._asdict())
            for file, row in members
        }

    def kept(self, snapshot: Snapshot, at: int) -> set[int]:
        """The files that an export without copies takes."""
        return self._cached(
            "kept",
            [at, self.state_key(snapshot)],
            lambda: {each.file.id for each in kept_files(self._survey(snapshot, at))},
        )

    def faults(self, snapshot: Snapshot, at: int) -> list[Fault]:
        """The faults that were found at that time, without those that were mended or dismissed since."""

        def find() -> list[tuple[Fault, list[str | None]]]:
            found = faults(snapshot, self._survey(snapshot, at))
            return list(zip(found, labels_of(found, _entries(snapshot, found)), strict=True))

        def labels_of(found: list[Fault], entries: dict[int, Any]) -> list[list[str | None]]:
            pairs = ((fault.file, fault.other) if "label" in fault.kind else () for fault in found)
            return [[label_of(*entries[f.id])[0] for f in pair if f and f.id in entries] for pair in pairs]

        def still_open() -> list[Fault]:
            then = self._cached("faults", self._held_list_key(snapshot, at), find)
            entries = _entries(snapshot, found := [fault for fault, _ in then])
            return [
                fault
                for (fault, labels), now in zip(then, labels_of(found, entries), strict=True)
                if labels == now
                and all(file.id in entries for file in (fault.file, fault.other) if file)
                and not review_of(entries[fault.file.id][0]).settles(fault.kind)
                and not (fault.other and review_of(entries[fault.other.id][0]).is_discarded)
            ]

        return self._cached("open faults", [at, self.state_key(snapshot)], still_open)

    def findings(
        self, snapshot: Snapshot, kind: str, at: int, format_path: Callable[[str], str] = str
    ) -> Ranking:
        found = [fault for fault in self.faults(snapshot, at) if fault.kind == kind]
        entries = _entries(snapshot, found)
        return {
            fault.file.id: Annotation(
                fault.detail + (format_path(fault.other.path) if fault.other else ""),
                fault.shown()._asdict(),
                fault.suggestion,
                picture_key(*entries[fault.other.id]) if fault.other else None,
            )
            for fault in found
        }

    def suggestions(self, snapshot: Snapshot, at: int) -> Ranking:
        """The surest first."""

        def find() -> Ranking:
            rows = {row.path: row for row in labels_with_suggestions(snapshot) if row.source == "suggested"}
            ids = self.file_table(snapshot).ids_at(rows)
            return {
                ids[row.path]: Annotation(
                    f"{row.confidence:.0%} sure",
                    {"suggested": row.label, "confidence": row.confidence},
                    row.label,
                )
                for row in sorted(rows.values(), key=lambda row: -(row.confidence or 0))
            }

        return self._cached("suggestions", self._held_list_key(snapshot, at), find)

    def picks(self, snapshot: Snapshot, count: int, at: int) -> Ranking:
        def find() -> Ranking:
            picked = picks(snapshot, self._survey(snapshot, at), count, tell=lambda _: None)
            return {file.id: Annotation(pick.why, {"why": pick.why}) for file, pick in picked}

        return self._cached("picks", [count, self._held_list_key(snapshot, at)], find)

    def like(self, snapshot: Snapshot, row: int, count: int) -> Ranking:
        """By its stored vectors, so its file need not be at hand."""
        file_table = self.file_table(snapshot)
        queries = snapshot.vectors.embeddings(file_table.slots[[row]])[1]
        distances, pictures = (found[0].tolist() for found in snapshot.index().nearest(queries, count))
        of_picture = dict(zip(pictures, distances, strict=True))
        rows = np.flatnonzero(np.isin(file_table.pictures, pictures))
        near = zip(
            map(of_picture.__getitem__, file_table.pictures[rows].tolist()),
            file_table.ids[rows].tolist(),
            strict=True,
        )
        return {file_id: at_distance(length) for length, file_id in sorted(near)}

    def unseen(self, snapshot: Snapshot, at: int) -> int:
        """How many files were out of reach when copies and faults were looked for."""
        return self._cached(
            "unseen",
            self._held_list_key(snapshot, at),
            lambda: len(self.file_table(snapshot).ids) - self._survey(snapshot, at).file_count,
        )

    def _held_list_key(self, snapshot: Snapshot, at: int) -> list[object]:
        """The cache key of a list that holds still while a person works through it.

        Later changes only take images off such a list, so they keep the key. Undoing a change from before
        `at` may add images, and so gives a new key.
        """
        catalogue, state = snapshot.catalogue, snapshot.state
        lasts = self._cached("last changes", at, lambda: [catalogue.last_change()])
        if (last := lasts[-1]) is not None and catalogue.history.find("id", last.id) != last:
            lasts.append(catalogue.last_change())
        files = [state.models, state.next_file, state.next_picture, self.unsynced.changes, self.unsynced.away]
        return [at, files, len(lasts)]

    def _survey(self, snapshot: Snapshot, at: int) -> DuplicateScan:
        return self._cached("survey", [at, self.state_key(snapshot)], lambda: scan_duplicates(snapshot))

    def _cached(self, name: str, inputs: object, compute: Callable[[], T]) -> T:
        return self._caches.setdefault(name, MemoryCache(_CACHE_SIZES.get(name, 1))).get(inputs, compute)


def at_distance(length: float) -> Annotation:
    return Annotation(f"at {distance(length)}", {"distance": float(str(np.float32(length)))})


def _entries(snapshot: Snapshot, found: list[Fault]) -> dict[int, Any]:
    ids = [file.id for fault in found for file in (fault.file, fault.other) if file]
    return {file.id: (file, picture) for file, picture in snapshot.catalogue.entries_among(ids)}
