"""Makes offered files part of a collection: identifies them, records them, and describes the new pictures."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Literal

from pictier.pipeline.collection.descriptions import Descriptions
from pictier.pipeline.collection.ingest.one_pass import Seen
from pictier.pipeline.collection.ingest.previews import is_nearest_to, keep_previews
from pictier.pipeline.collection.ingest.reader import Reader, Stamped, hashed
from pictier.pipeline.collection.ingest.reconcile import Reconciled, Reconciler
from pictier.pipeline.collection.ingest.scanned_files import ITS_PICTURE, MAX_FILES, ScannedFile, ScannedFiles
from pictier.pipeline.collection.ingest.watched_folders import WatchedFolders
from pictier.pipeline.collection.labels.editing import give_labels, give_splits_and_groups
from pictier.pipeline.collection.storage.catalogue import BATCH_ROWS, under
from pictier.pipeline.collection.storage.schema import TRY_AGAIN, PictureRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.storage.stamps import holds
from pictier.pipeline.datasets.images import Skipped, check_image_count, tell_of_skipped
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Ids, blocks
from pictier.stages.errors import PictierError

# An offer is settled if its file is recorded or skipped as it now is, or is an exported copy.
_UNSETTLED = """
NOT EXISTS (SELECT 1 FROM files WHERE files.path = offers.path AND files.stamp = offers.stamp)
AND NOT EXISTS (
    SELECT 1 FROM left_out WHERE left_out.path = offers.path
    AND (left_out.stamp = offers.stamp OR kind = 'exported')
)
"""
_UNKNOWN = f"""
digest IS NOT NULL
AND NOT EXISTS (SELECT 1 FROM pictures WHERE pictures.digest = offers.digest AND slot IS NOT NULL)
AND NOT EXISTS (
    SELECT 1 FROM former_files
    WHERE former_files.path = offers.path AND is_removed AND picture = {ITS_PICTURE}
)
"""


class Ingester:
    """`make_reader` is called only if there is something to describe."""

    def __init__(
        self,
        snapshot: Snapshot,
        scanned: ScannedFiles,
        watched: WatchedFolders,
        runner: Runner,
        make_reader: Callable[[], Reader],
    ) -> None:
        self.snapshot, self.scanned, self.watched, self.runner = snapshot, scanned, watched, runner
        self._make_reader = make_reader

    @cached_property
    def reader(self) -> Reader:
        return self._make_reader()

    def forget_left_out(self, folders: Sequence[str], retries: bool) -> None:
        """What is gone, and what each search of these folders finds anew. `retries` reads all again."""
        left_out, offered = self.snapshot.catalogue.left_out, "path IN (SELECT path FROM offers)"
        left_out.drop(
            [row for row in left_out.select("WHERE kind != 'removed'") if not os.path.lexists(row.path)]
        )
        for condition, *bounds in map(under, folders):
            left_out.drop(
                list(left_out.select(f"WHERE {condition} AND kind = 'skipped' AND stamp IS NULL", *bounds))
            )
        if retries:
            left_out.put(
                [row._replace(stamp=None) for row in left_out.select(f"WHERE kind = 'skipped' AND {offered}")]
            )
        named = "path IN (SELECT path FROM offers WHERE NOT is_exported)"
        left_out.drop(list(left_out.select(f"WHERE kind = 'exported' AND {named}")))

    def identify_all(self) -> None:
        """For a build, which describes every file, and so hashes it on the way."""
        self._read("1")

    def identify_changes(self) -> None:
        """Hashes what is new or has changed, and decodes it only if its content is unknown."""
        for batch in self.scanned.table.batches(_UNSETTLED):
            self._note(batch, hashed(self.runner, [offer.path for offer in batch]))
        self._read(_UNKNOWN)

    def _read(self, condition: str) -> None:
        if count := self.scanned.table.count(condition):
            with self.reader.showing_progress(count):
                for batch in self.scanned.table.batches(condition):
                    self._note(batch, self.reader.read([Stamped(offer.path, offer.stamp) for offer in batch]))

    def _note(self, scanned: list[ScannedFile], found: list[Seen]) -> None:
        noted = (
            offer._replace(
                digest=seen.digest, reason=seen.reason, stamp=TRY_AGAIN if seen.may_pass else offer.stamp
            )
            for offer, seen in zip(scanned, found, strict=True)
        )
        self.scanned.table.change(noted, "digest", "reason", "stamp")
        keep_previews(self.snapshot, ((seen.digest, seen.preview) for seen in found if not seen.reason))

    def record(self, deleted: Sequence[int], command: Literal["build", "add", "sync"]) -> Reconciled:
        catalogue, scanned = self.snapshot.catalogue, self.scanned
        for note in [*scanned.notes, *self.watched.notes]:
            self.runner.tell(note)
        has_an_image = scanned.table.find("reason", "") is not None
        is_build = command == "build"
        resembles = (
            (lambda *_: False) if is_build else partial(is_nearest_to, self.snapshot, lambda: self.reader)
        )
        outcome = Reconciler(self.snapshot, scanned, self.watched, resembles, command == "add").run(
            deleted, is_build
        )
        unseen = [row for row in scanned.skipped_rows() if not catalogue.files.find("path", row.path)]
        catalogue.left_out.put(unseen)
        reasons = dict(outcome.skipped) | {row.path: row.reason for row in unseen}
        outcome.skipped = sorted(map(Skipped._make, reasons.items()))
        tell_of_skipped(self.runner, outcome.skipped, has_an_image or command == "sync")
        if exported := outcome.counts["exported"]:
            self.runner.tell(f"Left out {counted(exported, 'copy', 'copies')} made by pictier export.")
        if self.snapshot.state.next_file > MAX_FILES:
            check_image_count(catalogue.files.count(), MAX_FILES)
        outcome.counts["relabelled"] += self._give_table_labels(can_be_undone=not is_build)
        self._give_splits_and_groups()
        if outcome.orphans:
            self.watched.forget_empty()
        self.watched.save()
        return outcome

    def _give_splits_and_groups(self) -> None:
        files = self.snapshot.catalogue.files
        for scanned in self.scanned.table.batches("split NOTNULL OR group_name NOTNULL"):
            found = ((files.find("path", offer.path), offer.split, offer.group_name) for offer in scanned)
            give_splits_and_groups(
                self.snapshot, [(file, split, group) for file, split, group in found if file]
            )

    def _give_table_labels(self, can_be_undone: bool) -> int:
        files, labelled = (
            self.snapshot.catalogue.files,
            self.scanned.table.select("WHERE table_label IS NOT NULL"),
        )
        labels = [(file, offer.table_label) for offer in labelled if (file := files.find("path", offer.path))]
        given = give_labels(self.snapshot, labels, "csv", overrules_people=False, can_be_undone=can_be_undone)
        if given.kept:
            self.runner.tell(
                f"Kept the label that you gave {counted(given.kept, 'image')}. label --from overrules it."
            )
        return given.changed


def described(
    snapshot: Snapshot, reader: Reader, ids: Ids
) -> Iterator[tuple[list[PictureRow], Descriptions]]:
    """These pictures, in batches. Their files have mostly been read just now, and come from the cache."""
    with reader.showing_progress(len(ids)):
        for part in blocks(len(ids), BATCH_ROWS):
            pictures = snapshot.catalogue.pictures.with_keys(ids[part].tolist())
            files = readable_files(snapshot, pictures)
            if len(files) < len(pictures):
                raise PictierError("Files changed while they were being read. Run again.")
            found = reader.read(files)
            for picture, file, seen in zip(pictures, files, found, strict=True):
                if seen.reason or seen.digest != picture.digest:
                    raise PictierError(
                        f"{file.path} can no longer be read: {seen.reason or 'it has changed'}. Run again."
                    )
            yield pictures, reader.descriptions([file.path for file in files], found)
    reader.tell_of_blanks()
    snapshot.state.settings.loading = reader.loading


def readable_files(snapshot: Snapshot, pictures: Sequence[PictureRow]) -> list[Stamped]:
    """One for each picture that has a file in reach which still holds it."""
    digests, found = {picture.id: picture.digest for picture in pictures}, {}
    for file in snapshot.catalogue.files.among("picture", list(digests)):
        if file.picture not in found and holds(file.path, digests[file.picture], file.stamp):
            found[file.picture] = Stamped(file.path, file.stamp)
    return [found[picture] for picture in digests if picture in found]
