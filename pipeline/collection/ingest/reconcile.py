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
from pictier.pipeline.collection.ingest.scanned_files import (
    ARRIVING,
    ITS_PICTURE,
    RECORDED,
    ScannedFile,
    ScannedFiles,
)
from pictier.pipeline.collection.ingest.watched_folders import WatchedFolders
from pictier.pipeline.collection.storage.catalogue import BATCH_ROWS, under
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

# Conditions on offers.
_KNOWN = "EXISTS (SELECT 1 FROM pictures WHERE pictures.digest = offers.digest)"
_ITS_FORMER_FILES = f"SELECT 1 FROM former_files WHERE picture = {ITS_PICTURE} AND left_at NOTNULL"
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
        scanned: ScannedFiles,
        watched: WatchedFolders,
        resembles: Resemblance,
        brings_back: bool,
    ) -> None:
        self.snapshot, self.watched, self._brings_back = snapshot, watched, brings_back
        self.state, self.catalogue = snapshot.state, snapshot.catalogue
        self.files, self.former = self.catalogue.files, self.catalogue.former_files
        self.pictures, self.scanned = self.catalogue.pictures, scanned
        self.outcome, self._edits = Reconciled(), Edits(self.catalogue, resembles)
        self._now = self.state.revision  # the `left_at` of the files that depart in this run

    def run(self, deleted: Sequence[int], is_build: bool) -> Reconciled:
        """A build also reads every label from its folder again."""
        self.catalogue.database.execute("CREATE INDEX offers_by_digest ON offers (digest, stamp)")
        for ids in batched(deleted, BATCH_ROWS):
            self._depart(self.files.with_keys(ids))
        self._compare_recorded(is_build)
        self._depart_from_elsewhere()
        self.outcome.skipped += skip_other_names(self.snapshot, self.scanned)
        if not is_build:
            for offer in self.scanned.arrivals(f"is_exported AND {_KNOWN}"):
                self._leave_out_exported(offer)
        if any(self.former.select("LIMIT 1")):
            self._follow_edits()
            self._follow_moves()
            self._follow_moved_edits()
        for offer in self.scanned.arrivals("NOT is_exported"):
            self._arrive(offer)
        for offer in self.scanned.arrivals("is_exported"):
            picture = self.pictures.find("digest", offer.digest)
            is_copy = picture and (self.files.find("picture", picture.id) or self._is_removed(picture))
            self._leave_out_exported(offer) if is_copy else self._arrive(offer)
        is_deleted = "left_at = ? AND NOT is_removed AND path NOT IN (SELECT path FROM files)"
        self.outcome.counts["deleted"] = self.former.count(is_deleted, self._now)
        return self.outcome

    def _compare_recorded(self, is_build: bool) -> None:
        """Offers that were looked into, or that may bring a label, with the rows of their paths."""
        same_path = "SELECT 1 FROM files WHERE files.path = offers.path"
        relabels = f"folder_label NOTNULL AND EXISTS ({same_path} AND files.label IS NOT folder_label)"
        condition = f"reason != '' OR (digest NOTNULL AND {RECORDED}) OR ({relabels})"
        for offer in (offer for batch in self.scanned.table.batches(condition) for offer in batch):
            if file := self.files.find("path", offer.path):
                # A build needs to describe it again, so it must be readable.
                if self._is_in_doubt(file, offer) or (offer.reason and is_build):
                    self._depart([file])
                    self.scanned.table.change([offer._replace(held=file.picture)], "held")
                else:
                    is_read_again = is_build or (offer.folder_label and self._follows_its_folder(file))
                    now = with_folder_label(file, offer.folder_label) if is_read_again else file
                    self.outcome.counts["relabelled"] += now != file
                    self.files.put([now._replace(stamp=offer.stamp) if offer.digest else now])
            if offer.reason:
                self.outcome.skipped.append(Skipped(offer.path, offer.reason))
                if not self.files.find("path", offer.path):
                    self.catalogue.left_out.put(
                        [LeftOutRow(offer.path, "skipped", offer.reason, offer.stamp)]
                    )

    def _follows_its_folder(self, file: FileRow) -> bool:
        """In the build's folder, a label is what a fresh build would give. Elsewhere the first one stays."""
        home = self.watched.following(file.path)
        return file.label is None or (home is not None and home.kind == "built")

    def _is_in_doubt(self, file: FileRow, offer: ScannedFile) -> bool:
        """It has other content, or it was written and may now be an identical file, or a link to one."""
        if offer.digest is None or offer.digest != self.pictures[file.picture].digest:
            return offer.digest is not None
        return file.stamp != offer.stamp and (
            any(self.files.select("WHERE picture = ? AND id != ? LIMIT 1", file.picture, file.id))
            or any(self.scanned.table.select("WHERE digest = ? AND id != ? LIMIT 1", offer.digest, offer.id))
            or self.former.find("picture", file.picture) is not None
        )

    def _depart_from_elsewhere(self) -> None:
        """The old files of pictures that have turned up, wherever they were.

        A folder that is away has moved only if most of it has turned up, in the same order of subfolders.
        """
        digests = f"SELECT digest FROM offers WHERE {ARRIVING}"
        checksums = f"SELECT checksum FROM previews WHERE digest IN ({digests})"
        retagged = f"SELECT digest FROM previews WHERE checksum IN ({checksums})"
        arriving = f"picture IN (SELECT id FROM pictures WHERE digest IN ({digests} UNION {retagged}))"

        @lru_cache(1)
        def endings(digest: str) -> set[str]:
            scanned = self.scanned.table.select(
                f"WHERE digest = ? AND NOT is_exported AND {ARRIVING}", digest
            )
            return {own.path[n:] for own in scanned for n, letter in enumerate(own.path) if letter == os.sep}

        deleted, turned_up = [], defaultdict[str, list[int]](list)
        for file, picture in self.catalogue.entries(f"WHERE files.{arriving} ORDER BY files.picture"):
            if self.watched.is_deleted(file.path):
                deleted.append(file.id)
            elif not os.path.lexists(file.path) and (
                home := self.watched.absent_above(os.path.split(file.path)[0])
            ):
                turned_up[home] += [file.id] * (file.path[len(home) :] in endings(picture.digest))
        moved = {
            home: ids for home, ids in turned_up.items() if 2 * len(ids) > self.files.count(*under(home))
        }
        for ids in (ids for all_ids in (deleted, *moved.values()) for ids in batched(all_ids, BATCH_ROWS)):
            self._depart(self.files.with_keys(ids))
        removed = self.former.select(f"WHERE left_at IS NULL AND {arriving}")
        gone = [
            row
            for row in removed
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
        is_back = (
            f"EXISTS ({_ITS_FORMER_FILES} AND (left_at = {self._now} OR former_files.path = offers.path))"
        )
        was_held = "EXISTS (SELECT 1 FROM former_files WHERE former_files.path = offers.path)"
        unmoved: dict[int, int] = {}  # how many of a picture's files that just left have not turned up
        for offer in self.scanned.arrivals(f"NOT is_exported AND {was_held} AND NOT {is_back}"):
            if not (row := self._edited_into(offer)):
                continue
            earlier, has_just_left = self.pictures[row.picture], row.left_at == self._now
            if earlier.id not in unmoved:
                left = self.former.count("picture = ? AND left_at = ?", earlier.id, self._now)
                found = self.scanned.table.count(
                    f"digest = ? AND NOT is_exported AND {ARRIVING}", earlier.digest
                )
                unmoved[earlier.id] = left - found
            unmoved[earlier.id] -= has_just_left
            self._edits.hand_on(earlier, self._picture_of(offer))
            # An original that was moved aside for its edit keeps the decisions.
            self._arrive(offer, None if has_just_left and unmoved[earlier.id] < 0 else row)

    def _edited_into(self, offer: ScannedFile) -> FormerFileRow | None:
        """The former file at its path whose picture it shows. Only one with work to hand on counts."""
        latest = f"WHERE path = ? ORDER BY left_at DESC LIMIT {_MOST_TRIED_AT_A_PATH}"
        for row in list(self.former.select(latest, os.fsencode(offer.path))):
            earlier = self.pictures[row.picture]
            has_work = row.has_work or earlier.source or earlier.pin or self.catalogue.history.last_id()
            if has_work and self._edits.is_edit(earlier, str(offer.digest), offer.path):
                return row
        return None

    def _follow_moves(self) -> None:
        for _, scanned in self.scanned.arrivals_by_content(
            f"NOT is_exported AND EXISTS ({_ITS_FORMER_FILES})"
        ):
            self._arrive_as_files_of(self._picture_of(scanned[0]), scanned)

    def _follow_moved_edits(self) -> None:
        """Unknown content that has the pixels of a file that is gone, or shows one that has just gone."""
        if not any(
            self.scanned.table.select(f"WHERE NOT is_exported AND NOT {_KNOWN} AND {ARRIVING} LIMIT 1")
        ):
            return
        just_left = (
            (row, self.pictures[row.picture]) for row in self.former.select("WHERE left_at = ?", self._now)
        )
        moved = MovedPictures(
            self._edits, ((row.path, own) for row, own in just_left if row.has_work or own.source or own.pin)
        )
        for digest, scanned in self.scanned.arrivals_by_content(f"NOT is_exported AND NOT {_KNOWN}"):
            gone = [picture for picture in self._edits.with_pixels_of(digest) if self._has_left(picture)]
            earlier = self._one_of(gone, scanned) if gone else moved.original_of(digest, scanned[0].path)
            if earlier:
                self._edits.hand_on(earlier, self._picture_of(scanned[0]))
                old, new = self._edits.preview(earlier.digest), self._edits.preview(digest)
                # A better version must not be discarded for a worse one that it replaces.
                if old and new and old.has_size_of(new):
                    self._arrive_as_files_of(earlier, scanned)

    def _one_of(self, pictures: list[PictureRow], scanned: list[ScannedFile]) -> PictureRow | None:
        """Of pictures with equal pixels, the one whose file is among the offers, if that can be told."""
        if len(pictures) == 1:
            return pictures[0]
        gone = list(self.former.among("picture", [picture.id for picture in pictures], "left_at NOTNULL"))
        pairs = same_files([offer.path for offer in scanned], gone, [], self._now)
        return next((self.pictures[row.picture] for row in pairs.values()), None)

    def _has_left(self, picture: PictureRow) -> bool:
        """One of its files has just gone, or all went earlier."""
        if any(self.former.select("WHERE picture = ? AND left_at = ? LIMIT 1", picture.id, self._now)):
            return True
        has_gone = any(self.former.select("WHERE picture = ? AND left_at NOTNULL LIMIT 1", picture.id))
        return has_gone and not self.files.find("picture", picture.id)

    def _is_removed(self, picture: PictureRow) -> bool:
        return any(self.former.select("WHERE picture = ? AND is_removed LIMIT 1", picture.id))

    def _arrive_as_files_of(self, picture: PictureRow, scanned: list[ScannedFile]) -> None:
        """Each is one of the picture's former files, or else a new one."""
        former = list(self.former.select("WHERE picture = ?", picture.id))
        staying = self.catalogue.files_of(picture.id)
        gone = [row for row in former if row.left_at is not None]
        rivals = [file.path for file in staying] + [row.path for row in former if row.left_at is None]
        pairs = same_files([offer.path for offer in scanned], gone, rivals, self._now)
        taken = {row.id for row in pairs.values()}
        unclaimed = [row for row in gone if row.id not in taken and row.left_at == self._now]
        # Identical files can't be told apart for sure. So a wanted one is never lost for one that is not.
        remaining = [*pairs.values(), *map(FormerFileRow.of, staying)]
        is_leaving = len(pairs) == len(scanned) and not any(map(is_wanted, remaining))
        if is_leaving and (wanted := next(filter(is_wanted, unclaimed), None)):
            pairs[scanned[0].path] = wanted
        # A table's word holds for any of them if it held for all.
        split, group = (_agreed(getattr(row, name) for row in unclaimed) for name in ("split", "group_name"))
        for offer in scanned:
            if offer.path not in pairs:
                offer = offer._replace(split=offer.split or split, group_name=offer.group_name or group)
            self._arrive(offer, pairs.get(offer.path))

    def _picture_of(self, offer: ScannedFile) -> PictureRow:
        assert offer.digest
        if not (picture := self.pictures.find("digest", offer.digest)):
            self.pictures.put([picture := PictureRow(self.state.next_picture, offer.digest)])
            self.state.next_picture += 1
        return picture

    def _arrive(self, offer: ScannedFile, before: FormerFileRow | None = None) -> None:
        """As the file that it was `before`, or as a new one."""
        picture, left_out = self._picture_of(offer), self.catalogue.left_out
        left_out.drop([LeftOutRow(offer.path, "skipped")])
        file = before.file if before else FileRow(self.state.next_file, offer.path, picture.id, None)
        file = file._replace(
            path=offer.path,
            picture=picture.id,
            stamp=offer.stamp,
            split=offer.split or file.split,
            group_name=offer.group_name or file.group_name,
        )
        self.state.next_file += not before
        if before and before.is_removed and not self._brings_back:
            self.former.put([FormerFileRow.of(file, is_removed=True)])
            self.scanned.table.drop([offer])
            self.outcome.orphans += [before.picture, picture.id]
            return
        self.former.drop([before] if before else [])
        self.files.put([with_folder_label(file, offer.folder_label) if offer.folder_label else file])
        self.outcome.undescribed.update([picture.id] if picture.slot is None else [])
        self.outcome.counts[self._what_happened(offer, picture, before)] += 1

    def _what_happened(self, offer: ScannedFile, picture: PictureRow, before: FormerFileRow | None) -> str:
        has_just_left = before is not None and before.left_at == self._now and not before.is_removed
        if offer.held == picture.id:
            return "nothing"
        if before and has_just_left and before.picture == picture.id:
            return "moved"
        if has_just_left or offer.held is not None:
            return "changed"
        return "new" if picture.slot is None else "copied"

    def _leave_out_exported(self, offer: ScannedFile) -> None:
        self.catalogue.left_out.put([LeftOutRow(offer.path, "exported")])
        self.outcome.counts["exported"] += 1


def _agreed(values: Iterable[str | None]) -> str | None:
    return distinct.pop() if len(distinct := set(values)) == 1 else None
