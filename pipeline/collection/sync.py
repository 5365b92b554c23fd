"""`add` and `sync`: takes new, changed, moved and deleted files into an existing collection.

Its pictures keep their categories, unless a small collection more than doubles.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pictier.pipeline.collection import removal
from pictier.pipeline.collection.categories import placement
from pictier.pipeline.collection.ingest.ingester import Ingester, add_missing_previews, embed_pictures
from pictier.pipeline.collection.ingest.reconcile import Reconciled
from pictier.pipeline.collection.ingest.scanned_files import ScannedFiles
from pictier.pipeline.collection.input_paths import is_searched, list_table
from pictier.pipeline.collection.storage.schema import FolderRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.watched_folders import WatchedFolders
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets import Columns
from pictier.pipeline.datasets.images import Skipped
from pictier.pipeline.datasets.tables.columns import NO_LABELS
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import is_table
from pictier.pipeline.runtime.filesystem.locations import as_path
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.errors import PictierError

if TYPE_CHECKING:  # a sync that finds nothing new need not import the models
    from pictier.pipeline.model.extractor import Embedder
    from pictier.pipeline.model.levels import Levels

_SMALL = 300  # pictures; categories found among fewer say little about later ones
_OUTGROWN = 2  # times as many pictures


class Added(NamedTuple):
    """What `Collection.add` did.

    Attributes
    ----------
    added : int
        The number of new images. A file whose content has changed counts, and replaces its old entry.
    already_in : int
        The number of images that the collection had. Identical copies count, and are recorded too.
    new_categories : int
        The number of categories that were formed for the new images.
    updated : int
        How many of the images that it had got a new path or label.
    skipped : list of (str, str)
        The path of each file that could not be read, and the reason.

    Examples
    --------
    >>> collection.add("photos/bricks")
    Added(added=0, already_in=12, new_categories=0, updated=0, skipped=[])
    """

    added: int
    already_in: int
    new_categories: int
    updated: int
    skipped: list[Skipped]


class Synced(NamedTuple):
    """What `Collection.sync` found.

    Attributes
    ----------
    new : int
        The number of new files.
    changed : int
        The number of files whose content has changed.
    moved : int
        The number of files that were moved or renamed.
    deleted : int
        The number of files that are gone.
    skipped : list of (str, str)
        The path of each file that could not be read, and the reason. Files that were skipped before and have
        not changed are not listed again.
    away : dict of str to int
        For each folder that is out of reach, the number of its files, which are kept.

    Examples
    --------
    >>> collection.sync()
    Synced(new=0, changed=0, moved=0, deleted=0, skipped=[], away={})
    """

    new: int
    changed: int
    moved: int
    deleted: int
    skipped: list[Skipped]
    away: dict[str, int]


@dataclass(frozen=True)
class Updater:
    snapshot: Snapshot
    registry: Registry
    runner: Runner
    model: Callable[[], Levels]

    def add(self, paths: Sequence[Path], labels: str | Path | None, columns: Columns) -> Added:
        """With `labels`, the `columns` are that table's. Otherwise they are those of any table in `paths`."""
        catalogue, state = self.snapshot.catalogue, self.snapshot.state
        list_columns = Columns(label=NO_LABELS) if labels else columns
        folder_columns = state.settings.columns if list_columns == Columns() else list_columns
        scan = ScannedFiles(self.snapshot, watched := WatchedFolders(catalogue, folder_columns))
        folders = [str(path) for path in paths if is_searched(path)]
        for folder in folders:
            watched.watch(FolderRow(folder, "added", 0 if labels else state.settings.label_depth))
        for path in paths:
            if is_table(path):
                scan.add_listing(list_table(path, list_columns), is_table=True)
            else:
                scan.add_folder(path) if str(path) in folders else scan.add_file(path)
        if labels:
            scan.label_from(labels, paths[0], columns)
        removal.restore(catalogue, folders, scan)

        first_free = state.next_categories[state.default_tier]
        outcome = self._ingest(scan, watched, folders, is_sync=False)
        counts, readable = outcome.counts, scan.table.count_in_collection()
        if counts["deleted"]:
            self.runner.tell(
                f"Removed {counted(counts['deleted'], 'image')} that can no longer be found or read."
            )
        added = counts["new"] + counts["changed"]
        new_categories = state.next_categories[state.default_tier] - first_free
        return Added(
            added, readable - added, new_categories, counts["moved"] + counts["relabelled"], outcome.skipped
        )

    def sync(self) -> Synced:
        catalogue = self.snapshot.catalogue
        catalogue.verify()
        add_missing_previews(self.snapshot, self.runner)
        scan = ScannedFiles(
            self.snapshot,
            watched := WatchedFolders(catalogue, self.snapshot.state.settings.columns),
            catalogue.left_out.removed_paths(),
        )
        for folder in watched.watched_paths:
            if watched.is_mounted(folder):
                scan.add_folder(as_path(folder), is_sync=True)
        removal.exclude_removed(self.snapshot, scan, watched)
        outcome = self._ingest(scan, watched, watched.outermost, is_sync=True)
        away = Counter(
            folder
            for folder, paths in scan.away.items()
            for path in paths
            if catalogue.files.find("path", path)
        )
        counts = outcome.counts
        return Synced(
            counts["new"] + counts["copied"],
            counts["changed"],
            counts["moved"],
            counts["deleted"],
            outcome.skipped,
            dict(away),
        )

    def _embedder(self) -> Embedder:
        from pictier.pipeline.model.extractor import Embedder

        return Embedder(self.model(), self.snapshot.loading, self.runner, is_ingesting=True)

    def _ingest(
        self, scan: ScannedFiles, watched: WatchedFolders, folders: Sequence[str], is_sync: bool
    ) -> Reconciled:
        snapshot = self.snapshot
        ingester = Ingester(snapshot, scan, watched, self.runner, self._embedder)
        deleted = scan.add_recorded(folders)
        ingester.forget_left_out(folders, retries=not is_sync)
        ingester.identify_changes()
        outcome = ingester.record(deleted, "sync" if is_sync else "add")
        if snapshot.catalogue.files.is_empty():
            raise PictierError("Every image is gone from its folder, so nothing was changed.")

        orphans = placement.without_files(snapshot.catalogue, outcome.orphans)
        new_ids = np.array(sorted(outcome.undescribed))
        batches = embed_pictures(snapshot, ingester.embedder, new_ids) if len(new_ids) else iter(())
        grouped, size = snapshot.state.grouped_from, len(snapshot.segments) - len(orphans) + len(new_ids)
        must_regroup = grouped < _SMALL and size > _OUTGROWN * grouped
        if must_regroup:
            for pictures, new in batches:
                snapshot.store_vectors(pictures, new)
        elif len(new_ids):
            placement.place(snapshot, snapshot.state.settings.index.make_rule(self.registry), batches)
        placement.drop_pictures(snapshot, orphans)
        if must_regroup:
            from pictier.pipeline.collection.categories.refit_and_cluster import regroup

            self.runner.tell("The collection was small and has more than doubled, so it is grouped again.")
            regroup(snapshot, self.registry, self.runner)
        return outcome
