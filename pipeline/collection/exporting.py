"""A folder per category, by copy or link. It never moves or overwrites a file."""

import filecmp
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pictier.pipeline.runtime.files import PARTIAL_SUFFIX
from pictier.stages.errors import PictierError

_LONGEST_STEM_BYTES = 230  # leaves room for a number and a suffix in 255


class Exported(NamedTuple):
    written: int
    already_there: int
    missing: list[str]


def export(paths: Sequence[str], categories: Sequence[int], folder: Path, link: bool) -> Exported:
    """Folders are named by number and files by their own last name, so no name can lead outside `folder`."""
    _check_no_other_grouping(paths, categories, folder)
    written, missing, taken = 0, [], set()
    for source, category in zip(map(Path, paths), categories, strict=True):
        if not source.is_file():
            missing.append(str(source))
            continue
        parent = folder / _folder_name(category)
        if parent.is_symlink():
            raise PictierError(
                f"{parent} is a link, which could lead outside {folder}. Export to another folder."
            )
        parent.mkdir(parents=True, exist_ok=True)
        for target in _names(parent, source):
            if target not in taken and not os.path.lexists(target):
                _place(source, target, link)
                written += 1
                break
            if target not in taken and target.is_file() and filecmp.cmp(source, target, shallow=False):
                break
        taken.add(target)
    return Exported(written, len(taken) - written, missing)


def is_exported(path: Path) -> bool:
    return re.fullmatch(r"category_\d{3,}", path.parent.name) is not None


def _folder_name(category: int) -> str:
    return f"category_{category:03d}"


def _check_no_other_grouping(paths: Sequence[str], categories: Sequence[int], folder: Path) -> None:
    """Since nothing is deleted, an export over one from before a rebuild would mix the two."""
    homes: dict[tuple[str, int], dict[str, Path]] = {}
    for source, category in zip(map(Path, paths), categories, strict=True):
        if source.is_file():
            homes.setdefault((source.name, source.stat().st_size), {})[_folder_name(category)] = source
    for there in filter(Path.is_file, filter(is_exported, folder.glob("*/*"))):
        own = homes.get((there.name, there.stat().st_size), {})
        if there.parent.name not in own and any(
            filecmp.cmp(there, path, shallow=False) for path in own.values()
        ):
            raise PictierError(
                f"{folder} holds another grouping, with {there.name} in {there.parent.name}. "
                "Export to a new folder."
            )


def _names(parent: Path, source: Path) -> Iterator[Path]:
    yield parent / source.name
    stem = os.fsdecode(os.fsencode(source.stem)[:_LONGEST_STEM_BYTES])
    yield from (parent / f"{stem}_{number}{source.suffix}" for number in itertools.count(2))


def _place(source: Path, target: Path, link: bool) -> None:
    if link:
        target.symlink_to(source)
        return
    partial = target.with_name(f".{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        shutil.copy2(source, partial)
        partial.rename(target)
    finally:
        partial.unlink(missing_ok=True)
