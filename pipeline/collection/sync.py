"""`add` and `sync`. Existing pictures keep their categories, unless a small collection doubles."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection import removal
from pictier.pipeline.collection.categories import clustering, placement
from pictier.pipeline.collection.ingest.ingester import Ingester, described
from pictier.pipeline.collection.ingest.previews import add_missing_previews
from pictier.pipeline.collection.ingest.reconcile import Reconciled
from pictier.pipeline.collection.ingest.scanned_files import ScannedFiles
from pictier.pipeline.collection.ingest.watched_folders import WatchedFolders
from pictier.pipeline.collection.input_paths import list_table
from pictier.pipeline.collection.storage.schema import FolderRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets import Columns
from pictier.pipeline.datasets.images import Skipped
from pictier.pipeline.datasets.tables.columns import NO_LABELS
from pictier.pipeline.model.extractor import Embedder
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import is_table
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.errors import PictierError


class Added(NamedTuple):
    added: int  # including files whose content has changed, which replace their old entry
    already_in: int  # including copies, which are recorded too
    new_categories: int
    updated: int  # of those already in: given a new path or label
    skipped: list[Skipped]


class Synced(NamedTuple):
    new: int
    changed: int
    moved: int
    deleted: int
    skipped: list[Skipped]  # newly, or again after a change
    away: dict[str, int]  # how many files are kept, by the folder that is out of reach


@dataclass(frozen=True)
class Updater:
    snapshot: Snapshot
    registry: Registry
    runner: Runner
    model: Callable[[], Levels]

    def add(self, paths: Sequence[Path], labels: str | Path | None, columns: Columns) -> Added:
        """With `labels`, the choice of columns is for that table."""
        catalogue, state = self.snapshot.catalogue, self.snapshot.state
        own_columns = Columns(label=NO_LABELS) if labels else columns
        folder_columns = state.settings.columns if own_columns == Columns() else own_columns
        scan = ScannedFiles(self.snapshot, watched := WatchedFolders(catalogue, folder_columns))
        folders = [str(path) for path in paths if path.is_dir()]
        for folder in folders:
            watched.follow(FolderRow(folder, "added", 0 if labels else state.settings.label_depth))
        for path in paths:
            if is_table(path):
                scan.add_listing(list_table(path, own_columns), is_table=True)
            else:
                scan.add_folder(path) if path.is_dir() else scan.add_file(path)
        if labels:
            scan.label_from(labels, paths[0], columns)
        removal.bring_back(catalogue, folders, scan)

        first_free = state.next_categories[state.default_tier]
        outcome = self._take_in(scan, watched, folders, is_sync=False)
        counts, readable = outcome.counts, scan.table.count_in_collection()
        if counts["deleted"]:
            self.runner.tell(
                f"Took out {counted(counts['deleted'], 'image')} that can no longer be found or read."
            )
        added, new_categories = (
            counts["new"] + counts["changed"],
            state.next_categories[state.default_tier] - first_free,
        )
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
        for folder in watched.followed:
            if not watched.absent_above(folder):
                scan.add_folder(Path(folder), may_be_empty=True)
        removal.keep_out(self.snapshot, scan, watched)
        outcome = self._take_in(scan, watched, watched.outermost, is_sync=True)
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

    def _take_in(
        self, scan: ScannedFiles, watched: WatchedFolders, folders: Sequence[str], is_sync: bool
    ) -> Reconciled:
        snapshot = self.snapshot
        ingester = Ingester(
            snapshot,
            scan,
            watched,
            self.runner,
            lambda: Embedder(self.model(), snapshot.loading, self.runner, is_ingesting=True),
        )
        deleted = scan.add_recorded(folders)
        ingester.forget_left_out(folders, retries=not is_sync)
        ingester.identify_changes()
        outcome = ingester.record(deleted, "sync" if is_sync else "add")
        if snapshot.catalogue.files.is_empty():
            raise PictierError("Every image is gone from its folder, so nothing was changed.")

        leaving, coming = (
            placement.without_files(snapshot, outcome.orphans),
            np.array(sorted(outcome.undescribed)),
        )
        batches = described(snapshot, ingester.embedder, coming) if len(coming) else iter(())
        is_due = clustering.is_due(snapshot, len(snapshot.segments) - len(leaving) + len(coming))
        if is_due:
            for pictures, new in batches:
                snapshot.store_vectors(pictures, new)
        elif len(coming):
            placement.place(snapshot, snapshot.state.settings.index.make_rule(self.registry), batches)
        placement.retire(snapshot, leaving)
        if is_due:
            self.runner.tell(
                "The collection has more than doubled from a small start, so it is grouped again."
            )
            clustering.regroup(snapshot, self.registry, self.runner)
        return outcome
