"""What an export holds: a folder per category or label, or a manifest. No original is moved or changed."""

import json
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

from pictier.pipeline.collection.audit.duplicate_scan import survey
from pictier.pipeline.collection.audit.duplicate_sets import Kept, kept_files
from pictier.pipeline.collection.export.folder_sync import Entry, ExportFolder
from pictier.pipeline.collection.export.manifest import manifest_text
from pictier.pipeline.collection.export.sidecars import Sidecars
from pictier.pipeline.collection.storage.schema import label_of, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.folders.export_marker import EXPORT_MARKER, MANIFEST, UNLABELLED
from pictier.pipeline.runtime.console import counted, say
from pictier.pipeline.runtime.files import file_digest, fingerprint, write_atomically
from pictier.pipeline.runtime.stamps import holds
from pictier.stages.errors import PictierError

_LONGEST_STEM_BYTES = 230  # leaves room for a number and a suffix in 255
_LONGEST_FOLDER_BYTES = 200
# What some system refuses in a folder's name, or would hide the folder for.
_UNSAFE = re.compile(
    r'[<>:"/\\|?*\x00-\x1f\x7f]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE
)


class _Counts(NamedTuple):
    written: int
    already_there: int
    missing: list[str]  # gone, or changed since they were seen


class Exported(_Counts):
    """It unpacks into these three. It also tells how many files of an earlier export were `removed`."""

    removed: int = 0

    def having_removed(self, count: int) -> Self:
        self.removed = count
        return self


def export(
    snapshot: Snapshot, target: Path, by: str, tier: int | None, link: bool, without_copies: bool
) -> Exported:
    """Files keep their own last name, and no folder's name can lead outside the `target`."""
    if by not in ("category", "label"):
        raise PictierError(f"Export by category or by label, not by {by}.")
    snapshot.checked_tier(tier)
    pictures, originals, missing, images = {}, set(), {}, []
    for file, picture in snapshot.catalogue.entries_by_path():
        originals.add(file.path)
        if review_of(file).is_discarded:
            continue
        if holds(file.path, picture.digest, file.stamp):
            pictures[file.id] = picture
            images.append(Kept(file, label_of(file, picture)[0], []))
        else:
            missing[file.path] = picture.digest
    is_manifest = target.suffix.lower() == ".csv" and not target.is_dir()
    surveyed = survey(snapshot) if without_copies or is_manifest else None
    if surveyed and without_copies:
        kept = {image.file.id: image for image in kept_files(surveyed)}
        replaced = {file.id for image in kept.values() for file in image.replaces}
        # One that could not be compared stays in.
        images = [kept.get(image.file.id, image) for image in images if image.file.id not in replaced]
    if surveyed and is_manifest:
        text = manifest_text(surveyed, images, [image.file.path for image in images])
        if os.path.lexists(target) and target.read_bytes() != text:
            raise PictierError(f"{target} exists, and an export overwrites nothing. Give a new name.")
        write_atomically(target, text)
        return Exported(len(images), 0, list(missing))

    keys = [i.label if by == "label" else snapshot.category_of(pictures[i.file.id], tier) for i in images]
    folders = _label_folders(keys) if by == "label" else _category_folders(keys, snapshot.names_in(tier))
    out = ExportFolder(
        target,
        snapshot.folder,
        originals,
        lambda digest: bool(snapshot.catalogue.pictures.find("digest", digest)),
    )
    layout = _Layout(out, Sidecars(originals), link)
    names = layout.place(
        [(i.file.path, pictures[i.file.id].digest, folders[key]) for i, key in zip(images, keys, strict=True)]
    )
    if surveyed and images:
        layout.entries[MANIFEST] = manifest = Entry.of_text(manifest_text(surveyed, images, names))
        if not out.is_free_for(MANIFEST, manifest):
            raise PictierError(
                f"{target / MANIFEST} is not known to be from an export, so it is not overwritten. "
                "Delete it, or export to a new folder."
            )
    labels = {folders[image.label]: image.label for image in images} if by == "label" else {}
    if _needs_marker(snapshot, target, labels) or MANIFEST in layout.entries:
        layout.entries[EXPORT_MARKER] = Entry.of_text(json.dumps({"labels": labels}, sort_keys=True).encode())
    exported = {picture.digest for picture in pictures.values()}
    done = out.update(
        layout.entries, {digest: path for path, digest in missing.items() if digest not in exported}
    )
    if sidecars := sum("/" in name for name in layout.entries) - len(names):
        say(f"{counted(sidecars, 'sidecar')}, such as XMP, raw and video files, went with their images.")
    if MANIFEST in layout.entries:
        say(f"{target / MANIFEST} lists them for pictier run.")
    written = len(done.written.intersection(names))
    return Exported(written, len(names) - written, list(missing)).having_removed(done.removed)


def _needs_marker(snapshot: Snapshot, target: Path, labels: dict[str, str | None]) -> bool:
    """It keeps `sync` from taking the copies in, and gives back the labels that can't name a folder."""
    followed = snapshot.catalogue.folders.watched_paths()
    return any(map(target.is_relative_to, followed)) or any(
        label not in (name, None) for name, label in labels.items()
    )


class _Layout:
    """Names the files of an export. Namesakes are numbered, and an image's sidecars take its number.

    Names are compared in one case, as many disks do.
    """

    def __init__(self, folder: ExportFolder, sidecars: Sidecars, link: bool) -> None:
        self.entries: dict[str, Entry] = {}
        self._folder, self._sidecars, self._link = folder, sidecars, link
        self._taken: set[str] = set()
        self._stems: dict[str, bool] = {}  # whether each has sidecars
        self._numbers: Counter[tuple[str, ...]] = Counter()  # the last one tried

    def place(self, images: list[tuple[str, str, str]]) -> list[str]:
        """Each image's name, given its path, its hash and its folder."""
        # photo.jpg and photo.heic may share photo.xmp, so they keep one stem.
        families: dict[tuple[str, str], dict[str, Entry]] = defaultdict(dict)
        with_sidecars, places = set(), []
        for path, digest, folder in images:
            stem, suffix = os.path.splitext(path)  # noqa: PTH122 - making a Path would take longer
            endings = self._sidecars.of(path)
            key = folder, stem if endings else path
            families[key][suffix] = Entry(Path(path), digest, self._link)
            for ending in endings:
                families[key][ending] = Entry(source := Path(stem + ending), file_digest(source), self._link)
                with_sidecars.add(key)
            places.append((key, os.path.split(stem)[1], suffix))
        stems: dict[tuple[str, str], str] = {}
        for key, stem, _ in places:
            if key not in stems:
                stems[key] = self._free_stem(key[0], stem, families[key], key in with_sidecars)
        return [stems[key] + suffix for key, _, suffix in places]

    def _free_stem(self, folder: str, stem: str, family: dict[str, Entry], has_sidecars: bool) -> str:
        key, short = (folder, stem, *family), os.fsdecode(os.fsencode(stem)[:_LONGEST_STEM_BYTES])
        while True:
            self._numbers[key] += 1
            start = (
                f"{folder}/{stem}" if self._numbers[key] == 1 else f"{folder}/{short}_{self._numbers[key]}"
            )
            # No image may get the stem of another's sidecars.
            is_shared = _folded(start) in self._stems and (has_sidecars or self._stems[_folded(start)])
            if not is_shared and all(
                _folded(start + ending) not in self._taken and self._folder.is_free_for(start + ending, entry)
                for ending, entry in family.items()
            ):
                self._stems[_folded(start)] = has_sidecars
                self._taken.update(_folded(start + ending) for ending in family)
                self.entries |= {start + ending: entry for ending, entry in family.items()}
                return start


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _category_folders(numbers: Iterable[Any], names: dict[int, str]) -> dict[Any, str]:
    return {n: f"category_{n:03d}" + (f"_{_safe(names[n])}" if n in names else "") for n in set(numbers)}


def _label_folders(labels: Iterable[Any]) -> dict[Any, str]:
    """Labels that would share a folder, on any system, each get a short hash."""
    folders = {label: _safe(label) for label in set(labels) - {None}}
    uses = Counter(_folded(name) for name in [UNLABELLED, MANIFEST, *folders.values()])
    return {None: UNLABELLED} | {
        label: name if uses[_folded(name)] == 1 else f"{name}_{fingerprint(label)[:6]}"
        for label, name in folders.items()
    }


def _safe(text: str) -> str:
    return _UNSAFE.sub("_", text.encode()[:_LONGEST_FOLDER_BYTES].decode(errors="ignore"))
