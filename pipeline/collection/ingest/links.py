"""A link, hard or symbolic, is another name for a file and no copy of it."""

import os
from contextlib import suppress
from pathlib import Path

from pictier.pipeline.collection.ingest.identity import is_wanted
from pictier.pipeline.collection.ingest.scanned_files import ITS_PICTURE, ScannedFile, ScannedFiles
from pictier.pipeline.collection.storage.schema import FileRow, LeftOutRow, review_of, with_folder_label
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.images import Skipped
from pictier.pipeline.runtime.files import encodable

# The names of one file have one stamp.
_SHARES_ITS_STAMP = f"""(
    EXISTS (SELECT 1 FROM files WHERE picture = {ITS_PICTURE} AND files.stamp = offers.stamp)
    OR EXISTS (
        SELECT 1 FROM offers AS other
        WHERE other.digest = offers.digest AND other.stamp = offers.stamp AND other.id != offers.id
    )
)"""


def skip_other_names(snapshot: Snapshot, scanned: ScannedFiles) -> list[Skipped]:
    """Of a file's names, one that is recorded stays, or else the first that is no symbolic link."""
    catalogue, skipped = snapshot.catalogue, []
    for digest, own in scanned.arrivals_by_content(_SHARES_ITS_STAMP):
        picture, stamps = catalogue.pictures.find("digest", digest), {offer.stamp for offer in own}
        files = catalogue.files_of(picture.id) if picture else []
        firsts: dict[object, FileRow | ScannedFile] = {
            _inode(file.path): file for file in files if file.stamp in stamps
        }
        for link in sorted(own, key=lambda offer: Path(offer.path).is_symlink()):
            if (first := firsts.setdefault(inode := _inode(link.path), link)) is link:
                continue
            skipped.append(Skipped(link.path, encodable(f"another name for {first.path}")))
            scanned.table.drop([link])
            if isinstance(first, ScannedFile):
                scanned.table.put(
                    [first := first._replace(folder_label=first.folder_label or link.folder_label)]
                )
            else:
                catalogue.files.put([first := _standing_for(link, first, snapshot)])
            firsts[inode] = first
    catalogue.left_out.put(LeftOutRow(path, "skipped", reason) for path, reason in skipped)
    return skipped


def _standing_for(link: ScannedFile, file: FileRow, snapshot: Snapshot) -> FileRow:
    """It takes the link's label if it has none. If the link replaced a file that was wanted, it is wanted."""
    just_left = "WHERE path = ? AND left_at = ?", os.fsencode(link.path), snapshot.state.revision
    if any(map(is_wanted, snapshot.catalogue.former_files.select(*just_left))):
        file = file._replace(review=review_of(file)._replace(is_discarded=False).stored())
    return file if file.label else with_folder_label(file, link.folder_label)


def _inode(path: str) -> object:
    """Equal for the names of one file. Some network file systems give every file the inode 0."""
    with suppress(OSError):
        if (status := Path(path).stat()).st_ino:
            return status.st_dev, status.st_ino
    return os.path.realpath(path)
