"""A folder per category or label, by copy or link. It never moves or overwrites a file."""

import filecmp
import itertools
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import label_of
from pictier.pipeline.collection.storage.stamps import holds
from pictier.pipeline.runtime.files import PARTIAL_SUFFIX, fingerprint
from pictier.stages.errors import PictierError

UNLABELLED = "_unlabelled"
_MARKER = ".pictier-export"
_CATEGORY_FOLDER = re.compile(r"category_\d{3,}(_.*)?")
_LONGEST_STEM_BYTES = 230  # leaves room for a number and a suffix in 255
_LONGEST_FOLDER_BYTES = 200
# What some system refuses in a folder's name, or would hide the folder for.
_UNSAFE = re.compile(
    r'[<>:"/\\|?*\x00-\x1f\x7f]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE
)


class Exported(NamedTuple):
    written: int
    already_there: int
    missing: list[str]  # gone, or changed since they were seen


def export(contents: Contents, folder: Path, by: str, tier: int | None, link: bool) -> Exported:
    """Files keep their own last name, and no folder's name can lead outside `folder`."""
    if by not in ("category", "label"):
        raise PictierError(f"Export by category or by label, not by {by}.")
    contents.category_column(tier)
    keys, missing = {}, []
    for file, picture in contents.catalogue.entries():
        if holds(file.path, picture.digest, file.stamp):
            keys[file.path] = (
                label_of(file, picture)[0] if by == "label" else contents.category_of(picture, tier)
            )
        else:
            missing.append(file.path)
    names = contents.catalogue.category_names() if tier in (None, contents.state.default_tier) else {}
    folders = _label_folders(keys.values()) if by == "label" else _category_folders(keys.values(), names)
    homes = {path: folders[key] for path, key in keys.items()}
    _check_no_other_grouping(homes, folder)
    followed = [row.path for row in contents.catalogue.folders.select("WHERE kind != 'holding'")]
    if any(map(folder.is_relative_to, followed)) and not any(folder.glob("*")):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARKER).touch()
    return Exported(*_write(homes, folder, link), missing)


def export_above(image: Path) -> Path | None:
    """The folder of the export that this file lies in, if it does."""
    folder = image.parent.parent
    return (
        folder if _CATEGORY_FOLDER.fullmatch(image.parent.name) or os.path.lexists(folder / _MARKER) else None
    )


def _write(homes: dict[str, str], folder: Path, link: bool) -> tuple[int, int]:
    """How many were written, and how many were there."""
    written, taken = 0, set()
    for path, name in homes.items():
        source, parent = Path(path), folder / name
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
    return written, len(taken) - written


def _category_folders(numbers: Iterable[Any], names: dict[int, str]) -> dict[Any, str]:
    return {n: f"category_{n:03d}" + (f"_{_safe(names[n])}" if n in names else "") for n in set(numbers)}


def _label_folders(labels: Iterable[Any]) -> dict[Any, str]:
    """Labels that would share a folder, on any system, each get a short hash."""
    folders = {label: _safe(label) for label in set(labels) - {None}}
    uses = Counter(name.casefold() for name in [UNLABELLED, *folders.values()])
    return {None: UNLABELLED} | {
        label: name if uses[name.casefold()] == 1 else f"{name}_{fingerprint(label)[:6]}"
        for label, name in folders.items()
    }


def _safe(text: str) -> str:
    return _UNSAFE.sub("_", text.encode()[:_LONGEST_FOLDER_BYTES].decode(errors="ignore"))


def _check_no_other_grouping(homes: dict[str, str], folder: Path) -> None:
    """Since nothing is deleted, an export over one from before a correction would mix the two."""
    if not (earlier := [path for path in folder.glob("*/*") if str(path) not in homes and path.is_file()]):
        return
    sources: dict[str, list[str]] = {}
    for path in homes:
        sources.setdefault(os.path.split(path)[1], []).append(path)
    for there in earlier:
        namesakes = {
            *sources.get(there.name, ()),
            *sources.get(re.sub(r"_\d+$", "", there.stem) + there.suffix, ()),
        }
        own = {homes[path] for path in namesakes if filecmp.cmp(there, path, shallow=False)}
        if own and there.parent.name not in own:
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
