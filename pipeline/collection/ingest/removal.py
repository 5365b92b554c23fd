"""`remove`, and what keeps removed files out until they are added again.

A removed folder is never searched. A removed file stays in the catalogue as a former file, so that it is
known when it is moved or edited, and an unrelated picture that takes its name is not mistaken for it.
"""

from collections.abc import Sequence

from pictier.pipeline.collection.categories import placement
from pictier.pipeline.collection.ingest.scanned_files import ScannedFiles
from pictier.pipeline.collection.ingest.watched_folders import WatchedFolders, upwards
from pictier.pipeline.collection.selection import Selector
from pictier.pipeline.collection.storage.catalogue import Catalogue, under
from pictier.pipeline.collection.storage.schema import LONG_AGO, FormerFileRow, LeftOutRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.stages.errors import PictierError

_OFFERED = "path IN (SELECT path FROM offers)"


def remove(snapshot: Snapshot, paths: Sequence[str]) -> int:
    """`paths` are of files and folders, as the collection spells them."""
    catalogue = snapshot.catalogue
    selector, watched, removed = Selector(snapshot), WatchedFolders(catalogue), []
    for path in paths:
        condition, *bounds = under(path)
        is_known_file = any(table.find("path", path) for table in (catalogue.files, catalogue.former_files))
        catalogue.files.drop(files := selector.files_under(path))
        catalogue.former_files.put(FormerFileRow.of(file, is_removed=True) for file in files)
        catalogue.left_out.drop(list(catalogue.left_out.select(f"WHERE {condition}", *bounds)))
        for row in catalogue.folders.select(f"WHERE {condition}", *bounds):
            watched.rows.pop(row.path, None)
        if not is_known_file:
            catalogue.left_out.put([LeftOutRow(path, "removed")])
        removed += [file.picture for file in files]
    if not any(catalogue.files.select("LIMIT 1")):
        raise PictierError("That would remove every image. Delete the collection's folder instead.")
    placement.retire(snapshot, placement.without_files(snapshot, removed))
    watched.forget_empty()
    watched.save()
    return len(removed)


def removed_paths(catalogue: Catalogue) -> list[str]:
    """The folders, and the unreadable files, that are not to be looked at."""
    return [row.path for row in catalogue.left_out.select("WHERE kind = 'removed'")]


def keep_out(snapshot: Snapshot, scanned: ScannedFiles, watched: WatchedFolders) -> None:
    """Takes the removed files that are as they were off the offers. The others have left their paths."""
    catalogue = snapshot.catalogue
    for rows in catalogue.former_files.batches("left_at IS NULL"):
        for row in rows:
            offer = scanned.table.find("path", row.path)
            if offer and offer.stamp == row.stamp:
                scanned.table.drop([offer])
            elif offer or watched.is_deleted(row.path):
                catalogue.former_files.change([row._replace(left_at=snapshot.state.revision)], "left_at")
    catalogue.left_out.drop(
        LeftOutRow(path, "removed") for path in scanned.removed if watched.is_deleted(path)
    )


def bring_back(catalogue: Catalogue, folders: Sequence[str], scanned: ScannedFiles | None = None) -> None:
    """Forgets that anything in these folders, or anything offered, was removed."""
    places: list[tuple[str, *tuple[bytes, ...]]] = [under(folder) for folder in folders]
    for condition, *bounds in [*places, (_OFFERED,)] if scanned else places:
        catalogue.left_out.drop(
            list(catalogue.left_out.select(f"WHERE kind = 'removed' AND {condition}", *bounds))
        )
        rows = list(catalogue.former_files.select(f"WHERE is_removed AND {condition}", *bounds))
        catalogue.former_files.put(row._replace(is_removed=0, left_at=LONG_AGO) for row in rows)


def bring_back_root(catalogue: Catalogue, root: str) -> None:
    """A build from a removed folder, or from one inside it, asks for its images."""
    if outer := set(removed_paths(catalogue)).intersection(upwards(root)):
        bring_back(catalogue, sorted(outer))
