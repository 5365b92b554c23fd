"""Makes a folder equal to a fresh export. It touches only the files that its ledger says an export wrote."""

import io
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from pictier.pipeline.collection.storage.directory import ledger_file
from pictier.pipeline.datasets.folders.exports import EXPORT_MARKER
from pictier.pipeline.runtime.files import PARTIAL_SUFFIX, content_digest, file_digest, write_atomically
from pictier.stages.errors import PictierError


class Entry(NamedTuple):
    """A file of an export."""

    source: Path | bytes  # a file to copy or to link to, or the content itself
    digest: str
    is_link: bool = False

    @classmethod
    def of_text(cls, text: bytes) -> Self:
        return cls(text, content_digest(io.BytesIO(text)))

    @property
    def identity(self) -> str:
        return f"link to {self.source!s}" if self.is_link else self.digest


@dataclass
class Ledger:
    """What was exported to a folder. It lies in the collection, so that the folder holds only the export."""

    # Each file's identity, by its name. An export that is under way lists the old one and the new one.
    files: dict[str, list[str]] = field(default_factory=dict)
    found: list[str] = field(default_factory=list)  # files that were in their place already, and are not ours
    has_originals: bool = False  # whether some of the collection's own files lie in the folder

    @classmethod
    def read(cls, collection: Path, folder: Path) -> Self | None:
        with suppress(OSError, ValueError, TypeError, AttributeError):
            ledger = cls(**json.loads(ledger_file(collection, folder).read_bytes()))
            return ledger if all(map(_stays_inside, ledger.files)) else None
        return None

    def write(self, collection: Path, folder: Path) -> None:
        """A read-only collection keeps none. Its exports can grow, but are refused if they would shrink."""
        if os.access(collection, os.W_OK):
            write_atomically(ledger_file(collection, folder), json.dumps(vars(self)).encode())

    def covers(self, file: Path) -> bool:
        """Whether a file in the folder is an exported copy, which a person may have renamed."""
        return not self.has_originals or f"{file.parent.name}/{file.name}" in self.files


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
        self.folder, self._collection, self._originals, self._is_known = (
            folder,
            collection,
            originals,
            is_known,
        )
        self._ledger = Ledger.read(collection, folder)
        listed = self._ledger.files if self._ledger else {}
        self._ours = {name: own for name, own in listed.items() if str(folder / name) not in originals}
        self._ours[EXPORT_MARKER] = [_identity(folder / EXPORT_MARKER)]

    def is_free_for(self, name: str, entry: Entry) -> bool:
        """A file of someone else's keeps its name, and serves as the entry if it has that content."""
        path = self.folder / name
        return (
            name in self._ours
            or not os.path.lexists(path)
            or (path.is_file() and file_digest(path) == entry.digest)
        )

    def update(self, entries: Mapping[str, Entry], missing: Mapping[str, str]) -> Updated:
        """`missing` has the path of each file that can't be exported now, by its hash.

        Every refusal comes before the first change. A run that breaks off is finished by the next.
        """
        folder = self.folder
        self._check_folders(entries)
        present = {name: _identity(folder / name) for name in self._ours if os.path.lexists(folder / name)}
        self._check_ours(present, missing)
        self._check_others(entries)
        ours = {
            name: entry
            for name, entry in entries.items()
            if name in present or not os.path.lexists(folder / name)
        }
        stale = [name for name, own in present.items() if name not in ours or ours[name].identity != own]
        new = [name for name, entry in ours.items() if present.get(name) != entry.identity]

        ledger = Ledger(
            {name: [entry.identity] for name, entry in ours.items()},
            sorted(entries.keys() - ours.keys()),
            any(path.startswith(f"{folder}{os.sep}") for path in self._originals),
        )
        old_and_new = defaultdict(list, {name: [own] for name, own in present.items()})
        for name in new:
            old_and_new[name].append(ours[name].identity)
        folder.mkdir(parents=True, exist_ok=True)
        replace(ledger, files=old_and_new).write(self._collection, folder)
        self._delete(stale)
        for name in sorted(new, key=lambda name: name != EXPORT_MARKER):
            _write(ours[name], folder / name)
        ledger.write(self._collection, folder)
        return Updated(set(new), sum(name not in entries and "/" in name for name in stale))

    def _delete(self, names: list[str]) -> None:
        """With what a run that broke off has left, and the folders that this empties."""
        for name in names:
            (self.folder / name).unlink()
        for parent in {(self.folder / name).parent for name in self._ours} - {self.folder}:
            for leftover in parent.glob(f".[0-9]*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            with suppress(OSError):  # it is not empty
                parent.rmdir()

    def _check_folders(self, entries: Mapping[str, Entry]) -> None:
        for name in {name.partition("/")[0] for name in (*entries, *self._ours) if "/" in name}:
            if (self.folder / name).is_symlink():
                raise PictierError(
                    f"{self.folder / name} is a link, which could lead outside {self.folder}. "
                    "Export to another folder."
                )

    def _check_ours(self, present: Mapping[str, str], missing: Mapping[str, str]) -> None:
        for name, identity in present.items():
            if identity not in self._ours[name]:
                raise PictierError(
                    f"{self.folder / name} has changed since it was exported, and an export never overwrites "
                    "your work. Move or delete it, or export to a new folder. Nothing was changed."
                )
            if identity in missing:
                raise PictierError(
                    f"{missing[identity]} is out of reach or has changed, and {self.folder / name} may be "
                    "its last copy. Bring it back, or run pictier sync. Nothing was changed."
                )

    def _check_others(self, entries: Mapping[str, Entry]) -> None:
        """Copies that the ledger does not list may be a person's own. It refuses those out of place."""
        if self._ledger:
            suspects = [self.folder / name for name in self._ledger.found]
        else:
            sizes = {own.source.stat().st_size for own in entries.values() if isinstance(own.source, Path)}
            folders = {name.partition("/")[0] for name in entries}
            files = filter(Path.is_file, self.folder.glob("*/*"))
            suspects = [path for path in files if path.parent.name in folders or path.stat().st_size in sizes]
        for path in suspects:
            is_in_place = f"{path.parent.name}/{path.name}" in entries or str(path) in self._originals
            if not is_in_place and path.is_file() and (self._ledger or self._is_known(file_digest(path))):
                raise PictierError(
                    f"{self.folder} holds another grouping, with {path.name} in {path.parent.name}, which "
                    "this collection is not known to have written. Export to a new folder."
                )


def _stays_inside(name: str) -> bool:
    parts = Path(name).parts
    return 0 < len(parts) <= 2 and ".." not in parts and not Path(name).anchor


def _identity(path: Path) -> str:
    if path.is_symlink():
        return Entry(path.readlink(), "", is_link=True).identity
    return file_digest(path) if path.is_file() else ""


def _write(entry: Entry, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    if isinstance(entry.source, bytes):
        write_atomically(target, entry.source)
    elif entry.is_link:
        target.symlink_to(entry.source)
    else:
        partial = target.with_name(f".{os.getpid()}{PARTIAL_SUFFIX}")
        try:
            shutil.copy2(entry.source, partial)
            partial.rename(target)
        finally:
            partial.unlink(missing_ok=True)
