"""Brings the catalogue's files and pictures in line with what is on disk, by content."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import eq
from pathlib import Path

import numpy as np

from pictier.pipeline.collection.edits.decisions import keep_reviews
from pictier.pipeline.collection.intake.homes import Homes
from pictier.pipeline.collection.intake.offers import Offer, Offers
from pictier.pipeline.collection.storage.catalogue import BATCH_ROWS, SealedTable, under
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import FILE_COLUMNS, FileRow, LeftOutRow, PictureRow
from pictier.pipeline.datasets.images import Skipped
from pictier.pipeline.runtime.files import encodable
from pictier.stages.arrays import Ids, batched

_ARRIVING = (
    "digest IS NOT NULL AND reason = '' AND NOT EXISTS (SELECT 1 FROM files WHERE files.path = offers.path)"
)
_KNOWN = "EXISTS (SELECT 1 FROM pictures WHERE pictures.digest = offers.digest)"


@dataclass
class Reconciled:
    # Files, by what happened to them: new, copied, changed, moved, deleted, relabelled or exported.
    counts: Counter[str] = field(default_factory=Counter)
    skipped: list[Skipped] = field(default_factory=list)
    # Pictures that are new, have come back, or still have the vectors from before an edit.
    undescribed: Ids = field(default_factory=lambda: np.empty(0, np.int64))
    bereft: list[int] = field(default_factory=list)  # pictures that have lost a file, and maybe their last


class Reconciler:
    """Files that no longer hold their picture depart. Then each offered file without a row arrives."""

    def __init__(self, contents: Contents, offers: Offers, homes: Homes) -> None:
        self.state, self.catalogue, self.offers, self.homes = (
            contents.state,
            contents.catalogue,
            offers.table,
            homes,
        )
        self.files, self.pictures, self.left_out = (
            self.catalogue.files,
            self.catalogue.pictures,
            self.catalogue.left_out,
        )
        self.catalogue.database.execute(f"CREATE TEMP TABLE departed ({FILE_COLUMNS})")
        self.catalogue.database.execute("CREATE UNIQUE INDEX departed_by_path ON departed (path)")
        self.catalogue.database.execute("CREATE INDEX departed_by_picture ON departed (picture)")
        self.departed = SealedTable(self.catalogue.database, "departed", FileRow)
        self.outcome = Reconciled()
        self._first_new_picture = self.state.next_picture
        self._removed, self._renewed = offers.removed, set[int]()

    def run(self, deleted: Sequence[int], is_build: bool) -> Reconciled:
        """A build also reads every label from its folder again."""
        for ids in batched(deleted, BATCH_ROWS):
            self._depart(self.files.with_keys(ids))
        self._compare_recorded(is_build)
        self._depart_from_elsewhere()
        # Known content first, so that a file in the place of one that has moved is no edit of it.
        if not is_build:
            for offer in self._arrivals(f"is_exported AND {_KNOWN}"):
                self._leave_out_exported(offer)
        for condition in (f"NOT is_exported AND {_KNOWN}", "NOT is_exported"):
            for offer in self._arrivals(condition):
                self._arrive(offer)
        for offer in self._arrivals("is_exported"):
            picture = self.pictures.find("digest", offer.digest)
            is_copy = picture and self.files.find("picture", picture.id)
            self._leave_out_exported(offer) if is_copy else self._arrive(offer)
        keep_reviews(self.catalogue, self.departed.select())
        self.outcome.counts["deleted"] = self.departed.count()
        new = np.arange(self._first_new_picture, self.state.next_picture)
        self.outcome.undescribed = np.union1d(np.array(list(self._renewed), np.int64), new)
        return self.outcome

    def _compare_recorded(self, is_build: bool) -> None:
        """Offers that were looked into, or that may bring a label, with the rows of their paths."""
        unlabelled = "EXISTS (SELECT 1 FROM files WHERE files.path = offers.path AND files.label IS NULL)"
        recorded = "EXISTS (SELECT 1 FROM files WHERE files.path = offers.path)"
        condition = (
            f"reason != '' OR (digest NOTNULL AND {recorded}) OR (folder_label NOTNULL AND {unlabelled})"
        )
        for offer in (offer for batch in self.offers.batches(condition) for offer in batch):
            file = self.files.find("path", offer.path)
            held = self.pictures[file.picture].digest if file else None
            if file and offer.digest not in (None, held):
                self._depart([file])
            elif file and not (offer.reason and is_build):
                takes_label = file.source != "csv" and (is_build or file.label is None)
                now = _labelled(file, offer.folder_label) if takes_label else file
                self.outcome.counts["relabelled"] += now != file
                self.files.put([now._replace(stamp=offer.stamp) if offer.digest else now])
            elif file:
                self._depart([file])  # a build needs to describe it again
            if offer.reason:
                self._skip(offer, held)

    def _skip(self, offer: Offer, held: str | None) -> None:
        self.outcome.skipped.append(Skipped(offer.path, offer.reason))
        if not self.files.find("path", offer.path):
            earlier = self.left_out.find("path", offer.path)
            digest = held or (earlier.digest if earlier else None)
            self.left_out.put([LeftOutRow(offer.path, "skipped", offer.reason, offer.stamp, digest)])

    def _depart_from_elsewhere(self) -> None:
        """The old files of pictures that have turned up, wherever they were.

        A folder that is away has moved only if most of it has turned up, in the same order of subfolders.
        """
        twins: dict[str, list[int]] = defaultdict(list)
        arriving = f"SELECT id FROM pictures WHERE digest IN (SELECT digest FROM offers WHERE {_ARRIVING})"
        self.catalogue.database.execute("CREATE INDEX offers_by_digest ON offers (digest)")
        deleted = []
        for file, picture in self.catalogue.entries(f"WHERE files.picture IN ({arriving})"):
            if self.homes.is_deleted(file.path):
                deleted.append(file.id)
            elif not os.path.lexists(file.path) and (
                home := self.homes.absent_above(os.path.split(file.path)[0])
            ):
                ending = file.path[len(home) :]
                same = self.offers.select(
                    f"WHERE digest = ? AND NOT is_exported AND {_ARRIVING}", picture.digest
                )
                twins[home] += [file.id] * any(offer.path.endswith(ending) for offer in same)
        moved = [ids for home, ids in twins.items() if 2 * len(ids) > self.files.count(*under(home))]
        for ids in (ids for all_ids in (deleted, *moved) for ids in batched(all_ids, BATCH_ROWS)):
            self._depart(self.files.with_keys(ids))

    def _depart(self, files: Sequence[FileRow]) -> None:
        self.files.drop(files)
        self.departed.put(files)
        self.outcome.bereft += [file.picture for file in files]

    def _arrivals(self, condition: str) -> Iterator[Offer]:
        waiting = (
            "NOT EXISTS (SELECT 1 FROM left_out WHERE left_out.path = offers.path AND kind != 'skipped')"
        )
        for batch in self.offers.batches(f"{condition} AND {_ARRIVING} AND {waiting}"):
            yield from batch

    def _arrive(self, offer: Offer) -> None:
        assert offer.digest
        picture = self.pictures.find("digest", offer.digest)
        if self._stays_removed(offer) or (picture and self._is_another_name(offer, picture)):
            return
        skipped = self.left_out.find("path", offer.path)
        self.left_out.drop([skipped] if skipped else [])
        before = (
            _likeliest(self.departed.select("WHERE picture = ? LIMIT 100", picture.id), offer.path)
            if picture
            else None
        )
        what = "moved"
        if not before:
            before = self.departed.find("path", offer.path)
            what = "changed" if before else "new"
        if picture is None:
            earlier = (
                self.pictures[before.picture]
                if before
                else skipped and self.pictures.find("digest", skipped.digest)
            )
            picture = self._new_picture(offer.digest, earlier)
        elif picture.slot is None:
            self._renewed.update([picture.id] if picture.id < self._first_new_picture else [])
        elif what == "new":
            what = "copied"
        self.outcome.counts[what] += 1

        review = picture.review if picture.review and not self.files.find("picture", picture.id) else None
        file = FileRow(self.state.next_file, offer.path, picture.id, offer.stamp, review=review)
        if before:
            self.departed.drop([before])
            file = before._replace(path=offer.path, picture=picture.id, stamp=offer.stamp)
        self.state.next_file += not before
        self.files.put(
            [_labelled(file, offer.folder_label) if offer.folder_label and file.source != "csv" else file]
        )

    def _new_picture(self, digest: str, earlier: PictureRow | None) -> PictureRow:
        """The edit of an `earlier` one keeps a person's work on it."""
        if (
            earlier
            and not self.files.find("picture", earlier.id)
            and not self.departed.count("picture = ?", earlier.id) > 1
        ):
            picture = earlier._replace(digest=digest)
            self._renewed.add(picture.id)
        else:
            picture = PictureRow(self.state.next_picture, digest)
            if earlier:
                categories = earlier.categories if earlier.pin else None
                picture = earlier._replace(
                    id=picture.id, digest=digest, slot=None, colours=None, categories=categories
                )
            self.state.next_picture += 1
        self.pictures.put([picture])
        return picture

    def _stays_removed(self, offer: Offer) -> bool:
        """A removed file that has moved."""
        for row in list(self.left_out.select("WHERE kind = 'removed' AND digest = ?", offer.digest)):
            if row.path in self._removed and self.homes.is_deleted(row.path):
                self.left_out.drop([row])
                self.left_out.put([row._replace(path=offer.path)])
                return True
        return False

    def _is_another_name(self, offer: Offer, picture: PictureRow) -> bool:
        """A link is no copy."""
        for file in self.files.select("WHERE picture = ? AND stamp = ? LIMIT 8", picture.id, offer.stamp):
            with suppress(OSError):
                if Path(file.path).stat().st_ino and Path(file.path).samefile(offer.path):
                    reason = encodable(f"another name for {file.path}")
                    self.offers.drop([offer])
                    self.outcome.skipped.append(Skipped(offer.path, reason))
                    self.left_out.put([LeftOutRow(offer.path, "skipped", reason)])
                    self.files.put([file if file.label else _labelled(file, offer.folder_label)])
                    return True
        return False

    def _leave_out_exported(self, offer: Offer) -> None:
        self.left_out.put([LeftOutRow(offer.path, "exported")])
        self.outcome.counts["exported"] += 1


def _labelled(file: FileRow, label: str | None) -> FileRow:
    return file._replace(label=label, source="folder" if label else None)


def _likeliest(files: Iterable[FileRow], path: str) -> FileRow | None:
    """Of a picture's departed files, the one whose path ends most like this one."""
    ending = Path(path).parts[::-1]
    return max(files, key=lambda file: list(map(eq, Path(file.path).parts[::-1], ending)), default=None)
