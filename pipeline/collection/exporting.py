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

from pictier.pipeline.collection.findings.duplicates import versions
from pictier.pipeline.collection.findings.manifests import Exportable, manifest_text
from pictier.pipeline.collection.findings.surveying import survey
from pictier.pipeline.collection.intake.homes import EXPORT_MARKER
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import FileRow, PictureRow, label_of, review_of
from pictier.pipeline.collection.storage.stamps import holds
from pictier.pipeline.datasets.folders.scanning import is_litter
from pictier.pipeline.runtime.console import say
from pictier.pipeline.runtime.files import PARTIAL_SUFFIX, fingerprint, write_atomically
from pictier.stages.errors import PictierError

UNLABELLED = "_unlabelled"
MANIFEST = "manifest.csv"
_SOURCES = ("user", "csv", "folder", None)  # of labels, by rank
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


def export(
    contents: Contents, target: Path, by: str, tier: int | None, link: bool, without_copies: bool
) -> Exported:
    """Files keep their own last name, and no folder's name can lead outside the `target`."""
    if by not in ("category", "label"):
        raise PictierError(f"Export by category or by label, not by {by}.")
    contents.category_column(tier)
    at_hand, missing, is_manifest = [], [], target.suffix.lower() == ".csv" and not target.is_dir()
    for file, picture in contents.catalogue.entries():
        if holds(file.path, picture.digest, file.stamp):
            at_hand.append((file, picture))
        elif not review_of(file).is_discarded:
            missing.append(file.path)
    images = _exportable(contents, at_hand, without_copies or is_manifest, without_copies)
    if is_manifest:
        text = manifest_text(images, {image.file.id: image.file.path for image in images})
        if os.path.lexists(target) and target.read_bytes() != text:
            raise PictierError(f"{target} exists, and an export overwrites nothing. Give a new name.")
        write_atomically(target, text)
        return Exported(len(images), 0, missing)

    pictures = {file.id: picture for file, picture in at_hand}
    keys = [i.label if by == "label" else contents.category_of(pictures[i.file.id], tier) for i in images]
    names = contents.names_in(tier)
    folders = _label_folders(keys) if by == "label" else _category_folders(keys, names)
    homes = {image.file.path: folders[key] for image, key in zip(images, keys, strict=True)}
    _check_no_other_grouping({file.path: "" for file, _ in at_hand} | homes, target)
    followed = [row.path for row in contents.catalogue.folders.select("WHERE kind != 'holding'")]
    if any(map(target.is_relative_to, followed)) and all(is_litter(path.name) for path in target.glob("*")):
        target.mkdir(parents=True, exist_ok=True)
        (target / EXPORT_MARKER).touch()
    written, places = _write(homes, target, link)
    if without_copies and images:
        paths = {
            i.file.id: place.relative_to(target).as_posix() for i, place in zip(images, places, strict=True)
        }
        text = manifest_text(images, paths)
        free = (p for p in _names(target, Path(MANIFEST)) if not os.path.lexists(p) or p.read_bytes() == text)
        write_atomically(manifest := next(free), text)
        say(f"{manifest} lists them for pictier run.")
    return Exported(written, len(places) - written, missing)


def _exportable(
    contents: Contents, entries: list[tuple[FileRow, PictureRow]], finds_copies: bool, without_copies: bool
) -> list[Exportable]:
    """The one that is kept of a set takes a label from its copies if theirs ranks higher."""
    sets = [[version.file for version in own] for own in versions(survey(contents))] if finds_copies else []
    set_of = {file.id: own for own in sets for file in own}
    # A label that a person has cleared is theirs too.
    ranks = {
        f.id: _SOURCES.index("user" if p.source == "user" else label_of(f, p)[1])
        for f, p in entries
        if not review_of(f).is_discarded
    }
    labels, images = {file.id: label_of(file, picture)[0] for file, picture in entries}, []
    for file, picture in entries:
        copies = set_of.get(file.id, [file])
        if file.id in ranks and not (without_copies and copies[0].id != file.id):
            givers = [each.id for each in (copies if without_copies else [file]) if each.id in ranks]
            label = labels[min(givers, key=ranks.__getitem__)]
            images.append(Exportable(file, picture.digest, label, copies))
    return images


def _write(homes: dict[str, str], folder: Path, link: bool) -> tuple[int, list[Path]]:
    """How many were written, and where each is."""
    written, taken = 0, dict[Path, None]()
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
        taken[target] = None
    return written, list(taken)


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
    """Since nothing is deleted, an export over one from before a correction would mix the two.

    A file that is now left out has the home "".
    """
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
