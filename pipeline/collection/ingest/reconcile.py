"""Updates the catalogue's files and pictures to match a scan of the disk, by the rules of `identity`."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from pictier.pipeline.collection.ingest.identity import (
    EditDetector,
    MovedPictures,
    Resemblance,
    is_wanted,
    same_files,
    skip_links,
)
from pictier.pipeline.collection.storage.database import BATCH_ROWS
from pictier.pipeline.collection.storage.scan_table import ScannedFile, ScanTable
from pictier.pipeline.collection.storage.schema import (
    FileRow,
    FormerFileRow,
    LeftOutRow,
    PictureRow,
    with_folder_label,
)
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.watched_folders import WatchedFolders
from pictier.pipeline.datasets.images import Skipped
from pictier.pipeline.runtime import filesystem
from pictier.stages.arrays import batched

_MOST_TRIED_AT_A_PATH = 3  # bounds a path's earlier pictures that new content there is compared with


@dataclass
class Reconciled:
    # Files, by what happened to them: new, copied, changed, moved, deleted, relabelled or exported.
    counts: Counter[str] = field(default_factory=Counter)
    skipped: list[Skipped] = field(default_factory=list)
    undescribed: set[int] = field(default_factory=set)  # pictures that are new or have come back
    orphans: list[int] = field(default_factory=list)  # pictures that may have no file now


class Reconciler:
    """First, each file that no longer holds its picture becomes a former file. Then each scanned file without
    a row is recorded: as a former file that has moved or been edited, or else as a new one.

    With `restores_removed`, as for `add`, a file that a person had removed comes back if it was scanned.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        scan: ScanTable,
        watched: WatchedFolders,
        resembles: Resemblance,
        restores_removed: bool,
    ) -> None:
        self.watched, self._restores_removed = watched, restores_removed
        self.state, self.catalogue = snapshot.state, snapshot.catalogue
        self.files, self.former = self.catalogue.files, self.catalogue.former_files
        self.pictures, self.scan = self.catalogue.pictures, scan
        self.outcome, self._edits = Reconciled(), EditDetector(self.catalogue, resembles)
        self._now = self.state.revision  # the `left_at` of the files that go in this run

    def run(self, deleted: Sequence[int], is_build: bool) -> Reconciled:
        """`deleted` are the ids of files that are certainly deleted. A build renews the folder labels."""
        self.scan.index_digests()
        for ids in batched(deleted, BATCH_ROWS):
            self._mark_gone(self.files.with_keys(ids))
        self._compare_recorded(is_build)
        self._mark_moved_files_gone()
        self.outcome.skipped += skip_links(self.catalogue, self.scan, self._now)
        if not is_build:
            for scanned in self.scan.exported_arrivals(known_only=True):
                self._leave_out_exported(scanned)
        if not self.former.is_empty():
            self._follow_edits()
            self._follow_moves()
            self._follow_moved_edits()
        for scanned in self.scan.originals():
            self._record(scanned)
        for scanned in self.scan.exported_arrivals():
            picture = self.pictures.find("digest", scanned.digest)
            is_copy = picture and (
                self.files.find("picture", picture.id) or self.former.has_removed(picture.id)
            )
            self._leave_out_exported(scanned) if is_copy else self._record(scanned)
        self.outcome.counts["deleted"] = self.former.count_deleted(self._now)
        return self.outcome

    def _compare_recorded(self, is_build: bool) -> None:
        """Compares the scanned files that were read, or have a new label, with their rows."""
        for scanned in self.scan.to_compare():
            if file := self.files.find("path", scanned.path):
                # A build needs to describe it again, so it must be readable.
                if self._may_be_another_file(file, scanned) or (scanned.reason and is_build):
                    self._mark_gone([file])
                    self.scan.change([scanned._replace(previous_picture=file.picture)], "previous_picture")
                else:
                    is_read_again = is_build or (scanned.folder_label and self._follows_its_folder(file))
                    now = with_folder_label(file, scanned.folder_label) if is_read_again else file
                    self.outcome.counts["relabelled"] += now != file
                    self.files.put([now._replace(stamp=scanned.stamp) if scanned.digest else now])
            if scanned.reason:
                self.outcome.skipped.append(Skipped(scanned.path, scanned.reason))
                if not self.files.find("path", scanned.path):
                    self.catalogue.left_out.put(
                        [LeftOutRow(scanned.path, "skipped", scanned.reason, scanned.stamp)]
                    )

    def _follows_its_folder(self, file: FileRow) -> bool:
        """In the build's folder, a label is what a fresh build would give. Elsewhere the first one stays."""
        folder = self.watched.watching(file.path)
        return file.label is None or (folder is not None and folder.kind == "built")

    def _may_be_another_file(self, file: FileRow, scanned: ScannedFile) -> bool:
        """It has other content, or it was rewritten and may now be one of its identical files, or a link."""
        if scanned.digest is None or scanned.digest != self.pictures[file.picture].digest:
            return scanned.digest is not None
        return file.stamp != scanned.stamp and (
            self.files.has_identical(file)
            or self.scan.has_identical(scanned)
            or self.former.find("picture", file.picture) is not None
        )

    def _mark_moved_files_gone(self) -> None:
        """Looks whether the earlier files of the arrivals' pictures are still there, wherever they are.

        A folder that is out of reach counts as moved only if most of its files are found again, in the same
        subfolders.
        """

        @lru_cache(1)
        def endings(digest: str) -> set[str]:
            paths = (arrival.path for arrival in self.scan.originals_with(digest))
            return {path[n:] for path in paths for n, letter in enumerate(path) if letter == os.sep}

        deleted, found_again = [], defaultdict[str, list[int]](list)
        for file, picture in self.scan.files_like_arrivals():
            if self.watched.is_deleted(file.path):
                deleted.append(file.id)
            elif not filesystem.exists(file.path) and (
                folder := self.watched.unmounted_above(os.path.split(file.path)[0])
            ):
                found_again[folder] += [file.id] * (file.path[len(folder) :] in endings(picture.digest))
        moved = {
            folder: ids
            for folder, ids in found_again.items()
            if 2 * len(ids) > self.files.count_under(folder)
        }
        for ids in (ids for all_ids in (deleted, *moved.values()) for ids in batched(all_ids, BATCH_ROWS)):
            self._mark_gone(self.files.with_keys(ids))
        gone = [
            row
            for row in self.scan.removed_like_arrivals()
            if self.watched.is_deleted(row.path)
            or self.watched.unmounted_above(os.path.split(row.path)[0]) in moved
        ]
        self.former.change([row._replace(left_at=self._now) for row in gone], "left_at")

    def _mark_gone(self, files: Sequence[FileRow]) -> None:
        self.files.drop(files)
        self.former.put(FormerFileRow.of(file, left_at=self._now) for file in files)
        self.outcome.orphans += [file.picture for file in files]

    def _follow_edits(self) -> None:
        """Records new content at a former file's path as an edit, if it looks like that file's picture."""
        unmoved: dict[
            int, int
        ] = {}  # how many of a picture's files have just gone and are not found elsewhere
        for scanned in self.scan.possible_edits(self._now):
            if not (row := self._original_at_path(scanned)):
                continue
            earlier, has_just_left = self.pictures[row.picture], row.left_at == self._now
            if earlier.id not in unmoved:
                gone = self.former.count_gone(earlier.id, self._now)
                unmoved[earlier.id] = gone - self.scan.count_originals_with(earlier.digest)
            unmoved[earlier.id] -= has_just_left
            self._edits.pass_on(earlier, self._picture_of(scanned))
            # If the original was moved aside for its edit, the reviews stay with the original.
            self._record(scanned, None if has_just_left and unmoved[earlier.id] < 0 else row)

    def _original_at_path(self, scanned: ScannedFile) -> FormerFileRow | None:
        """The former file at the same path that this one is an edit of, if there is work to inherit."""
        for row in self.former.latest_at(scanned.path, _MOST_TRIED_AT_A_PATH):
            earlier = self.pictures[row.picture]
            has_work = row.has_work or earlier.source or earlier.pin or self.catalogue.history.last_id()
            if has_work and self._edits.is_edit(earlier, str(scanned.digest), scanned.path):
                return row
        return None

    def _follow_moves(self) -> None:
        for _, arrivals in self.scan.possible_moves():
            self._record_as_files_of(self._picture_of(arrivals[0]), arrivals)

    def _follow_moved_edits(self) -> None:
        """Records unknown content that has the pixels of a former file, or looks like one just gone."""
        if not self.scan.has_new_content():
            return
        just_left = ((row, self.pictures[row.picture]) for row in self.former.gone_at(self._now))
        with_work = ((row.path, old) for row, old in just_left if row.has_work or old.source or old.pin)
        moved = MovedPictures(self._edits, with_work)
        for digest, arrivals in self.scan.new_content():
            gone = [picture for picture in self._edits.with_pixels_of(digest) if self._has_left(picture)]
            earlier = self._one_of(gone, arrivals) if gone else moved.original_of(digest, arrivals[0].path)
            if earlier:
                self._edits.pass_on(earlier, self._picture_of(arrivals[0]))
                old, new = self._edits.preview(earlier.digest), self._edits.preview(digest)
                # A larger version must not inherit the discarding of a smaller one that it replaces.
                if old and new and old.has_size_of(new):
                    self._record_as_files_of(earlier, arrivals)

    def _one_of(self, pictures: list[PictureRow], arrivals: list[ScannedFile]) -> PictureRow | None:
        """Of pictures with equal pixels, the one whose former file matches an arrival, if that is clear."""
        if len(pictures) == 1:
            return pictures[0]
        gone = self.former.gone_among([picture.id for picture in pictures])
        pairs = same_files([scanned.path for scanned in arrivals], gone, [], self._now)
        return next((self.pictures[row.picture] for row in pairs.values()), None)

    def _has_left(self, picture: PictureRow) -> bool:
        """Whether one of its files has just gone, or all went earlier."""
        return self.former.has_gone(picture.id, self._now) or (
            self.former.has_gone(picture.id) and not self.files.find("picture", picture.id)
        )

    def _record_as_files_of(self, picture: PictureRow, arrivals: list[ScannedFile]) -> None:
        """Records each arrival as one of the picture's former files, or else as a new file."""
        former = self.former.of_picture(picture.id)
        staying = self.catalogue.files.of_picture(picture.id)
        gone = [row for row in former if row.left_at is not None]
        rivals = [file.path for file in staying] + [row.path for row in former if row.left_at is None]
        pairs = same_files([scanned.path for scanned in arrivals], gone, rivals, self._now)
        taken = {row.id for row in pairs.values()}
        unclaimed = [row for row in gone if row.id not in taken and row.left_at == self._now]
        # Identical files can't be told apart for sure. So if one of them was wanted, one that remains is.
        remaining = [*pairs.values(), *map(FormerFileRow.of, staying)]
        is_leaving = len(pairs) == len(arrivals) and not any(map(is_wanted, remaining))
        if is_leaving and (wanted := next(filter(is_wanted, unclaimed), None)):
            pairs[arrivals[0].path] = wanted
        # An unmatched file gets the split and the group that all unmatched former files had.
        split, group = (
            _common_value(getattr(row, name) for row in unclaimed) for name in ("split", "group_name")
        )
        for scanned in arrivals:
            if scanned.path not in pairs:
                scanned = scanned._replace(
                    split=scanned.split or split, group_name=scanned.group_name or group
                )
            self._record(scanned, pairs.get(scanned.path))

    def _picture_of(self, scanned: ScannedFile) -> PictureRow:
        assert scanned.digest
        if not (picture := self.pictures.find("digest", scanned.digest)):
            self.pictures.put([picture := PictureRow(self.state.next_picture, scanned.digest)])
            self.state.next_picture += 1
        return picture

    def _record(self, scanned: ScannedFile, before: FormerFileRow | None = None) -> None:
        """Records it as the file that it was `before`, or as a new one."""
        picture, left_out = self._picture_of(scanned), self.catalogue.left_out
        left_out.drop([LeftOutRow(scanned.path, "skipped")])
        file = before.file if before else FileRow(self.state.next_file, scanned.path, picture.id, None)
        file = file._replace(
            path=scanned.path,
            picture=picture.id,
            stamp=scanned.stamp,
            split=scanned.split or file.split,
            group_name=scanned.group_name or file.group_name,
        )
        self.state.next_file += not before
        if before and before.is_removed and not self._restores_removed:
            self.former.put([FormerFileRow.of(file, is_removed=True)])
            self.scan.drop([scanned])
            self.outcome.orphans += [before.picture, picture.id]
            return
        self.former.drop([before] if before else [])
        self.files.put([with_folder_label(file, scanned.folder_label) if scanned.folder_label else file])
        self.outcome.undescribed.update([picture.id] if picture.slot is None else [])
        self.outcome.counts[self._kind_of_change(scanned, picture, before)] += 1

    def _kind_of_change(self, scanned: ScannedFile, picture: PictureRow, before: FormerFileRow | None) -> str:
        has_just_left = before is not None and before.left_at == self._now and not before.is_removed
        if scanned.previous_picture == picture.id:
            return "nothing"
        if before and has_just_left and before.picture == picture.id:
            return "moved"
        if has_just_left or scanned.previous_picture is not None:
            return "changed"
        return "new" if picture.slot is None else "copied"

    def _leave_out_exported(self, scanned: ScannedFile) -> None:
        self.catalogue.left_out.put([LeftOutRow(scanned.path, "exported")])
        self.outcome.counts["exported"] += 1


def _common_value(values: Iterable[str | None]) -> str | None:
    return distinct.pop() if len(distinct := set(values)) == 1 else None
