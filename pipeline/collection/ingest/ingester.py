"""Makes offered files part of a collection: identifies them, records them, and describes the new pictures."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Literal

from pictier.pipeline.collection.ingest.previews import is_nearest_to, keep_previews
from pictier.pipeline.collection.ingest.reconcile import Reconciled, Reconciler
from pictier.pipeline.collection.ingest.scanned_files import MAX_FILES, ScannedFiles
from pictier.pipeline.collection.ingest.watched_folders import WatchedFolders
from pictier.pipeline.collection.labels.editing import give_labels, give_splits_and_groups
from pictier.pipeline.collection.storage.database import BATCH_ROWS, Subset
from pictier.pipeline.collection.storage.scan_table import ScannedFile
from pictier.pipeline.collection.storage.schema import TRY_AGAIN, PictureRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.images import Skipped, Source, check_image_count, tell_of_skipped
from pictier.pipeline.model.extractor import Embedder, FileFeatures, hash_images
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.runner import Runner
from pictier.pipeline.runtime.stamps import holds
from pictier.stages.arrays import Ids, blocks
from pictier.stages.errors import PictierError
from pictier.stages.index.embeddings import Embeddings


class Ingester:
    """`make_embedder` is called only if there is something to describe."""

    def __init__(
        self,
        snapshot: Snapshot,
        scan: ScannedFiles,
        watched: WatchedFolders,
        runner: Runner,
        make_embedder: Callable[[], Embedder],
    ) -> None:
        self.snapshot, self.scan, self.watched, self.runner = snapshot, scan, watched, runner
        self._make_embedder = make_embedder

    @cached_property
    def embedder(self) -> Embedder:
        return self._make_embedder()

    def forget_left_out(self, folders: Sequence[str], retries: bool) -> None:
        """What is gone, and what each search of these folders finds anew. `retries` reads all again."""
        left_out, table = self.snapshot.catalogue.left_out, self.scan.table
        left_out.drop([row for row in left_out.skipped_or_exported() if not os.path.lexists(row.path)])
        for folder in folders:
            left_out.drop(left_out.skipped_unread_under(folder))
        if retries:
            left_out.put([row._replace(stamp=None) for row in table.scanned_left_out("skipped")])
        left_out.drop(table.no_longer_exported())

    def identify_all(self) -> None:
        """For a build, which describes every file, and so hashes it on the way."""
        self._read(self.scan.table.everything())

    def identify_changes(self) -> None:
        """Hashes what is new or has changed, and decodes it only if its content is unknown."""
        for batch in self.scan.table.to_hash().batches():
            hashed = hash_images(self.runner, [Source.of_file(scanned.path) for scanned in batch])
            self._note(batch, [features for _, features in hashed])
        self._read(self.scan.table.to_describe())

    def _read(self, files: Subset[ScannedFile]) -> None:
        if count := files.count():
            with self.embedder.showing_progress(count):
                for batch in files.batches():
                    sources = [Source.of_file(scanned.path, scanned.stamp) for scanned in batch]
                    self._note(batch, self.embedder.read(sources))

    def _note(self, batch: list[ScannedFile], found: list[FileFeatures]) -> None:
        noted = (
            scanned._replace(
                digest=seen.digest, reason=seen.reason, stamp=TRY_AGAIN if seen.may_pass else scanned.stamp
            )
            for scanned, seen in zip(batch, found, strict=True)
        )
        self.scan.table.change(noted, "digest", "reason", "stamp")
        keep_previews(self.snapshot, ((seen.digest, seen.preview) for seen in found if not seen.reason))

    def record(self, deleted: Sequence[int], command: Literal["build", "add", "sync"]) -> Reconciled:
        catalogue, scan = self.snapshot.catalogue, self.scan
        for note in [*scan.notes, *self.watched.notes]:
            self.runner.tell(note)
        has_an_image = scan.table.find("reason", "") is not None
        is_build = command == "build"
        resembles = (
            (lambda *_: False) if is_build else partial(is_nearest_to, self.snapshot, lambda: self.embedder)
        )
        outcome = Reconciler(self.snapshot, scan.table, self.watched, resembles, command == "add").run(
            deleted, is_build
        )
        unseen = [row for row in scan.skipped_rows() if not catalogue.files.find("path", row.path)]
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
        for batch in self.scan.table.with_split_or_group().batches():
            found = (
                (files.find("path", scanned.path), scanned.split, scanned.group_name) for scanned in batch
            )
            give_splits_and_groups(
                self.snapshot, [(file, split, group) for file, split, group in found if file]
            )

    def _give_table_labels(self, can_be_undone: bool) -> int:
        files, labelled = self.snapshot.catalogue.files, self.scan.table.with_table_label()
        labels = [
            (file, scanned.table_label) for scanned in labelled if (file := files.find("path", scanned.path))
        ]
        given = give_labels(self.snapshot, labels, "csv", overrules_people=False, can_be_undone=can_be_undone)
        if given.kept:
            self.runner.tell(
                f"Kept the label that you gave {counted(given.kept, 'image')}. label --from overrules it."
            )
        return given.changed


def described(
    snapshot: Snapshot, embedder: Embedder, ids: Ids
) -> Iterator[tuple[list[PictureRow], Embeddings]]:
    """These pictures, in batches. Their files have mostly been read just now, and come from the cache."""
    with embedder.showing_progress(len(ids)):
        for part in blocks(len(ids), BATCH_ROWS):
            pictures = snapshot.catalogue.pictures.with_keys(ids[part].tolist())
            files = readable_files(snapshot, pictures)
            if len(files) < len(pictures):
                raise PictierError("Files changed while they were being read. Run again.")
            found = embedder.read(files)
            for picture, file, seen in zip(pictures, files, found, strict=True):
                if seen.reason or seen.digest != picture.digest:
                    raise PictierError(
                        f"{file.item.name} can no longer be read: {seen.reason or 'it has changed'}. Run again."
                    )
            yield pictures, embedder.embeddings([file.item.name for file in files], found)
    embedder.tell_of_blanks()
    snapshot.state.settings.loading = embedder.loading


def readable_files(snapshot: Snapshot, pictures: Sequence[PictureRow]) -> list[Source]:
    """One for each picture that has a file in reach which still holds it."""
    digests, found = {picture.id: picture.digest for picture in pictures}, {}
    for file in snapshot.catalogue.files.among("picture", list(digests)):
        if file.picture not in found and holds(file.path, digests[file.picture], file.stamp):
            found[file.picture] = Source.of_file(file.path, file.stamp)
    return [found[picture] for picture in digests if picture in found]
