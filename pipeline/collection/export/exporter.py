"""Exports a collection as a folder for each category or label, as a manifest, or as Parquet files."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple, Self

from pictier.pipeline.collection.audit.duplicate_scan import scan_duplicates
from pictier.pipeline.collection.audit.duplicate_sets import Kept, kept_files
from pictier.pipeline.collection.export.folder_sync import Entry, ExportFolder
from pictier.pipeline.collection.export.manifest import manifest_text, splits_and_groups
from pictier.pipeline.collection.export.naming import FileNames, Sidecars, category_folders, label_folders
from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.schema import PictureRow, label_of, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.watched_folders import WatchedFolders
from pictier.pipeline.datasets import Item
from pictier.pipeline.datasets.folders.export_marker import EXPORT_MARKER, MANIFEST
from pictier.pipeline.datasets.images import Source
from pictier.pipeline.runtime.console import counted, say
from pictier.pipeline.runtime.files import PARTIAL_SUFFIX, write_atomically
from pictier.pipeline.runtime.filesystem import size_of
from pictier.pipeline.runtime.filesystem.contents import safe_name
from pictier.pipeline.runtime.filesystem.locations import as_path
from pictier.pipeline.runtime.hashing import file_digest
from pictier.pipeline.runtime.stamps import holds
from pictier.stages.errors import PictierError, check_choice


class _Counts(NamedTuple):
    written: int
    already_there: int
    missing: list[str]  # gone, or changed since they were seen


class Exported(_Counts):
    """What `Collection.export` did. It unpacks into its first three attributes.

    Attributes
    ----------
    written : int
        The number of files that were written.
    already_there : int
        The number of files that an earlier export had written.
    missing : list of str
        The paths of any files that are gone or have changed, and so were left out.
    removed : int
        The number of files of an earlier export that were deleted.

    Examples
    --------
    >>> written, already_there, missing = collection.export("sorted")
    >>> collection.export("sorted").already_there == written
    True
    """

    removed: int = 0

    def having_removed(self, count: int) -> Self:
        self.removed = count
        return self


class ExportPlan:
    """The files that an export takes, in the order of their paths, and those that it leaves out."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.images: list[Kept] = []
        self.pictures: dict[int, PictureRow] = {}  # by the file's id
        self.all_paths: set[str] = set()  # of the collection's files, exported or not
        self.missing: dict[str, str] = {}  # the digest of each file that is gone or has changed, by its path
        self.discarded = self.copies = 0
        for file, picture in snapshot.catalogue.entries_by_path():
            self.all_paths.add(file.path)
            if review_of(file).is_discarded:
                self.discarded += 1
            elif holds(file.path, picture.digest, file.stamp):
                self.pictures[file.id] = picture
                self.images.append(Kept(file, label_of(file, picture)[0], []))
            else:
                self.missing[file.path] = picture.digest

    def drop_copies(self, kept: Iterable[Kept]) -> None:
        """Leaves out the files that these replace. A file that could not be compared stays in."""
        by_id = {image.file.id: image for image in kept}
        replaced = {file.id for image in by_id.values() for file in image.replaces}
        self.images = [by_id.get(i.file.id, i) for i in self.images if i.file.id not in replaced]
        self.copies = len(self.pictures) - len(self.images)

    def folder_at(self, target: Path) -> ExportFolder:
        pictures = self._snapshot.catalogue.pictures
        return ExportFolder(
            target,
            self._snapshot.folder,
            self.all_paths,
            lambda digest: bool(pictures.find("digest", digest)),
        )

    def folders(self, by: str, tier: int | None = None) -> list[str]:
        """The folder of each of the `images`."""
        if by == "label":
            by_label = label_folders(image.label for image in self.images)
            return [by_label[image.label] for image in self.images]
        numbers = [self._snapshot.category_of(self.pictures[image.file.id], tier) for image in self.images]
        by_number = category_folders(numbers, self._snapshot.names_in(tier))
        return [by_number[number] for number in numbers]


def export(
    snapshot: Snapshot,
    target: Path,
    by: str,
    tier: int | None,
    link: bool,
    without_copies: bool,
    format: str | None = None,
) -> Exported:
    """No original is moved or changed, and no label or name can lead outside the `target`.

    Without a `format`, a target that ends in .parquet gets Parquet files.
    """
    if by not in ("category", "label"):
        raise PictierError(f"Export by category or by label, not by {by}.")
    format = format or ("parquet" if target.suffix.lower() == ".parquet" else "folders")
    check_choice("format", format, ("folders", "parquet"))
    snapshot.checked_tier(tier)
    if format == "parquet":
        if link:
            raise PictierError("Parquet files hold the images themselves. Leave out --link.")
        return _export_parquet(snapshot, target, tier, without_copies)
    plan = ExportPlan(snapshot)
    is_manifest = target.suffix.lower() == ".csv" and not target.is_dir()
    scan = scan_duplicates(snapshot) if without_copies or is_manifest else None
    if scan and without_copies:
        plan.drop_copies(kept_files(scan))
    images, pictures, missing = plan.images, plan.pictures, plan.missing
    if scan and is_manifest:
        text = manifest_text(scan, images, [image.file.path for image in images])
        if os.path.lexists(target) and target.read_bytes() != text:
            raise PictierError(f"{target} exists, and an export overwrites nothing. Give a new name.")
        write_atomically(target, text)
        return Exported(len(images), 0, list(missing))

    folders = plan.folders(by, tier)
    out = plan.folder_at(target)
    layout = FileNames(out, Sidecars(plan.all_paths), link)
    names = layout.place(
        [(i.file.path, pictures[i.file.id].digest, folder) for i, folder in zip(images, folders, strict=True)]
    )
    if scan and images:
        layout.entries[MANIFEST] = manifest = Entry.of_text(manifest_text(scan, images, names))
        if not out.is_free_for(MANIFEST, manifest):
            raise PictierError(
                f"{target / MANIFEST} was not written by an export of this collection, so it is not "
                "overwritten. Delete it, or export to a new folder."
            )
    labels = {folder: i.label for folder, i in zip(folders, images, strict=True)} if by == "label" else {}
    if _needs_marker(snapshot.catalogue, target, labels) or MANIFEST in layout.entries:
        layout.entries[EXPORT_MARKER] = Entry.of_text(json.dumps({"labels": labels}, sort_keys=True).encode())
    exported = {picture.digest for picture in pictures.values()}
    done = out.update(
        layout.entries, {digest: path for path, digest in missing.items() if digest not in exported}
    )
    if sidecars := sum("/" in name for name in layout.entries) - len(names):
        say(f"Also exported {counted(sidecars, 'sidecar')}, such as XMP, raw and video files.")
    if MANIFEST in layout.entries:
        say(f"{target / MANIFEST} lists the exported images. You can pass it to pictier run --images.")
    written = len(done.written.intersection(names))
    return Exported(written, len(names) - written, list(missing)).having_removed(done.removed)


def _export_parquet(snapshot: Snapshot, target: Path, tier: int | None, without_copies: bool) -> Exported:
    """Each image goes into a row, with its label, category and group, in the file of its manifest's split."""
    from pictier.pipeline.collection.export.parquet import Row, write_parquet

    if target.exists() and not target.is_dir():
        raise PictierError(f"{target} is a file, and an export overwrites nothing. Give a folder.")
    plan, scan = ExportPlan(snapshot), scan_duplicates(snapshot)
    if without_copies:
        plan.drop_copies(kept_files(scan))
    splits, groups = splits_and_groups(scan, plan.images)
    name_of, names, rows = WatchedFolders(snapshot.catalogue).relative_name, snapshot.names_in(tier), []
    for (file, label, _), split, group in zip_longest(plan.images, splits, groups):
        picture, name = plan.pictures[file.id], safe_name(name_of(file.path))
        item = Item(name or str(file.id), as_path(file.path), label, split, group)
        number = snapshot.category_of(picture, tier)
        rows.append(
            Row(Source(item, picture.digest, file.stamp), size_of(file.path), number, names.get(number))
        )
    out = plan.folder_at(target)
    with _drafts_in(target) as drafts:
        counts = {path.name: count for path, count in write_parquet(drafts, rows).items()}
        entries = {name: Entry(drafts / name, file_digest(drafts / name), is_draft=True) for name in counts}
        earlier = [path.name for path in sorted(target.glob("*.parquet"))]
        for name in earlier:  # `load_dataset` would take any other Parquet file for a part of the export
            if not (out.is_free_for(name, entries[name]) if name in entries else out.identities_of(name)):
                raise PictierError(
                    f"{target / name} was not written by an export of this collection. "
                    "Move it, or export to a new folder."
                )
        missing = {digest: path for path, digest in plan.missing.items()}
        # Any earlier file may hold the last copy of a missing image.
        for path in list(plan.missing)[:1]:
            missing |= {identity: path for name in earlier for identity in out.identities_of(name)}
        done = out.update(entries | {EXPORT_MARKER: Entry.of_text(b"{}")}, missing)
    say("Each file's name gives its split:", sorted(counts))
    written = sum(counts.get(name, 0) for name in done.written)
    return Exported(written, len(rows) - written, list(plan.missing)).having_removed(done.removed)


@contextmanager
def _drafts_in(target: Path) -> Iterator[Path]:
    """A hidden folder for files that are not yet in place. It clears away what a killed export left."""
    drafts = target / f".drafts{PARTIAL_SUFFIX}"
    shutil.rmtree(drafts, ignore_errors=True)
    drafts.mkdir(parents=True)
    try:
        yield drafts
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


def _needs_marker(catalogue: Catalogue, target: Path, labels: dict[str, str | None]) -> bool:
    """The marker file keeps `sync` from adding the copies, and holds labels that can't name a folder."""
    followed = catalogue.folders.watched_paths()
    return any(map(target.is_relative_to, followed)) or any(
        label not in (name, None) for name, label in labels.items()
    )
