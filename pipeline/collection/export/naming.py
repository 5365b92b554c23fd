"""Names an export's folders and files so that any system can hold them, and finds each photo's sidecars."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress
from itertools import starmap
from typing import Any

from pictier.pipeline.collection.export.folder_sync import Entry, ExportFolder
from pictier.pipeline.datasets.folders.export_marker import MANIFEST, UNLABELLED
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.filesystem.locations import as_path
from pictier.pipeline.runtime.filesystem.stores import AccessDenied
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.stamps import digest_of
from pictier.stages.extract.loading.settings_and_limits import RAW_SUFFIXES

_TAGS = ".xmp .aae .pp3 .dop .on1 .acr .arp"
_ANNOTATIONS = ".json .txt .xml .caption"
_TWINS = RAW_SUFFIXES | {".dng", ".mov", ".mp4"}
_SUFFIXES = _TWINS | {*_TAGS.split(), *_ANNOTATIONS.split()}
_LONGEST_STEM_BYTES = 230  # leaves room for a number and a suffix in 255
_LONGEST_FOLDER_BYTES = 200
# What some system refuses in a folder's name, or would hide the folder for.
_UNSAFE = re.compile(
    r'[<>:"/\\|?*\x00-\x1f\x7f]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE
)


class Sidecars:
    """Finds the files that belong to a photo: tags, annotations, its raw twin, and a Live Photo's video.

    `images` are the paths that are exported as images, and so are no sidecars.
    """

    def __init__(self, images: Container[str]) -> None:
        self._images, self._folders = images, dict[str, dict[str, list[str]]]()

    def of(self, image: str) -> list[str]:
        """The endings of an image's sidecars: .xmp for photo.xmp, and .jpg.xmp for photo.jpg.xmp."""
        folder, name = os.path.split(image)
        if folder not in self._folders:
            self._folders[folder] = self._by_owner(folder)
        stem, owners = name.rpartition(".")[0], self._folders[folder]
        return sorted({sidecar[len(stem) :] for owner in (stem, name) for sidecar in owners.get(owner, ())})

    def _by_owner(self, folder: str) -> dict[str, list[str]]:
        """The folder's sidecars, by the stem or the whole name of the image that each would belong to."""
        owners, entries = defaultdict(list), []
        # A table may name images in a folder that can't be listed, as on most web servers.
        with suppress(FileNotFoundError, PermissionError, AccessDenied):
            entries = list(filesystem.entries(folder))
        for entry in entries:
            owner, suffix = os.path.splitext(entry.name)  # noqa: PTH122 - making a Path would take longer
            if suffix.lower() in _SUFFIXES and entry.is_file() and entry.path not in self._images:
                # Such as photo.CR2.xmp, and Google Photos' photo.jpg.supplemental-metadata.json.
                inner, kind = os.path.splitext(owner)  # noqa: PTH122
                is_of_inner = kind.lower() in _TWINS or kind.startswith(".supp")
                owners[inner if is_of_inner else owner].append(entry.name)
        return owners


class FileNames:
    """Files with the same name are numbered, and an image's sidecars take its number.

    Names are compared without regard to case, as many file systems do.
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
            families[key][suffix] = Entry(as_path(path), digest, self._link)
            for ending in endings:
                families[key][ending] = Entry(source := as_path(stem + ending), digest_of(source), self._link)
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
            entries = {start + ending: entry for ending, entry in family.items()}
            folded, folded_names = _folded(start), set(map(_folded, entries))
            # No image may get the stem of another's sidecars.
            is_shared = folded in self._stems and (has_sidecars or self._stems[folded])
            is_taken = is_shared or not self._taken.isdisjoint(folded_names)
            if not is_taken and all(starmap(self._folder.is_free_for, entries.items())):
                self._stems[folded] = has_sidecars
                self._taken |= folded_names
                self.entries |= entries
                return start


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def category_folders(numbers: Iterable[Any], names: dict[int, str]) -> dict[Any, str]:
    """Each category's folder, by its number."""
    return {n: f"category_{n:03d}" + (f"_{_safe(names[n])}" if n in names else "") for n in set(numbers)}


def label_folders(labels: Iterable[Any]) -> dict[Any, str]:
    """Each label's folder. Labels that would share one, on any system, each get a short hash."""
    folders = {label: _safe(label) for label in set(labels) - {None}}
    uses = Counter(_folded(name) for name in [UNLABELLED, MANIFEST, *folders.values()])
    return {None: UNLABELLED} | {
        label: name if uses[_folded(name)] == 1 else f"{name}_{fingerprint(label)[:6]}"
        for label, name in folders.items()
    }


def _safe(text: str) -> str:
    return _UNSAFE.sub("_", text.encode()[:_LONGEST_FOLDER_BYTES].decode(errors="ignore"))
