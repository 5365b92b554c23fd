"""A link, hard or symbolic, is another name for a file and no copy of it."""

import os
from contextlib import suppress
from pathlib import Path

from pictier.pipeline.collection.ingest.identity import is_wanted
from pictier.pipeline.collection.storage.scan_table import ScannedFile, ScanTable
from pictier.pipeline.collection.storage.schema import FileRow, LeftOutRow, review_of, with_folder_label
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.images import Skipped
from pictier.pipeline.runtime.files import encodable


def skip_other_names(snapshot: Snapshot, scan: ScanTable) -> list[Skipped]:
    """Of a file's names, one that is recorded stays, or else the first that is no symbolic link."""
    catalogue, skipped = snapshot.catalogue, []
    for digest, arrivals in scan.possible_links():
        picture, stamps = catalogue.pictures.find("digest", digest), {arrival.stamp for arrival in arrivals}
        files = catalogue.files.of_picture(picture.id) if picture else []
        firsts: dict[object, FileRow | ScannedFile] = {
            _inode(file.path): file for file in files if file.stamp in stamps
        }
        for link in sorted(arrivals, key=lambda arrival: Path(arrival.path).is_symlink()):
            if (first := firsts.setdefault(inode := _inode(link.path), link)) is link:
                continue
            skipped.append(Skipped(link.path, encodable(f"another name for {first.path}")))
            scan.drop([link])
            if isinstance(first, ScannedFile):
                scan.put([first := first._replace(folder_label=first.folder_label or link.folder_label)])
            else:
                catalogue.files.put([first := _standing_for(link, first, snapshot)])
            firsts[inode] = first
    catalogue.left_out.put(LeftOutRow(path, "skipped", reason) for path, reason in skipped)
    return skipped


def _standing_for(link: ScannedFile, file: FileRow, snapshot: Snapshot) -> FileRow:
    """It takes the link's label if it has none. If the link replaced a file that was wanted, it is wanted."""
    if any(map(is_wanted, snapshot.catalogue.former_files.gone_from(link.path, snapshot.state.revision))):
        file = file._replace(review=review_of(file)._replace(is_discarded=False).stored())
    return file if file.label else with_folder_label(file, link.folder_label)


def _inode(path: str) -> object:
    """Equal for the names of one file. Some network file systems give every file the inode 0."""
    with suppress(OSError):
        if (status := Path(path).stat()).st_ino:
            return status.st_dev, status.st_ino
    return os.path.realpath(path)
