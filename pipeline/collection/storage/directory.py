"""The files in a collection's folder beside its data: the manifest, the locks, and the exports' ledgers."""

import json
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from pictier.pipeline.collection.storage.database import CATALOGUE
from pictier.pipeline.runtime import files
from pictier.pipeline.runtime.console import say
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.stages.arrays import Array
from pictier.stages.errors import PictierError

FORMAT = 3
MANIFEST = "collection.json"
LOCK_FILE = ".lock"
INSPECTIONS, INSPECTIONS_LOCK = "inspections.sqlite", ".inspections.lock"
CLASSIFIER, EXAMPLES = "classifier.fit", "examples.fit"
_DATA_FILE = re.compile(r"[0-9a-f]{32}\.(json|npz|npy|hnsw)|\d{6,}-\d(\.vectors|-[0-9a-f]{16}\.sketches)")
_LEFTOVER = re.compile(rf"{_DATA_FILE.pattern}|\.([0-9a-f]{{32}}|catalogue)\{files.PARTIAL_SUFFIX}(-\w+)?")


class DamagedCollection(PictierError):
    pass


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).exists():
        if any(_DATA_FILE.fullmatch(path.name) for path in folder.glob("*")):
            raise DamagedCollection(
                f"The collection {folder} is damaged or unfinished: {MANIFEST} is missing."
            )
        if (folder / "MLmodel").exists():
            raise PictierError(f"{folder} is a saved model. For a collection, use pictier build --run ID.")
        raise PictierError(f"There is no collection at {folder}. Make one with pictier build.")
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        is_later = manifest["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise files.DamagedFile(f"{MANIFEST} can't be read") from error
    if is_later:
        raise PictierError(
            f"The collection {folder} has format {manifest['format']}. Upgrade pictier to open it."
        )
    return manifest


@contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    """Turns any sign of a damaged or missing file of the collection into one `DamagedCollection` error."""
    try:
        with files.disk_errors(folder):
            yield
    except (files.DamagedFile, sqlite3.DatabaseError, FileNotFoundError) as error:
        cause: object = error
        if isinstance(error, FileNotFoundError):
            if (missing := Path(error.filename or "")).parent != folder:
                raise
            cause = f"{missing.name} is missing"
        raise DamagedCollection(
            f"The collection {folder} is damaged: {cause}. Restore a copy, or build it again with --replace."
        ) from error


@contextmanager
def locked(path: Path, collection: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # it imports asyncio, which a reader has no need of

    lock = FileLock(path)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        say(f"Waiting for another command that is working on {collection}.", is_warning=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def write_manifest(folder: Path) -> None:
    files.sync_folder(folder)
    files.write_atomically(folder / MANIFEST, json.dumps({"format": FORMAT}).encode())
    files.sync_folder(folder)


def ledger_file(collection: Path, exported_to: Path) -> Path:
    return collection / f"export-{fingerprint(str(exported_to))}.json"


def read_kept(path: Path, key: str) -> dict[str, Array] | None:
    """What `keep` was given with this key, unless it has been replaced or damaged."""
    with suppress(OSError), path.open("rb") as file:
        checksum, packed = file.readline(), file.read()
        if checksum == _checksum_line(key, packed):
            return files.unpack_arrays(packed)
    return None


def keep(path: Path, key: str, arrays: dict[str, Array]) -> None:
    """It only saves time, so a collection that is read-only, full or of format 1 is left as it is."""
    if path.with_name(CATALOGUE).exists():
        packed = files.pack_arrays(arrays)
        with suppress(OSError):
            files.write_atomically(path, _checksum_line(key, packed) + packed, False)


def _checksum_line(key: str, packed: bytes) -> bytes:
    return f"{fingerprint(key, np.frombuffer(packed, np.uint8))}\n".encode()


def is_ours(path: Path) -> bool:
    """Whether a collection can have written this file, apart from its manifest and its catalogue."""
    is_named = path.name in (LOCK_FILE, CLASSIFIER, EXAMPLES, INSPECTIONS, INSPECTIONS_LOCK) or path.match(
        "export-*.json"
    )
    return is_named or _LEFTOVER.fullmatch(path.name) is not None


def delete_unused(folder: Path, used: set[str]) -> None:
    """Deletes the data files and partial files that are not `used`."""
    for path in folder.iterdir():
        if _LEFTOVER.fullmatch(path.name) and path.name not in used:
            with suppress(PermissionError):  # Windows keeps an open file, so a later change deletes it
                path.unlink()


@dataclass
class Ledger:
    """What was exported to a folder. It lies in the collection, so that the folder holds only the export."""

    # Each file's identity, by its name. An export that is under way lists the old one and the new one.
    files: dict[str, list[str]] = field(default_factory=dict)
    found: list[str] = field(
        default_factory=list
    )  # files that were in their place already, and that no export wrote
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
            files.write_atomically(ledger_file(collection, folder), json.dumps(vars(self)).encode())

    def covers(self, file: Path) -> bool:
        """Whether a file in the folder is an exported copy, which a person may have renamed."""
        return not self.has_originals or f"{file.parent.name}/{file.name}" in self.files


def _stays_inside(name: str) -> bool:
    """Whether it is a plain file name, with at most one folder before it."""
    parts = name.replace(os.sep, "/").split("/")
    return len(parts) <= 2 and {"", ".", ".."}.isdisjoint(parts) and not os.path.splitdrive(name)[0]
