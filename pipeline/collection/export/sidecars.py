"""Finds a photo's sidecar files: its tags and annotations, its raw twin, and a Live Photo's video."""

import os
from collections import defaultdict
from collections.abc import Container

from pictier.stages.extract.loading.formats import RAW_SUFFIXES

_TAGS = ".xmp .aae .pp3 .dop .on1 .acr .arp"
_ANNOTATIONS = ".json .txt .xml .caption"
_TWINS = RAW_SUFFIXES | {".dng", ".mov", ".mp4"}
_SUFFIXES = _TWINS | {*_TAGS.split(), *_ANNOTATIONS.split()}


class Sidecars:
    """`images` are the paths that are exported as images, and so are no sidecars."""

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
        owners = defaultdict(list)
        with os.scandir(folder) as entries:
            for entry in entries:
                owner, suffix = os.path.splitext(entry.name)  # noqa: PTH122 - making a Path would take longer
                if suffix.lower() in _SUFFIXES and entry.is_file() and entry.path not in self._images:
                    # Such as photo.CR2.xmp, and Google Photos' photo.jpg.supplemental-metadata.json.
                    inner, kind = os.path.splitext(owner)  # noqa: PTH122
                    is_of_inner = kind.lower() in _TWINS or kind.startswith(".supp")
                    owners[inner if is_of_inner else owner].append(entry.name)
        return owners
