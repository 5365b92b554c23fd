"""Takes scanned files into a collection: hashes them, records them, and embeds the new pictures."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from pictier.pipeline.collection.ingest.reconcile import Reconciled, Reconciler
from pictier.pipeline.collection.ingest.scanned_files import MAX_FILES, ScannedFiles
from pictier.pipeline.collection.labels.editing import set_labels, set_splits_and_groups
from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.database import BATCH_ROWS, Subset
from pictier.pipeline.collection.storage.scan_table import ScannedFile
from pictier.pipeline.collection.storage.schema import TRY_AGAIN, PictureRow, PreviewRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.watched_folders import WatchedFolders
from pictier.pipeline.datasets.images import Skipped, Source, check_image_count, tell_of_skipped
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.runner import Runner
from pictier.pipeline.runtime.stamps import holds
from pictier.stages.arrays import Ids, blocks
from pictier.stages.errors import PictierError
from pictier.stages.explore.edit_detection import Preview
from pictier.stages.index.embeddings import Embeddings

if TYPE_CHECKING:  # a sync that finds nothing new need not import the models
    from pictier.pipeline.model.extractor import Embedder, FileFeatures

# An edit lies nearer to its original than this share of the distance to the pictures next in line.
# It was chosen on five_domains under the default descriptors, where 0.7 let other photos of a class pass.
_EDIT_DISTANCE, _COMPARED = 0.5, 5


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
        """Drops the left-out rows of files that are gone, or that each scan of these folders finds again.

        With `retries`, files that could not be read are read again, even if they are unchanged.
        """
        left_out, table = self.snapshot.catalogue.left_out, self.scan.table
        left_out.drop([row for row in left_out.skipped_or_exported() if not filesystem.exists(row.path)])
        for folder in folders:
            left_out.drop(left_out.skipped_unread_under(folder))
        if retries:
            left_out.put([row._replace(stamp=None) for row in table.scanned_left_out("skipped")])
        left_out.drop(table.no_longer_exported())

    def identify_all(self) -> None:
        """Hashes and decodes every file, for a build."""
        self._read(self.scan.table.everything())

    def identify_changes(self) -> None:
        """Hashes what is new or has changed, and decodes it only if its content is unknown."""
        for batch in self.scan.table.to_hash().batches():
            from pictier.pipeline.model.extractor import hash_images

            hashed = hash_images(self.runner, [Source.of_file(scanned.path) for scanned in batch])
            self._store_features(batch, [features for _, features in hashed])
        self._read(self.scan.table.to_describe())

    def _read(self, files: Subset[ScannedFile]) -> None:
        if count := files.count():
            with self.embedder.showing_progress(count):
                for batch in files.batches():
                    sources = [Source.of_file(scanned.path, scanned.stamp) for scanned in batch]
                    self._store_features(batch, self.embedder.read(sources))

    def _store_features(self, batch: list[ScannedFile], found: list[FileFeatures]) -> None:
        read = (
            scanned._replace(
                digest=features.digest,
                reason=features.reason,
                stamp=TRY_AGAIN if features.may_pass else scanned.stamp,
            )
            for scanned, features in zip(batch, found, strict=True)
        )
        self.scan.table.change(read, "digest", "reason", "stamp")
        _store_previews(self.snapshot.catalogue, (features for features in found if not features.reason))

    def record(self, deleted: Sequence[int], command: Literal["build", "add", "sync"]) -> Reconciled:
        """Updates the catalogue from the scan, with any tables' labels, and reports what was skipped."""
        catalogue, scan = self.snapshot.catalogue, self.scan
        for note in [*scan.notes, *self.watched.notes]:
            self.runner.tell(note)
        has_an_image = scan.table.find("reason", "") is not None
        is_build = command == "build"
        resembles = (
            (lambda *_: False) if is_build else partial(_is_nearest_to, self.snapshot, lambda: self.embedder)
        )
        outcome = Reconciler(self.snapshot, scan.table, self.watched, resembles, command == "add").run(
            deleted, is_build
        )
        unopened = [row for row in scan.skipped_rows() if not catalogue.files.find("path", row.path)]
        catalogue.left_out.put(unopened)
        reasons = dict(outcome.skipped) | {row.path: row.reason for row in unopened}
        outcome.skipped = sorted(map(Skipped._make, reasons.items()))
        tell_of_skipped(self.runner, outcome.skipped, has_an_image or command == "sync")
        if exported := outcome.counts["exported"]:
            self.runner.tell(f"Left out {counted(exported, 'copy', 'copies')} made by pictier export.")
        if self.snapshot.state.next_file > MAX_FILES:
            check_image_count(catalogue.files.count(), MAX_FILES)
        outcome.counts["relabelled"] += self._set_table_labels(can_be_undone=not is_build)
        self._set_splits_and_groups()
        if outcome.orphans:
            self.watched.forget_empty()
        self.watched.save()
        return outcome

    def _set_splits_and_groups(self) -> None:
        files = self.snapshot.catalogue.files
        for batch in self.scan.table.with_split_or_group().batches():
            found = (
                (files.find("path", scanned.path), scanned.split, scanned.group_name) for scanned in batch
            )
            set_splits_and_groups(
                self.snapshot.catalogue, [(file, split, group) for file, split, group in found if file]
            )

    def _set_table_labels(self, can_be_undone: bool) -> int:
        files, labelled = self.snapshot.catalogue.files, self.scan.table.with_table_label()
        labels = [
            (file, scanned.table_label) for scanned in labelled if (file := files.find("path", scanned.path))
        ]
        given = set_labels(
            self.snapshot.catalogue, labels, "csv", overrules_people=False, can_be_undone=can_be_undone
        )
        if given.kept:
            self.runner.tell(
                f"Kept the label that you gave {counted(given.kept, 'image')}, although the table differs. "
                "Use pictier label --from to replace it."
            )
        return given.changed


def embed_pictures(
    snapshot: Snapshot, embedder: Embedder, ids: Ids
) -> Iterator[tuple[list[PictureRow], Embeddings]]:
    """Embeds the pictures with these ids, in batches. Most were just read, and come from the cache."""
    with embedder.showing_progress(len(ids)):
        for part in blocks(len(ids), BATCH_ROWS):
            pictures = snapshot.catalogue.pictures.with_keys(ids[part].tolist())
            files = readable_files(snapshot.catalogue, pictures)
            if len(files) < len(pictures):
                raise PictierError("Files changed while they were being read. Run again.")
            found = embedder.read(files)
            for picture, file, features in zip(pictures, files, found, strict=True):
                if features.reason or features.digest != picture.digest:
                    reason = features.reason or "it has changed"
                    raise PictierError(f"{file.item.name} can no longer be read: {reason}. Run again.")
            yield pictures, embedder.embeddings([file.item.name for file in files], found)
    embedder.tell_of_blanks()
    snapshot.state.settings.loading = embedder.loading


def readable_files(catalogue: Catalogue, pictures: Sequence[PictureRow]) -> list[Source]:
    """A file for each picture that has one which can be reached and is unchanged."""
    digests, found = {picture.id: picture.digest for picture in pictures}, {}
    for file in catalogue.files.among("picture", list(digests)):
        if file.picture not in found and holds(file.path, digests[file.picture], file.stamp):
            found[file.picture] = Source.of_file(file.path, file.stamp)
    return [found[picture] for picture in digests if picture in found]


def _store_previews(catalogue: Catalogue, found: Iterable[FileFeatures]) -> None:
    """A preview is a small copy of a picture, by which its edits are recognised."""
    catalogue.previews.put(
        PreviewRow(features.digest, Preview(features.preview).checksum, features.preview)
        for features in found
        if features.digest and features.preview
    )


def add_missing_previews(snapshot: Snapshot, runner: Runner) -> None:
    """Formats 1 and 2 kept none, so their files are decoded once more."""
    side = snapshot.state.settings.levels["category"].get("decoded_side")
    for pictures in snapshot.catalogue.pictures.without_previews().batches():
        from pictier.pipeline.model.extractor import Extraction, Inspection, extract_all

        extraction = Extraction(
            snapshot.loading, inspection=Inspection(side, shares_decoding=True, previews=True)
        )
        digests = {picture.id: picture.digest for picture in pictures}
        files = snapshot.catalogue.files.among("picture", list(digests))
        sources = [
            Source.of_file(file.path) for file in files if holds(file.path, digests[file.picture], file.stamp)
        ]
        with runner.progress("Making previews", len(sources)) as progress:
            found = extract_all(runner, extraction, sources, progress)
        _store_previews(snapshot.catalogue, found)  # the next sync tries any failure again


def _is_nearest_to(
    snapshot: Snapshot, embedder: Callable[[], Embedder], picture: PictureRow, path: str
) -> bool:
    """Whether the file's vectors lie far nearer to this picture's than to the others'.

    It recognises the edit of a picture that has no preview, as an earlier format stored it.
    """
    if picture.slot is None or (features := embedder().read([Source.of_file(path)])[0]).reason:
        return False
    query = embedder().embeddings([path], [features])
    distances, ids = snapshot.index().nearest(query, 1 + _COMPARED, plain=True)
    is_picture = ids[0] == picture.id
    return bool(
        is_picture.any()
        and not is_picture.all()
        and distances[0, is_picture][0] <= _EDIT_DISTANCE * np.median(distances[0, ~is_picture])
    )
