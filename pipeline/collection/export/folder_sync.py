"""Brings an export's folder up to date. It touches only the files that its ledger says an export wrote."""

import io
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from pictier.pipeline.collection.storage.directory import Ledger
from pictier.pipeline.datasets import Item
from pictier.pipeline.datasets.folders.export_marker import EXPORT_MARKER, MANIFEST
from pictier.pipeline.datasets.images import ReadingPlan, Source, read_ahead
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.files import PARTIAL_SUFFIX, write_atomically
from pictier.pipeline.runtime.hashing import content_digest, file_digest
from pictier.stages.errors import PictierError


class Entry(NamedTuple):
    """A file of an export."""

    source: Path | bytes  # a file to copy or to link to, or the content itself
    digest: str
    is_link: bool = False
    is_draft: bool = False  # the file was made for this export, so it is moved

    @classmethod
    def of_text(cls, text: bytes) -> Self:
        return cls(text, content_digest(io.BytesIO(text)))

    @property
    def identity(self) -> str:
        return f"link to {self.source!s}" if self.is_link else self.digest


class Updated(NamedTuple):
    written: set[str]
    removed: int


class ExportFolder:
    """Names are POSIX paths inside the folder.

    `originals` are the collection's own files, which stay even if an export once wrote them.
    `is_known` tells whether a hash is of one of the collection's pictures.
    """

    def __init__(
        self, folder: Path, collection: Path, originals: Set[str], is_known: Callable[[str], bool]
    ) -> None:
        self.folder, self._collection, self._is_known = folder, collection, is_known
        start = str(folder).rstrip(os.sep) + os.sep
        self._originals = {  # the names of those inside the folder
            path.removeprefix(start).replace(os.sep, "/") for path in originals if path.startswith(start)
        }
        self._ledger = Ledger.read(collection, folder)
        listed = self._ledger.files if self._ledger else {}
        self._exported = {name: listed[name] for name in listed if name not in self._originals}
        self._exported[EXPORT_MARKER] = [_identity(folder / EXPORT_MARKER)]

    def is_free_for(self, name: str, entry: Entry) -> bool:
        """Whether the entry can have this name. A person's file there serves if it has that content."""
        if name in self._exported or not self._has(name):
            return True
        return (self.folder / name).is_file() and file_digest(self.folder / name) == entry.digest

    def identities_of(self, name: str) -> list[str]:
        """What an export has written under this name. Empty if none has."""
        return self._exported.get(name, [])

    def update(self, entries: Mapping[str, Entry], missing: Mapping[str, str]) -> Updated:
        """Makes the folder hold these entries. `missing` has the unreachable files' paths, by hash.

        Every refusal comes before the first change. An interrupted run is finished by the next.
        """
        folder = self.folder
        self._check_folders(entries)
        _check_links(entries)
        present = {name: _identity(folder / name) for name in self._exported if self._has(name)}
        self._check_unchanged(present, missing)
        self._check_unlisted(entries)
        wanted = {name: entry for name, entry in entries.items() if name in present or not self._has(name)}
        stale = [
            name
            for name, identity in present.items()
            if name not in wanted or wanted[name].identity != identity
        ]
        new = [name for name, entry in wanted.items() if present.get(name) != entry.identity]

        ledger = Ledger(
            {name: [entry.identity] for name, entry in wanted.items()},
            sorted(entries.keys() - wanted.keys()),
            bool(self._originals),
        )
        old_and_new = defaultdict(list, {name: [identity] for name, identity in present.items()})
        for name in new:
            old_and_new[name].append(wanted[name].identity)
        folder.mkdir(parents=True, exist_ok=True)
        replace(ledger, files=old_and_new).write(self._collection, folder)
        self._delete(stale)
        new.sort(key=lambda name: name != EXPORT_MARKER)
        for parent in _folders_of(new):
            (folder / parent).mkdir(exist_ok=True)
        copies = [name for name in new if not wanted[name].is_link]
        plan = ReadingPlan.of(Source(Item(name, wanted[name].source), wanted[name].digest) for name in copies)
        for source in read_ahead(plan.sources):
            _write(wanted[source.item.name], source, folder / source.item.name)
        for name in new:
            if wanted[name].is_link:
                os.symlink(wanted[name].source, f"{folder}/{name}")  # noqa: PTH211 - a Path would take longer
        ledger.write(self._collection, folder)
        return Updated(
            set(new), sum(name not in (EXPORT_MARKER, MANIFEST) and name not in entries for name in stale)
        )

    def _has(self, name: str) -> bool:
        return os.path.lexists(f"{self.folder}/{name}")  # making a Path would take longer

    def _delete(self, names: list[str]) -> None:
        """Also deletes an interrupted run's partial files, and the folders that become empty."""
        for name in names:
            (self.folder / name).unlink()
        for parent in map(self.folder.joinpath, _folders_of(self._exported)):
            for leftover in parent.glob(f".[0-9]*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            with suppress(OSError):  # it is not empty
                parent.rmdir()

    def _check_folders(self, entries: Mapping[str, Entry]) -> None:
        for name in _folders_of([*entries, *self._exported]):
            if (self.folder / name).is_symlink():
                raise PictierError(
                    f"{self.folder / name} is a link, which could lead outside {self.folder}. "
                    "Export to another folder."
                )

    def _check_unchanged(self, present: Mapping[str, str], missing: Mapping[str, str]) -> None:
        for name, identity in present.items():
            if identity not in self._exported[name]:
                raise PictierError(
                    f"{self.folder / name} has changed since it was exported, and an export never overwrites "
                    "your work. Move or delete it, or export to a new folder. Nothing was changed."
                )
            if identity in missing:
                raise PictierError(
                    f"{missing[identity]} is unavailable or has changed, and {self.folder / name} may be its "
                    "last copy. Restore the original, or run pictier sync. Nothing was changed."
                )

    def _check_unlisted(self, entries: Mapping[str, Entry]) -> None:
        """Refuses to go on if copies that the ledger does not list, maybe a person's, are out of place."""
        if self._ledger:
            suspects = self._ledger.found
        else:
            sizes = {
                filesystem.size_of(entry.source)
                for entry in entries.values()
                if isinstance(entry.source, Path)
            }
            folders = {name.partition("/")[0] for name in entries}
            files = filter(Path.is_file, self.folder.glob("*/*"))
            suspects = [
                f"{path.parent.name}/{path.name}"
                for path in files
                if path.parent.name in folders or path.stat().st_size in sizes
            ]
        for name in suspects:
            path, is_in_place = self.folder / name, name in entries or name in self._originals
            if not is_in_place and path.is_file() and (self._ledger or self._is_known(file_digest(path))):
                raise PictierError(
                    f"{self.folder} seems to hold another export, with {path.name} in {path.parent.name}, "
                    "and this collection has no record of writing it. Export to a new folder."
                )


def _folders_of(names: Iterable[str]) -> set[str]:
    return {name.partition("/")[0] for name in names if "/" in name}


def _check_links(entries: Mapping[str, Entry]) -> None:
    for entry in entries.values():
        if entry.is_link and isinstance(entry.source, Path) and filesystem.member_at(entry.source):
            raise PictierError(
                f"Can't link to {entry.source}, because it is not a file on disk. Leave out --link."
            )


def _identity(path: Path) -> str:
    if path.is_symlink():
        return Entry(path.readlink(), "", is_link=True).identity
    return file_digest(path) if path.is_file() else ""


def _write(entry: Entry, source: Source, target: Path) -> None:
    if isinstance(entry.source, bytes):
        write_atomically(target, entry.source)
    elif entry.is_draft:
        entry.source.replace(target)
    elif source.member:
        write_atomically(target, source.read(), durable=False)
    else:
        partial = target.with_name(f".{os.getpid()}{PARTIAL_SUFFIX}")
        try:
            shutil.copy2(entry.source, partial)
            partial.rename(target)
        finally:
            partial.unlink(missing_ok=True)
