"""What an archive's own name says of its images, and how they are named without it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pictier.pipeline.datasets.folders.scanning import is_litter
from pictier.pipeline.datasets.names import split_name
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.filesystem.locations import ARCHIVE_SUFFIX, is_archive_name

# As in train-000017, 0000, part2 and test-00000-of-00002-9a1b, but not in ImageNet's class n01440764.
_SHARD_NUMBER = re.compile(
    r"(^|[-_. ])((part|shard|chunk)[-_. ]?\d+|\d+-of-\d+.*|\d{3,})$|^\d+$", re.IGNORECASE
)


@lru_cache(maxsize=4096)
def is_shard(name: str) -> bool:
    """A shard holds any part of a set. Another archive stands for a folder of its name, such as a class."""
    return is_archive_name(name) and (
        name.lower().endswith(".parquet") or _SHARD_NUMBER.search(ARCHIVE_SUFFIX.sub("", name)) is not None
    )


def as_unpacked(root: Path, folder: Sequence[str]) -> tuple[str, ...]:
    """The names that lead from the root to a folder, had its archive been unpacked.

    All that a shard's name can give is a split.
    """
    for depth, name in enumerate(folder):
        if is_archive_name(name) and filesystem.is_archive(root.joinpath(*folder[: depth + 1])):
            stem = ARCHIVE_SUFFIX.sub("", name)
            if is_shard(name) and not split_name(stem := _SHARD_NUMBER.sub("", stem)):
                return *folder[:depth], *folder[depth + 1 :]
            return *folder[:depth], stem, *folder[depth + 1 :]
    return tuple(folder)


def without_shards(name: str, separator: str = "/") -> str:
    """Seeded choices go by this name, so that they do not depend on how a set was cut into shards."""
    if not ARCHIVE_SUFFIX.search(name):
        return name
    return separator.join(part for part in name.split(separator) if not is_shard(part))


def top_folder(root: Path) -> Path:
    """The one folder that an archive was made from, where its names start. For any other, the root itself."""
    with suppress(OSError):
        if filesystem.is_archive(root) and (found := filesystem.contents_at(root)) and not found[0].values:
            entries = [entry for entry in filesystem.entries(root) if not is_litter(entry.name)]
            if len(entries) == 1 and entries[0].is_dir():
                return root / entries[0].name
    return root
