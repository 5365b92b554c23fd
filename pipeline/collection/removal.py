"""Removes files from a collection, and keeps them out until they are added again.

A removed folder is never scanned. A removed file stays in the catalogue as a former file, so that it is
recognised when it is moved or edited, and an unrelated picture that takes its name is not mistaken for it.
"""

from collections.abc import Sequence

from pictier.pipeline.collection.categories import placement
from pictier.pipeline.collection.ingest.scanned_files import ScannedFiles
from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.schema import LONG_AGO, FormerFileRow, LeftOutRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.watched_folders import WatchedFolders
from pictier.pipeline.runtime.filesystem.locations import upwards
from pictier.stages.errors import PictierError


def remove(snapshot: Snapshot, paths: Sequence[str]) -> int:
    """Removes these files and folders, spelt as in the catalogue. Returns the number of files."""
    catalogue = snapshot.catalogue
    watched, removed = WatchedFolders(catalogue), []
    for path in paths:
        is_known_file = any(table.find("path", path) for table in (catalogue.files, catalogue.former_files))
        catalogue.files.drop(files := catalogue.files.under(path))
        catalogue.former_files.put(FormerFileRow.of(file, is_removed=True) for file in files)
        catalogue.left_out.drop(catalogue.left_out.under(path))
        for row in catalogue.folders.under(path):
            watched.rows.pop(row.path, None)
        if not is_known_file:
            catalogue.left_out.put([LeftOutRow(path, "removed")])
        removed += [file.picture for file in files]
    if catalogue.files.is_empty():
        raise PictierError("That would remove every image. Delete the collection's folder instead.")
    placement.drop_pictures(snapshot, placement.without_files(snapshot.catalogue, removed))
    watched.forget_empty()
    watched.save()
    return len(removed)


def exclude_removed(snapshot: Snapshot, scan: ScannedFiles, watched: WatchedFolders) -> None:
    """Drops the unchanged removed files from a scan, and notes those that have gone from their paths."""
    catalogue = snapshot.catalogue
    for rows in catalogue.former_files.removed_in_place().batches():
        for row in rows:
            scanned = scan.table.find("path", row.path)
            if scanned and scanned.stamp == row.stamp:
                scan.table.drop([scanned])
            elif scanned or watched.is_deleted(row.path):
                catalogue.former_files.change([row._replace(left_at=snapshot.state.revision)], "left_at")
    catalogue.left_out.drop(LeftOutRow(path, "removed") for path in scan.removed if watched.is_deleted(path))


def restore(catalogue: Catalogue, folders: Sequence[str], scan: ScannedFiles | None = None) -> None:
    """Forgets that anything under these folders, or anything in the scan, was removed."""

    def forget(left_out: list[LeftOutRow], files: list[FormerFileRow]) -> None:
        catalogue.left_out.drop(left_out)
        catalogue.former_files.put(row._replace(is_removed=0, left_at=LONG_AGO) for row in files)

    for folder in folders:
        forget(catalogue.left_out.removed_under(folder), catalogue.former_files.removed_under(folder))
    if scan:
        forget(scan.table.scanned_left_out("removed"), scan.table.scanned_removed_files())


def restore_root(catalogue: Catalogue, root: str) -> None:
    """A build from a removed folder, or from one inside it, brings that folder back."""
    if outer := set(catalogue.left_out.removed_paths()).intersection(upwards(root)):
        restore(catalogue, sorted(outer))
