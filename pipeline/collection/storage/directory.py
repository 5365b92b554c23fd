"""The files in a collection's folder: the manifest, the lock, what is left over, and what is damaged."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pictier.pipeline.runtime import files
from pictier.pipeline.runtime.console import say
from pictier.stages.errors import PictierError

FORMAT = 3
MANIFEST = "collection.json"
LOCK_FILE = ".lock"
INSPECTIONS, INSPECTIONS_LOCK = "inspections.sqlite", ".inspections.lock"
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
    lock = FileLock(path)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        say(f"Waiting for another command that is working on {collection}.")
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
    return collection / f"export-{files.fingerprint(str(exported_to))}.json"


def is_ours(path: Path) -> bool:
    is_named = path.name in (LOCK_FILE, INSPECTIONS, INSPECTIONS_LOCK) or path.match("export-*.json")
    return is_named or _LEFTOVER.fullmatch(path.name) is not None


def delete_unused(folder: Path, used: set[str]) -> None:
    for path in folder.iterdir():
        if _LEFTOVER.fullmatch(path.name) and path.name not in used:
            with suppress(PermissionError):  # Windows keeps an open file, so a later change deletes it
                path.unlink()
