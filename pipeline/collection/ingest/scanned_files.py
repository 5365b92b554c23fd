"""Lists the files that a command was given, from folders and tables, with their labels and stamps."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path

from pictier.pipeline.collection.input_paths import read_label_table, root_of
from pictier.pipeline.collection.storage.directory import Ledger
from pictier.pipeline.collection.storage.scan_table import ScannedFile, ScanTable
from pictier.pipeline.collection.storage.schema import LeftOutRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.watched_folders import WatchedFolders
from pictier.pipeline.datasets import Columns, Item
from pictier.pipeline.datasets.folders.export_marker import export_above
from pictier.pipeline.datasets.folders.scanning import Scan, file_identity, walk_folder
from pictier.pipeline.datasets.images import Skipped, check_image_count
from pictier.pipeline.datasets.item import Listing
from pictier.pipeline.datasets.names import split_name
from pictier.pipeline.datasets.tables.archive_columns import ArchiveColumns, UnclearColumns
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import encodable
from pictier.pipeline.runtime.filesystem.contents import Member, SourceError
from pictier.pipeline.runtime.filesystem.locations import absolute_location, as_path, base_of, upwards
from pictier.pipeline.runtime.stamps import stamp_of
from pictier.stages.errors import PictierError

MAX_FILES = 10_000_000  # in a collection
_MEMBERS_SORTED_AT_ONCE = 500_000  # which bounds their memory to 200 MB


class ScannedFiles:
    """Fills a `ScanTable`. Nothing under the `removed` paths is listed."""

    def __init__(self, snapshot: Snapshot, watched: WatchedFolders, removed: Iterable[str] = ()) -> None:
        filesystem.refresh()
        self.table = ScanTable(snapshot.catalogue)
        self.skipped: list[Skipped] = []  # without being opened
        self.notes: list[str] = []
        self.away = defaultdict[str, list[str]](list)  # the catalogue's paths, by their unreachable folder
        self._watched, self.removed = watched, set(removed)
        self._listed, self._ledger_of = 0, lru_cache(4)(partial(Ledger.read, snapshot.folder))
        self._members: list[tuple[Member, ScannedFile]] = []  # not yet in the table

    def add_folder(self, folder: Path, is_sync: bool = False) -> None:
        """For a sync it may be empty, and an archive that can't be read is only skipped."""
        walk, is_empty, unclear = Scan(), True, {}
        columns = ArchiveColumns(self._watched.columns)
        for found in walk_folder(folder, walk):
            try:
                items = self._watched.items_of(paths) if (paths := columns.chosen(found)) else []
            except UnclearColumns as error:
                if not is_sync:
                    raise
                unclear[error.archive], items = error.reason, []
            if items:
                is_empty, pairs = False, zip(items, self._are_exported(paths, folder), strict=True)
                self._add_from_folder([_scanned_file(item, is_exported=exported) for item, exported in pairs])
        self._put_members()
        self.notes += walk.notes
        self.skipped += [
            Skipped(str(base_of(folder) / name), reason) for name, reason in sorted(walk.skipped)
        ]
        self.skipped += map(Skipped._make, unclear.items())
        if not is_sync and (walk.failure or is_empty):
            raise walk.failure or walk.no_images(folder)

    def add_file(self, path: Path) -> None:
        self._add_from_folder([_scanned_file(self._watched.items_of([path])[0])])
        self._put_members()

    def add_listing(self, listing: Listing, is_table: bool) -> None:
        for _, items in groupby(listing.items, lambda item: os.path.split(item.name)[0]):
            self._add_from_folder([_scanned_file(item, is_table) for item in items])
        self._put_members()
        self.notes += listing.notes
        self.skipped += map(Skipped._make, listing.skipped)

    def add_recorded(self, folders: Sequence[str]) -> list[int]:
        """Looks for the catalogue's files under these folders that the scan did not find.

        It lists those that are there, notes those that are out of reach, and returns the ids of the deleted.
        """
        deleted = []
        for top in folders:
            present = [row.path for row in self.table.unscanned_unreadable(top)]
            for file in self.table.unscanned_files(top):
                if self._watched.is_deleted(file.path):
                    deleted.append(file.id)
                elif filesystem.exists(file.path, follow_links=True):
                    present.append(file.path)
                else:
                    folder = os.path.split(file.path)[0]
                    self.away[self._watched.unmounted_above(folder) or folder].append(file.path)
            for path in filter(filesystem.exists, present):
                self._insert([ScannedFile(0, path, 0)])
        self._put_members()
        return sorted(set(deleted))

    def label_from(self, csv: str | Path, images: Path, columns: Columns) -> None:
        """Takes labels, splits and groups from a CSV. Its labels replace those of any other table."""
        rows, notes = read_label_table(
            csv, [root_of(images)], (as_path(scanned.path) for scanned in self.table.everything()), columns
        )
        given = {file_identity(absolute_location(str(row.source))): row for row in rows}

        def labelled(scanned: ScannedFile) -> ScannedFile:
            row = given.get(file_identity(absolute_location(scanned.path)))
            if not row:
                return scanned._replace(table_label=None)
            return scanned._replace(
                table_label=row.label,
                split=row.split or scanned.split,
                group_name=row.group or scanned.group_name,
            )

        for batch in self.table.batches():
            self.table.change(map(labelled, batch), "table_label", "split", "group_name")
        count = self.table.with_table_label().count()
        if not count and not self.table.with_split_or_group().count():
            raise PictierError(
                f"{absolute_location(csv)} labels none of these images. Its first path is {rows[0].source!s}."
            )
        name = Path(csv).name
        self.notes = [*notes, f"{name} labels {count:,} of {counted(self.table.count(), 'image file')}."]
        missing = (str(row.source) for row in rows if not filesystem.exists(str(row.source)))
        self.skipped += [
            Skipped(path, encodable(f"in {name}, but there is no such file")) for path in missing
        ]

    def skipped_rows(self) -> list[LeftOutRow]:
        kept = (pair for pair in self.skipped if self.removed.isdisjoint(upwards(pair.path)))
        return [LeftOutRow(path, "skipped", reason) for path, reason in kept]

    def _are_exported(self, paths: Sequence[Path], given: Path) -> list[bool]:
        """Whether each of one folder's files is an exported copy.

        None is, if the `given` folder is the export itself, as its files were then asked for.
        """
        if (export := export_above(paths[0])) is None:
            return [False] * len(paths)
        ledger, followed = self._ledger_of(export), self._watched.watching(str(given))
        is_built = followed is not None and followed.kind == "built" and followed.path == str(export)
        is_among_originals = given in export.parents or (is_built and ledger is not None)
        return [is_among_originals and (not ledger or ledger.covers(path)) for path in paths]

    def _add_from_folder(self, files: Sequence[ScannedFile]) -> None:
        """The files must lie in one folder."""
        if self.removed.isdisjoint(upwards(folder := os.path.split(files[0].path)[0])) and self._insert(
            files
        ):
            self._watched.note_files_in(folder)

    def _insert(self, unstamped: Sequence[ScannedFile]) -> bool:
        """Stamps the files. Returns whether any of them exists."""
        files, members = list[ScannedFile](), len(self._members)
        for scanned in unstamped:
            try:
                status = filesystem.status_of(scanned.path)
                stamped = ScannedFile(0, scanned.path, stamp_of(scanned.path, status), *scanned[3:])
            except SourceError:
                raise
            except OSError as error:
                self.skipped.append(Skipped(scanned.path, str(error.strerror)))
                continue
            if isinstance(status, Member):
                self._members.append((status, stamped))
            else:
                files.append(stamped)
        any_exists = bool(files) or len(self._members) > members
        self._put(files)
        if len(self._members) >= _MEMBERS_SORTED_AT_ONCE:
            self._put_members()
        return any_exists

    def _put_members(self) -> None:
        """In the order in which they lie, so that the table's batches make one pass over each archive."""
        members, self._members = sorted(self._members, key=lambda pair: pair[0].position), []
        self._put([scanned for _, scanned in members])

    def _put(self, files: Sequence[ScannedFile]) -> None:
        numbered = (ScannedFile(number, *file[1:]) for number, file in enumerate(files, self._listed))
        self.table.put(numbered, replace=False)
        self._listed += len(files)
        if files and self._listed > MAX_FILES:
            check_image_count(self.table.count(), MAX_FILES)


def _scanned_file(item: Item, is_table: bool = False, is_exported: bool = False) -> ScannedFile:
    """A split that a folder's name gives is not stored, as it changes when the file moves."""
    path = str(item.source)
    split = (
        None
        if item.split and not is_table and item.split in _named_splits(os.path.split(path)[0])
        else item.split
    )
    folder_label, table_label = (None, item.label) if is_table else (item.label, None)
    return ScannedFile(0, path, 0, folder_label, table_label, split, item.group, int(is_exported))


@lru_cache(1)
def _named_splits(folder: str) -> set[str]:
    return {meaning.split for meaning in map(split_name, Path(folder).parts) if meaning}
