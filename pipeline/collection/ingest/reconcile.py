"""Brings the catalogue's files and pictures in line with what is on disk, by the rules of `identity`."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from pictier.pipeline.collection.ingest.identity import (
    Edits,
    MovedPictures,
    Resemblance,
    is_wanted,
    same_files,
)
from pictier.pipeline.collection.ingest.links import skip_other_names
from pictier.pipeline.collection.ingest.watched_folders import WatchedFolders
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
from pictier.pipeline.datasets.images import Skipped
from pictier.stages.arrays import batched

_MOST_TRIED_AT_A_PATH = 3  # of the pictures that it held, the latest first


@dataclass
class Reconciled:
    # Files, by what happened to them: new, copied, changed, moved, deleted, relabelled or exported.
    counts: Counter[str] = field(default_factory=Counter)
    skipped: list[Skipped] = field(default_factory=list)
    undescribed: set[int] = field(default_factory=set)  # pictures that are new or have come back
    orphans: list[int] = field(default_factory=list)  # pictures that may have no file now


class Reconciler:
    """Files that no longer hold their picture depart. Then each offered file without a row arrives.

    With `brings_back`, as for `add`, a removed file that is offered comes in again.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        scan: ScanTable,
        watched: WatchedFolders,
        resembles: Resemblance,
        brings_back: bool,
    ) -> None:
        self.snapshot, self.watched, self._brings_back = snapshot, watched, brings_back
        self.state, self.catalogue = snapshot.state, snapshot.catalogue
        self.files, self.former = self.catalogue.files, self.catalogue.former_files
        self.pictures, self.scan = self.catalogue.pictures, scan
        self.outcome, self._edits = Reconciled(), Edits(self.catalogue, resembles)
        self._now = self.state.revision  # the `left_at` of the files that depart in this run

    def run(self, deleted: Sequence[int], is_build: bool) -> Reconciled:
        """A build also reads every label from its folder again."""
        self.scan.index_digests()
        for ids in batched(deleted, BATCH_ROWS):
            self._depart(self.files.with_keys(ids))
        self._compare_recorded(is_build)
        self._depart_from_elsewhere()
        self.outcome.skipped += skip_other_names(self.snapshot, self.scan)
        if not is_build:
            for scanned in self.scan.exported_arrivals(known_only=True):
                self._leave_out_exported(scanned)
        if not self.former.is_empty():
            self._follow_edits()
            self._follow_moves()
            self._follow_moved_edits()
        for scanned in self.scan.originals():
            self._arrive(scanned)
        for scanned in self.scan.exported_arrivals():
            picture = self.pictures.find("digest", scanned.digest)
            is_copy = picture and (
                self.files.find("picture", picture.id) or self.former.has_removed(picture.id)
            )
            self._leave_out_exported(scanned) if is_copy else self._arrive(scanned)
        self.outcome.counts["deleted"] = self.former.count_deleted(self._now)
        return self.outcome

    def _compare_recorded(self, is_build: bool) -> None:
        """Offers that were looked into, or that may bring a label, with the rows of their paths."""
        for scanned in self.scan.to_compare():
            if file := self.files.find("path", scanned.path):
                # A build needs to describe it again, so it must be readable.
                if self._is_in_doubt(file, scanned) or (scanned.reason and is_build):
                    self._depart([file])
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
        folder = self.watched.following(file.path)
        return file.label is None or (folder is not None and folder.kind == "built")

    def _is_in_doubt(self, file: FileRow, scanned: ScannedFile) -> bool:
        """It has other content, or it was written and may now be an identical file, or a link to one."""
        if scanned.digest is None or scanned.digest != self.pictures[file.picture].digest:
            return scanned.digest is not None
        return file.stamp != scanned.stamp and (
            self.files.has_identical(file)
            or self.scan.has_identical(scanned)
            or self.former.find("picture", file.picture) is not None
        )

    def _depart_from_elsewhere(self) -> None:
        """The old files of pictures that have turned up, wherever they were.

        A folder that is away has moved only if most of it has turned up, in the same order of subfolders.
        """

        @lru_cache(1)
        def endings(digest: str) -> set[str]:
            paths = (arrival.path for arrival in self.scan.originals_with(digest))
            return {path[n:] for path in paths for n, letter in enumerate(path) if letter == os.sep}

        deleted, turned_up = [], defaultdict[str, list[int]](list)
        for file, picture in self.scan.files_like_arrivals():
            if self.watched.is_deleted(file.path):
                deleted.append(file.id)
            elif not os.path.lexists(file.path) and (
                folder := self.watched.absent_above(os.path.split(file.path)[0])
            ):
                turned_up[folder] += [file.id] * (file.path[len(folder) :] in endings(picture.digest))
        moved = {
            folder: ids for folder, ids in turned_up.items() if 2 * len(ids) > self.files.count_under(folder)
        }
        for ids in (ids for all_ids in (deleted, *moved.values()) for ids in batched(all_ids, BATCH_ROWS)):
            self._depart(self.files.with_keys(ids))
        gone = [
            row
            for row in self.scan.removed_like_arrivals()
            if self.watched.is_deleted(row.path)
            or self.watched.absent_above(os.path.split(row.path)[0]) in moved
        ]
        self.former.change([row._replace(left_at=self._now) for row in gone], "left_at")

    def _depart(self, files: Sequence[FileRow]) -> None:
        self.files.drop(files)
        self.former.put(FormerFileRow.of(file, left_at=self._now) for file in files)
        self.outcome.orphans += [file.picture for file in files]

    def _follow_edits(self) -> None:
        """Other content at a path that held a picture, unless that content has just moved there."""
        unmoved: dict[int, int] = {}  # how many of a picture's files that just left have not turned up
        for scanned in self.scan.possible_edits(self._now):
            if not (row := self._edited_into(scanned)):
                continue
            earlier, has_just_left = self.pictures[row.picture], row.left_at == self._now
            if earlier.id not in unmoved:
                gone = self.former.count_gone(earlier.id, self._now)
                unmoved[earlier.id] = gone - self.scan.count_originals_with(earlier.digest)
            unmoved[earlier.id] -= has_just_left
            self._edits.hand_on(earlier, self._picture_of(scanned))
            # An original that was moved aside for its edit keeps the decisions.
            self._arrive(scanned, None if has_just_left and unmoved[earlier.id] < 0 else row)

    def _edited_into(self, scanned: ScannedFile) -> FormerFileRow | None:
        """The former file at its path whose picture it shows. Only one with work to hand on counts."""
        for row in self.former.latest_at(scanned.path, _MOST_TRIED_AT_A_PATH):
            earlier = self.pictures[row.picture]
            has_work = row.has_work or earlier.source or earlier.pin or self.catalogue.history.last_id()
            if has_work and self._edits.is_edit(earlier, str(scanned.digest), scanned.path):
                return row
        return None

    def _follow_moves(self) -> None:
        for _, arrivals in self.scan.possible_moves():
            self._arrive_as_files_of(self._picture_of(arrivals[0]), arrivals)

    def _follow_moved_edits(self) -> None:
        """Unknown content that has the pixels of a file that is gone, or shows one that has just gone."""
        if not self.scan.has_new_content():
            return
        just_left = ((row, self.pictures[row.picture]) for row in self.former.gone_at(self._now))
        moved = MovedPictures(
            self._edits, ((row.path, own) for row, own in just_left if row.has_work or own.source or own.pin)
        )
        for digest, arrivals in self.scan.new_content():
            gone = [picture for picture in self._edits.with_pixels_of(digest) if self._has_left(picture)]
            earlier = self._one_of(gone, arrivals) if gone else moved.original_of(digest, arrivals[0].path)
            if earlier:
                self._edits.hand_on(earlier, self._picture_of(arrivals[0]))
                old, new = self._edits.preview(earlier.digest), self._edits.preview(digest)
                # A better version must not be discarded for a worse one that it replaces.
                if old and new and old.has_size_of(new):
                    self._arrive_as_files_of(earlier, arrivals)

    def _one_of(self, pictures: list[PictureRow], arrivals: list[ScannedFile]) -> PictureRow | None:
        """Of pictures with equal pixels, the one whose file is among the offers, if that can be told."""
        if len(pictures) == 1:
            return pictures[0]
        gone = self.former.gone_among([picture.id for picture in pictures])
        pairs = same_files([scanned.path for scanned in arrivals], gone, [], self._now)
        return next((self.pictures[row.picture] for row in pairs.values()), None)

    def _has_left(self, picture: PictureRow) -> bool:
        """One of its files has just gone, or all went earlier."""
        return self.former.has_gone(picture.id, self._now) or (
            self.former.has_gone(picture.id) and not self.files.find("picture", picture.id)
        )

    def _arrive_as_files_of(self, picture: PictureRow, arrivals: list[ScannedFile]) -> None:
        """Each is one of the picture's former files, or else a new one."""
        former = self.former.of_picture(picture.id)
        staying = self.catalogue.files.of_picture(picture.id)
        gone = [row for row in former if row.left_at is not None]
        rivals = [file.path for file in staying] + [row.path for row in former if row.left_at is None]
        pairs = same_files([scanned.path for scanned in arrivals], gone, rivals, self._now)
        taken = {row.id for row in pairs.values()}
        unclaimed = [row for row in gone if row.id not in taken and row.left_at == self._now]
        # Identical files can't be told apart for sure. So a wanted one is never lost for one that is not.
        remaining = [*pairs.values(), *map(FormerFileRow.of, staying)]
        is_leaving = len(pairs) == len(arrivals) and not any(map(is_wanted, remaining))
        if is_leaving and (wanted := next(filter(is_wanted, unclaimed), None)):
            pairs[arrivals[0].path] = wanted
        # A table's word holds for any of them if it held for all.
        split, group = (_agreed(getattr(row, name) for row in unclaimed) for name in ("split", "group_name"))
        for scanned in arrivals:
            if scanned.path not in pairs:
                scanned = scanned._replace(
                    split=scanned.split or split, group_name=scanned.group_name or group
                )
            self._arrive(scanned, pairs.get(scanned.path))

    def _picture_of(self, scanned: ScannedFile) -> PictureRow:
        assert scanned.digest
        if not (picture := self.pictures.find("digest", scanned.digest)):
            self.pictures.put([picture := PictureRow(self.state.next_picture, scanned.digest)])
            self.state.next_picture += 1
        return picture

    def _arrive(self, scanned: ScannedFile, before: FormerFileRow | None = None) -> None:
        """As the file that it was `before`, or as a new one."""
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
        if before and before.is_removed and not self._brings_back:
            self.former.put([FormerFileRow.of(file, is_removed=True)])
            self.scan.drop([scanned])
            self.outcome.orphans += [before.picture, picture.id]
            return
        self.former.drop([before] if before else [])
        self.files.put([with_folder_label(file, scanned.folder_label) if scanned.folder_label else file])
        self.outcome.undescribed.update([picture.id] if picture.slot is None else [])
        self.outcome.counts[self._what_happened(scanned, picture, before)] += 1

    def _what_happened(self, scanned: ScannedFile, picture: PictureRow, before: FormerFileRow | None) -> str:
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


def _agreed(values: Iterable[str | None]) -> str | None:
    return distinct.pop() if len(distinct := set(values)) == 1 else None
